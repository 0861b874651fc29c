// Convolution and its gradients.
//
// The output is cut into patches and its channels into slabs. A thread stages the input of a patch in its own cache,
// with the zeros around it, sums it by one of three methods, and finishes the sums on their way to the output.
#pragma once

#include "kernels/batch_norm.h"
#include "kernels/images.h"
#include "kernels/pointwise.h"

namespace pn {

// Images to read, zero outside their bounds. A gradient is passed back through ReLU and pooling as it is read.
template <class T>
struct Source {
  Images<const T> values;
  // Laid out like the values, with contiguous channels. Unless `is_pooled`, ReLU's output.
  const T* marks = nullptr;
  // Each value stands for 2 x 2 pixels, and belongs to the one that its mark numbers.
  bool is_pooled = false;
};

// The weights, by their strides. They are read fastest when `output` is 1.
template <class T>
struct Filter {
  T* data;
  Index row, column, input, output, group;
};

// What happens to the sums before they are stored, in this order.
template <class T>
struct Finish {
  const T* bias = nullptr;
  ChannelAffine<T> affine = {};
  bool relu = false;
  const Pointwise* activation = nullptr;  // in place of ReLU, if it pools
  Settings settings = {};
  bool pools = false;  // the largest of each 2 x 2 pixels
  T* marks = nullptr;  // if it pools: where to leave a Source's marks, laid out like the output
};

// The order of each sum depends on the shapes of the filter and of one image, and on nothing else.
template <class T>
struct Convolve {
  Source<T> input;
  Filter<const T> filter;
  Axis down, across;
  Index groups;
  bool is_transposed;   // each input pixel is spread over a window of the output
  Index rows, columns;  // of the sums, before any pooling
  Finish<T> finish;
  Images<T> output;  // with contiguous channels
};

// The order of each sum depends on the shapes alone.
template <class T>
struct FilterGradient {
  Source<T> input, output_gradient;
  Axis down, across;
  Index groups;
  Index rows, columns;  // of the output, before any pooling
  T* filter_gradient;   // contiguous (row, column, input of a group, output)
  T* bias_gradient;     // may be null
};

}  // namespace pn
