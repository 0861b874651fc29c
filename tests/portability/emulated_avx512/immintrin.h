// Stands in for <immintrin.h>, so that the AVX-512 kernels can be tested on any CPU with AVX2. Clang splits
// their 64-byte vectors in two; the few intrinsics that csrc/simd uses are written out here, lane by lane.
#pragma once

typedef float __m512 __attribute__((vector_size(64)));
typedef double __m512d __attribute__((vector_size(64)));
using __mmask16 = unsigned short;
using __mmask8 = unsigned char;
enum Predicate { _CMP_NEQ_UQ };  // the only one in use

namespace emulated {

// lane(i) where the mask has bit i, and zero elsewhere.
template <class V, class Lane>
[[gnu::always_inline]] inline V lanes(unsigned mask, const Lane& lane) {
  V result{};
#pragma GCC unroll 16
  for (unsigned i = 0; i < sizeof(V) / sizeof(result[0]); ++i) {
    if (mask >> i & 1) result[i] = lane(i);
  }
  return result;
}

// value * 2^floor(exponent), rounded once.
inline double scale(double value, double exponent) {
  if (exponent != exponent) return exponent;
  return __builtin_ldexp(value, int(__builtin_floor(__builtin_fmax(-4096, __builtin_fmin(4096, exponent)))));
}

}  // namespace emulated

#define EMULATE(suffix, V, T, Mask)                                                           \
  [[gnu::always_inline]] inline V _mm512_fmadd_##suffix(V a, V b, V c) {                      \
    _Pragma("clang fp contract(on)") return a * b + c;                                        \
  }                                                                                           \
  [[gnu::noinline]] inline V _mm512_maskz_loadu_##suffix(Mask mask, const void* from) {       \
    return emulated::lanes<V>(mask, [&](int i) { return static_cast<const T*>(from)[i]; });   \
  }                                                                                           \
  [[gnu::noinline]] inline void _mm512_mask_storeu_##suffix(void* to, Mask mask, V a) {       \
    emulated::lanes<V>(mask, [&](int i) { return static_cast<T*>(to)[i] = a[i]; });           \
  }                                                                                           \
  [[gnu::noinline]] inline Mask _mm512_cmp_##suffix##_mask(V a, V b, Predicate) {             \
    unsigned mask = 0;                                                                        \
    for (unsigned i = 0; i < sizeof(V) / sizeof(T); ++i) mask |= unsigned(a[i] != b[i]) << i; \
    return Mask(mask);                                                                        \
  }                                                                                           \
  [[gnu::noinline]] inline V _mm512_maskz_sqrt_##suffix(Mask mask, V a) {                     \
    return emulated::lanes<V>(mask, [&](int i) { return T(__builtin_sqrt(a[i])); });          \
  }                                                                                           \
  [[gnu::noinline]] inline V _mm512_maskz_max_##suffix(Mask mask, V a, V b) {                 \
    return emulated::lanes<V>(mask, [&](int i) { return a[i] > b[i] ? a[i] : b[i]; });        \
  }                                                                                           \
  [[gnu::noinline]] inline V _mm512_maskz_min_##suffix(Mask mask, V a, V b) {                 \
    return emulated::lanes<V>(mask, [&](int i) { return a[i] < b[i] ? a[i] : b[i]; });        \
  }                                                                                           \
  [[gnu::noinline]] inline V _mm512_maskz_scalef_##suffix(Mask mask, V a, V b) {              \
    return emulated::lanes<V>(mask, [&](int i) { return T(emulated::scale(a[i], b[i])); });   \
  }

EMULATE(ps, __m512, float, __mmask16)
EMULATE(pd, __m512d, double, __mmask8)
