#include "train/objective.h"

namespace pn {

LossValue batch_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& row_weights) {
  LossValue result = loss(output, target, row_weights);
  if (loss.reduction == Reduction::sum) result.weight = 1;
  return result;
}

LossValue NativeObjective::operator()(Index batch) {
  const Range rows = cuts[batch];
  const auto take = [&](const Column& column) { return Tensor::loose(column.gather(rows, dtype, cuts.size)); };
  const Tensor target = take(y), weights = row_weights ? take(*row_weights) : Tensor(), output = model->run(take(x));
  if (outputs) outputs->put(rows, output.array());
  return batch_loss(loss, output, target, weights);
}

}  // namespace pn
