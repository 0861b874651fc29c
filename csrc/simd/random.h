#pragma once

#include "base/random.h"
#include "simd/math.h"

namespace pn::PN_ISA {

// Uniform values on [0, 1) for places `first`, `first + 1`... of a draw. A place gets the same value in any lane,
// so `first` is free. A float32 takes half of one SplitMix64 output, which is what random_bits() computes.
template <class T>
PN_INLINE Vec<T> random_uniform(RandomKey key, Index first) {
  using Words = Vec<std::uint64_t>;
  const auto outputs = [&](Index start) PN_LAMBDA_INLINE {
    Words bits = iota<Words>() * kSplitMixStep + (key + (static_cast<std::uint64_t>(start) + 1) * kSplitMixStep);
    return split_mix(bits);
  };
  if constexpr (sizeof(T) == 8) {
    return (Vec<T>)(outputs(first) >> 12 | (Words)splat(1.0)) - 1;
  } else {
    const Words even = outputs(first >> 1);
    const Words halves = first & 1 ? even >> 32 | outputs((first >> 1) + 1) << 32 : even;
    return __builtin_convertvector((Bits<Vec<T>>)((Vec<std::uint32_t>)halves >> 8), Vec<T>) * 0x1p-24f;
  }
}

}  // namespace pn::PN_ISA
