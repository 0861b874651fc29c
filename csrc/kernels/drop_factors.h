#pragma once

#include <algorithm>

#include "kernels/dropout.h"
#include "simd/vec.h"

namespace pn::PN_ISA {

// What dropout multiplies by, 0 or the gain, for the places from `first` on.
//
// Each place is hashed in 32 bits, so the choice repeats after 2³² values. That costs a quarter of random_uniform(),
// whose 64-bit products few vector units have. The mixer is SplitMix32's.
template <class T>
class DropFactors {
 public:
  explicit DropFactors(const Drops& drops)
      : low_key_(static_cast<std::uint32_t>(drops.key)),
        high_key_(static_cast<std::uint32_t>(drops.key >> 32)),
        threshold_(static_cast<std::int32_t>(std::min(drops.rate * 0x1p32, 0x1p32 - 1) - 0x1p31)),
        gain_(T(drops.gain())) {}

  PN_INLINE Vec<T> operator()(Index first) const {
    constexpr std::uint32_t kStep = 0x9e3779b9;
    Words bits = __builtin_convertvector(iota<Bits<Vec<T>>>(), Words) * kStep +
                 (static_cast<std::uint32_t>(first) * kStep + low_key_);
    bits = (bits ^ bits >> 16) * 0x21f0aaad;
    bits = (bits ^ bits >> 15 ^ high_key_) * 0x735a2d97;
    return (Vec<T>)(~__builtin_convertvector((Signed)bits < threshold_, Bits<Vec<T>>) & (Bits<Vec<T>>)splat(gain_));
  }

 private:
  template <class Word>
  struct OneForEachLane {
    typedef Word Type __attribute__((vector_size(4 * kLanes<T>)));
  };
  using Words = typename OneForEachLane<std::uint32_t>::Type;
  using Signed = typename OneForEachLane<std::int32_t>::Type;

  std::uint32_t low_key_, high_key_;
  std::int32_t threshold_;
  T gain_;
};

}  // namespace pn::PN_ISA
