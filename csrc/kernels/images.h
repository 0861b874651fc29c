// A batch of images as kernels see it. A signal is an image of one row.
#pragma once

#include <type_traits>

#include "base/index.h"

namespace pn {

struct Extent {
  Index images, rows, columns, channels;

  Index pixels() const { return images * rows * columns; }
  bool operator==(const Extent&) const = default;
};

struct Box {
  Range images, rows, columns, channels;

  Extent size() const { return {images.size(), rows.size(), columns.size(), channels.size()}; }
};

template <class T>
struct Images {
  T* data;
  Extent size, stride;

  operator Images<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, size, stride};
  }
  T* at(Index image, Index row, Index column = 0, Index channel = 0) const {
    return data + image * stride.images + row * stride.rows + column * stride.columns + channel * stride.channels;
  }
  Images part(const Box& box) const {
    return {at(box.images.begin, box.rows.begin, box.columns.begin, box.channels.begin), box.size(), stride};
  }
  // Every `down`-th row from `row` on, and every `across`-th column from `column` on.
  Images lattice(Index row, Index down, Index column, Index across) const {
    return {at(0, row, column),
            {size.images, ceil_div(size.rows - row, down), ceil_div(size.columns - column, across), size.channels},
            {stride.images, stride.rows * down, stride.columns * across, stride.channels}};
  }
};

// The strides of channels-last images whose pixels are `pitch` apart.
constexpr Extent pixel_strides(const Extent& size, Index pitch) {
  return {size.rows * size.columns * pitch, size.columns * pitch, pitch, 1};
}

// How a window slides along the rows or along the columns.
struct Axis {
  Index taps = 1, stride = 1, dilation = 1;
  Index padding = 0;  // before the first pixel. The output's size says how much there is after the last

  Index span() const { return (taps - 1) * dilation + 1; }
};

}  // namespace pn
