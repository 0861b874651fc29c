// Elementary functions of vectors, good to a few units in the last place. NaN in gives NaN out.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "simd/vec.h"

namespace pn::PN_ISA {

template <class V>
constexpr int kFractionBits = std::numeric_limits<Lane<V>>::digits - 1;
template <class V>
constexpr int kExponentBias = std::numeric_limits<Lane<V>>::max_exponent - 1;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
template <class V>
constexpr double kLn2High = kIsFloat32<V> ? 0.693359375 : 0.693147180369123816490;
template <class V>
constexpr double kLn2Low = kIsFloat32<V> ? std::numbers::ln2 - 0.693359375 : 1.90821492927058770002e-10;

// c[0] + c[1] x + c[2] x² + ...
template <class V, std::size_t N>
PN_INLINE V polynomial(V x, const std::array<double, N>& c) {
  V sum = constant<V>(c[N - 1]);
  unroll<N - 1>([&](auto i) PN_LAMBDA_INLINE { sum = fma(sum, x, constant<V>(c[N - 2 - i])); });
  return sum;
}

// The table term(0), term(1)...
template <std::size_t N>
constexpr std::array<double, N> series(double (*term)(int)) {
  std::array<double, N> terms{};
  for (std::size_t i = 0; i < N; ++i) terms[i] = term(static_cast<int>(i));
  return terms;
}

constexpr double inverse_factorial(int n) { return n < 2 ? 1.0 : inverse_factorial(n - 1) / n; }

// Adding this leaves a small number's nearest integer in the low bits of the sum.
template <class V>
PN_INLINE V rounding_shift() {
  return constant<V>(1.5 * (Index{1} << kFractionBits<V>));
}

// exp(x) = 2^exponent * (1 + excess), for x whose result is in or near the range of the type.
template <class V>
struct SplitExp {
  V shifted, excess;

  PN_INLINE explicit SplitExp(V x) : shifted(fma(x, constant<V>(std::numbers::log2e), rounding_shift<V>())) {
    static constexpr auto kTaylor = series<kIsFloat32<V> ? 6 : 12>([](int i) { return inverse_factorial(i + 2); });
    const V rest = fma(exponent(), constant<V>(-kLn2Low<V>), fma(exponent(), constant<V>(-kLn2High<V>), x));
    excess = fma(rest * rest, polynomial(rest, kTaylor), rest);
  }
  PN_INLINE V exponent() const { return shifted - rounding_shift<V>(); }

  // value * 2^exponent
  PN_INLINE V scale(V value) const {
#if defined(PN_FOR_AVX512)
    if constexpr (kIsFloat32<V>) return (V)_mm512_maskz_scalef_ps(0xffff, (__m512)value, (__m512)exponent());
    return (V)_mm512_maskz_scalef_pd(0xff, (__m512d)value, (__m512d)exponent());
#else
    // In two steps, since 2^exponent itself may be out of range.
    using Unsigned = Vec<std::make_unsigned_t<Lane<Bits<V>>>>;
    const Unsigned both = (Unsigned)shifted - (Unsigned)rounding_shift<V>() + 2 * kExponentBias<V>, first = both >> 1;
    return value * (V)(first << kFractionBits<V>)*(V)((both - first) << kFractionBits<V>);
#endif
  }
};

template <class V>
PN_INLINE V exp(V x) {
  const V limit = constant<V>(kIsFloat32<V> ? 110 : 760);
  const SplitExp<V> split(at_most(at_least(x, -limit), limit));
  return split.scale(split.excess + 1);
}

// exp(x) - 1, accurate near 0. For x up to 40: past that, call exp.
template <class V>
PN_INLINE V expm1(V x) {
  const SplitExp<V> split(at_least(x, constant<V>(-40)));
  const V power = split.scale(constant<V>(1));
  return fma(power, split.excess, power - 1);
}

// Denormals count as 0.
template <class V>
PN_INLINE V log(V x) {
  using Unsigned = Vec<std::make_unsigned_t<Lane<Bits<V>>>>;
  static constexpr auto kAtanh = series<kIsFloat32<V> ? 4 : 10>([](int i) { return 2.0 / (2 * i + 3); });
  // x = 2^exponent * fraction, with the fraction between √½ and √2; its log is 2 atanh((f - 1) / (f + 1)).
  const Unsigned one = (Unsigned)constant<V>(1), root_half = (Unsigned)constant<V>(std::numbers::sqrt2 / 2);
  const Unsigned biased = ((Unsigned)x + (one - root_half)) >> kFractionBits<V>;
  const V fraction = (V)((Unsigned)x - (biased << kFractionBits<V>)+one);
  const V exponent = (V)(biased + (Unsigned)rounding_shift<V>()) - (rounding_shift<V>() + kExponentBias<V>);
  const V ratio = (fraction - 1) / (fraction + 1), square = ratio * ratio;
  const V small = fma(ratio * square, polynomial(square, kAtanh), exponent * constant<V>(kLn2Low<V>));
  const V result = fma(exponent, constant<V>(kLn2High<V>), fma(ratio, constant<V>(2), small));
  const V undefined = x == 0 ? constant<V>(-kInfinity) : constant<V>(std::numeric_limits<double>::quiet_NaN());
  return x > 0 ? (x < constant<V>(kInfinity) ? result : x) : undefined;
}

// log(1 + x), accurate near 0. For finite x above -1.
template <class V>
PN_INLINE V log1p(V x) {
  const V sum = x + 1;
  return log(sum) + (x - (sum - 1)) / sum;  // the second term restores what the sum rounded away
}

template <class V>
PN_INLINE V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

template <class V>
PN_INLINE V tanh(V x) {
  V size = abs(x);
  if constexpr (kIsFloat32<V>) {
    // A minimax fit of x P(x²) / Q(x²) up to 9, where float32 reaches 1. Rounding leaves a relative error of 4e-7.
    static constexpr std::array<double, 5> kP = {1, 0.1338398038, 0.003498996208, 2.066126482e-05, 1.341982522e-08};
    static constexpr std::array<double, 5> kQ = {1, 0.4671730186, 0.02589020687, 0.0003291038592, 7.804730688e-07};
    const V one = constant<V>(1), square = x * x;
    size = size > 9 ? one : at_most(size * polynomial(square, kP) / polynomial(square, kQ), one);
  } else {
    const V decay = expm1(-2 * size);
    size = abs(decay / (decay + 2));
  }
  return (V)((Bits<V>)size | sign_bit(x));
}

// The standard normal distribution at x in float64, to an absolute error of about one rounding.
template <class V>
struct Normal {
  V density, below;

