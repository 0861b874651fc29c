#include "train/objective.h"

namespace pn {

LossValue batch_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& row_weights) {
  LossValue result = loss(output, target, row_weights);
  if (loss.reduction == Reduction::sum) result.weight = 1;
  return result;
}

LossValue NativeObjective::operator()(Index batch) {
  const Range rows = cuts[batch], next = batch + 1 < cuts.count ? cuts[batch + 1] : Range{0, 0};
  const auto take = [&](const Column& column) {
    Tensor values = Tensor::loose(column.gather(rows, dtype));
    column.prefetch(next);
    return values;
  };
  const Tensor target = take(y), weights = row_weights ? take(*row_weights) : Tensor(), output = model->run(take(x));
  if (outputs) outputs->put(rows, output.array());
  return batch_loss(loss, output, target, weights);
}

}  // namespace pn
