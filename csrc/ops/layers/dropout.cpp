#include "ops/layers/dropout.h"

#include "array/copy.h"
#include "ops/arithmetic.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

// Values are numbered in the order of `result`'s memory. The other arrays have its layout.
void drop_into(const Array& result, const Array& values, Drops drops, const Array& residual = {}) {
  with_float(result.dtype(), [&]<class T>() {
    launch(Dropout<T>{drops, 0, result.size(), values.data<T>(), result.data<T>(), residual.data<T>()});
  });
}

// Dropout is linear, and so is its own gradient. `layout` holds the strides that number the values.
Tensor drop(const Tensor& x, Drops drops, const Shape& layout) {
  Array result = Array::empty(x.shape(), x.dtype(), layout);
  if (x.array().has_layout_of(result)) {
    drop_into(result, x.array(), drops);
  } else {
    copy_into(result, x.array());
    drop_into(result, result, drops);
  }
  return record({"dropout", kAnyOrder | kMovesValues, {{"p", drops.rate}}}, std::move(result), {x},
                [drops, layout](Backward& pass) { pass.give(0, drop(pass.gradient(), drops, layout)); });
}

}  // namespace

double checked_rate(const char* op, double rate) {
  if (!(rate >= 0 && rate <= 1)) fail(op, ": the dropout probability must be between 0 and 1, got ", rate);
  return rate;
}

Drops draw_drops(double rate) { return {rate, rate > 0 ? next_random_key() : 0}; }

Tensor dropout(const Tensor& input, double rate) {
  const Tensor x = as_float(input);
  if (checked_rate("dropout", rate) == 0) return x;
  // A tensor keeps its layout, such as channels-last. That of a NumPy array must not change the result.
  return drop(x, draw_drops(rate), x.is_loose() ? contiguous_strides(x.shape()) : x.array().strides());
}

Array dropped(const Array& values, Drops drops) {
  if (!drops) return values;
  Array result = Array::empty(values.shape(), values.dtype());
  drop_into(result, contiguous(values), drops);
  return result;
}

Tensor add_dropped(const Tensor& x, const Tensor& branch, double rate) {
  if (mode.recorder) return x + dropout(branch, rate);
  const Drops drops = draw_drops(rate);
  Array sum = Array::empty(x.shape(), x.dtype());
  drop_into(sum, contiguous(branch.array()), drops, contiguous(x.array()));
  return record({"add_dropped"}, std::move(sum), {x, branch}, [drops](Backward& pass) {
    const Array gradient = contiguous(pass.gradient().array());
    pass.give(0, gradient);
    if (pass.wants(1)) pass.give(1, dropped(gradient, drops));
  });
}

}  // namespace pn
