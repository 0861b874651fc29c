// Products with very few rows or columns, as dot products: the vectors run along the sum, so no lane idles.
#pragma once

#include "kernels/gemm/tile.h"

namespace pn::PN_ISA {

// A count that is known when compiling needs no mask.
template <class T, int kCount>
struct FewLanes {
  PN_INLINE Vec<T> load(const T* from) const {
    Vec<T> value{};
    unroll<kCount>([&](auto lane) PN_LAMBDA_INLINE { value[lane()] = from[lane]; });
    return value;
  }
  PN_INLINE void store(T* to, Vec<T> value) const {
    unroll<kCount>([&](auto lane) PN_LAMBDA_INLINE { to[lane] = value[lane()]; });
  }
};

template <class T, int kRows, int kColumns>
PN_INLINE void dot_tile(const Gemm<T>& job, Index row, Index column) {
  const T *a = &job.a(row, 0), *b = &job.b(0, column);
  const Index a_stride = job.a.row_stride, b_stride = job.b.column_stride;
  Tile<T, kRows, kColumns> tile;
  for_each_vector<T>(job.depth, [&](Index k, auto lanes) PN_LAMBDA_INLINE {
    tile.each([&](auto i, auto j) PN_LAMBDA_INLINE {
      tile.sums[i][j] = fma(lanes.load(a + i * a_stride + k), lanes.load(b + j * b_stride + k), tile.sums[i][j]);
    });
  });
  Tile<T, kRows, 1> totals;
  tile.each([&](auto i, auto j) PN_LAMBDA_INLINE {
    const Vec<T> total = across_lanes(tile.sums[i][j], [](Vec<T> x, Vec<T> y) PN_LAMBDA_INLINE { return x + y; });
    totals.sums[i][0] = j == 0 ? total : iota<Vec<T>>() == T{j()} ? total : totals.sums[i][0];
  });
  totals.store(job.c + row * job.c_stride + column, job.c_stride, job.epilogue.from(row, column, job.c_stride),
               FewLanes<T, kColumns>{});
}

// Both operands must be contiguous along the sum.
template <class T>
void multiply_by_dots(const Gemm<T>& job) {
  constexpr int kRows = kRegisters == 32 ? 4 : 2, kColumns = std::min(4, kLanes<T>);
  const auto sweep = [&]<int kWidth>(Index column) {
    Index row = 0;
    for (; row + kRows <= job.rows; row += kRows) dot_tile<T, kRows, kWidth>(job, row, column);
    for (; row < job.rows; ++row) dot_tile<T, 1, kWidth>(job, row, column);
  };
  Index column = 0;
  for (; column + kColumns <= job.columns; column += kColumns) sweep.template operator()<kColumns>(column);
  for (; column < job.columns; ++column) sweep.template operator()<1>(column);
}

}  // namespace pn::PN_ISA
