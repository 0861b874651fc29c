// The one product that every convolution method reduces to. Tables of offsets take the place of an im2col buffer.
#pragma once

#include "kernels/gemm/tile.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

// c[i][j] = the sum over k, in order, of a[a_rows[i] + a_steps[k]] * b[b_steps[k] + j]. Rows hold whole vectors.
template <class T>
struct Product {
  Index rows, vectors, depth;
  const T* a;
  const Index *a_rows, *a_steps;
  const T* b;
  const Index* b_steps;
  T* c;
  Index c_stride;
  Index panel_stride = 0;  // not 0 if b is packed: from one of panels_of(vectors) to the next
  bool accumulate = false;
};

template <class T>
void multiply(const Product<T>& product);

// The same with a[... + j] for a[...], so that no lane meets another: depthwise convolution. b is not packed.
template <class T>
void multiply_lanewise(const Product<T>& product);

// With 16 registers an odd count takes some panels of three vectors, since a panel of one is bound by its loads.
inline EvenPieces panels_of(Index vectors) { return {vectors, kTileVectors + (kTileVectors == 2 && vectors % 2)}; }

// Room for one row of b in all its panels, for up to this many columns.
template <class T>
constexpr Index packed_width(Index columns) {
  const Index vectors = ceil_div(columns, kLanes<T>);
  return (vectors <= kTileVectors ? vectors : vectors + std::max(kTileVectors, 3) - 1) * kLanes<T>;
}

inline void fill_steps(Index* table, Index count, Index step) {
  for (Index i = 0; i < count; ++i) table[i] = i * step;
}

// 0, step, 2 * step...
struct EvenSteps : Local<Index> {
  EvenSteps(Index count, Index step) : Local(count) { fill_steps(data(), count, step); }
};

}  // namespace pn::PN_ISA