  // The tail is exp(-x²/2) t P(t) with t = 1 / (1 + c|x|). P is a Chebyshev fit for |x| up to 9.
  PN_INLINE explicit Normal(V x) {
    static_assert(!kIsFloat32<V>);
    static constexpr std::array<double, 17> kFit = {
        0.07480050004957411,  0.07483305624408745,  0.07178475095712986, 0.06984375684520927, 0.044097186898120436,
        0.1069588379227424,   -0.1199829916815035,  0.36402672988324924, -0.5070177993695182, 0.6097077029390167,
        -0.4447935655057057,  0.1491485760542497,   0.0992064412481726,  -0.1622921586664879, 0.09240217215424211,
        -0.02562211720065769, 0.0028989212280792123};
    const V bell = exp(x * x * constant<V>(-0.5));
    const V t = 1 / fma(abs(x), constant<V>(0.1875), constant<V>(1));
    const V tail = bell * t * polynomial(t, kFit);
    density = bell * constant<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    below = x < 0 ? tail : 1 - tail;
  }
};

template <bool kIsCosine, class V>
PN_INLINE V sine_or_cosine(V x) {
  static constexpr auto kTaylor =
      series<kIsFloat32<V> ? 6 : 10>([](int i) { return (i % 2 ? 1 : -1) * inverse_factorial(2 * i + 3); });
  // π in parts short enough that their products with the number of half turns are exact.
  static constexpr std::array<double, 4> kPi32 = {3.140625, 0.0009670257568359375, 6.2771141529083252e-07,
                                                  1.2154201256553421e-10};
  static constexpr std::array<double, 4> kPi64 = {3.1415926218032837, 3.1786509424591713e-08, 1.2246467864107189e-16,
                                                  1.2736634327021899e-24};
  const V phase = constant<V>(kIsCosine ? 0.5 : 0);
  const V shifted = fma(x, constant<V>(std::numbers::inv_pi), phase) + rounding_shift<V>();
  const V half_turns = shifted - rounding_shift<V>() - phase;
  V rest = x;
  unroll<4>([&](auto i)
                PN_LAMBDA_INLINE { rest = fma(half_turns, constant<V>(-(kIsFloat32<V> ? kPi32 : kPi64)[i]), rest); });
  const V square = rest * rest, magnitude = fma(rest * square, polynomial(square, kTaylor), rest);
  V result = ((Bits<V>)shifted & 1) != 0 ? -magnitude : magnitude;
  const auto is_huge = abs(x) > constant<V>(kIsFloat32<V> ? 8000 : 1e7);
  if (any(is_huge)) [[unlikely]] {
    for (int lane = 0; lane < kLanes<Lane<V>>; ++lane) {
      if (is_huge[lane])
        result[lane] = static_cast<Lane<V>>(kIsCosine ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]));
    }
  }
  return result;
}

template <class V>
PN_INLINE V sin(V x) {
  return sine_or_cosine<false>(x);
}

template <class V>
PN_INLINE V cos(V x) {
  return sine_or_cosine<true>(x);
}

// With the special cases of C's pow. The error grows with the size of the result's exponent.
template <class V>
PN_INLINE V pow(V base, V power) {
  const auto is_whole = [](V x) PN_LAMBDA_INLINE {
    const V no_fractions = constant<V>(double(Index{1} << kFractionBits<V>));
    return (x >= no_fractions) | (x + no_fractions - no_fractions == x);
  };
  const V magnitude = abs(base) == 1 ? abs(base) : exp(power * log(abs(base)));
  const auto is_at_an_end = (base == 0) | (base == constant<V>(-kInfinity));
  const V of_fraction = is_at_an_end ? magnitude : constant<V>(std::numeric_limits<double>::quiet_NaN());
  const V of_negative = is_whole(abs(power)) ? (is_whole(abs(power) / 2) ? magnitude : -magnitude) : of_fraction;
  return power == 0 ? constant<V>(1) : sign_bit(base) != 0 ? of_negative : magnitude;
}

}  // namespace pn::PN_ISA
