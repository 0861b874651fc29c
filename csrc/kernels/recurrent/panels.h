// The products of a recurrent layer. Its weights serve every step, so they are packed once, into panels a tile wide.
//
// Going forward, a sum is one chain of FMAs in the order of the operands. It can be stored and taken up again, so every
// way of cutting the work gives the same bits.
#pragma once

#include "base/prefetch.h"
#include "kernels/gemm/cuts.h"
#include "kernels/recurrent/cells.h"

namespace pn::PN_ISA {

constexpr int kPanelVectors = 4;  // an LSTM's gates

// How a product meets what C holds.
enum class Start { from_zero, from_c, add_to_c };

// A part of a sum, and its offsets in A and B.
struct Run {
  Index a, b, count;
};

template <class T>
struct PanelProduct {
  Index rows, depth;
  int vectors;
  Matrix<const T> a;
  Rows<T> b, c;
  Start start;
  const T* next_b = nullptr;  // the packed panel that comes next, to be fetched meanwhile
  // If not null, the sum is over these, whose counts add up to a `depth` of at most kPanelDepth.
  const Run* runs = nullptr;
};

template <class T, int kRows, int kVectors>
void multiply_panel_tile(const PanelProduct<T>& job, const char* fetch, Index fetch_step) {
  using Sums = Tile<T, kRows, kVectors>;
  const Rows<T> c = job.c;
  Sums tile = job.start == Start::from_c ? Sums(c.data, c.stride, AllLanes<T>{}) : Sums();
  const Index a_row = job.a.row_stride, a_step = job.a.column_stride, b_step = job.b.stride;
  const Run* run = job.runs;
  Index left = job.depth;
  do {
    const T *a = job.a.data + run->a, *b = job.b.data + run->b;
    Index steps = run++->count;
    left -= steps;
    do {
      tile.add_product([&](Index row) PN_LAMBDA_INLINE { return a[row * a_row]; }, b, AllLanes<T>{});
      __builtin_prefetch(fetch, 0, 1);
      fetch += fetch_step;
      a += a_step;
      b += b_step;
    } while (--steps);
  } while (left);
  tile.store(c.data, c.stride, {.accumulate = job.start == Start::add_to_c}, AllLanes<T>{});
}

template <class T>
constexpr auto kPanelTiles =
    tile_table([]<int kRows, int kVectors>() -> void (*)(const PanelProduct<T>&, const char*, Index) {
      if constexpr (kVectors <= kPanelVectors) return &multiply_panel_tile<T, kRows, kVectors>;
      return nullptr;
    });

// A stretch of a panel that stays in the L1 cache while rows pass by.
constexpr Index kPanelDepth = (24 << 10) / (kPanelVectors * kVectorBytes);

// Calls before_row(row) once for each row, spread over the work: the time to prefetch what that row needs next.
template <class T, class Hook>
PN_INLINE void multiply_panel(const PanelProduct<T>& job, const Hook& before_row) {
  const EvenPieces strips(job.rows, most_rows(job.vectors)), stretches(job.depth, kPanelDepth);
  PanelProduct<T> tile = job;
  // Each tile fetches its share of the next stretch. Too few tiles would only compete with their own reads.
  const Index fetch_step = job.next_b && strips.count() > 2 ? ceil_div(job.b.stride * sizeof(T), strips.count()) : 0;
  for (Index stretch = 0, k = 0; stretch < stretches.count(); k += stretches[stretch++]) {
    const bool is_last = stretch + 1 == stretches.count();
    tile.depth = stretches[stretch];
    const Run whole{0, 0, tile.depth};
    tile.runs = job.runs ? job.runs : &whole;
    tile.b = job.b.from(k);
    const char* fetch = reinterpret_cast<const char*>(!fetch_step ? tile.b[0]
                                                      : is_last   ? job.next_b
                                                                  : tile.b[tile.depth]);
    for (Index strip = 0, top = 0, bottom = job.rows; strip < strips.count(); ++strip) {
      const bool goes_down = job.start != Start::from_c || 2 * strip < strips.count();  // see run_inwards()
      const Index row = goes_down ? std::exchange(top, top + strips[strip]) : bottom -= strips[strip];
      for (Index i = 0; is_last && i < strips[strip]; ++i)
        before_row(goes_down ? row + i : row + strips[strip] - 1 - i);
      tile.a = job.a.from(row, k);
      tile.c = job.c.from(row);
      kPanelTiles<T>[strips[strip] - 1][job.vectors - 1](tile, fetch + strip* tile.depth* fetch_step, fetch_step);
    }
    if (tile.start == Start::from_zero) tile.start = Start::from_c;
  }
}

template <class T>
void multiply_panel(const PanelProduct<T>& job) {
  multiply_panel(job, [](Index) {});
}

template <class T>
PN_INLINE void copy_values(T* to, const T* from, Index count) {
  // A masked store can take as long as twenty plain ones, so the last vector overlaps the one before.
  if (count < kLanes<T>) {
    unroll<kLanes<T> - 1>([&](auto i) PN_LAMBDA_INLINE {
      if (i < count) to[i] = from[i];
    });
    return;
  }
  for (Index i = 0; i + kLanes<T> < count; i += kLanes<T>) store(to + i, load(from + i));
  store(to + count - kLanes<T>, load(from + count - kLanes<T>));
}

}  // namespace pn::PN_ISA
