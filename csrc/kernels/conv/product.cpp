#include "kernels/conv/product.h"

// Over so many shapes of tile, unroll() would take the compiler twice as long.
#define PN_EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)

namespace pn::PN_ISA {
namespace {

template <class T>
struct Panel {
  const T *a, *b, *bias;
  T* c;
  Index back;  // how far the last vector is moved towards the first
};

template <class T>
struct MovedBack {
  PN_INLINE Vec<T> load(const T* from) const { return PN_ISA::load(from + offset); }
  Index offset;
};

// One tile. `shift` moves it along the columns, which only a lanewise product does.
template <class T, int kRows, int kVectors, bool kIsLanewise>
PN_INLINE void sum_tile(const Product<T>& job, const Panel<T>& panel, const T* const (&rows)[kRows],
                        const Index* c_rows, Index shift) {
  const MovedBack<T> last{kVectors > 1 && !kIsLanewise ? -panel.back : 0};
  const auto column = [&](int vector)
                          PN_LAMBDA_INLINE { return vector * kLanes<T> + (vector + 1 == kVectors ? last.offset : 0); };
  Tile<T, kRows, kVectors> tile;
  const Offsets step = job.terms.run.step;
  for (const Offsets *start = job.terms.starts, *end = start + job.terms.start_count; start != end; ++start) {
    Index at = start->a + shift, left = job.terms.run.count;
    const T* factors = panel.b + start->b + shift;
    do {
      asm("" : "+r"(at));  // one index for all the rows
      if constexpr (kIsLanewise) {
        PN_EACH(i, kRows) PN_EACH(j, kVectors) {
          tile.sums[i][j] = fma(load(rows[i] + at + column(j)), load(factors + column(j)), tile.sums[i][j]);
        }
      } else {
        tile.add_product([&](Index i) PN_LAMBDA_INLINE { return rows[i][at]; }, factors, last);
      }
      at += step.a, factors += step.b;
    } while (--left);
  }

  T* c = panel.c + shift;
  if (job.epilogue.accumulate) {
    PN_EACH(i, kRows) PN_EACH(j, kVectors) tile.sums[i][j] += load(c + c_rows[i] + column(j));
  }
  if (panel.bias) {
    PN_EACH(j, kVectors) PN_EACH(i, kRows) tile.sums[i][j] += load(panel.bias + shift + column(j));
  }
  if (job.epilogue.relu) {
    PN_EACH(i, kRows) PN_EACH(j, kVectors) tile.sums[i][j] = at_least(tile.sums[i][j], Vec<T>{});
  }
  PN_EACH(i, kRows) {
    T* row = c + c_rows[i];
    PN_EACH(j, kVectors) store(row + column(j), tile.sums[i][j]);
  }
}

// Strips of kRows rows in one panel. A lanewise product is bound by memory, so its strips run across all the columns.
template <class T, int kRows, int kVectors, bool kIsLanewise>
void multiply_strips(const Product<T>& job, Range strips, const Panel<T>& panel) {
  for (Index row = strips.begin; row < strips.end; row += kRows) {
    const T* rows[kRows];
    unroll<kRows>([&](auto i) PN_LAMBDA_INLINE {
      rows[i] = panel.a + job.a_rows[row + i];
      asm("" : "+r"(rows[i]));  // or the compiler keeps the offsets, and adds `a` to each at every step
    });
    Index shift = 0;
    do {
      sum_tile<T, kRows, kVectors, kIsLanewise>(job, panel, rows, job.c_rows + row, shift);
    } while (kIsLanewise && (shift += kVectors * kLanes<T>) < job.columns);
  }
}

// The shapes of tile that are compiled.
constexpr Index kFewRows = 3;
constexpr int widest(bool is_lanewise) { return is_lanewise ? 2 : 4; }
constexpr int tallest(int vectors, bool is_lanewise) {
  return most_rows(vectors, is_lanewise || vectors > 2 ? kTileRows : kMaxTileRows);
}

template <class T, bool kIsLanewise>
constexpr auto kStrips = tile_table([]<int kRows, int kVectors>() {
  constexpr bool kIsUsed = kVectors <= widest(kIsLanewise) && kRows <= tallest(kVectors, kIsLanewise);
  return &multiply_strips < T, kIsUsed ? kRows : 1, kIsUsed ? kVectors : 1, kIsLanewise > ;
});

template <class T, bool kIsLanewise>
void multiply_panels(const Product<T>& job, const EvenPieces& panels) {
  const Strips of_wide(job.rows, tallest(panels.largest(), kIsLanewise));
  const Strips of_narrow = panels[panels.count() - 1] < panels.largest()
                               ? Strips(job.rows, tallest(panels.largest() - 1, kIsLanewise))
                               : of_wide;
  for (Index repeat = 0; repeat < job.repeats; ++repeat) {
    for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kLanes<T>) {
      const int vectors = panels[panel];
      const auto [height, tall, rest] = vectors == panels.largest() ? of_wide : of_narrow;
      const Index back = std::max<Index>(column + vectors * kLanes<T> - std::max<Index>(job.columns, kLanes<T>), 0);

      const Panel<T> own{job.a + repeat * job.a_next + (kIsLanewise ? column : 0),
                         job.b + repeat * job.b_next + (job.panel_stride ? panel * job.panel_stride : column),
                         job.epilogue.bias ? job.epilogue.bias + column : nullptr, job.c + repeat * job.c_next + column,
                         back};
      kStrips<T, kIsLanewise>[height - 1][vectors - 1](job, {0, tall * height}, own);
      if (rest > 0) kStrips<T, kIsLanewise>[height - 2][vectors - 1](job, {tall * height, job.rows}, own);
    }
  }
}

}  // namespace

template <class T>
void multiply(const Product<T>& job) {
  const Index vectors = ceil_div(job.columns, kLanes<T>);
  const bool is_flat = job.rows <= kFewRows && !job.panel_stride;
  multiply_panels<T, false>(job, is_flat ? EvenPieces(vectors, widest(false)) : panels_of(vectors));
}

template <class T>
void multiply_lanewise(const Product<T>& job) {
  const auto run = [&](Index first, Index columns, Index vectors) {
    if (columns <= 0) return;
    Product<T> part = job;
    part.a += first, part.b += first, part.c += first, part.columns = columns;
    if (part.epilogue.bias) part.epilogue.bias += first;
    multiply_panels<T, true>(part, EvenPieces(vectors, widest(true)));
  };
  // An overlapping vector is a product of its own: a second index would cost an addition at every load.
  const Index whole = job.columns / kLanes<T> * kLanes<T>, wide = whole - whole % (widest(true) * kLanes<T>);
  run(0, wide, widest(true));
  run(wide, whole - wide, 1);
  if (whole < job.columns) run(std::max<Index>(job.columns - kLanes<T>, 0), kLanes<T>, 1);
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);
template void multiply_lanewise(const Product<float>&);
template void multiply_lanewise(const Product<double>&);

}  // namespace pn::PN_ISA
