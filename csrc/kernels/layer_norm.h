// Layer normalisation of the rows of a contiguous matrix, on one thread.
#pragma once

#include "kernels/launch.h"
#include "parallel/team.h"

namespace pn {

template <class T>
struct RowMoments {
  T mean, inverse_deviation;
};

template <class T>
struct LayerNorm {
  Index rows, columns;
  double eps;
  const T *x, *weight, *bias;  // the last two may be null
  T* y;                        // may be x
  RowMoments<T>* moments;      // for the gradient; may be null
};

// Callers cut the rows into pieces, and add the pieces' sums in order.
template <class T>
struct LayerNormGradient {
  Index rows, columns;
  const T *x, *weight;
  const RowMoments<T>* moments;
  const T* dy;
  T* dx;                        // may be dy
  T* sums;                      // these rows' share of the weight's gradient, then of the bias's
  const T* residual = nullptr;  // added to dx
};

template <class T>
constexpr Nanoseconds layer_norm_cost(Index rows, Index columns) {
  return double(rows) * (6 + 0.025 * double(columns) * sizeof(T));
}

}  // namespace pn
