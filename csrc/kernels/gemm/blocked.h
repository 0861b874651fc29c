// One thread's share of a product: the loops around the tile, and the choice of what to pack.
#pragma once

#include <cstdlib>
#include <optional>

#include "kernels/gemm/cuts.h"
#include "kernels/gemm/pack.h"
#include "kernels/gemm/panel.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

// Copies B into panels that each hold contiguous rows, `panel_size` apart.
template <class T>
void pack_panels(Matrix<const T> b, Index depth, Index columns, const EvenPieces& panels, T* to, Index panel_size) {
  constexpr Index kWidth = kLanes<T>;
  // Band by band, so that the source is read nearly in its own order.
  const Index band = b.column_stride == 1 && columns >= kWidth ? kBand : depth;
  for (Index k = 0; k < depth; k += band) {
    for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kWidth) {
      const Index stride = panels[panel] * kWidth;
      pack(b.from(k, column), std::min(band, depth - k), std::min(stride, columns - column),
           to + panel * panel_size + k * stride, stride);
    }
  }
}

// A copy costs one pass over an operand. It pays where many tiles would read that from far-flung cache lines.
template <class T>
bool is_worth_packing_a(const Gemm<T>& job) {
  const Index step = std::abs(job.a.column_stride);
  return step > 1 && job.columns > 2 * kTileVectors * kLanes<T> && job.rows > 1 && job.depth >= 128 &&
         job.depth * step * Index{sizeof(T)} > (64 << 10);
}

template <class T>
bool is_worth_packing_b(const Gemm<T>& job) {
  if (job.b.column_stride != 1) return job.columns > 1;
  const Index step = std::abs(job.b.row_stride) * Index{sizeof(T)}, span = job.depth * step;
  if (span <= (20 << 10) || job.columns <= kLanes<T>) return false;
  return job.rows > (step % 512 == 0 ? 8 : span > (64 << 10) ? 24 : 96);
}

// A block of B, times groups of A's rows that stay in cache while all its panels pass.
template <class T>
void multiply_block(const Gemm<T>& job, bool packs_a, bool packs_b) {
  constexpr Index kWidth = kLanes<T>;
  const Index rows = job.rows, columns = job.columns, depth = job.depth;
  // An outer product is bound by its stores, which are quickest along the rows.
  const EvenPieces panels = panels_of(ceil_div(columns, kWidth), most_vectors(depth <= 2 ? 1 : rows));
  const Index group_rows = rows <= 32 ? rows : depth <= 32 ? 24 : 48;
  const Index a_pitch = pitch_for<T>(depth), a_size = packs_a ? (group_rows + 12) * a_pitch : 0;
  const Index panel_size = pitch_for<T>(depth * panels.largest() * kWidth);
  std::optional<Local<T>> packed;
  if (packs_a || packs_b) packed.emplace(a_size + (packs_b ? panels.count() * panel_size : 0));
  if (packs_b) pack_panels(job.b, depth, columns, panels, packed->data() + a_size, panel_size);

  TileJob<T> tile;
  tile.b_stride = job.b.row_stride, tile.depth = depth, tile.c_stride = job.c_stride;
  for (Index row = 0, height; row < rows; row += height) {
    height = rows - row <= group_rows + 12 ? rows - row : group_rows;
    Matrix<const T> a = job.a.from(row, 0);
    if (packs_a) {
      pack(a, height, depth, packed->data(), a_pitch);
      a = {packed->data(), a_pitch};
    }
    Strips strips(height, most_rows(panels[0]));
    for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kWidth) {
      const int vectors = panels[panel];
      if (panel > 0 && vectors != panels[panel - 1]) strips = Strips(height, most_rows(vectors));
      tile.a = a;
      tile.b = packs_b ? packed->data() + a_size + panel * panel_size : &job.b(0, column);
      if (packs_b) tile.b_stride = vectors * kWidth;
      tile.c = job.c + row * job.c_stride + column;
      tile.epilogue = job.epilogue.from(row, column, job.c_stride);
      tile.last_lanes = std::min(kWidth, columns - column - (vectors - 1) * kWidth);
      kTiles<T>[strips.height - 1][vectors - 1](tile, strips.tall);
      if (strips.rest > 0) kTiles<T>[strips.height - 2][vectors - 1](tile, strips.rest);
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
  constexpr Index kHalfOfL2 = kVectorBytes == 64 ? 512 << 10 : 256 << 10;
  const bool packs_a = is_worth_packing_a(job), packs_b = is_worth_packing_b(job);
  // A is read, and perhaps packed, once for each block. Where that is dear, the blocks may spill into the L3 cache.
  const Index most_bytes = packs_a ? 1 << 20 : kHalfOfL2;
  const Index b_bytes = job.columns * job.depth * Index{sizeof(T)};
  if (b_bytes <= most_bytes) return multiply_block(job, packs_a, packs_b);
  const Index blocks = ceil_div(b_bytes, most_bytes);
  for (Index block = 0; block < blocks; ++block) {
    const Range columns = share(job.columns, block, blocks, kTileVectors * kLanes<T>);
    if (columns.size() > 0) multiply_block(part_of(job, {0, job.rows}, columns, {0, job.depth}), packs_a, packs_b);
  }
}

}  // namespace pn::PN_ISA
