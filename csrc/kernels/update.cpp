#include "kernels/update.h"

#include <algorithm>
#include <cmath>

#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

// Runs the part that all rules share. direction(gradient, moment) gives what to subtract, before the rate;
// moment(k, next) replaces moment k by next(its value), and returns that.
template <class T, class Direction>
[[gnu::flatten]] void sweep(const Update<T>& job, double rate, const Direction direction) {
  using V = Vec<T>;
  const UpdateOptions& options = job.options;
  const double scale = options.maximize ? -job.gradient_scale : job.gradient_scale;
  const V factor = constant<V>(scale), descent = constant<V>(-rate);
  const V penalty = constant<V>(options.decoupled_weight_decay ? 0 : options.weight_decay);
  const V shrink = constant<V>(options.decoupled_weight_decay ? 1 - options.lr * options.weight_decay : 1);
  T *const weights = job.weights, *const moments[] = {job.moments[0], job.moments[1], job.moments[2]};
  const T* const gradients = job.gradient;
  const bool is_plain = scale == 1 && options.weight_decay == 0;
  for_each_vector<T>(job.count, [&](Index i, auto lanes) {
    V weight = lanes.load(weights + i), gradient = lanes.load(gradients + i);
    if (!is_plain) gradient = fma(weight, penalty, gradient * factor), weight *= shrink;
    const auto moment = [&](int k, const auto& next) {
      const V value = next(lanes.load(moments[k] + i));
      lanes.store(moments[k] + i, value);
      return value;
    };
    lanes.store(weights + i, fma(direction(gradient, moment), descent, weight));
  });
}

// The `next` of a moment that keeps `keep` of itself and gains `gain` of a sample.
template <class V>
struct Blend {
  V keep, gain;
  Blend(double kept, double gained) : keep(constant<V>(kept)), gain(constant<V>(gained)) {}
  explicit Blend(double kept) : Blend(kept, 1 - kept) {}
  auto operator()(V sample) const {
    return [*this, sample](V old) { return fma(old, keep, sample * gain); };
  }
};

template <class T>
void run(const Update<T>& job) {
  using V = Vec<T>;
  const UpdateOptions& options = job.options;
  const V eps = constant<V>(options.eps), momentum = constant<V>(options.momentum);
  const Blend<V> mean(options.beta1), mean_square(options.beta2);
  const bool has_momentum = options.momentum != 0;

  switch (options.rule) {
    case UpdateRule::sgd: {
      const Blend<V> velocity(options.momentum, job.step == 1 ? 1 : 1 - options.dampening);
      return sweep(job, options.lr, [=, nesterov = options.nesterov](V g, const auto& moment) {
        if (!has_momentum) return g;
        const V speed = moment(0, velocity(g));
        return nesterov ? fma(speed, momentum, g) : speed;
      });
    }
    case UpdateRule::adam: {
      const V unbias = constant<V>(1 / std::sqrt(job.bias2));
      return sweep(job, options.lr / job.bias1, [=, amsgrad = options.amsgrad](V g, const auto& moment) {
        V square = moment(1, mean_square(g * g));
        if (amsgrad) square = moment(2, [&](V peak) { return at_least(square, peak); });
        return moment(0, mean(g)) / fma(sqrt(square), unbias, eps);
      });
    }
    case UpdateRule::adagrad: {
      const V start = constant<V>(job.step == 1 ? options.initial_accumulator_value : 0);
      return sweep(job, options.lr / (1 + double(job.step - 1) * options.lr_decay), [=](V g, const auto& moment) {
        return g / (sqrt(moment(0, [&](V sum) { return fma(g, g, sum + start); })) + eps);
      });
    }
    case UpdateRule::adadelta:
      return sweep(job, options.lr, [=](V g, const auto& moment) {
        const V square = moment(0, mean_square(g * g));
        V delta;
        moment(1, [&](V past) {
          delta = g * sqrt((past + eps) / (square + eps));
          return mean_square(delta * delta)(past);
        });
        return delta;
      });
    case UpdateRule::rmsprop:
      return sweep(job, options.lr, [=, centered = options.centered](V g, const auto& moment) {
        V variance = moment(0, mean_square(g * g));
        if (centered) {
          const V average = moment(2, mean_square(g));
          variance = at_least(fma(-average, average, variance), V{});  // rounding can take it below 0
        }
        const V scaled = g / (sqrt(variance) + eps);
        return has_momentum ? moment(1, [&](V speed) { return fma(speed, momentum, scaled); }) : scaled;
      });
  }
}

template <class T>
void run(const SquareBlocks<T>& job) {
  constexpr int kChains = 8;  // enough to hide the FMA's latency
  double* sum = job.sums;
  for (Index start = 0; start < job.count; start += job.kBlock) {
    const T *values = job.values + start, *end = job.values + std::min(start + job.kBlock, job.count);
    Vec<T> totals[kChains] = {};
    for (; end - values >= kChains * kLanes<T>; values += kChains * kLanes<T>) {
      unroll<kChains>([&](auto i) PN_LAMBDA_INLINE {
        const Vec<T> value = load(values + i * kLanes<T>);
        totals[i] = fma(value, value, totals[i]);
      });
    }
    for_each_vector<T>(end - values, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      totals[0] = fma(lanes.load(values + i), lanes.load(values + i), totals[0]);
    });
    *sum++ = sum_lanes(((totals[0] + totals[1]) + (totals[2] + totals[3])) +
                       ((totals[4] + totals[5]) + (totals[6] + totals[7])));
  }
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Update)
PN_FLOAT_KERNEL(SquareBlocks)
