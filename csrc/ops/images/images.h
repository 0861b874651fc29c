// What the ops on images and signals share. To the user these are (batch, channels, sizes...), where the batch may be
// left out. In memory, the ops' results have their channels last.
#pragma once

#include "array/array.h"
#include "kernels/images.h"

namespace pn {

// Requires `dims` sizes after the channels. Returns the axis of the channels.
int checked_channel_axis(const char* op, const Shape& shape, int dims);

// Requires `dims` values, none below `least`.
void check_option(const char* op, const char* name, const Shape& values, int dims, Index least);

// The end of a message about a wrong count of channels: the cure, if the last axis has the right count.
const char* channels_last_hint(const Shape& shape, int dims, Index channels);

Array empty_channels_last(const Shape& shape, int dims, DType dtype);
// The array itself if it is dense in that order already.
Array channels_last(const Array& array, int dims);

// For a shape or its strides. What is missing gets `absent`.
inline Extent extent_of(const Shape& values, int dims, Index absent) {
  const int channel = values.rank() - dims - 1;
  return {channel ? values[0] : absent, dims == 2 ? values[channel + 1] : absent, dims ? values.back() : absent,
          values[channel]};
}

template <class T>
Images<T> images_of(const Array& array, int dims) {
  Images<T> images{array.data<T>(), extent_of(array.shape(), dims, 1), extent_of(array.strides(), dims, 0)};
  if (images.size.channels == 1) images.stride.channels = 1;
  return images;
}

}  // namespace pn
