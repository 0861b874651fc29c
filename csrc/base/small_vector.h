#pragma once

#include <memory>
#include <utility>

namespace pn {

// A vector whose first few items need no allocation. A small training step would spend a tenth of its time in malloc.
template <class T, std::size_t kInline>
class SmallVector {
 public:
  SmallVector() {}
  explicit SmallVector(std::size_t count) { resize(count); }
  SmallVector(SmallVector&& other) noexcept : size_(std::exchange(other.size_, 0)) {
    if (other.is_inline()) {
      std::uninitialized_move_n(other.data_, size_, data_);
      std::destroy_n(other.data_, size_);
    } else {
      data_ = std::exchange(other.data_, other.inline_);
      capacity_ = std::exchange(other.capacity_, kInline);
    }
  }
  ~SmallVector() {
    clear();
    if (!is_inline()) std::allocator<T>().deallocate(data_, capacity_);
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) const { return data_[i]; }
  T& front() const { return data_[0]; }
  T& back() const { return data_[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) grow_to(2 * capacity_);
    new (data_ + size_++) T(std::move(item));
  }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void clear() { std::destroy_n(data_, std::exchange(size_, 0)); }
  void resize(std::size_t count) {
    if (count > capacity_) grow_to(count);
    while (size_ > count) pop_back();
    while (size_ < count) new (data_ + size_++) T();
  }

 private:
  bool is_inline() const { return capacity_ == kInline; }
  void grow_to(std::size_t capacity) {
    T* larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_move_n(data_, size_, larger);
    std::destroy_n(data_, size_);
    if (!is_inline()) std::allocator<T>().deallocate(data_, capacity_);
    data_ = larger, capacity_ = capacity;
  }

  T* data_ = inline_;
  std::size_t size_ = 0, capacity_ = kInline;
  union {
    T inline_[kInline];
  };
};

}  // namespace pn
