#pragma once

#include <string>

#include "autograd/tensor.h"

namespace pn {

enum class Reduction { none, mean, sum };

struct LossValue {
  Tensor value;
  // What a mean was divided by: over several batches, the whole set's mean is Σ value × weight / Σ weight.
  double weight;
};

// One of the built-in losses with its options, under PyTorch's names.
struct Loss {
  enum class Kind { mse, l1, huber, bce, bce_with_logits, nll, cross_entropy };

  Kind kind;
  Reduction reduction = Reduction::mean;
  Tensor weight, pos_weight;  // may be "none"
  Index ignore_index = -100;
  double label_smoothing = 0, delta = 1;

  const char* name() const;
  // `row_weights`, if given, has one weight for each row, and makes the mean Σ w ℓ / Σ w.
  LossValue operator()(const Tensor& output, const Tensor& target, const Tensor& row_weights = {}) const;
};

}  // namespace pn
