// The ops whose outputs each read a window of the input, channel by channel.
#pragma once

#include <vector>

#include "autograd/tape.h"
#include "kernels/windows.h"

namespace pn {

// The windows along one axis, and their weights.
struct Band {
  explicit Band(Index input_count, Index step = 1) : inputs(input_count), dilation(step) {}
  // The next output reads `count` inputs, all with this weight.
  void add(Index first, Index count, double weight = 1);
  // The next output reads the inputs from `first` on with these weights. Those past an edge read the edge.
  void add_weighted(Index first, std::span<const double> taps);

  struct Span {
    Index first, count, first_weight;
  };
  Index inputs, dilation;
  std::vector<Span> spans;
  std::vector<double> weights;
};

// One band for each of the last axes.
using Bands = std::vector<Band>;

// The input's shape with these last sizes. Refuses an empty image, and a result too large to count.
Shape resized_shape(const char* op, const Shape& input, const Shape& sizes);

Tensor weighted_sums(const Op& op, const Tensor& x, Bands bands);
// If `places` is not null, it gets each maximum's int64 index in its image.
Tensor window_maxima(const Op& op, const Tensor& x, Bands bands, Array* places);

}  // namespace pn
