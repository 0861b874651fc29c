#include "kernels/conv/product.h"

#include "kernels/gemm/blocked.h"

namespace pn::PN_ISA {
namespace {

// Strips of kRows rows, from `first` to before `last`, of one panel.
template <class T, int kRows, int kVectors, bool kIsLanewise>
void multiply_strips(const Product<T>& job, Index first, Index last, const T* b, Index column) {
  const Index depth = job.depth, *a_steps = job.a_steps + depth, *b_steps = job.b_steps + depth;
  const T* a = job.a + (kIsLanewise ? column : 0);
  for (Index row = first; row < last; row += kRows) {
    const T* rows[kRows];
    unroll<kRows>([&](auto i) PN_LAMBDA_INLINE {
      rows[i] = a + job.a_rows[row + i];
      asm("" : "+r"(rows[i]));  // or the compiler keeps the offsets, and adds `a` to each at every step
    });
    Tile<T, kRows, kVectors> tile;
    Index k = -depth;
    do {
      const Index step = a_steps[k];
      const T* factors = b + b_steps[k];
      if constexpr (kIsLanewise) {
        tile.each([&](auto i, auto j) PN_LAMBDA_INLINE {
          tile.sums[i][j] = fma(load(rows[i] + step + j * kLanes<T>), load(factors + j * kLanes<T>), tile.sums[i][j]);
        });
      } else {
        tile.add_product([&](Index i) PN_LAMBDA_INLINE { return rows[i][step]; }, factors, AllLanes<T>{});
      }
    } while (++k);
    tile.store(job.c + row * job.c_stride + column, job.c_stride, {.accumulate = job.accumulate}, AllLanes<T>{});
  }
}

// Only few rows need panels wider than panels_of() gives.
constexpr Index kFewRows = 3;

template <class T, bool kIsLanewise>
constexpr auto kStrips = tile_table([]<int kRows, int kVectors>() {
  constexpr bool kIsUsed = kIsLanewise ? kVectors <= 2 : kRows <= kFewRows || kVectors <= std::max(kTileVectors, 3);
  return &multiply_strips < T, kIsUsed ? kRows : 1, kIsUsed ? kVectors : 1, kIsLanewise > ;
});

template <class T, bool kIsLanewise>
void multiply_panels(const Product<T>& job, const EvenPieces& panels) {
  if (job.depth == 0) {
    for (Index row = 0; row < job.rows && !job.accumulate; ++row) {
      std::fill_n(job.c + row * job.c_stride, job.vectors * kLanes<T>, T{});
    }
    return;
  }
  Index tall_rows = 0;
  for (Index panel = 0, column = 0, vectors = 0, height = 0; panel < panels.count(); ++panel) {
    if (panels[panel] != vectors) {
      vectors = panels[panel];
      const EvenPieces strips(job.rows, most_rows(static_cast<int>(vectors)));
      height = strips.largest();
      tall_rows = (job.rows - strips.count() * (height - 1)) * height;
    }
    const T* b = job.b + (job.panel_stride ? panel * job.panel_stride : column);
    kStrips<T, kIsLanewise>[height - 1][vectors - 1](job, 0, tall_rows, b, column);
    if (tall_rows < job.rows) kStrips<T, kIsLanewise>[height - 2][vectors - 1](job, tall_rows, job.rows, b, column);
    column += vectors * kLanes<T>;
  }
}

}  // namespace

template <class T>
void multiply(const Product<T>& job) {
  const bool is_flat = job.rows <= kFewRows && !job.panel_stride;
  multiply_panels<T, false>(job, is_flat ? EvenPieces(job.vectors, most_vectors(job.rows)) : panels_of(job.vectors));
}

template <class T>
void multiply_lanewise(const Product<T>& job) {
  multiply_panels<T, true>(job, EvenPieces(job.vectors, 2));
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);
template void multiply_lanewise(const Product<float>&);
template void multiply_lanewise(const Product<double>&);

}  // namespace pn::PN_ISA
