#pragma once

#include <algorithm>
#include <initializer_list>
#include <iosfwd>

#include "base/index.h"

namespace pn {

constexpr int kMaxRank = 8;

// Sizes, strides or axes, one for each dimension. Held inline, so that making one allocates nothing.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> values) : Shape(values.begin(), values.end()) {}
  template <class Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  static Shape filled(int rank, Index value) {
    Shape shape;
    while (shape.rank() < rank) shape.push_back(value);
    return shape;
  }

  int rank() const { return rank_; }
  Index& operator[](int axis) { return values_[axis]; }
  Index operator[](int axis) const { return values_[axis]; }
  Index& back() { return values_[rank_ - 1]; }
  Index back() const { return values_[rank_ - 1]; }
  Index* begin() { return values_; }
  Index* end() { return values_ + rank_; }
  const Index* begin() const { return values_; }
  const Index* end() const { return values_ + rank_; }

  void push_back(Index value) {
    if (rank_ == kMaxRank) fail_on_rank();
    values_[rank_++] = value;
  }
  void insert(int axis, Index value) {
    push_back(value);
    std::rotate(begin() + axis, end() - 1, end());
  }
  void erase(int axis) {
    std::rotate(begin() + axis, begin() + axis + 1, end());
    --rank_;
  }

  Index product(int first, int last) const {
    Index count = 1;
    for (int axis = first; axis < last; ++axis) count *= values_[axis];
    return count;
  }
  Index product() const { return product(0, rank_); }
  bool operator==(const Shape& other) const {
    for (int axis = 0; axis < rank_; ++axis) {
      if (values_[axis] != other.values_[axis]) return false;
    }
    return rank_ == other.rank_;
  }

 private:
  [[noreturn]] static void fail_on_rank();

  Index values_[kMaxRank] = {};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

// The number of elements. Refuses a negative size, and a count whose bytes would overflow.
Index checked_product(const Shape& shape);

// The axis that a user's `dim` names, which may count from the end.
int checked_axis(const char* op, Index dim, int rank);

// The shape that NumPy's rules broadcast both to.
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);

}  // namespace pn
