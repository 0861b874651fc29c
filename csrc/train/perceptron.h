// What scikit-learn's perceptrons minimise, for the same loop that `fit` runs.
#pragma once

#include <string_view>

#include "train/loop.h"
#include "train/objective.h"

namespace pn {

// A loss of raw scores, summed over a row's outputs and averaged over the rows.
class PerceptronLoss {
 public:
  // `setting` is Huber's delta, or the quantile.
  PerceptronLoss(std::string_view name, double setting);
  Tensor operator()(const Tensor& scores, const Tensor& target, const Tensor& row_weights) const;

 private:
  enum class Kind { softmax, logistic, squared_error, absolute_error, huber, quantile, poisson };

  Kind kind_;
  double setting_;
};

// The loss of each batch. As in scikit-learn, the L2 term is divided by the batch's weight, and Adam's epsilon is added
// to a mean square that is not corrected for bias, so it sets both anew in the optimizer for each step.
struct PerceptronObjective {
  StepPtr model;
  PerceptronLoss loss;
  Optimizer& optimizer;  // whose first group has the weights, and whose second the biases
  double alpha, epsilon;
  Column x, y;
  std::optional<Column> row_weights;
  Cuts cuts;
  double penalty_sum = 0;  // each batch's L2 term times its rows

  LossValue operator()(Index batch);
};

}  // namespace pn
