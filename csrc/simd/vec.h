// One vector type over the compiler's vector extensions, for the instruction set that this file is compiled for.
// Arithmetic, comparisons and `mask ? a : b` are built in; what needs an intrinsic is here.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "base/index.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(PN_FOR_NEON)
#include <arm_neon.h>
#endif

#define PN_INLINE [[gnu::always_inline]] inline
#define PN_LAMBDA_INLINE __attribute__((always_inline))

namespace pn::PN_ISA {

#if defined(PN_FOR_AVX512)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(PN_FOR_AVX2)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(PN_FOR_NEON)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(alignof(T))));
};

template <class T>
using Vec = typename VectorOf<T>::Type;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class V>
using Lane = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr bool kIsFloat32 = std::is_same_v<Lane<V>, float>;
// Signed integers as wide as V's lanes: what a comparison gives. A C-style cast between the two keeps the bits.
template <class V>
using Bits = decltype(V{} < V{});

// Calls body(0) to body(N - 1) with compile-time constants, so that arrays indexed by them stay in registers.
template <int N, class Body>
PN_INLINE void unroll(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>)
      PN_LAMBDA_INLINE { (body(std::integral_constant<int, I>{}), ...); }(std::make_integer_sequence<int, N>{});
}

template <class T>
PN_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// A constant in every lane of a V.
template <class V>
PN_INLINE V constant(double value) {
  return splat(static_cast<Lane<V>>(value));
}

// 0, 1, 2...
template <class V>
PN_INLINE V iota() {
  return []<int... I>(std::integer_sequence<int, I...>) PN_LAMBDA_INLINE {
    return V{static_cast<Lane<V>>(I)...};
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

template <class T>
PN_INLINE Vec<T> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(from);
}

template <class T>
PN_INLINE void store(T* to, Vec<T> value) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(to) = value;
}

// The first `count` lanes of a vector, 0 to all. Memory past them is never touched, and loads as zero.
template <class T>
class FirstLanes {
 public:
#if defined(PN_FOR_AVX512)
  static constexpr bool kIsFree = true;  // as fast as a whole vector
  PN_INLINE explicit FirstLanes(Index count) : mask_((1u << count) - 1) {}
  PN_INLINE Vec<T> load(const T* from) const {
    if constexpr (sizeof(T) == 4) return (Vec<T>)_mm512_maskz_loadu_ps(mask_, from);
    return (Vec<T>)_mm512_maskz_loadu_pd(mask_, from);
  }
  PN_INLINE void store(T* to, Vec<T> value) const {
    if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_ps(to, mask_, (__m512)value);
    _mm512_mask_storeu_pd(to, mask_, (__m512d)value);
  }

 private:
  std::conditional_t<sizeof(T) == 4, __mmask16, __mmask8> mask_;
#elif defined(PN_FOR_AVX2)
  static constexpr bool kIsFree = false;
  PN_INLINE explicit FirstLanes(Index count)
      : mask_((__m256i)(iota<Bits<Vec<T>>>() < static_cast<Lane<Bits<Vec<T>>>>(count))) {}
  PN_INLINE Vec<T> load(const T* from) const {
    if constexpr (sizeof(T) == 4) return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask_);
    return (Vec<T>)_mm256_maskload_pd(reinterpret_cast<const double*>(from), mask_);
  }
  PN_INLINE void store(T* to, Vec<T> value) const {
    if constexpr (sizeof(T) == 4) return _mm256_maskstore_ps(reinterpret_cast<float*>(to), mask_, (__m256)value);
    _mm256_maskstore_pd(reinterpret_cast<double*>(to), mask_, (__m256d)value);
  }

 private:
  __m256i mask_;
#else
  static constexpr bool kIsFree = false;
  PN_INLINE explicit FirstLanes(Index count) : count_(count) {}
  PN_INLINE Vec<T> load(const T* from) const {
    if (count_ == kLanes<T>) return PN_ISA::load(from);
    Vec<T> value{};
    unroll<kLanes<T> - 1>([&](auto lane) PN_LAMBDA_INLINE {
      if (lane < count_) value[lane()] = from[lane];
    });
    return value;
  }
  PN_INLINE void store(T* to, Vec<T> value) const {
    if (count_ == kLanes<T>) return PN_ISA::store(to, value);
    unroll<kLanes<T> - 1>([&](auto lane) PN_LAMBDA_INLINE {
      if (lane < count_) to[lane] = value[lane()];
    });
  }

 private:
  Index count_;
