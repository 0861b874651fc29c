#include "kernels/attention/product.h"

#include "base/pool.h"
#include "kernels/gemm/tile.h"

namespace pn::PN_ISA {
namespace {

PN_INLINE void fetch(Upcoming& upcoming, Index rows) {
  for (; rows > 0 && upcoming.rows > 0; --rows, --upcoming.rows, upcoming.row += upcoming.stride_bytes) {
    for (Index at = 0; at < upcoming.row_bytes; at += kCacheLine) __builtin_prefetch(upcoming.row + at, 0, 2);
  }
}

// Some rows of one panel of columns.
template <class T, int kRows, int kVectors>
[[gnu::noinline]] void multiply_rows(const BlockProduct<T>& job, Range rows, Index column, Upcoming& upcoming) {
  const Index a_row = job.a.row_stride, a_step = job.a.column_stride, b_step = job.b.row_stride;
  for (Index row = rows.begin; row < rows.end; row += kRows) {
    Tile<T, kRows, kVectors> tile;
    const T *a = &job.a(row, 0), *b = job.b.data + column;
    for (Index steps = job.depth; steps > 0; --steps, a += a_step, b += b_step) {
      tile.add_product([&](Index i) PN_LAMBDA_INLINE { return a[i * a_row]; }, b, AllLanes<T>{});
    }
    tile.store(job.c.data + row * job.c.row_stride + column, job.c.row_stride, {.accumulate = job.accumulate},
               AllLanes<T>{});
    fetch(upcoming, 4);
  }
}

template <class T, int kVectors = kTileVectors>
void multiply_from(const BlockProduct<T>& job, Index column, Upcoming& upcoming) {
  // Tiles of 6 rows, then up to two of 4, which still keep the FMA units busy; 2 would not.
  const Index even = job.rows / 2 * 2, fours = even < 4 ? 0 : (6 - even % 6) % 6 / 2;
  const Index end_of_sixes = even < 4 ? 0 : even - 4 * fours, end_of_fours = end_of_sixes + 4 * fours;
  for (; column + kVectors * kLanes<T> <= job.columns; column += kVectors * kLanes<T>) {
    multiply_rows<T, 6, kVectors>(job, {0, end_of_sixes}, column, upcoming);
    if (fours) multiply_rows<T, 4, kVectors>(job, {end_of_sixes, end_of_fours}, column, upcoming);
    if (end_of_fours < job.rows) multiply_rows<T, 1, kVectors>(job, {end_of_fours, job.rows}, column, upcoming);
  }
  if constexpr (kVectors > 1) {
    if (column < job.columns) multiply_from<T, kVectors - 1>(job, column, upcoming);
  }
}

}  // namespace

template <class T>
void multiply(const BlockProduct<T>& product) {
  Upcoming upcoming = product.upcoming;
  multiply_from(product, 0, upcoming);
  fetch(upcoming, upcoming.rows);
}

template void multiply(const BlockProduct<float>&);
template void multiply(const BlockProduct<double>&);

}  // namespace pn::PN_ISA
