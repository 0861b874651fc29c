#pragma once

#include <atomic>
#include <utility>

namespace pn {

// The base of objects that Ref counts. T::destroy(T*) runs when the last Ref goes.
struct Counted {
  std::atomic<int> references{1};
};

// A shared pointer whose count lives in the object: one word to copy, and no control block to allocate.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* adopted) : object_(adopted) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && (is_unique() || object_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      T::destroy(object_);
    }
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool is_unique() const { return object_->references.load(std::memory_order_acquire) == 1; }

 private:
  T* object_ = nullptr;
};

}  // namespace pn
