// One thread's share of a product: the loops around the tile, and the choice of what to pack.
#pragma once

#include <cstdlib>

#include "base/pool.h"
#include "kernels/gemm/pack.h"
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

template <class T, int kRows, int kVectors, bool kIsRagged>
void multiply_tile(const TileJob<T>& job) {
  const auto last = [&] {
    if constexpr (kIsRagged)
      return FirstLanes<T>(job.last_lanes);
    else
      return AllLanes<T>{};
  }();
  Tile<T, kRows, kVectors> tile;
  const T *a = job.a.data, *b = job.b;
  const Index a_row = job.a.row_stride, a_step = job.a.column_stride, b_step = job.b_stride;
  Index steps = job.depth;
  do {
    tile.add_product([&](Index row) PN_LAMBDA_INLINE { return a[row * a_row]; }, b, last);
    a += a_step;
    b += b_step;
  } while (--steps);
  tile.store(job.c, job.c_stride, job.epilogue, last);
}

template <class T, bool kIsRagged>
constexpr auto kTiles =
    tile_table([]<int kRows, int kVectors>() { return &multiply_tile<T, kRows, kVectors, kIsRagged>; });

constexpr int most_vectors(Index rows) {
  if (rows > kTileRows) return kTileVectors;
  int vectors = kMaxTileVectors;
  while (!tile_fits(static_cast<int>(rows), vectors)) --vectors;
  return vectors;
}

constexpr int most_rows(int vectors) {
  int rows = kMaxTileRows;
  while (!tile_fits(rows, vectors)) --rows;
  return rows;
}

// Rows this far apart defeat the prefetcher and crowd into a few cache sets.
template <class T>
bool is_far(Index stride) {
  return std::abs(stride) * Index{sizeof(T)} >= 1024;
}

// A block of B that fits in the L2 cache, times all the rows of A.
template <class T>
void multiply_block(const Gemm<T>& job) {
  constexpr Index kWidth = kLanes<T>;
  const Index rows = job.rows, columns = job.columns, depth = job.depth;
  const EvenPieces panels(ceil_div(columns, kWidth), most_vectors(rows));
  const Index panel_stride = panels.largest() * kWidth;

  const bool packs_b =
      (job.b.column_stride != 1 && columns > 1) || (rows > 2 * kTileRows && is_far<T>(job.b.row_stride) && depth > 8);
  const Scratch<T> packed_b(packs_b ? panels.count() * depth * panel_stride : 0);

  // A tile reads a transposed A a few values to a line, so a group of tiles shares one copy.
  constexpr Index kGroupRows = 8 * kTileRows;
  const bool packs_a = job.a.row_stride == 1 && is_far<T>(job.a.column_stride) && panels.count() > 2 && rows > 1;
  const Scratch<T> packed_a(packs_a ? depth * kGroupRows : 0);

  TileJob<T> tile{.b_stride = packs_b ? panel_stride : job.b.row_stride, .depth = depth, .c_stride = job.c_stride};
  for (Index row = 0; row < rows;) {
    const Index group = packs_a ? std::min(kGroupRows, rows - row) : rows;
    tile.a = job.a.from(row, 0);
    if (packs_a) {
      pack(tile.a.transposed(), depth, group, packed_a.data(), kGroupRows);
      tile.a = {packed_a.data(), 1, kGroupRows};
    }
    const EvenPieces strips(group, most_rows(panels.largest()));
    for (Index strip = 0; strip < strips.count(); ++strip) {
      const int height = strips[strip];
      for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kWidth) {
        const int vectors = panels[panel];
        const Index width = std::min(vectors * kWidth, columns - column);
        tile.b = &job.b(0, column);
        if (packs_b) {
          T* packed = packed_b.data() + panel * depth * panel_stride;
          if (row == 0) pack(job.b.from(0, column), depth, width, packed, panel_stride);
          tile.b = packed;
        }
        tile.c = job.c + row * job.c_stride + column;
        tile.epilogue = job.epilogue.from(row, column, job.c_stride);
        tile.last_lanes = width - (vectors - 1) * kWidth;
        const bool is_ragged = tile.last_lanes < kWidth;
        (is_ragged ? kTiles<T, true> : kTiles<T, FirstLanes<T>::kIsFree>)[height - 1][vectors - 1](tile);
      }
      row += height;
      tile.a = tile.a.from(height, 0);
    }
  }
}

// The part of a product that gives C's block at (rows, columns), from one stretch of the sum.
template <class T>
Gemm<T> part_of(const Gemm<T>& whole, Range rows, Range columns, Range depth) {
  Gemm<T> part{rows.size(),
               columns.size(),
               depth.size(),
               whole.a.from(rows.begin, depth.begin),
               whole.b.from(depth.begin, columns.begin),
               whole.c + rows.begin * whole.c_stride + columns.begin,
               whole.c_stride};
  if (depth.end == whole.depth) part.epilogue = whole.epilogue.from(rows.begin, columns.begin, whole.c_stride);
  part.epilogue.accumulate = whole.epilogue.accumulate || depth.begin > 0;
  return part;
}

// One stretch of the sum, for any number of columns.
template <class T>
void multiply_stretch(const Gemm<T>& job) {
  constexpr Index kBlockBytes = kVectorBytes == 64 ? 512 << 10 : 192 << 10;  // about half an L2 cache
  const Index b_bytes = job.columns * job.depth * Index{sizeof(T)};
  if (b_bytes <= kBlockBytes) return multiply_block(job);
  const Index blocks = ceil_div(b_bytes, kBlockBytes);
  for (Index block = 0; block < blocks; ++block) {
    const Range columns = share(job.columns, block, blocks, kTileVectors * kLanes<T>);
    if (columns.size() > 0) multiply_block(part_of(job, {0, job.rows}, columns, {0, job.depth}));
  }
}

}  // namespace pn::PN_ISA
