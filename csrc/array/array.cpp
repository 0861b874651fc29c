#include "array/array.h"

#include <cstdlib>

namespace pn {
namespace {

Array allocated(const Shape& shape, DType dtype, const Shape& strides, Index count) {
  Ref<Storage> storage = Storage::allocate(count * size_of(dtype));
  void* data = storage->own_values();
  return {std::move(storage), data, dtype, shape, strides};
}

// A repeated axis, or one of size 1, says nothing about memory, and keeps its place.
Shape order_of(const Shape& shape, const Shape& strides) {
  Shape order;
  const auto is_telling = [&](Index axis) { return strides[axis] != 0 && shape[axis] > 1; };
  for (int axis = 0; axis < shape.rank(); ++axis) {
    order.push_back(axis);
    if (!is_telling(axis)) continue;
    for (int place = axis, before = axis - 1; before >= 0; --before) {
      if (!is_telling(order[before])) continue;
      if (std::abs(strides[order[before]]) >= std::abs(strides[axis])) break;
      std::swap(order[before], order[place]);
      place = before;
    }
  }
  return order;
}

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides = shape;
  Index stride = 1;
  for (int place = shape.rank() - 1; place >= 0; --place) {
    strides[order[place]] = stride;
    stride *= std::max<Index>(shape[order[place]], 1);
  }
  return strides;
}

bool are_equivalent(const Shape& shape, const Shape& strides, const Shape& other_strides) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other_strides[axis]) return shape.product() == 0;
  }
  return true;
}

}  // namespace

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<Index>(shape[axis], 1);
  }
  return strides;
}

Array Array::empty(const Shape& shape, DType dtype) {
  const Index count = checked_product(shape);
  return allocated(shape, dtype, contiguous_strides(shape), count);
}

Array Array::empty(const Shape& shape, DType dtype, const Shape& pattern) {
  const Index count = checked_product(shape);
  return allocated(shape, dtype, dense_strides(shape, order_of(shape, pattern)), count);
}

Array Array::scalar(double value, DType dtype) {
  Array array = allocated({}, dtype, {}, 1);
  with_type(dtype, [&]<class T>() { *array.data<T>() = static_cast<T>(value); });
  return array;
}

double Array::item() const {
  return with_type(dtype_, [&]<class T>() { return static_cast<double>(*data<T>()); });
}

bool Array::is_contiguous() const {
  Index expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= shape_[axis--]) {
    if (shape_[axis] > 1 && strides_[axis] != expected) return size() == 0;
  }
  return true;
}

bool Array::is_dense() const {
  if (rank() == 2 && strides_[0] == 1 && strides_[1] == shape_[0]) return true;  // as every dense layer's weight is
  return is_contiguous() || are_equivalent(shape_, strides_, dense_strides(shape_, memory_order()));
}

bool Array::has_layout_of(const Array& other) const {
  return shape_ == other.shape_ && are_equivalent(shape_, strides_, other.strides_);
}

Shape Array::memory_order() const { return order_of(shape_, strides_); }

Array Array::permuted(const Shape& axes) const {
  Array result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape_[axis] = shape_[axes[axis]];
    result.strides_[axis] = strides_[axes[axis]];
  }
  return result;
}

Array Array::transposed(int first, int second) const {
  Array result = *this;
  std::swap(result.shape_[first], result.shape_[second]);
  std::swap(result.strides_[first], result.strides_[second]);
  return result;
}

Shape Array::strides_for(const Shape& shape) const {
  Shape strides = Shape::filled(shape.rank(), 0);
  for (int axis = 0, added = shape.rank() - rank(); axis < rank(); ++axis) {
    if (shape_[axis] == shape[added + axis]) strides[added + axis] = strides_[axis];
  }
  return strides;
}

Array Array::sliced(int axis, Index start, Index count, Index step) const {
  Array result = view(shape_, strides_, count > 0 && size() > 0 ? start * strides_[axis] : 0);
  result.shape_[axis] = count;
  if (count > 1) result.strides_[axis] *= step;
  return result;
}

Array Array::selected(int axis, Index index) const {
  Array result = sliced(axis, index, 1);
  result.shape_.erase(axis);
  result.strides_.erase(axis);
  return result;
}

std::optional<Array> Array::try_reshaped(const Shape& shape) const {
  Shape strides = contiguous_strides(shape);
  if (is_contiguous()) return view(shape, strides);
  // From the innermost axis out, each new axis is cut from a run of old ones that are contiguous with each other.
  int old_axis = rank() - 1;
  Index left = 1, stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; --old_axis) {
      if (shape_[old_axis] == 1) continue;
      if (left == 1) stride = strides_[old_axis];
      if (strides_[old_axis] != stride * left) return std::nullopt;
      left *= shape_[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return view(shape, strides);
}

}  // namespace pn