#endif
};

// The same interface for a whole vector, so that one generic body serves a loop and its tail.
template <class T>
struct AllLanes {
  PN_INLINE Vec<T> load(const T* from) const { return PN_ISA::load(from); }
  PN_INLINE void store(T* to, Vec<T> value) const { PN_ISA::store(to, value); }
};

// The ragged end of a row that is longer than one vector. Where masks are slow, the vector moves back to overlap the
// one before it, so the work on a lane must not depend on its place or on having been done already.
template <class T>
struct OverlappingLanes {
  PN_INLINE explicit OverlappingLanes(Index count) : shift(kLanes<T> - count) {}
  PN_INLINE Vec<T> load(const T* from) const { return PN_ISA::load(from - shift); }
  PN_INLINE void store(T* to, Vec<T> value) const { PN_ISA::store(to - shift, value); }
  Index shift;
};
template <class T>
using LastLanes = std::conditional_t<FirstLanes<T>::kIsFree, FirstLanes<T>, OverlappingLanes<T>>;

// Calls body(i, lanes) for each vector of [0, count); the body moves its data with lanes.load() and lanes.store().
template <class T, class Body>
PN_INLINE void for_each_vector(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(i, AllLanes<T>{});
  if (i < count) body(i, FirstLanes<T>(count - i));
}

// The same, and quicker at a ragged end, for a body that may be run on a value twice.
template <class T, class Body>
PN_INLINE void for_each_overlapping(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(i, AllLanes<T>{});
  if (i < count) i ? body(i, LastLanes<T>(count - i)) : body(i, FirstLanes<T>(count));
}

// a * b + c, rounded once where the instruction set can.
template <class V>
PN_INLINE V fma(V a, V b, V c) {
#if defined(PN_FOR_AVX512)
  if constexpr (kIsFloat32<V>) return (V)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
  return (V)_mm512_fmadd_pd((__m512d)a, (__m512d)b, (__m512d)c);
#elif defined(PN_FOR_AVX2)
  if constexpr (kIsFloat32<V>) return (V)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)c);
  return (V)_mm256_fmadd_pd((__m256d)a, (__m256d)b, (__m256d)c);
#elif defined(PN_FOR_NEON)
  if constexpr (kIsFloat32<V>) return (V)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
  return (V)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
#else
  return a * b + c;
#endif
}

template <class V>
PN_INLINE V sqrt(V x) {
#if defined(PN_FOR_AVX512)
  if constexpr (kIsFloat32<V>) return (V)_mm512_maskz_sqrt_ps(0xffff, (__m512)x);
  return (V)_mm512_maskz_sqrt_pd(0xff, (__m512d)x);
#elif defined(PN_FOR_AVX2)
  if constexpr (kIsFloat32<V>) return (V)_mm256_sqrt_ps((__m256)x);
  return (V)_mm256_sqrt_pd((__m256d)x);
#elif defined(__x86_64__)
  if constexpr (kIsFloat32<V>) return (V)_mm_sqrt_ps((__m128)x);
  return (V)_mm_sqrt_pd((__m128d)x);
#elif defined(PN_FOR_NEON)
  if constexpr (kIsFloat32<V>) return (V)vsqrtq_f32((float32x4_t)x);
  return (V)vsqrtq_f64((float64x2_t)x);
#else
  for (int lane = 0; lane < kLanes<Lane<V>>; ++lane) x[lane] = static_cast<Lane<V>>(__builtin_sqrt(x[lane]));
  return x;
#endif
}

// x, raised or lowered to a bound. A NaN in x stays.
template <class V>
PN_INLINE V at_least(V x, V bound) {
#if defined(PN_FOR_AVX512)
  if constexpr (kIsFloat32<V>) return (V)_mm512_maskz_max_ps(0xffff, (__m512)bound, (__m512)x);
  return (V)_mm512_maskz_max_pd(0xff, (__m512d)bound, (__m512d)x);
#elif defined(PN_FOR_AVX2)
  if constexpr (kIsFloat32<V>) return (V)_mm256_max_ps((__m256)bound, (__m256)x);
  return (V)_mm256_max_pd((__m256d)bound, (__m256d)x);
#else
  return bound > x ? bound : x;
#endif
}

