#pragma once

#include "base/pool.h"
#include "simd/vec.h"

namespace pn::PN_ISA {

void* take_local(Index bytes);
void return_local(void* buffer, Index bytes);

// Like Scratch, but from a stack that belongs to the thread, so that it is still in this core's cache from last time.
template <class T>
class Local {
 public:
  explicit Local(Index count) : bytes_(count * Index{sizeof(T)}), data_(static_cast<T*>(take_local(bytes_))) {}
  Local(const Local&) = delete;
  ~Local() { return_local(data_, bytes_); }
  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  Index bytes_;
  T* data_;
};

// Room for `count` values in whole vectors. Things an even number of cache lines apart would share a few cache sets.
template <class T>
constexpr Index pitch_for(Index count) {
  constexpr Index kLine = kCacheLine / sizeof(T);
  const Index pitch = round_up(count, kLanes<T>);
  return pitch % (4 * kLine) == 0 ? pitch + kLine : pitch;
}

}  // namespace pn::PN_ISA
