#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

enum class Reducer { sum, sum_of_squares, max, min };

// A contiguous array seen as (outer, length, inner), to be reduced along its middle axis.
struct Axes {
  Index outer, length, inner;
};

// Sums are made as a tree whose shape depends on `length` and `inner` alone. max and min keep a NaN.
template <class T>
struct Reduce {
  Reducer reducer;
  Axes axes;
  const T* in;
  T* out;
};

// For each (outer, inner), the first place along the middle axis that holds `wanted`'s value there, or a NaN.
template <class T>
struct FindFirst {
  Axes axes;
  const T *in, *wanted;
  Index* places;
};

}  // namespace pn
