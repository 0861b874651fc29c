#pragma once

#include "kernels/gemm/gemm.h"
#include "ops/activation.h"

namespace pn {

// A layer's part in one call. Its outputs and their gradients all have rows that are `stride` apart.
template <class T>
struct DensePlan {
  Index in, out, stride;
  Activation activation;
  bool is_relu;
  Matrix<const T> x, weights;  // (rows, in) and (in, out)
  const T* bias;
  T *sums, *y;  // before and after the activation. The same, unless its gradient reads the first

  // For the backward pass. Null where they are not wanted.
  T *sums_gradient, *weights_gradient, *bias_gradient;
  bool is_gradient_transposed;  // (out, in)

  Nanoseconds cost(Index rows) const {
    return gemm_cost<T>(rows, out, in) +
           (activation && !is_relu ? activation.function->value.cost * double(rows * out) : 0);
  }
};

}  // namespace pn
