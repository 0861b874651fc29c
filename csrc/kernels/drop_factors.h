#pragma once

#include "kernels/dropout.h"
#include "simd/random.h"

namespace pn::PN_ISA {

// What dropout multiplies by, 0 or the gain, for the places from `first` on.
template <class T>
class DropFactors {
 public:
  explicit DropFactors(const Drops& drops) : key_(drops.key), rate_(T(drops.rate)), gain_(T(drops.gain())) {}
  PN_INLINE Vec<T> operator()(Index first) const {
    return random_uniform<T>(key_, first) < rate_ ? Vec<T>{} : splat(gain_);
  }

 private:
  RandomKey key_;
  T rate_, gain_;
};

}  // namespace pn::PN_ISA
