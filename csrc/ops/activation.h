// Functions of one tensor, element by element: the activations, and exp, log, sin and the like.
#pragma once

#include "array/map.h"
#include "ops/step.h"

namespace pn {

// One of the functions in kernels/pointwise.cpp, with its settings.
struct Activation {
  Activation() = default;
  explicit Activation(std::string_view name, Settings numbers = {});

  explicit operator bool() const { return function != nullptr; }
  bool is_relu() const { return function && function->name == std::string_view("relu"); }
  Tensor operator()(const Tensor& x) const;
  // The input's gradient. `seen` is the input, or the output if the function's gradient reads that.
  Tensor gradient(const Tensor& of_output, const Tensor& seen) const;

  const PointwiseFunction* function = nullptr;
  Settings settings;
};

struct ActivationStep final : Step {
  explicit ActivationStep(Activation function) : activation(function) {}
  Tensor run(const Tensor& x) const override { return activation(x); }

  Activation activation;
};

inline Tensor exp(const Tensor& x) { return Activation("exp")(x); }
inline Tensor log(const Tensor& x) { return Activation("log")(x); }
inline Tensor sqrt(const Tensor& x) { return Activation("sqrt")(x); }
inline Tensor square(const Tensor& x) { return Activation("square")(x); }
inline Tensor sigmoid(const Tensor& x) { return Activation("sigmoid")(x); }
inline Tensor clamp(const Tensor& x, double low, double high) { return Activation("clamp", {low, high})(x); }

}  // namespace pn
