// Each output pixel comes from a window of input pixels, channel by channel: pooling, resizing and their gradients.
// The input and the output are dense, with their channels last.
#pragma once

#include "kernels/images.h"
#include "kernels/launch.h"

namespace pn {

// The inputs of one output, along one axis.
template <class T>
struct Window {
  Index first, count;
  const T* weights;
};

template <class T>
struct Windows {
  const Window<T>* of;    // each output
  Index dilation = 1;     // for maxima only
  Index weight_step = 1;  // 0 if a window's inputs share one weight
};

template <class T>
struct WindowedImages {
  Images<const T> from;
  Windows<T> down, across;
  Images<T> to;
};

// An input's weight is its row's times its column's.
template <class T>
struct WeightedSums : WindowedImages<T> {};

// row * columns + column, as an integer as wide as T.
template <class T>
using Place = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

// The first of equal values wins, and the last NaN.
template <class T>
struct WindowMaxima : WindowedImages<T> {
  Place<T>* places;  // of the winners, laid out like `to`. May be null
};

// Each pixel sums the values in its window whose place is its own.
template <class T>
struct SumsByPlace : WindowedImages<T> {
  const Place<T>* places;  // laid out like `from`
};

}  // namespace pn
