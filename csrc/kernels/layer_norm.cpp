#include "kernels/layer_norm.h"

#include <array>
#include <cmath>

#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

// Rows go side by side, since one alone would wait on the latency of its sums. That changes no row's result.
constexpr int kGroupRows = 4;

// For each k below kCount, the mean of term(k, i, lanes) over a row. Lanes past its end must be 0.
template <class T, int kCount, class Term>
PN_INLINE std::array<T, kCount> means_of(Index columns, const Term& term) {
  constexpr Index kChunk = 128 * kLanes<T>;  // keeps the rounding of a long row's sum small
  std::array<T, kCount> means{};
  for (Index start = 0; start < columns; start += kChunk) {
    Vec<T> sums[kCount] = {};
    for_each_vector<T>(std::min(kChunk, columns - start), [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      unroll<kCount>([&](auto k) PN_LAMBDA_INLINE { sums[k] += term(k, start + i, lanes); });
    });
    unroll<kCount>([&](auto k) PN_LAMBDA_INLINE { means[k] += sum_lanes(sums[k]); });
  }
  unroll<kCount>([&](auto k) PN_LAMBDA_INLINE { means[k] /= T(columns); });
  return means;
}

template <class T>
PN_INLINE Vec<T> load_or(T otherwise, const T* values, Index i, const auto& lanes) {
  return values ? lanes.load(values + i) : splat(otherwise);
}

template <int kRows, class T>
PN_INLINE void normalize_rows(const LayerNorm<T> job, Index first) {
  const Index columns = job.columns;
  const T* x = job.x + first * columns;
  // Sums are taken around the first value, and squares around the mean, so that a large offset costs no digits.
  std::array<T, kRows> means;
  unroll<kRows>([&](auto row) PN_LAMBDA_INLINE { means[row] = columns > 0 ? x[row * columns] : 0; });
  const auto centered = [&](Index row, Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> value = lanes.load(x + row * columns + i) - means[row];
    if constexpr (std::is_same_v<decltype(lanes), AllLanes<T>>) return value;
    return iota<Vec<T>>() < T(columns - i) ? value : Vec<T>{};
  };
  const auto shifts = means_of<T, kRows>(columns, centered);
  unroll<kRows>([&](auto row) PN_LAMBDA_INLINE { means[row] += shifts[row]; });
  auto scales = means_of<T, kRows>(columns, [&](Index row, Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> value = centered(row, i, lanes);
    return value * value;
  });
  unroll<kRows>([&](auto row) PN_LAMBDA_INLINE {
    // Squares that overflow give NaN. A scale of 0 would quietly leave only the bias.
    scales[row] = 1 / std::sqrt(scales[row] + T(job.eps)) + 0 * scales[row];
    if (job.moments) job.moments[first + row] = {means[row], scales[row]};
  });
  T* y = job.y + first * columns;
  for_each_overlapping<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> weight = load_or<T>(1, job.weight, i, lanes), bias = load_or<T>(0, job.bias, i, lanes);
    unroll<kRows>([&](auto row) PN_LAMBDA_INLINE {
      const Index at = row * columns + i;
      lanes.store(y + at, fma((lanes.load(x + at) - means[row]) * scales[row], weight, bias));
    });
  });
}

template <class T>
void run(const LayerNorm<T>& job) {
  Index row = 0;
  for (; row + kGroupRows <= job.rows; row += kGroupRows) normalize_rows<kGroupRows>(job, row);
  for (; row < job.rows; ++row) normalize_rows<1>(job, row);
}

template <int kRows, class T>
PN_INLINE void differentiate_rows(const LayerNormGradient<T> job, Index first) {
  const Index columns = job.columns, start = first * columns;
  RowMoments<T> moments[kRows];
  std::copy_n(job.moments + first, kRows, moments);
  const auto normalized = [&](Index row, Index i, auto lanes) PN_LAMBDA_INLINE {
    return (lanes.load(job.x + start + row * columns + i) - moments[row].mean) * moments[row].inverse_deviation;
  };
  // For each row, the mean of the weighted gradient, then of its product with the normalised values.
  const auto means = means_of<T, 2 * kRows>(columns, [&](Index k, Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> weighted = lanes.load(job.dy + start + k / 2 * columns + i) * load_or<T>(1, job.weight, i, lanes);
    return k % 2 ? weighted * normalized(k / 2, i, lanes) : weighted;
  });
  for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> weight = load_or<T>(1, job.weight, i, lanes);
    Vec<T> of_weight{}, of_bias{};
    unroll<kRows>([&](auto row) PN_LAMBDA_INLINE {
      const Index at = start + row * columns + i;
      const Vec<T> value = normalized(row, i, lanes), gradient = lanes.load(job.dy + at);
      of_weight = fma(gradient, value, of_weight);
      of_bias += gradient;
      const Vec<T> dx =
          fma(value, splat(-means[2 * row + 1]), gradient * weight - means[2 * row]) * moments[row].inverse_deviation;
      lanes.store(job.dx + at, job.residual ? dx + lanes.load(job.residual + at) : dx);
    });
    lanes.store(job.sums + i, lanes.load(job.sums + i) + of_weight);
    lanes.store(job.sums + columns + i, lanes.load(job.sums + columns + i) + of_bias);
  });
}

template <class T>
void run(const LayerNormGradient<T>& job) {
  std::fill_n(job.sums, 2 * job.columns, T{0});
  Index row = 0;
  for (; row + kGroupRows <= job.rows; row += kGroupRows) differentiate_rows<kGroupRows>(job, row);
  for (; row < job.rows; ++row) differentiate_rows<1>(job, row);
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(LayerNorm)
PN_FLOAT_KERNEL(LayerNormGradient)
