#include "ops/images/images.h"

#include "array/copy.h"

namespace pn {
namespace {

Shape channels_last_strides(const Shape& shape, int dims) {
  const int channel = shape.rank() - dims - 1;
  Shape strides = shape;
  Index stride = 1;
  const auto place = [&](int axis) { strides[axis] = std::exchange(stride, stride * std::max<Index>(shape[axis], 1)); };
  place(channel);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (axis != channel) place(axis);
  }
  return strides;
}

}  // namespace

int checked_channel_axis(const char* op, const Shape& shape, int dims) {
  if (dims != 1 && dims != 2) fail(op, ": only signals and images are supported, got ", dims, " dimensions");
  if (shape.rank() != dims + 1 && shape.rank() != dims + 2) {
    fail(op, ": expected shape (batch, channels, ", dims == 1 ? "length" : "height, width",
         "), with or without the batch, got ", shape);
  }
  return shape.rank() - dims - 1;
}

void check_option(const char* op, const char* name, const Shape& values, int dims, Index least) {
  if (values.rank() != dims) fail(op, ": ", name, " needs ", dims, dims == 1 ? " value" : " values", ", got ", values);
  for (const Index value : values) {
    if (value < least) fail(op, ": ", name, " must be at least ", least, ", got ", values);
    if (value > INT32_MAX) fail(op, ": ", name, " must be below 2**31, got ", values);
  }
}

const char* channels_last_hint(const Shape& shape, int dims, Index channels) {
  if (dims == 0 || shape.back() != channels) return "";
  if (shape.rank() == dims + 1) return "; that looks channels-last, but the channels must come first";
  return dims == 1 ? "; that looks channels-last: pass x.transpose(0, 2, 1) for an array, or x.permute(0, 2, 1)"
                   : "; that looks channels-last: pass x.transpose(0, 3, 1, 2) for an array, or x.permute(0, 3, 1, 2)";
}

Array empty_channels_last(const Shape& shape, int dims, DType dtype) {
  const Array memory = Array::empty(shape, dtype);
  return memory.view(shape, channels_last_strides(shape, dims));
}

Array channels_last(const Array& array, int dims) {
  Array view = array.view(array.shape(), channels_last_strides(array.shape(), dims));
  if (array.has_layout_of(view)) return view;
  Array result = empty_channels_last(array.shape(), dims, array.dtype());
  copy_into(result, array);
  return result;
}

}  // namespace pn
