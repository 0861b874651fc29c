#include "kernels/softmax.h"

#include "parallel/team.h"
#include "simd/math.h"

namespace pn::PN_ISA {
namespace {

template <class T>
Nanoseconds cost_of(Index rows, Index columns) {
  return double(rows) * (8 + 0.06 * double(columns) * sizeof(T));
}

// `value` in the lanes that lie inside a row, of which `left` elements remain, and `outside` in the others.
template <class V, class Lanes>
PN_INLINE V inside(V value, V outside, Index left, Lanes) {
  if constexpr (std::is_same_v<Lanes, AllLanes<Lane<V>>>) return value;
  return iota<V>() < static_cast<Lane<V>>(left) ? value : outside;
}

// Rows are taken in groups, one pass at a time: a short row alone would wait on its own latency.
template <class T>
struct RowGroup {
  using V = Vec<T>;
  static constexpr Index kRows = 16;
  T peaks[kRows] = {}, totals[kRows] = {}, log_totals[kRows];

  static Index rows_for(Index columns) { return std::clamp<Index>(2048 / std::max<Index>(columns, 1), 1, kRows); }

  // Leaves exp(x - peak) in `powers`, unless that is null.
  RowGroup(const T* x, T* powers, Index rows, Index columns) {
    for (Index row = 0; row < rows; ++row) {
      V peak = constant<V>(-kInfinity);
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        peak = at_least(peak, inside(lanes.load(x + row * columns + i), peak, columns - i, lanes));
      });
      peaks[row] = max_lanes(peak);
    }
    for (Index row = 0; row < rows; ++row) {
      double total = 0;
      for (Index start = 0; start < columns; start += kChunk) {
        const Index at = row * columns + start, count = std::min(kChunk, columns - start);
        V sum{};
        for_each_vector<T>(count, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
          const V power = exp(lanes.load(x + at + i) - peaks[row]);
          if (powers) lanes.store(powers + at + i, power);
          sum += inside(power, V{}, count - i, lanes);
        });
        total += sum_lanes(sum);
      }
      totals[row] = static_cast<T>(total);
    }
    for (Index row = 0; row < rows; row += kLanes<T>) store(log_totals + row, log(load(totals + row)));
  }

 private:
  static constexpr Index kChunk = 64 * kLanes<T>;  // keeps the rounding of a long row's sum small
};

template <class T, class Body>
void for_each_group(Index rows, Index columns, const Body& body) {
  const Index step = RowGroup<T>::rows_for(columns);
  parallel_for(rows, cost_of<T>(rows, columns), [&](Index begin, Index end) {
    for (; begin < end; begin += step) body(begin, std::min(step, end - begin));
  });
}

template <class T>
void run(const Softmax<T>& job) {
  const Index columns = job.columns;
  for_each_group<T>(job.rows, columns, [&](Index first, Index rows) {
    const T* x = job.x + first * columns;
    T* y = job.y + first * columns;
    const RowGroup<T> group(x, job.is_log ? nullptr : y, rows, columns);
    for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
      const T peak = group.peaks[row], log_total = group.log_totals[row], share = 1 / group.totals[row];
      for_each_vector<T>(columns, [&, is_log = job.is_log](Index i, auto lanes) PN_LAMBDA_INLINE {
        lanes.store(y + i, is_log ? lanes.load(x + i) - peak - log_total : lanes.load(y + i) * share);
      });
    }
  });
}

template <class T>
void run(const SoftmaxGradient<T>& job) {
  const Index columns = job.columns;
  const bool is_log = job.is_log;
  parallel_for(job.rows, cost_of<T>(job.rows, columns), [&](Index begin, Index end) {
    for (Index at = begin * columns; at < end * columns; at += columns) {
      const T *y = job.y + at, *dy = job.dy + at;
      T* dx = job.dx + at;
      Vec<T> sum{};
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        sum = is_log ? sum + lanes.load(dy + i) : fma(lanes.load(dy + i), lanes.load(y + i), sum);
      });
      const T total = sum_lanes(sum);
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        const Vec<T> output = lanes.load(y + i), gradient = lanes.load(dy + i);
        lanes.store(dx + i, is_log ? gradient - exp(output) * total : output * (gradient - total));
      });
    }
  });
}

template <class T>
void run(const CrossEntropy<T>& job) {
  const Index columns = job.columns;
  for_each_group<T>(job.rows, columns, [&](Index first, Index rows) {
    const RowGroup<T> group(job.logits + first * columns, job.gradient ? job.gradient + first * columns : nullptr, rows,
                            columns);
    for (Index row = 0; row < rows; ++row) {
      const Index label = job.labels[first + row], at = (first + row) * columns;
      const T weight = job.weights[first + row];
      job.losses[first + row] =
          label < 0 ? 0 : weight * (group.peaks[row] - job.logits[at + label] + group.log_totals[row]);
      if (!job.gradient) continue;
      T* gradient = job.gradient + at;
      if (label < 0) {
        std::fill_n(gradient, columns, T{0});
        continue;
      }
      const T share = weight / group.totals[row];
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        const Vec<T> scaled = lanes.load(gradient + i) * share;
        lanes.store(gradient + i, iota<Vec<T>>() == static_cast<T>(label - i) ? scaled - weight : scaled);
      });
    }
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Softmax)
PN_FLOAT_KERNEL(SoftmaxGradient)
PN_FLOAT_KERNEL(CrossEntropy)
