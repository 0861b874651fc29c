// A column of tiles: some rows of A times a panel of B that is one tile wide.
#pragma once

#include "kernels/gemm/tile.h"

namespace pn::PN_ISA {

template <class T>
struct TileJob {
  Matrix<const T> a;
  const T* b;
  Index b_stride, depth;
  T* c;
  Index c_stride, last_lanes;
  Epilogue<T> epilogue;
};

// Computes `count` tiles, one below the other, and leaves the job at the next.
template <class T, int kRows, int kVectors>
void multiply_tiles(TileJob<T>& job, Index count) {
  using Last = std::conditional_t<kVectors == 1, FirstLanes<T>, LastLanes<T>>;
  const Last last(job.last_lanes);
  const Index a_row = job.a.row_stride, a_step = job.a.column_stride, b_step = job.b_stride;
  do {
    Tile<T, kRows, kVectors> tile;
    // Two pointers and one stride reach six rows, where a pointer for each would use up the registers.
    const T *a[] = {job.a.data, job.a.data + 3 * a_row, job.a.data + 6 * a_row}, *b = job.b;
    Index steps = job.depth;
    do {
      tile.add_product([&](Index row) PN_LAMBDA_INLINE { return a[row / 3][row % 3 * a_row]; }, b, last);
      unroll<(kRows + 2) / 3>([&](auto i) PN_LAMBDA_INLINE { a[i] += a_step; });
      b += b_step;
    } while (--steps);
    Index stride = job.c_stride;
    asm volatile("" : "+r"(stride));  // or the compiler works out the store's addresses early, and spills the loop's
    tile.store(job.c, stride, job.epilogue, last);
    job.a.data += kRows * a_row;
    job.c += kRows * stride;
    if (job.epilogue.gate) job.epilogue.gate += kRows * stride;
  } while (--count);
}

template <class T>
constexpr auto kTiles = tile_table([]<int kRows, int kVectors>() { return &multiply_tiles<T, kRows, kVectors>; });

}  // namespace pn::PN_ISA
