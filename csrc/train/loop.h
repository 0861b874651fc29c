// The loop over batches that `fit` runs.
#pragma once

#include <functional>
#include <optional>

#include "ops/losses/loss.h"
#include "train/optimizer.h"

namespace pn {

class UndoLog;

struct NotFinite : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The loss of a batch, on the tape. Its value is "none" where this process has no rows to add to the others'.
using Objective = std::function<LossValue(Index batch)>;

struct Loop {
  // The optimizer's parameters, and the model's others, whose gradients are only kept from piling up.
  std::vector<Tensor> trained, untrained;
  // Either a native optimizer, or a function that steps the parameters.
  Optimizer* optimizer = nullptr;
  std::function<void()> update;
  std::optional<double> clip_norm;  // for a native optimizer
  // Combines the gradients with those of other processes, given the batch's weight. False if none had a batch.
  std::function<bool(double weight)> exchange;

  // Running totals of the steps that were completed.
  Index steps = 0;
  double loss_sum = 0, weight_sum = 0;

  // `rates`, if given, has a learning rate for each batch and group. `look_up` is called a few times a second, for
  // Ctrl-C and the progress bar. A step that fails leaves no trace in the model. False if `exchange` ended the run.
  bool run(const Objective& objective, Index batches, const Array& rates, const std::function<void()>& look_up);

 private:
  bool step(const Objective& objective, Index batch, UndoLog& undo);
  void clear_gradients() const;
};

}  // namespace pn
