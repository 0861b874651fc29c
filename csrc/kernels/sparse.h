// The products of a dense layer whose input is a sparse matrix.
#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

// Some rows of a matrix in compressed sparse row form.
template <class T>
struct SparseRows {
  Index count;
  const Index *rows, *offsets, *columns;  // row r's entries lie from offsets[r] to offsets[r + 1]
  const T* values;

  Range entries(Index i) const { return {offsets[rows[i]], offsets[rows[i] + 1]}; }
};

// y = x weights + bias, with contiguous `weights` of shape (in, out). `bias` may be null.
template <class T>
struct SparseLinear {
  SparseRows<T> x;
  Index out;
  const T *weights, *bias;
  T* y;
};

// weights_gradient = xᵀ y_gradient
template <class T>
struct SparseLinearGradient {
  SparseRows<T> x;
  Index in, out;
  const T* y_gradient;
  T* weights_gradient;
};

}  // namespace pn
