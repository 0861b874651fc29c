// The first-order optimizers: one pass over all parameters.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "autograd/tensor.h"
#include "kernels/update.h"
#include "train/pacer.h"

namespace pn {

// The root of the sum of the squares of the parameters' gradients. Not finite only if some gradient is not.
double gradient_norm(std::span<const Tensor> parameters);

// What gradients of this norm are multiplied by, so that it is at most `max_norm`.
inline double clipping_scale(double norm, double max_norm) { return std::min(1.0, max_norm / (norm + 1e-6)); }

class Optimizer {
 public:
  // Made at a parameter's first update, in its layout. Moments that the options do not need stay empty.
  struct State {
    Index step = 0;
    std::array<Array, kMaxMoments> moments;
  };

  void add_group(const std::vector<Tensor>& parameters, const UpdateOptions& options);
  int group_count() const { return static_cast<int>(options_.size()); }
  UpdateOptions& options(int group) { return options_.at(group); }
  const std::vector<Tensor>& parameters() const { return parameters_; }
  State& state(Index parameter) { return states_.at(parameter); }

  void zero_grad() const;
  // Updates the parameters that have a gradient, as if it had been multiplied by `gradient_scale`.
  void step(double gradient_scale = 1);

  Index steps_taken = 0;  // what a schedule is a function of

 private:
  std::vector<UpdateOptions> options_;
  std::vector<Tensor> parameters_;
  std::vector<State> states_;
  std::vector<int> groups_;
  Pacer pacer_;
};

}  // namespace pn
