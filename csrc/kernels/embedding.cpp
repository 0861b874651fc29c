#include "kernels/embedding.h"

#include "kernels/local.h"

namespace pn::PN_ISA {
namespace {

template <class T>
Nanoseconds moving_cost(Index rows, Index width) {
  return double(rows) * (2 + 0.04 * double(width) * sizeof(T));
}

template <class T>
void run(const Embedding<T>& job) {
  parallel_for(job.count, moving_cost<T>(job.count, job.width), [&](Index begin, Index end) {
    const Index width = job.width, *ids = job.ids;
    const Matrix<const T> table = job.table;
    constexpr Index kAhead = 4;
    for (Index row = begin; row < end; ++row) {
      const T *from = &table(ids[row], 0), *soon = &table(ids[std::min(row + kAhead, end - 1)], 0);
      T* to = job.rows + row * width;
      if (table.column_stride != 1) {  // such as a weight that is tied to a Linear's
        for (Index i = 0; i < width; ++i) to[i] = from[i * table.column_stride];
        continue;
      }
      for_each_vector<T>(width, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        __builtin_prefetch(soon + i);
        lanes.store(to + i, lanes.load(from + i));
      });
    }
  });
}

// Each thread owns some rows of the table, so repeated ids need no lock and add in one order.
template <class T>
void run(const EmbeddingGradient<T>& job) {
  parallel_for(job.table_rows, moving_cost<T>(job.count + job.table_rows / 2, job.width), [&](Index begin, Index end) {
    const auto [count, table_rows, width, skipped, ids, rows, table] = job;
    const Local<bool> is_written(end - begin);
    std::fill_n(is_written.data(), end - begin, false);
    for (Index row = 0; row < count; ++row) {
      if (ids[row] < begin || ids[row] >= end || ids[row] == skipped) continue;
      const T* from = rows + row * width;
      T* to = table + ids[row] * width;
      const bool adds = std::exchange(is_written[ids[row] - begin], true);
      for_each_vector<T>(width, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        lanes.store(to + i, (adds ? lanes.load(to + i) : Vec<T>{}) + lanes.load(from + i));
      });
    }
    for (Index first = begin, last; first < end; first = last + 1) {
      for (last = first; last < end && !is_written[last - begin];) ++last;
      std::fill(table + first * width, table + last * width, T{0});
    }
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Embedding)
PN_FLOAT_KERNEL(EmbeddingGradient)
