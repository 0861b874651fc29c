#include "kernels/copy.h"

#include "base/prefetch.h"
#include "kernels/gemm/pack.h"

namespace pn::PN_ISA {
namespace {

template <class To, class From>
PN_INLINE To value_at(const From* from) {
  // NumPy takes any byte but 0 as true.
  if constexpr (std::is_same_v<From, bool>)
    return static_cast<To>(int{*reinterpret_cast<const std::uint8_t*>(from) != 0});
  return static_cast<To>(*from);
}

template <class To, class From>
PN_INLINE void copy_run(To* __restrict to, const From* __restrict from, Index count) {
  if constexpr (std::is_same_v<To, From> && std::is_floating_point_v<To>) {
    if (count < kLanes<To>) {
      const FirstLanes<To> lanes(count);
      return lanes.store(to, lanes.load(from));
    }
    // The last vector overlaps the one before, which is quicker than a mask.
    for (Index i = 0; i < count - kLanes<To>; i += kLanes<To>) store(to + i, load(from + i));
    store(to + count - kLanes<To>, load(from + count - kLanes<To>));
  } else {
    for (Index i = 0; i < count; ++i) to[i] = value_at<To>(from + i);
  }
}

template <class Body>
void with_types(DType to, DType from, const Body& body) {
  with_type(from, [&]<class From>() {
    if (to == from) return body.template operator()<From, From>();
    with_float(to, [&]<class To>() { body.template operator()<To, From>(); });
  });
}

constexpr Nanoseconds cost_of(Index bytes) { return double(bytes) / 25; }

// The source is contiguous along the walk's `level`, and the target along level 0: move squares, not elements.
template <class T>
void copy_transposed(const Walk<2>& walk, int level, T* to, const T* from) {
  constexpr Index kBlock = 64;
  const Index rows = walk.size(), columns = walk.size(level);
  const Index from_stride = walk.steps()[1], to_stride = walk.steps(level)[0];
  const Index block_rows = columns < kLanes<T> ? 16 * kBlock : kBlock,
              block_columns = rows < kLanes<T> ? 16 * kBlock : kBlock;
  Shape others, to_steps, from_steps;
  for (int other = 1; other < walk.levels(); ++other) {
    if (other == level) continue;
    others.push_back(walk.size(other));
    to_steps.push_back(walk.steps(other)[0]);
    from_steps.push_back(walk.steps(other)[1]);
  }
  const Walk<2> planes(others, {&to_steps, &from_steps});
  const Index down = ceil_div(rows, block_rows), across = ceil_div(columns, block_columns);
  parallel_for(
      others.product() * down * across, cost_of(others.product() * rows * columns * sizeof(T)),
      [&](Index begin, Index end) {
        for (Index task = begin; task < end; ++task) {
          const Index row = task % down * block_rows, column = task / down % across * block_columns,
                      plane = task / down / across;
          planes.runs(plane, plane + 1, [&](const auto& at, Index) {
            transpose_block(Transpose<T>{std::min(block_rows, rows - row), std::min(block_columns, columns - column),
                                         from + at[1] + row * from_stride + column, from_stride,
                                         to + at[0] + column * to_stride + row, to_stride});
          });
        }
      });
}

template <class To, class From>
void copy(const Walk<2>& walk, Index count, To* to, const From* from) {
  const Index to_step = walk.steps()[0], from_step = walk.steps()[1];
  if constexpr (std::is_same_v<To, From> && std::is_floating_point_v<To>) {
    for (int level = 1; level < walk.levels() && to_step == 1 && std::abs(from_step) > 1; ++level) {
      if (walk.steps(level)[1] == 1 && walk.size() * walk.size(level) >= 64)
        return copy_transposed(walk, level, to, from);
    }
  }
  const Nanoseconds cost = cost_of(count * sizeof(To)) + 3.0 * double(count / walk.size());
  parallel_for(count, cost, 64 / sizeof(To), [&](Index begin, Index end) {
    walk.runs(begin, end, [&](const auto& at, Index length) PN_LAMBDA_INLINE {
      To* target = to + at[0];
      const From* source = from + at[1];
      if (to_step == 1 && from_step == 1) return copy_run(target, source, length);
      if (to_step == 1 && from_step == 0) return void(std::fill_n(target, length, static_cast<To>(*source)));
      for (Index i = 0; i < length; ++i) target[i * to_step] = value_at<To>(source + i * from_step);
    });
  });
}

void run(const Copy& job) {
  if (job.count == 0) return;
  with_types(job.to_dtype, job.from_dtype, [&]<class To, class From>() {
    copy(job.walk, job.count, static_cast<To*>(job.to), static_cast<const From*>(job.from));
  });
}

template <class To, class From>
void gather(const GatherRows job, Range rows, Range columns) {
  To* to = static_cast<To*>(job.to) + columns.begin;
  const auto source = [&](Index row) {
    return static_cast<const From*>(job.from) + (job.rows ? job.rows[row] : row) * job.from_stride + columns.begin;
  };
  // Shuffled rows come from far memory. The core overlaps short ones by itself, but needs to be told of long ones.
  const Index bytes = columns.size() * sizeof(From), early = std::min<Index>(bytes, 2048);
  const Index ahead = job.rows && bytes > 256 ? 4096 / early : rows.end;
  const auto fetch = [&](Index row, Index count) PN_LAMBDA_INLINE {
    const char* start = reinterpret_cast<const char*>(source(row));
    prefetch(start, count), prefetch(start + count - 1, 1);  // a row need not start on a cache line
  };
  if (job.width == 1) {
    for (Index row = rows.begin; row < rows.end; ++row) to[row] = value_at<To>(source(row));
  } else {
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (row + ahead < rows.end) fetch(row + ahead, early);
      copy_run(to + row * job.width, source(row), columns.size());
    }
  }
  // A small batch can load while the step runs. Asking for a large one would stall the core as long as copying it does.
  if (rows.size() * (bytes + kCacheLine) > 8192) return;
  for (Index row = rows.begin; row < std::min(rows.end, job.following); ++row) fetch(job.count + row, bytes);
}

void run(const GatherRows& job) {
  if (job.count == 0 || job.width == 0) return;
  const int parts = threads_for(cost_of(job.count * job.width * size_of(job.to_dtype)) * (job.rows ? 3 : 1));
  const bool cuts_columns = job.width > job.count && job.width >= 256 * parts;
  with_types(job.to_dtype, job.from_dtype, [&]<class To, class From>() {
    parallel_parts(parts, [=](int part) {
      gather<To, From>(job, cuts_columns ? Range{0, job.count} : share(job.count, part, parts),
                       cuts_columns ? share(job.width, part, parts, 16) : Range{0, job.width});
    });
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_KERNEL(Copy)
PN_KERNEL(GatherRows)
