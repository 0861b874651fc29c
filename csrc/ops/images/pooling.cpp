#include "ops/images/pooling.h"

#include "ops/images/images.h"
#include "ops/images/windows.h"

namespace pn {
namespace {

// weight(axis, a window's count of inputs, the same with its padding) gives the inputs' weight.
template <class Weight>
Bands pooling_bands(const char* op, const Shape& input, const Pooling& pooling, const Weight& weight) {
  const int dims = pooling.kernel.rank(), channel = checked_channel_axis(op, input, dims);
  check_option(op, "kernel_size", pooling.kernel, dims, 1);
  check_option(op, "stride", pooling.stride, dims, 1);
  check_option(op, "padding", pooling.padding, dims, 0);
  check_option(op, "dilation", pooling.dilation, dims, 1);
  resized_shape(op, input, Shape::filled(dims, 1));
  Bands bands;
  for (int dim = 0; dim < dims; ++dim) {
    const Axis axis{pooling.kernel[dim], pooling.stride[dim], pooling.dilation[dim], pooling.padding[dim]};
    if (2 * axis.padding > axis.taps)
      fail(op, ": padding ", pooling.padding, " is more than half of kernel_size ", pooling.kernel);
    const Index size = input[channel + 1 + dim];
    const Index room = size + 2 * axis.padding - axis.span() + (pooling.ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) {
      fail(op, ": a kernel of size ", pooling.kernel, " with dilation ", pooling.dilation,
           " is larger than the input of shape ", input, " with padding ", pooling.padding);
    }
    Band& band = bands.emplace_back(size, axis.dilation);
    // No window starts in the padding at the end.
    for (Index start = -axis.padding; start + axis.padding <= room && start < size; start += axis.stride) {
      const auto taps_before = [&](Index end) {
        return start + axis.span() <= end ? axis.taps : ceil_div(std::max<Index>(end - start, 0), axis.dilation);
      };
      const Index skipped = start < 0 ? taps_before(0) : 0, count = taps_before(size) - skipped;
      band.add(start + skipped * axis.dilation, count, weight(dim, count, taps_before(size + axis.padding)));
    }
  }
  return bands;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Pooling& pooling, Array* places) {
  const char* op = pooling.kernel.rank() == 1 ? "max_pool1d" : "max_pool2d";
  return window_maxima({op,
                        kKeepsState,
                        {{"kernel", &pooling.kernel},
                         {"stride", &pooling.stride},
                         {"padding", &pooling.padding},
                         {"dilation", &pooling.dilation},
                         {"ceil_mode", Index{pooling.ceil_mode}}}},
                       x, pooling_bands(op, x.shape(), pooling, [](int, Index, Index) { return 1.0; }), places);
}

Tensor avg_pool(const Tensor& x, const Pooling& pooling, bool counts_padding, std::optional<Index> divisor) {
  const char* op = pooling.kernel.rank() == 1 ? "avg_pool1d" : "avg_pool2d";
  if (divisor == 0) fail(op, ": divisor_override must not be 0");
  const auto weight = [&](int dim, Index count, Index padded_count) {
    return 1 / double(divisor ? (dim == 0 ? *divisor : 1) : counts_padding ? padded_count : count);
  };
  return weighted_sums({op,
                        0,
                        {{"kernel", &pooling.kernel},
                         {"stride", &pooling.stride},
                         {"padding", &pooling.padding},
                         {"ceil_mode", Index{pooling.ceil_mode}},
                         {"count_include_pad", Index{counts_padding}},
                         {"divisor", divisor.value_or(0)}}},
                       x, pooling_bands(op, x.shape(), pooling, weight));
}

Tensor adaptive_avg_pool(const Tensor& x, const Shape& sizes) {
  const int dims = sizes.rank();
  const char* op = dims == 1 ? "adaptive_avg_pool1d" : "adaptive_avg_pool2d";
  const int channel = checked_channel_axis(op, x.shape(), dims);
  Shape counts = sizes;
  for (int dim = 0; dim < dims; ++dim) {
    if (sizes[dim] == -1) counts[dim] = x.shape()[channel + 1 + dim];
  }
  resized_shape(op, x.shape(), Shape::filled(dims, 1));
  check_option(op, "output_size", counts, dims, 1);
  resized_shape(op, x.shape(), counts);
  Bands bands;
  for (int dim = 0; dim < dims; ++dim) {
    const Index size = x.shape()[channel + 1 + dim], outputs = counts[dim];
    Band& band = bands.emplace_back(size);
    for (Index output = 0; output < outputs; ++output) {
      const Index first = output * size / outputs, count = ceil_div((output + 1) * size, outputs) - first;
      band.add(first, count, 1 / double(count));
    }
  }
  return weighted_sums({op, 0, {{"sizes", &sizes}}}, x, std::move(bands));
}

}  // namespace pn
