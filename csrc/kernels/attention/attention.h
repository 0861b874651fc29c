// softmax(scale Q Kᵀ + masks) V, a block of scores at a time: no buffer grows with the square of the length.
#pragma once

#include <array>

#include "base/shape.h"
#include "kernels/dropout.h"
#include "kernels/gemm/gemm.h"

namespace pn {

// One matrix for each place in a batch of any rank. The last two strides are the matrix's.
template <class T>
struct Matrices {
  T* data = nullptr;
  Shape strides;

  explicit operator bool() const { return data; }
  Matrix<T> operator[](const Shape& place) const {
    if (!data) return {};
    T* start = data;
    for (int axis = 0; axis < place.rank(); ++axis) start += place[axis] * strides[axis];
    return {start, strides[strides.rank() - 2], strides.back()};
  }
};

// (queries, keys) matrices of any strides. At most one of the two is given.
template <class T>
struct ScoreMask {
  Matrices<const T> added;
  Matrices<const std::uint8_t> flags;
  bool true_blocks = true;
};

// For one query: its largest score, and 1 / Σ exp(score - peak). The log of the sum would vanish beside a mask of -1e9.
template <class T>
struct SoftmaxRow {
  T peak, inverse_total;
};

// Keys are taken this many at a time. It is a whole number of the widest vectors.
constexpr Index kBlockKeys = 128;

// How many values to keep of each matrix's softmax, so that the gradient need not compute it again.
// That is done only where one block holds all the keys, so the memory still grows with the length alone.
constexpr Index count_kept_powers(Index queries, Index keys) {
  return keys <= kBlockKeys ? keys * round_up(queries, 16) : 0;
}

// Rows of the queries, keys, values and results are contiguous. A query whose keys are all masked gives zeros.
template <class T>
struct Attention {
  Shape batch;
  Index queries, keys, key_size, value_size;
  T scale;
  bool is_causal;  // query i sees keys 0 to i
  Drops drops;
  std::array<ScoreMask<T>, 2> masks;
  Matrices<const T> q, k, v;
  Matrices<T> out;
  Matrices<T> weights;  // (queries, keys), after dropout; may be absent
  SoftmaxRow<T>* rows;  // (batch, queries), for the gradient; may be null
  T* powers;            // (batch, count_kept_powers), for the gradient; may be null
};

// The queries of each matrix are dealt to `shares` tasks, so that even one head occupies many threads.
// Each has a dk and a dv of its own, `dk_share` and `dv_share` elements after the last one's; the caller adds them.
template <class T>
struct AttentionGradient {
  Attention<T> forward;
  Matrices<const T> d_out, d_weights;  // the second may be absent
  Matrices<T> dq, dk, dv;
  Matrices<T> d_scores;  // may be absent; must hold zeros
  Index shares = 1, dk_share = 0, dv_share = 0;
};

template <class T>
Nanoseconds attention_cost(const Attention<T>& job) {
  const Nanoseconds products = gemm_cost<T>(job.keys, job.queries, job.key_size + job.value_size + 16);
  return double(job.batch.product()) * (150 + products * (job.is_causal ? 0.6 : 1));
}

}  // namespace pn
