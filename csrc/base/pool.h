// Recycles buffers, so that a steady training step asks the system for nothing and touches no fresh page.
#pragma once

#include "base/index.h"

namespace pn {

constexpr Index kCacheLine = 64;

// Bytes that this thread may still take from the system, if it is limited.
inline thread_local constinit Index* memory_budget = nullptr;

// Uninitialised memory that starts on a cache line. Throws MemoryError.
void* allocate(Index bytes);
void deallocate(void* buffer, Index bytes);

// Working memory for the length of a scope.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count)
      : bytes_(count * sizeof(T)), data_(count ? static_cast<T*>(allocate(bytes_)) : nullptr) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (data_) deallocate(data_, bytes_);
  }
  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  Index bytes_;
  T* data_;
};

}  // namespace pn
