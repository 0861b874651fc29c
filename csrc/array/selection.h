// Indexing by integer arrays.
#pragma once

#include <vector>

#include "array/array.h"

namespace pn {

// Picks elements along neighbouring axes, one int64 array for each. Their common shape takes the place of those axes.
class Selection {
 public:
  // Checks the ids against `shape` and copies them. A negative one counts from the end, if `wraps`.
  Selection(const char* op, const Shape& shape, int first_axis, const std::vector<Array>& ids, bool wraps);

  int first_axis() const { return first_axis_; }
  const std::vector<Array>& ids() const { return ids_; }
  const Shape& whole_shape() const { return whole_shape_; }
  const Shape& picked_shape() const { return picked_shape_; }

  Array take(const Array& whole) const;
  // `picked` is broadcast. Where ids repeat, put keeps the last value and add sums them in order.
  void put(const Array& whole, const Array& picked) const;
  void add(const Array& whole, const Array& picked) const;

 private:
  template <class T, class Move>
  void visit(const Array& whole, T* picked, bool may_collide, const Move& move) const;
  Array offsets_in(const Array& whole) const;

  int first_axis_;
  std::vector<Array> ids_;
  Shape whole_shape_, ids_shape_, picked_shape_;
};

// 0, 1, 2... along `axis` of a shape whose other sizes are 1.
Array positions_along(int axis, int rank, Index count);

}  // namespace pn
