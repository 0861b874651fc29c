#pragma once

#include "autograd/mode.h"
#include "kernels/dropout.h"
#include "ops/step.h"

namespace pn {

// Raises unless the rate is between 0 and 1.
double checked_rate(const char* op, double rate);

// A new choice of values to drop. A rate of 0 leaves the random generator as it is.
Drops draw_drops(double rate);

// A layer's rate, which is 0 inside predict and evaluate.
inline double rate_in_force(double rate) { return mode.is_evaluating ? 0 : rate; }

// Zeroes each value with probability `rate`, and scales up the others.
Tensor dropout(const Tensor& x, double rate);

// x + dropout(branch), in one pass. The two have one shape and dtype.
Tensor add_dropped(const Tensor& x, const Tensor& branch, double rate);

// The gradient of dropout on a contiguous array.
Array dropped(const Array& values, Drops drops);

struct DropoutStep final : Step {
  // The rate of a layer that is not training is 0.
  explicit DropoutStep(double probability) : rate(checked_rate("dropout", probability)) {}
  Tensor run(const Tensor& x) const override { return dropout(x, rate_in_force(rate)); }

  double rate;
};

}  // namespace pn
