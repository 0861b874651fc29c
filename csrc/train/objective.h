// The objective of a model and a loss that are both built in: a step on it runs no Python.
#pragma once

#include <optional>

#include "ops/losses/loss.h"
#include "ops/step.h"
#include "train/batches.h"

namespace pn {

// The loss of a batch, with a weight such that Σ value × weight over the batches is the whole set's total.
LossValue batch_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& row_weights);

struct NativeObjective {
  StepPtr model;
  Loss loss;
  Column x, y;
  std::optional<Column> row_weights;
  Cuts cuts;
  DType dtype;                        // of the model
  std::optional<JoinedRows> outputs;  // for metrics

  LossValue operator()(Index batch);
};

}  // namespace pn
