#include "kernels/layer_norm.h"

#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

// Rows are taken in groups, one pass at a time: a short row alone would wait on its own latency.
constexpr Index kGroupRows = 16;

Index rows_in_group(Index columns) { return std::clamp<Index>(2048 / columns, 1, kGroupRows); }

// The sum of term(i, lanes) over a row. Lanes past its end must be 0.
template <class T, class Term>
PN_INLINE T row_sum(Index columns, const Term& term) {
  constexpr Index kChunk = 128 * kLanes<T>;  // keeps the rounding of a long row's sum small
  const auto chunk_sum = [&](Index start, Index count) PN_LAMBDA_INLINE {
    Vec<T> sum{};
    for_each_vector<T>(count, [&](Index i, auto lanes) PN_LAMBDA_INLINE { sum += term(start + i, lanes); });
    return sum_lanes(sum);
  };
  if (columns <= kChunk) return chunk_sum(0, columns);
  double total = 0;
  for (Index start = 0; start < columns; start += kChunk) total += chunk_sum(start, std::min(kChunk, columns - start));
  return static_cast<T>(total);
}

template <class T>
void normalize_group(const LayerNorm<T> job, Index first, Index rows) {
  const Index columns = job.columns;
  const T* x = job.x + first * columns;
  T means[kGroupRows], scales[kGroupRows] = {};
  for (Index row = 0; row < rows; ++row) {
    const T* values = x + row * columns;
    means[row] = row_sum<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE { return lanes.load(values + i); });
    means[row] /= T(columns);
  }
  // Squares are taken around the mean, so that a large offset costs no digits.
  for (Index row = 0; row < rows; ++row) {
    scales[row] = row_sum<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      const Vec<T> centered = lanes.load(x + row * columns + i) - means[row];
      if constexpr (std::is_same_v<decltype(lanes), AllLanes<T>>) return centered * centered;
      return iota<Vec<T>>() < T(columns - i) ? centered * centered : Vec<T>{};
    });
  }
  for (Index row = 0; row < rows; row += kLanes<T>) {
    store(scales + row, 1 / sqrt(load(scales + row) / T(columns) + T(job.eps)));
  }
  T* y = job.y + first * columns;
  for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
    const T mean = means[row], scale = scales[row];
    if (job.moments) job.moments[first + row] = {mean, scale};
    for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      Vec<T> value = (lanes.load(x + i) - mean) * scale;
      if (job.weight) value *= lanes.load(job.weight + i);
      lanes.store(y + i, job.bias ? value + lanes.load(job.bias + i) : value);
    });
  }
}

template <class T>
void run(const LayerNorm<T>& job) {
  if (job.columns == 0) return;
  const Index step = rows_in_group(job.columns);
  for (Index row = 0; row < job.rows; row += step) normalize_group(job, row, std::min(step, job.rows - row));
}

template <class T>
void differentiate_group(const LayerNormGradient<T> job, Index first, Index rows) {
  const Index columns = job.columns;
  const auto normalized = [&](Index row, Index i, auto lanes) PN_LAMBDA_INLINE {
    return (lanes.load(job.x + row * columns + i) - job.moments[row].mean) * job.moments[row].inverse_deviation;
  };
  const auto weighted = [&](Index row, Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> gradient = lanes.load(job.dy + row * columns + i);
    return job.weight ? gradient * lanes.load(job.weight + i) : gradient;
  };
  T shifts[kGroupRows], slopes[kGroupRows];
  for (Index row = first; row < first + rows; ++row) {
    shifts[row - first] =
        row_sum<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE { return weighted(row, i, lanes); });
    slopes[row - first] = row_sum<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      return weighted(row, i, lanes) * normalized(row, i, lanes);
    });
  }
  for (Index row = 0; row < rows; ++row) shifts[row] /= T(columns), slopes[row] /= -T(columns);
  for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
    Vec<T> of_weight{}, of_bias{};
    for (Index row = first; row < first + rows; ++row) {
      const Index at = row * columns + i;
      const Vec<T> value = normalized(row, i, lanes), gradient = lanes.load(job.dy + at);
      of_weight = fma(gradient, value, of_weight);
      of_bias += gradient;
      const Vec<T> dx = fma(value, splat(slopes[row - first]), weighted(row, i, lanes) - shifts[row - first]) *
                        job.moments[row].inverse_deviation;
      lanes.store(job.dx + at, job.residual ? dx + lanes.load(job.residual + at) : dx);
    }
    lanes.store(job.sums + i, lanes.load(job.sums + i) + of_weight);
    lanes.store(job.sums + columns + i, lanes.load(job.sums + columns + i) + of_bias);
  });
}

template <class T>
void run(const LayerNormGradient<T>& job) {
  if (job.columns == 0) return;
  std::fill_n(job.sums, 2 * job.columns, T{0});
  const Index step = rows_in_group(job.columns);
  for (Index row = 0; row < job.rows; row += step) differentiate_group(job, row, std::min(step, job.rows - row));
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(LayerNorm)
PN_FLOAT_KERNEL(LayerNormGradient)
