// The losses that compare an output with a target of its shape, element by element.
#include "ops/losses/loss.h"

#include <limits>

#include "array/copy.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/composed.h"
#include "ops/losses/class_loss.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

using Kind = Loss::Kind;

const PointwiseFunction& function_of(Kind kind) {
  static const PointwiseFunction* const functions[] = {&pointwise("squared_error"), &pointwise("absolute_error"),
                                                       &pointwise("huber"), &pointwise("binary_cross_entropy"),
                                                       &pointwise("logistic_loss")};
  return *functions[static_cast<int>(kind)];
}

Tensor composed(Kind kind, double delta, const Tensor& x, const Tensor& y) {
  constexpr double kNoBound = std::numeric_limits<double>::infinity();
  if (kind == Kind::bce_with_logits) return Activation("softplus", {1, kNoBound})(x) - x * y;
  if (kind == Kind::bce) {
    const auto floored_log = [](const Tensor& p) {
      return where(p.detached(), clamp(log(where(p.detached(), p, Tensor::number(1))), -100, kNoBound),
                   Tensor::number(-100));
    };
    return -((1 - y) * floored_log(1 - x) + y * floored_log(x));
  }
  const Tensor error = x - y;
  if (kind == Kind::mse) return square(error);
  if (kind == Kind::l1) return Activation("abs")(error);
  const Tensor slope = clamp(error, -delta, delta);
  return slope * (error - 0.5 * slope);
}

// Each element's loss or, given a divisor, their sum divided by it.
Tensor compare(const Loss& loss, const Tensor& x, const Tensor& y, std::optional<double> divisor = {}) {
  const auto compose = [kind = loss.kind, delta = loss.delta, divisor](const std::vector<Tensor>& inputs) {
    const Tensor losses = composed(kind, delta, inputs[0], inputs[1]);
    return divisor ? sum(losses) / *divisor : losses;
  };
  if (needs_gradient({y}) || mode.recorder) return compose({x, y});
  const PointwiseFunction& function = function_of(loss.kind);
  const Settings settings{loss.delta};
  Array losses = map(function.value, {x.array(), y.array()}, settings);
  if (divisor) losses = Array::scalar(reduce_all(Reducer::sum, losses) / *divisor, x.dtype());
  return record({function.name, kAnyOrder}, std::move(losses), {keep(x), keep(y)}, [=, &function](Backward& pass) {
    if (pass.creates_graph()) return give_composed(pass, compose);
    const Array &output = pass.input(0).array(), &given = pass.gradient().array();
    const Array upstream = divisor ? Array::scalar(given.item() / *divisor, output.dtype()) : given;
    Array gradient = Array::empty_like(output);
    map_into(gradient, function.gradient, {upstream, output, pass.input(1).array()}, settings);
    pass.give(0, std::move(gradient));
  });
}

Tensor fitted_target(const char* op, const Tensor& output, const Tensor& target) {
  if (target.shape() == output.shape()) return target;
  const auto is_column = [](const Shape& shape) { return shape.rank() < 2 || (shape.rank() == 2 && shape[1] == 1); };
  if (!is_column(output.shape()) || !is_column(target.shape()) || output.size() != target.size()) {
    fail(op, ": the output has shape ", output.shape(), " but the target ", target.shape(), "; losses never broadcast");
  }
  return reshape(target, output.shape());
}

Tensor fitted_weight(const char* op, const char* what, const Tensor& weight, const Tensor& output) {
  // One weight for each row of a single column must not spread into a square.
  if (weight.rank() == 1 && output.rank() == 2 && output.shape()[1] == 1 && weight.size() == output.size()) {
    return reshape(cast(weight, output.dtype()), output.shape());
  }
  if (!(broadcast_shapes(op, weight.shape(), output.shape()) == output.shape())) {
    fail(op, ": ", what, " has shape ", weight.shape(), ", which does not fit an output of shape ", output.shape());
  }
  return cast(weight, output.dtype());
}

LossValue elementwise_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& row_weights) {
  const char* op = loss.name();
  const DType dtype = output.is_loose() ? promoted_dtype({output, target}) : output.dtype();
  const Tensor x = cast(output, dtype), y = fitted_target(op, x, cast(target, dtype));
  if (loss.kind == Kind::bce) check_are_probabilities(op, "outputs", x, "; for raw scores use BCEWithLogitsLoss");
  if (loss.kind == Kind::bce || loss.kind == Kind::bce_with_logits) check_are_probabilities(op, "targets", y, "");
  if (loss.kind == Kind::bce_with_logits && is_trained_through("sigmoid", x)) {
    fail(op,
         ": the output comes from a sigmoid, which this loss applies itself; remove the final Sigmoid, or use BCELoss");
  }
  double count = double(x.size());
  if (!loss.weight && !loss.pos_weight && !row_weights && loss.reduction != Reduction::none) {
    return {compare(loss, x, y, loss.reduction == Reduction::mean ? count : 1), count};
  }
  const auto against = [&](double label) {
    return compare(loss, x, Tensor(Array::scalar(label, dtype).expanded(x.shape())));
  };
  Tensor losses = loss.pos_weight
                      ? fitted_weight(op, "pos_weight", loss.pos_weight, x) * y * against(1) + (1 - y) * against(0)
                      : compare(loss, x, y);
  if (loss.weight) losses = losses * fitted_weight(op, "weight", loss.weight, x);
  if (row_weights) {
    const Tensor weights = spread_over_rows(cast(row_weights, dtype), x.shape());
    losses = losses * weights;
    count = reduce_all(Reducer::sum, weights.array());
  }
  return {reduced_loss(losses, loss.reduction, count), count};
}

}  // namespace

const char* Loss::name() const {
  constexpr const char* kNames[] = {
      "mse_loss", "l1_loss",      "huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits",
      "nll_loss", "cross_entropy"};
  return kNames[static_cast<int>(kind)];
}

LossValue Loss::operator()(const Tensor& output, const Tensor& target, const Tensor& row_weights) const {
  if (row_weights && (row_weights.rank() != 1 || output.rank() == 0 || row_weights.size() != output.shape()[0])) {
    fail(name(), ": sample weights of shape ", row_weights.shape(), " do not fit an output of shape ", output.shape());
  }
  const bool has_classes = kind == Kind::nll || kind == Kind::cross_entropy;
  return (has_classes ? class_loss : elementwise_loss)(*this, output, target, row_weights);
}

}  // namespace pn
