#include "array/copy.h"

#include "kernels/copy.h"

namespace pn {

void copy_into(const Array& to, const Array& from) {
  const Shape from_strides = from.strides_for(to.shape());
  const Walk<2> walk(to.shape(), {&to.strides(), &from_strides});
  launch(Copy{walk, to.size(), to.dtype(), from.dtype(), to.data(), from.data()});
}

void fill(const Array& array, double value) { copy_into(array, Array::scalar(value, array.dtype())); }

Array full(const Shape& shape, double value, DType dtype) {
  Array result = Array::empty(shape, dtype);
  fill(result, value);
  return result;
}

Array zeros_like(const Array& array) {
  Array result = Array::empty_like(array);
  fill(result, 0);
  return result;
}

Array copy_of(const Array& array, DType dtype) {
  if (array.rank() == 0 && is_float(dtype)) return Array::scalar(array.item(), dtype);
  Array result = Array::empty(array.shape(), dtype, array.strides());
  copy_into(result, array);
  return result;
}

Array converted(const Array& array, DType dtype) { return array.dtype() == dtype ? array : copy_of(array, dtype); }

Array contiguous(const Array& array) {
  if (array.is_contiguous()) return array;
  Array result = Array::empty(array.shape(), array.dtype());
  copy_into(result, array);
  return result;
}

Array reshaped(const Array& array, const Shape& shape) {
  if (std::optional<Array> view = array.try_reshaped(shape)) return *std::move(view);
  return contiguous(array).view(shape, contiguous_strides(shape));
}

Array laid_out_like(const Array& array, const Array& pattern) {
  if (array.dtype() == pattern.dtype() && array.has_layout_of(pattern)) return array;
  Array result = Array::empty_like(pattern);
  copy_into(result, array);
  return result;
}

}  // namespace pn
