#include "kernels/conv/product.h"

#include "kernels/gemm/blocked.h"

namespace pn::PN_ISA {
namespace {

// Strips of kRows rows in one panel. The pointers are the panel's.
template <class T, int kRows, int kVectors, bool kIsLanewise>
void multiply_strips(const Product<T>& job, Range strips, const T* a, const T* b, T* c, const T* bias) {
  for (Index row = strips.begin; row < strips.end; row += kRows) {
    const T* rows[kRows];
    unroll<kRows>([&](auto i) PN_LAMBDA_INLINE {
      rows[i] = a + job.a_rows[row + i];
      asm("" : "+r"(rows[i]));  // or the compiler keeps the offsets, and adds `a` to each at every step
    });
    Tile<T, kRows, kVectors> tile;
    const Offsets step = job.terms.run.step;
    for (const Offsets *start = job.terms.starts, *end = start + job.terms.start_count; start != end; ++start) {
      Index at = start->a, left = job.terms.run.count;
      const T* factors = b + start->b;
      do {
        asm("" : "+r"(at));  // one index for all the rows
        if constexpr (kIsLanewise) {
          tile.each([&](auto i, auto j) PN_LAMBDA_INLINE {
            tile.sums[i][j] = fma(load(rows[i] + at + j * kLanes<T>), load(factors + j * kLanes<T>), tile.sums[i][j]);
          });
        } else {
          tile.add_product([&](Index i) PN_LAMBDA_INLINE { return rows[i][at]; }, factors, AllLanes<T>{});
        }
        at += step.a, factors += step.b;
      } while (--left);
    }
    const Index* c_rows = job.c_rows + row;
    const auto each = [&](const auto& body) PN_LAMBDA_INLINE {
      tile.each([&](auto i, auto j) PN_LAMBDA_INLINE { body(tile.sums[i][j], c + c_rows[i] + j * kLanes<T>, j); });
    };
    if (job.epilogue.accumulate) each([&](Vec<T>& sum, T* to, int) PN_LAMBDA_INLINE { sum += load(to); });
    if (bias) each([&](Vec<T>& sum, T*, int j) PN_LAMBDA_INLINE { sum += load(bias + j * kLanes<T>); });
    if (job.epilogue.relu) each([&](Vec<T>& sum, T*, int) PN_LAMBDA_INLINE { sum = at_least(sum, Vec<T>{}); });
    each([&](Vec<T>& sum, T* to, int) PN_LAMBDA_INLINE { store(to, sum); });
  }
}

// Only few rows need panels wider than panels_of() gives.
constexpr Index kFewRows = 3;

template <class T, bool kIsLanewise>
constexpr auto kStrips = tile_table([]<int kRows, int kVectors>() {
  constexpr bool kIsUsed =
      kIsLanewise ? kVectors <= kTileVectors : kRows <= kFewRows || kVectors <= std::max(kTileVectors, 3);
  return &multiply_strips < T, kIsUsed ? kRows : 1, kIsUsed ? kVectors : 1, kIsLanewise > ;
});

// The first `tall_rows` go in strips of `height`, and the rest in strips of one less.
struct Strips {
  Strips(Index rows, int vectors) {
    const EvenPieces pieces(rows, most_rows(vectors));
    height = pieces.largest();
    tall_rows = (rows - pieces.count() * (height - 1)) * height;
  }
  Index height, tall_rows;
};

template <class T, bool kIsLanewise>
void multiply_panels(const Product<T>& job, const EvenPieces& panels) {
  const Strips of_wide(job.rows, panels.largest());
  const Strips of_narrow =
      panels[panels.count() - 1] < panels.largest() ? Strips(job.rows, panels.largest() - 1) : of_wide;
  for (Index repeat = 0; repeat < job.repeats; ++repeat) {
    for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kLanes<T>) {
      const int vectors = panels[panel];
      const auto [height, tall_rows] = vectors == panels.largest() ? of_wide : of_narrow;
      const T* a = job.a + repeat * job.a_next + (kIsLanewise ? column : 0);
      const T* b = job.b + repeat * job.b_next + (job.panel_stride ? panel * job.panel_stride : column);
      T* c = job.c + repeat * job.c_next + column;
      const T* bias = job.epilogue.bias ? job.epilogue.bias + column : nullptr;
      kStrips<T, kIsLanewise>[height - 1][vectors - 1](job, {0, tall_rows}, a, b, c, bias);
      if (tall_rows < job.rows)
        kStrips<T, kIsLanewise>[height - 2][vectors - 1](job, {tall_rows, job.rows}, a, b, c, bias);
    }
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
  multiply_panels<T, true>(job, EvenPieces(job.vectors, kTileVectors));
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);
template void multiply_lanewise(const Product<float>&);
template void multiply_lanewise(const Product<double>&);

}  // namespace pn::PN_ISA
