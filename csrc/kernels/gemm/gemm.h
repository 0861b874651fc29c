#pragma once

#include "base/index.h"
#include "kernels/launch.h"
#include "parallel/team.h"

namespace pn {

template <class T>
struct Matrix {
  T* data;
  Index row_stride, column_stride = 1;

  T& operator()(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
  Matrix from(Index row, Index column) const { return {&(*this)(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// What happens to a product's sums before they are stored, in this order.
template <class T>
struct Epilogue {
  bool accumulate = false;  // add what C holds
  bool relu = false;        // applied after the bias
  const T* bias = nullptr;  // one for each column
  const T* gate = nullptr;  // laid out like C: store 0 where it is not positive, which is ReLU's gradient

  explicit operator bool() const { return accumulate || relu || bias || gate; }
  Epilogue from(Index row, Index column, Index c_stride) const {
    return {accumulate, relu, bias ? bias + column : nullptr, gate ? gate + row * c_stride + column : nullptr};
  }
};

// C = epilogue(A B), on as many threads as pay. A and B may have any strides; C's rows are contiguous.
// The order of each sum depends on the shapes and strides, never on the thread count.
template <class T>
struct Gemm {
  Index rows, columns, depth;
  Matrix<const T> a, b;
  T* c;
  Index c_stride;
  Epilogue<T> epilogue = {};
  bool same_in_any_batch = false;  // the order must not depend on `rows` either
  bool is_b_spread = false;        // each thread has just written its share of B's memory, as an optimizer does
};

// A longer sum is made in stretches.
template <class T>
constexpr Index kLongestStretch = 2048 / sizeof(T);

// to(column, row) = from(row, column), on one thread.
template <class T>
struct Transpose {
  Index rows, columns;
  const T* from;
  Index from_stride;
  T* to;
  Index to_stride;
};

template <class T>
constexpr Nanoseconds gemm_cost(Index rows, Index columns, Index depth) {
  // Even one row must read all of B, and even one column fills a vector.
  return double(rows + 3) * double(round_up(columns, 64 / sizeof(T))) * double(depth) * sizeof(T) / 500;
}

}  // namespace pn
