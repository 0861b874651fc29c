// Picks a method for a product, and cuts it between threads.
#include "kernels/gemm/gemm.h"

#include "kernels/gemm/blocked.h"
#include "kernels/gemm/dots.h"
#include "kernels/gemm/skipping.h"

namespace pn::PN_ISA {
namespace {

// A long sum is made in stretches, which are then added in order. That keeps B's block in cache and the rounding small,
// and lets threads share a sum without changing it. The count is even so that two can.
template <class T>
Index count_stretches(Index depth) {
  return depth <= kLongestStretch<T> ? 1 : 2 * ceil_div(depth, 2 * kLongestStretch<T>);
}

// With few rows, fetching weights from other cores takes longer than the arithmetic.
template <class T>
Nanoseconds cost_of(const Gemm<T>& job) {
  return gemm_cost<T>(job.rows + (job.is_b_spread ? 8 : 0), job.columns, job.depth);
}

struct Grid {
  int rows = 1, columns = 1, stretches = 1;
};

// The cut that leaves a thread the least arithmetic and the least to read. Mostly, that cuts the longest side.
template <class T>
Grid choose_grid(const Gemm<T>& job, int threads, Index stretches) {
  const auto time_of = [&](Grid grid) {
    const Index own_stretches = ceil_div(stretches, grid.stretches);
    const Index rows = ceil_div(job.rows, grid.rows), depth = job.depth / stretches * own_stretches;
    const Index columns = round_up(ceil_div(job.columns, grid.columns), kLanes<T>);
    const Index copies_of_c = grid.stretches > 1 ? 2 * own_stretches : 1;
    constexpr Nanoseconds kPerValue = sizeof(T) / 30.0, kSecondRound = 1500;
    // A weight's gradient sums over a batch whose rows the threads have just shared. Another core's rows cost more.
    const double reach = job.a.row_stride == 1 ? 3 - 2.0 * grid.stretches / threads : 1;
    const double own_b = double(job.b.column_stride == 1 ? grid.stretches : grid.columns) / threads;
    const double far_b = job.is_b_spread ? 4 * (1 - own_b) * double(columns * depth) * kPerValue : 0;
    return gemm_cost<T>(rows, columns, depth) + far_b +
           (double((rows + columns) * depth) * reach + double(rows * columns * copies_of_c)) * kPerValue +
           (grid.stretches > 1 ? kSecondRound : 0);
  };
  Grid best;
  Nanoseconds least = time_of(best);
  for (int deep = 1; deep <= std::min<Index>(threads, stretches); ++deep) {
    for (int wide = 1; wide * deep <= threads; ++wide) {
      const Grid grid{threads / (wide * deep), wide, deep};
      if (const Nanoseconds time = time_of(grid); time < least) best = grid, least = time;
    }
  }
  return best;
}

// Adds the stretches from `first` on, which other threads left in `partials`, to C.
template <class T>
void add_partials(const Gemm<T>& job, const T* partials, Index count, Range rows) {
  for (Index stretch = 0; stretch < count; ++stretch) {
    Epilogue<T> epilogue = stretch + 1 == count ? job.epilogue : Epilogue<T>{};
    epilogue.accumulate = true;
    store_sums<T>({partials + (stretch * job.rows + rows.begin) * job.columns, job.columns}, rows.size(), job.columns,
                  job.c + rows.begin * job.c_stride, job.c_stride, epilogue.from(rows.begin, 0, job.c_stride));
  }
}

template <class T>
void multiply_by_tiles(const Gemm<T>& job) {
  const Index stretches = count_stretches<T>(job.depth);
  const int threads = threads_for(cost_of(job));
  if (threads == 1 && stretches == 1) return multiply_or_skip(job);

  const Grid grid = threads == 1 ? Grid{} : choose_grid(job, threads, stretches);
  const Index direct = share(stretches, 0, grid.stretches).end, size = job.rows * job.columns;
  const Scratch<T> partials((stretches - direct) * size);
  const int parts = grid.rows * grid.columns * grid.stretches;
  parallel_parts(parts, [=, partials = partials.data()](int part) {
    const Range rows = share(job.rows, part % grid.rows, grid.rows);
    const Range columns = share(job.columns, part / grid.rows % grid.columns, grid.columns, kLanes<T>);
    const Range own = share(stretches, part / (grid.rows * grid.columns), grid.stretches);
    if (rows.size() == 0 || columns.size() == 0) return;
    for (Index stretch = own.begin; stretch < own.end; ++stretch) {
      Gemm<T> piece = part_of(job, rows, columns, share(job.depth, stretch, stretches));
      if (stretch >= direct) {
        piece.c = partials + (stretch - direct) * size + rows.begin * job.columns + columns.begin;
        piece.c_stride = job.columns;
        piece.epilogue = {};
      }
      multiply_or_skip(piece);
    }
  });
  if (direct == stretches) return;
  parallel_parts(parts, [=, partials = partials.data()](int part) {
    add_partials(job, partials, stretches - direct, share(job.rows, part, parts));
  });
}

template <class T>
void share_dots(Gemm<T> job) {
  const bool packs_b = job.b.row_stride != 1;
  const Scratch<T> packed(packs_b ? job.columns * job.depth : 0);
  if (packs_b) {
    pack(job.b.transposed(), job.columns, job.depth, packed.data(), job.depth);
    job.b = {packed.data(), 1, job.depth};
  }
  const bool is_tall = job.rows > job.columns;
  const Index length = is_tall ? job.rows : job.columns;
  parallel_for(
      length, is_tall ? gemm_cost<T>(job.columns, length, job.depth) : cost_of(job), 4, [=](Index begin, Index end) {
        const Range own{begin, end};
        constexpr Index kStretch = kLongestStretch<T> * kLanes<T>;  // each lane sums a part of it
        for (Index k = 0; k < job.depth; k += kStretch) {
          multiply_by_dots(part_of(job, is_tall ? own : Range{0, job.rows}, is_tall ? Range{0, job.columns} : own,
                                   {k, std::min(k + kStretch, job.depth)}));
        }
      });
}

template <class T>
void run(const Gemm<T>& job) {
  if (job.rows == 0 || job.columns == 0) return;
  if (job.depth == 0) {
    const std::array<T, 1> zero{};
    return run(
        Gemm<T>{job.rows, job.columns, 1, {zero.data(), 0, 0}, {zero.data(), 0, 0}, job.c, job.c_stride, job.epilogue});
  }
  const bool is_narrow = job.columns * 4 <= kLanes<T> || job.columns == 1;
  const bool is_flat = job.rows <= 4 && job.b.row_stride == 1 && !job.same_in_any_batch;
  if (job.a.column_stride == 1 && job.depth >= 2 * kLanes<T> && (is_narrow || is_flat)) return share_dots(job);

  // One contiguous column of C is also one row, which fills the vectors.
  if (job.columns == 1 && job.c_stride == 1 && job.a.row_stride == 1 && !job.epilogue.bias) {
    return multiply_by_tiles(
        Gemm<T>{1, job.rows, job.depth, job.b.transposed(), job.a.transposed(), job.c, job.rows, job.epilogue});
  }
  multiply_by_tiles(job);
}

template <class T>
void run(const Transpose<T>& job) {
  transpose_block(job);
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Gemm)
PN_FLOAT_KERNEL(Transpose)
