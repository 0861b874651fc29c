#pragma once

#include <cstdint>

#include "simd/vec.h"

namespace pn::PN_ISA {

// Bit i is set where lane i is not zero. NaN is not zero.
template <class V>
PN_INLINE std::uint64_t nonzero_bits(V x) {
#if defined(PN_FOR_AVX512)
  if constexpr (kIsFloat32<V>) return _mm512_cmp_ps_mask((__m512)x, __m512{}, _CMP_NEQ_UQ);
  return _mm512_cmp_pd_mask((__m512d)x, __m512d{}, _CMP_NEQ_UQ);
#elif defined(PN_FOR_AVX2)
  return static_cast<unsigned>(kIsFloat32<V> ? _mm256_movemask_ps((__m256)(x != 0))
                                             : _mm256_movemask_pd((__m256d)(x != 0)));
#else
  const Bits<V> places = (Bits<V>{} + 1) << iota<Bits<V>>();
  return static_cast<std::uint64_t>(sum_lanes((x != 0) & places));
#endif
}

}  // namespace pn::PN_ISA
