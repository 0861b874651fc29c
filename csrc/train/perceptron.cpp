#include "train/perceptron.h"

#include <cmath>
#include <limits>

#include "array/reduce.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/losses/class_loss.h"
#include "ops/operands.h"

namespace pn {
namespace {

double weight_of(const Tensor& row_weights, Index rows) {
  return row_weights ? reduce_all(Reducer::sum, row_weights.array()) : double(rows);
}

}  // namespace

PerceptronLoss::PerceptronLoss(std::string_view name, double setting) : setting_(setting) {
  constexpr std::string_view kNames[] = {"softmax", "logistic", "squared_error", "absolute_error",
                                         "huber",   "quantile", "poisson"};
  const auto found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) fail("there is no loss named ", name);
  kind_ = static_cast<Kind>(found - kNames);
}

Tensor PerceptronLoss::operator()(const Tensor& scores, const Tensor& target, const Tensor& row_weights) const {
  if (scores.rank() != 2) fail("expected scores of shape (rows, outputs), got ", scores.shape());
  const Index rows = scores.shape()[0], outputs = scores.shape()[1];
  const auto built_in = [&](Loss::Kind kind, double factor) {
    const Tensor mean = Loss{.kind = kind, .delta = setting_}(scores, target, row_weights).value;
    return factor == 1 ? mean : factor * mean;
  };
  if (kind_ == Kind::softmax) return built_in(Loss::Kind::cross_entropy, 1);
  if (kind_ == Kind::logistic) return built_in(Loss::Kind::bce_with_logits, double(outputs));
  if (kind_ == Kind::squared_error) return built_in(Loss::Kind::mse, 0.5 * double(outputs));
  if (kind_ == Kind::absolute_error) return built_in(Loss::Kind::l1, double(outputs));
  if (kind_ == Kind::huber) return built_in(Loss::Kind::huber, double(outputs));

  if (row_weights && !(row_weights.shape() == Shape{rows})) fail("expected a weight for each of ", rows, " rows");
  const Tensor y = cast(target, scores.dtype());
  Tensor losses;
  if (kind_ == Kind::quantile) {
    const Tensor shortfall = y - scores;
    losses = setting_ * shortfall + Activation("relu")(-shortfall);
  } else {
    const Tensor log_y = log(clamp(y, std::numeric_limits<float>::min(), std::numeric_limits<double>::infinity()));
    losses = y * (log_y - scores) + (exp(scores) - y);
  }
  if (row_weights) losses = losses * spread_over_rows(row_weights, losses.shape());
  return reduced_loss(losses, Reduction::mean, weight_of(row_weights, rows));
}

LossValue PerceptronObjective::operator()(Index batch) {
  const Range rows = cuts[batch];
  const DType dtype = optimizer.parameters().at(0).dtype();
  const auto take = [&](const Column& column) { return Tensor::loose(column.gather(rows, dtype, cuts.size)); };
  const Tensor target = take(y), weights = row_weights ? take(*row_weights) : Tensor();

  const double weight = weight_of(weights, rows.size()), decay = weight > 0 ? alpha / weight : 0;
  optimizer.options(0).weight_decay = decay;
  for (const Tensor& parameter : optimizer.parameters()) {
    if (decay == 0 || parameter.rank() != 2) continue;
    penalty_sum += 0.5 * decay * reduce_all(Reducer::sum_of_squares, parameter.array()) * double(rows.size());
  }
  const double bias = 1 - std::pow(optimizer.options(0).beta2, double(optimizer.steps_taken + 1));
  optimizer.options(0).eps = optimizer.options(1).eps = epsilon / std::sqrt(bias);
  return {loss(model->run(take(x)), target, weights), double(rows.size())};
}

}  // namespace pn