template <class V>
PN_INLINE V at_most(V x, V bound) {
#if defined(PN_FOR_AVX512)
  if constexpr (kIsFloat32<V>) return (V)_mm512_maskz_min_ps(0xffff, (__m512)bound, (__m512)x);
  return (V)_mm512_maskz_min_pd(0xff, (__m512d)bound, (__m512d)x);
#elif defined(PN_FOR_AVX2)
  if constexpr (kIsFloat32<V>) return (V)_mm256_min_ps((__m256)bound, (__m256)x);
  return (V)_mm256_min_pd((__m256d)bound, (__m256d)x);
#else
  return bound < x ? bound : x;
#endif
}

template <class V>
PN_INLINE Bits<V> sign_bit(V x) {
  return (Bits<V>)x & (Bits<V>)constant<V>(-0.0);
}

template <class V>
PN_INLINE V abs(V x) {
  return (V)((Bits<V>)x & ~(Bits<V>)constant<V>(-0.0));
}

// Lane i of the result is lane kSource(i) of a and b laid end to end.
template <auto kSource, class V>
PN_INLINE V shuffle(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) PN_LAMBDA_INLINE {
#ifdef __clang__
    return __builtin_shufflevector(a, b, kSource(I)...);
#else
    return __builtin_shuffle(a, b, Bits<V>{kSource(I)...});
#endif
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

// Combines all lanes in a fixed tree, and leaves the result in each.
template <class V, class Combine, int kDistance = kLanes<Lane<V>> / 2>
PN_INLINE V across_lanes(V x, const Combine& combine) {
  x = combine(x, shuffle<partner_lane<kDistance>>(x, x));
  if constexpr (kDistance > 1) return across_lanes<V, Combine, kDistance / 2>(x, combine);
  return x;
}

template <class V>
PN_INLINE Lane<V> sum_lanes(V x) {
  return across_lanes(x, [](V a, V b) PN_LAMBDA_INLINE { return a + b; })[0];
}

// NaNs may be dropped.
template <class V>
PN_INLINE Lane<V> max_lanes(V x) {
  return across_lanes(x, [](V a, V b) PN_LAMBDA_INLINE { return at_least(a, b); })[0];
}

// Whether a comparison holds in some lane.
template <class Mask>
PN_INLINE bool any(Mask mask) {
  return across_lanes(mask, [](Mask a, Mask b) PN_LAMBDA_INLINE { return a | b; })[0] != 0;
}

template <int kCount, int kBlock, bool kOdd>
constexpr int interleaved_lane(int lane) {
  return (lane & kBlock ? kCount + lane - kBlock : lane) + (kOdd ? kBlock : 0);
}

template <int kCount, int kShort, bool kHigh>
constexpr int zipped_lane(int lane) {
  return lane % 2 * kCount + lane / kShort * kShort + lane % kShort / 2 + (kHigh ? kShort / 2 : 0);
}

// Transposes a square of vectors in registers. It swaps ever smaller blocks across the diagonal, down to those of
// 16 bytes, within which every CPU can zip two vectors in one instruction.
template <class V, int kCount, int kBlock = kCount / 2>
PN_INLINE void transpose(V (&rows)[kCount]) {
  constexpr int kShort = 16 / sizeof(Lane<V>);
  V before[kCount];
  unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { before[i] = rows[i]; });
  unroll<kCount>([&](auto i) PN_LAMBDA_INLINE {
    if constexpr (kBlock >= kShort) {
      rows[i] = shuffle<interleaved_lane<kCount, kBlock, bool(i & kBlock)>>(before[i & ~kBlock], before[i | kBlock]);
    } else {
      constexpr int kFirst = i / kShort * kShort + i % kShort / 2;
      rows[i] = shuffle<zipped_lane<kCount, kShort, i % 2>>(before[kFirst], before[kFirst + kShort / 2]);
    }
  });
  if constexpr (kBlock > 1) transpose<V, kCount, kBlock / 2>(rows);
}

}  // namespace pn::PN_ISA
