// The first-order optimizers' updates, each a single pass.
#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

enum class UpdateRule { sgd, adam, adagrad, adadelta, rmsprop };

constexpr int kMaxMoments = 3;

// The options of all the rules, under PyTorch's names. Each rule reads its own.
struct UpdateOptions {
  UpdateRule rule = UpdateRule::sgd;
  double lr = 0, weight_decay = 0, eps = 0;
  double momentum = 0, dampening = 0;  // SGD and RMSprop
  double beta1 = 0, beta2 = 0;         // beta2 is also Adadelta's rho and RMSprop's alpha
  double lr_decay = 0, initial_accumulator_value = 0;
  bool maximize = false, decoupled_weight_decay = false, nesterov = false, amsgrad = false, centered = false;
};

// Updates a contiguous stretch of weights, on one thread. The moments, which start as zeros, are:
//   sgd       0: velocity, with momentum
//   adam      0: mean, 1: mean square, 2: its peak, with amsgrad
//   adagrad   0: sum of squares
//   adadelta  0: mean square, 1: mean square of the updates
//   rmsprop   0: mean square, 1: velocity, with momentum, 2: mean, if centered
template <class T>
struct Update {
  const UpdateOptions& options;
  Index step;             // from 1
  double bias1, bias2;    // 1 - beta^step
  double gradient_scale;  // clipping
  Index count;
  T* weights;
  const T* gradient;
  T* moments[kMaxMoments];
};

// The sum of the squares of each block of values, on one thread. The last block may be short.
template <class T>
struct SquareBlocks {
  static constexpr Index kBlock = 4096;
  Index count;
  const T* values;
  double* sums;
};

}  // namespace pn
