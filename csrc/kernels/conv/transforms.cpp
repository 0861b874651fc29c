// A row of weights is a polynomial, and is evaluated at 0, a, -a, b, -b and infinity. These a and b, and all the powers
// of them that are used, are exact in binary, and round several times less than the usual 1 and 2.
#include "kernels/conv/transforms.h"

#include <array>

namespace pn::PN_ISA {
namespace {

constexpr double kA = 0.625, kB = 1.5, kAA = kA * kA, kBB = kB * kB;

template <class V>
PN_INLINE V add_times(V sum, double factor, V x) {
  return fma(constant<V>(factor), x, sum);
}

// Six pixels to the points.
struct FromPixels {
  static constexpr int kIn = kSide, kOut = kSide;
  template <class V>
  PN_INLINE static std::array<V, kOut> apply(const std::array<V, kIn>& d) {
    const V even_a = add_times(d[4], -kBB, d[2]), odd_a = add_times(d[3], -kBB, d[1]);
    const V even_b = add_times(d[4], -kAA, d[2]), odd_b = add_times(d[3], -kAA, d[1]);
    return {add_times(even_a, -kAA, add_times(d[2], -kBB, d[0])),
            add_times(even_a, kA, odd_a),
            add_times(even_a, -kA, odd_a),
            add_times(even_b, kB, odd_b),
            add_times(even_b, -kB, odd_b),
            add_times(add_times(d[5], -kBB, d[3]), -kAA, odd_a)};
  }
};

// The divisors of Lagrange's interpolation, which go with the weights.
template <class V>
PN_INLINE std::array<V, kSide> divided(const std::array<V, kSide>& x) {
  const V of_a = constant<V>(1 / (2 * kAA * (kAA - kBB))), of_b = constant<V>(1 / (2 * kBB * (kBB - kAA)));
  return {x[0] * constant<V>(1 / (kAA * kBB)), x[1] * of_a, x[2] * of_a, x[3] * of_b, x[4] * of_b, x[5]};
}

// A polynomial's values at the points.
template <int kTerms, bool kDivides>
struct Evaluate {
  static constexpr int kIn = kTerms, kOut = kSide;
  template <class V>
  PN_INLINE static std::array<V, kOut> apply(const std::array<V, kIn>& g) {
    const auto horner = [&](int lowest, double square) PN_LAMBDA_INLINE {
      int term = lowest + (kTerms - 1 - lowest) / 2 * 2;
      V sum = g[term];
      while ((term -= 2) >= 0) sum = add_times(g[term], square, sum);
      return sum;
    };
    const V even_a = horner(0, kAA), odd_a = horner(1, kAA), even_b = horner(0, kBB), odd_b = horner(1, kBB);
    const std::array<V, kOut> values{g[0],
                                     add_times(even_a, kA, odd_a),
                                     add_times(even_a, -kA, odd_a),
                                     add_times(even_b, kB, odd_b),
                                     add_times(even_b, -kB, odd_b),
                                     g[kTerms - 1]};
    return kDivides ? divided(values) : values;
  }
};

// The transpose of Evaluate: term i is the sum of the values times their point to the power i.
template <int kTerms, bool kDivides>
struct Collect {
  static constexpr int kIn = kSide, kOut = kTerms;
  template <class V>
  PN_INLINE static std::array<V, kOut> apply(const std::array<V, kIn>& values) {
    const std::array<V, kIn> m = kDivides ? divided(values) : values;
    const V of_a[] = {m[1] + m[2], m[1] - m[2]}, of_b[] = {m[3] + m[4], m[3] - m[4]};
    constexpr double kPowersOfA[] = {1, kA, kAA, kAA * kA, kAA * kAA}, kPowersOfB[] = {1, kB, kBB, kBB * kB, kBB * kBB};
    std::array<V, kOut> terms;
    unroll<kTerms>([&](auto i) PN_LAMBDA_INLINE {
      if constexpr (i == 0) {
        terms[i] = m[0] + of_a[0] + of_b[0];
      } else {
        const V first =
            i == kTerms - 1 ? add_times(m[5], kPowersOfA[i], of_a[i % 2]) : constant<V>(kPowersOfA[i]) * of_a[i % 2];
        terms[i] = add_times(first, kPowersOfB[i], of_b[i % 2]);
      }
    });
    return terms;
  }
};

struct Unchanged {
  static constexpr int kIn = 1, kOut = 1;
  template <class V>
  PN_INLINE static std::array<V, 1> apply(const std::array<V, 1>& x) {
    return x;
  }
};

// Applies one transform down the columns of a square of vectors, and then another along its rows.
template <class Down, class Across, class T>
PN_INLINE void transform_square(const T* from, Index from_down, Index from_across, T* to, Index to_down,
                                Index to_across) {
  std::array<Vec<T>, Across::kIn> halfway[Down::kOut];
  unroll<Across::kIn>([&](auto column) PN_LAMBDA_INLINE {
    std::array<Vec<T>, Down::kIn> line;
    unroll<Down::kIn>([&](auto row) PN_LAMBDA_INLINE { line[row] = load(from + row * from_down); });
    const auto result = Down::apply(line);
    unroll<Down::kOut>([&](auto row) PN_LAMBDA_INLINE { halfway[row][column] = result[row]; });
    from += from_across;
    asm("" : "+r"(from));  // or the compiler keeps all 36 addresses, on the stack
  });
  unroll<Down::kOut>([&](auto row) PN_LAMBDA_INLINE {
    const auto result = Across::apply(halfway[row]);
    unroll<Across::kOut>([&](auto column) PN_LAMBDA_INLINE { store(to + column * to_across, result[column]); });
    to += to_down;
    asm("" : "+r"(to));
  });
}

template <class T, bool kIsSquare, class Line>
void transform(const Squares<const T>& source, const Squares<T>& target, Index count, Index vectors) {
  const Squares<const T> from = source;
  const Squares<T> to = target;
  for (Index square = 0; square < count; ++square) {
    for (Index at = 0; at < vectors * kLanes<T>; at += kLanes<T>) {
      transform_square<std::conditional_t<kIsSquare, Line, Unchanged>, Line>(
          from.data + square * from.next + at, from.down, from.across, to.data + square * to.next + at, to.down,
          to.across);
    }
  }
}

template <class T, bool kIsSquare, int kTaps, int kUnit = kSide + 1 - kTaps>
constexpr Transforms<T> kTransforms{kIsSquare ? kUnit : 1,
                                    kUnit,
                                    kIsSquare ? kSide * kSide : kSide,
                                    transform<T, kIsSquare, FromPixels>,
                                    transform<T, kIsSquare, Evaluate<kTaps, true>>,
                                    transform<T, kIsSquare, Collect<kUnit, false>>,
                                    transform<T, kIsSquare, Evaluate<kUnit, false>>,
                                    transform<T, kIsSquare, Collect<kTaps, true>>};

}  // namespace

template <class T>
const Transforms<T>* transforms_for(Index rows, Index columns) {
  if (columns == 3) return rows == 3 ? &kTransforms<T, true, 3> : rows == 1 ? &kTransforms<T, false, 3> : nullptr;
  if (columns == 5) return rows == 5 ? &kTransforms<T, true, 5> : rows == 1 ? &kTransforms<T, false, 5> : nullptr;
  return nullptr;
}

template const Transforms<float>* transforms_for(Index, Index);
template const Transforms<double>* transforms_for(Index, Index);

}  // namespace pn::PN_ISA
