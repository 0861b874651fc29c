// Functions that work element by element. They are found by name, so that a new one is a struct in pointwise.cpp.
#pragma once

#include <span>
#include <string_view>

#include "base/walk.h"
#include "kernels/launch.h"
#include "parallel/team.h"

namespace pn {

constexpr int kMaxOperands = 3;

// A function's own numbers, such as a slope or two bounds.
struct Settings {
  double a = 0, b = 0;
  const void* context = nullptr;  // for a function that is defined outside pointwise.cpp
};

// Applies a function to contiguous operands, on one thread. `out` may be one of them.
template <class T>
using PointwiseLoop = void (*)(T* out, const T* const* operands, Index count, const Settings& settings);

struct Pointwise {
  int arity = 0;
  Nanoseconds cost = 0;  // for each float32 element
  PointwiseLoop<float> on_float32 = nullptr;
  PointwiseLoop<double> on_float64 = nullptr;

  void operator()(float* out, const float* const* in, Index count, const Settings& s) const {
    on_float32(out, in, count, s);
  }
  void operator()(double* out, const double* const* in, Index count, const Settings& s) const {
    on_float64(out, in, count, s);
  }
};

struct PointwiseFunction {
  const char* name;
  Pointwise value;
  // Of (the output's gradient, the operands): the first operand's gradient. Some functions have none.
  Pointwise gradient;
  bool gradient_reads_output;  // in place of the one operand
};

struct ListPointwise {
  std::span<const PointwiseFunction>* functions;
};

// Applies a function to operands of any strides, on as many threads as pay. The walk starts with the output, which is
// dense.
template <class T>
struct Map {
  const Pointwise& function;
  const Settings& settings;
  const Walk<1 + kMaxOperands>& walk;
  Index count;
  T* out;
  std::array<const T*, kMaxOperands> operands;
};

}  // namespace pn
