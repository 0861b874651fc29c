#include "kernels/reduce.h"

#include "base/pool.h"
#include "parallel/team.h"
#include "simd/math.h"

namespace pn::PN_ISA {
namespace {

// `lift` prepares an element, and `Next` combines what this one leaves.
struct Sum {
  using Next = Sum;
  static constexpr double kIdentity = 0;
  PN_INLINE static auto lift(auto x) { return x; }
  PN_INLINE static auto combine(auto a, auto b) { return a + b; }
};
struct SumOfSquares : Sum {
  PN_INLINE static auto lift(auto x) { return x * x; }
};
struct Max : Sum {
  using Next = Max;
  static constexpr double kIdentity = -kInfinity;
  PN_INLINE static auto combine(auto a, auto b) { return b != b ? b : at_least(a, b); }
};
struct Min : Sum {
  using Next = Min;
  static constexpr double kIdentity = kInfinity;
  PN_INLINE static auto combine(auto a, auto b) { return b != b ? b : at_most(a, b); }
};

// Eight values are combined as a tree, and at most sixteen such groups in a row, which bounds the rounding.
constexpr Index kGroup = 8, kGroups = 16;

template <class Op, int kCount = kGroup>
PN_INLINE auto combine_group(const auto& value, Index first = 0) {
  if constexpr (kCount == 1)
    return Op::lift(value(first));
  else
    return Op::combine(combine_group<Op, kCount / 2>(value, first),
                       combine_group<Op, kCount / 2>(value, first + kCount / 2));
}

template <class Op, class T>
PN_INLINE T reduce_run(const T* in, Index length) {
  using V = Vec<T>;
  const V identity = constant<V>(Op::kIdentity);
  V total = identity;
  Index i = 0;
  for (; i + kGroup * kLanes<T> <= length; i += kGroup * kLanes<T>) {
    total =
        Op::combine(total, combine_group<Op>([&](Index k) PN_LAMBDA_INLINE { return load(in + i + k * kLanes<T>); }));
  }
  for (; i + kLanes<T> <= length; i += kLanes<T>) total = Op::combine(total, Op::lift(load(in + i)));
  if (i < length) {
    const V tail = Op::lift(FirstLanes<T>(length - i).load(in + i));
    total = Op::combine(total, iota<V>() < static_cast<T>(length - i) ? tail : identity);
  }
  return across_lanes(total, [](V a, V b) PN_LAMBDA_INLINE { return Op::combine(a, b); })[0];
}

template <class Op, class T>
void reduce_rows(const T* in, Index rows, Index stride, Index width, T* out) {
  const auto add_rows = [&]<int kCount>(Index row) {
    for_each_vector<T>(width, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      const auto group =
          combine_group<Op, kCount>([&](Index k) PN_LAMBDA_INLINE { return lanes.load(in + k * stride + i); }, row);
      lanes.store(out + i, row == 0 ? group : Op::combine(lanes.load(out + i), group));
    });
  };
  Index row = 0;
  for (; row + kGroup <= rows; row += kGroup) add_rows.template operator()<kGroup>(row);
  for (; row < rows; ++row) add_rows.template operator()<1>(row);
}

template <class T>
Nanoseconds cost_of(Axes axes) {
  return double(axes.outer) * (double(axes.length) * double(axes.inner + (axes.inner > 1) * 4) * sizeof(T) / 100 + 2);
}

template <class Op, class T>
void reduce(Axes axes, const T* in, T* out) {
  const auto [outer, length, inner] = axes;
  if (length == 0) return void(std::fill_n(out, outer * inner, static_cast<T>(Op::kIdentity)));
  constexpr Index kBand = 1024;  // columns whose totals stay in the L1 cache
  const Index chunk = kGroup * kGroups * (inner == 1 ? kLanes<T> : 1);
  const Index chunks = length <= chunk ? 1 : ceil_div(length, chunk), bands = ceil_div(inner, kBand);
  const Scratch<T> partials(chunks > 1 ? outer * chunks * inner : 0);
  T* totals = chunks > 1 ? partials.data() : out;
  parallel_for(outer * chunks * bands, cost_of<T>(axes), [&](Index begin, Index end) {
    if (chunks == 1 && axes.inner == 1) {
      for (Index row = begin; row < end; ++row) totals[row] = reduce_run<Op>(in + row * axes.length, axes.length);
      return;
    }
    for (Index task = begin; task < end; ++task) {
      const Index piece = task / bands, column = task % bands * kBand, start = piece % chunks * chunk;
      const Index count = std::min(chunk, axes.length - start);
      const T* from = in + (piece / chunks * axes.length + start) * axes.inner + column;
      if (axes.inner == 1) {
        totals[piece] = reduce_run<Op>(from, count);
      } else {
        reduce_rows<Op>(from, count, axes.inner, std::min(kBand, axes.inner - column),
                        totals + piece * axes.inner + column);
      }
    }
  });
  if (chunks > 1) reduce<typename Op::Next>({outer, chunks, inner}, totals, out);
}

template <class T>
void run(const Reduce<T>& job) {
  switch (job.reducer) {
    case Reducer::sum:
      return reduce<Sum>(job.axes, job.in, job.out);
    case Reducer::sum_of_squares:
      return reduce<SumOfSquares>(job.axes, job.in, job.out);
    case Reducer::max:
      return reduce<Max>(job.axes, job.in, job.out);
    case Reducer::min:
      return reduce<Min>(job.axes, job.in, job.out);
  }
}

template <class T>
void run(const FindFirst<T>& job) {
  const Index length = job.axes.length, inner = job.axes.inner;
  const auto is_match = [](auto value, auto wanted) PN_LAMBDA_INLINE { return (value == wanted) | (value != value); };
  if (inner == 1) {
    return parallel_for(job.axes.outer, 2 * cost_of<T>(job.axes), [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const T *in = job.in + row * length, wanted = job.wanted[row];
        Index place = 0;
        while (place + kLanes<T> < length && !any(is_match(load(in + place), wanted))) place += kLanes<T>;
        while (place + 1 < length && !is_match(in[place], wanted)) ++place;
        job.places[row] = place;
      }
    });
  }
  // Going backwards, the last match seen is the first.
  parallel_for(job.axes.outer * inner, 4 * cost_of<T>(job.axes), kLanes<T>, [&](Index begin, Index end) {
    for (Index count; begin < end; begin += count) {
      count = std::min(end - begin, inner - begin % inner);
      const T *in = job.in + begin / inner * length * inner + begin % inner, *wanted = job.wanted + begin;
      Index* places = job.places + begin;
      std::fill_n(places, count, 0);
      for (Index place = length - 1; place >= 0; --place) {
        for (Index i = 0; i < count; ++i) places[i] = is_match(in[place * inner + i], wanted[i]) ? place : places[i];
      }
    }
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Reduce)
PN_FLOAT_KERNEL(FindFirst)
