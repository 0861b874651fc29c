// The losses over classes, cross-entropy and negative log-likelihood, and what they share with the others.
#pragma once

#include "ops/losses/loss.h"

namespace pn {

LossValue class_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& row_weights);

// A view in which each element of `shape` has its row's weight.
Tensor spread_over_rows(const Tensor& row_weights, const Shape& shape);

// A mean divides by `weight`. With nothing to weigh, it is 0.
Tensor reduced_loss(const Tensor& losses, Reduction reduction, double weight);

// A NaN passes, and makes the loss NaN.
void check_are_probabilities(const char* op, const char* what, const Tensor& values, const char* advice);

// Whether the output is on the tape, and is what this op gave, perhaps rearranged.
bool is_trained_through(std::string_view op, const Tensor& output);

}  // namespace pn
