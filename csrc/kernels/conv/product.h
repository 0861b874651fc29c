// The one product that every convolution method reduces to. Tables of offsets take the place of an im2col buffer.
#pragma once

#include "kernels/gemm/cuts.h"
#include "kernels/images.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

struct Offsets {
  Index a, b;
};

struct Loop {
  Index count;
  Offsets step;
};

// The terms of a sum: from each start, one run.
struct Terms {
  const Offsets* starts;
  Index start_count;
  Loop run;
};

inline Terms terms_of(const Loop& run) {
  static constexpr Offsets kOrigin{};
  return {&kOrigin, 1, run};
}

// The terms of three nested loops, in runs as long as they allow. `table` needs room for the outer two.
inline Terms terms_of(Offsets start, Loop outer, Loop middle, Loop run, Offsets* table) {
  for (Loop* next : {&middle, &outer}) {
    if (run.count == 1) run.step = next->step;
    const bool follows = next->step.a == run.count * run.step.a && next->step.b == run.count * run.step.b;
    if (!follows && next->count != 1) break;
    run.count *= std::exchange(next->count, 1);
  }
  Offsets* end = table;
  for (Index i = 0; i < outer.count && run.count > 0; ++i) {
    for (Index j = 0; j < middle.count; ++j) {
      *end++ = {start.a + i * outer.step.a + j * middle.step.a, start.b + i * outer.step.b + j * middle.step.b};
    }
  }
  return {table, end - table, run};
}

// c[c_rows[i] + j] = the sum over the terms, in order, of a[a_rows[i] + term.a] * b[term.b + j], in whole vectors.
// If the columns do not fill the last one, it overlaps the one before; a lone vector runs on past them.
template <class T>
struct Product {
  Index rows, columns;
  Terms terms;
  const T* a;
  const Index* a_rows;
  const T* b;
  T* c;
  const Index* c_rows;
  Index panel_stride = 0;                                 // not 0 if b is packed: from one of panels_of() to the next
  Epilogue<T> epilogue = {};                              // with no gate
  Index repeats = 1, a_next = 0, b_next = 0, c_next = 0;  // further products of the same shape
};

template <class T>
void multiply(const Product<T>& product);

// The same with a[... + j] for a[...], so that no lane meets another: depthwise convolution. b is not packed,
// and a product that accumulates must have whole vectors.
template <class T>
void multiply_lanewise(const Product<T>& product);

// The cycles that a product takes for each term and vector. A lone vector needs a broadcast for each multiplication,
// which only AVX-512 does in the same instruction.
constexpr double cycles_per_term(Index vectors) { return vectors > 1 ? 0.53 : kVectorBytes == 64 ? 0.6 : 0.75; }

// Room for one row of b in all its panels, for up to this many columns.
template <class T>
constexpr Index packed_width(Index columns) {
  const Index vectors = ceil_div(columns, kLanes<T>);
  return (vectors <= kTileVectors ? vectors : vectors + std::max(kTileVectors, 3) - 1) * kLanes<T>;
}

// Lists the offset of each pixel, with the channels last if there are several.
inline void fill_offsets(Index* __restrict table, const Extent size, const Extent stride) {
  for (Index image = 0; image < size.images; ++image) {
    for (Index row = 0; row < size.rows; ++row) {
      Index at = image * stride.images + row * stride.rows;
      if (size.channels == 1) {
        for (Index column = 0; column < size.columns; ++column, at += stride.columns) *table++ = at;
        continue;
      }
      for (Index column = 0; column < size.columns; ++column, at += stride.columns) {
        for (Index channel = 0; channel < size.channels; ++channel) *table++ = at + channel * stride.channels;
      }
    }
  }
}

// 0, step, 2 * step...
struct EvenRows : Local<Index> {
  EvenRows(Index count, Index step) : Local(count) { fill_offsets(data(), {1, 1, count, 1}, {0, 0, step, 0}); }
};

}  // namespace pn::PN_ISA
