#pragma once

#include <string>

#include "ops/activation.h"
#include "ops/layers/batch_norm.h"

namespace pn {

// Each Shape has one value for a signal, and two for an image.
struct Conv {
  // (out, in / groups, sizes...), or (in, out / groups, sizes...) if transposed. Fastest with its axes in memory in the
  // order (sizes..., 1, 0).
  Tensor weight;
  Tensor bias;  // may be "none"
  Shape stride, padding, dilation;
  Index groups = 1;
  bool pads_to_same = false;  // in place of `padding`
  std::string padding_mode = "zeros";
  bool is_transposed = false;
  Shape output_padding = {};  // if transposed
};

// The layers after a convolution that run while its sums are in cache, in this order.
struct ConvTail {
  std::shared_ptr<const BatchNormStep> norm = nullptr;
  Activation activation = {};
  bool pools = false;  // the largest of each 2 x 2 pixels
};

Tensor convolve(const Tensor& x, const Conv& conv, const ConvTail& tail = {});

struct ConvStep final : Step {
  explicit ConvStep(Conv layer) : conv(std::move(layer)) {}
  Tensor run(const Tensor& x) const override { return convolve(x, conv, tail); }
  StepPtr fused_with(const Step& next) const override;
  const Tensor* weight() const override { return &conv.weight; }

  Conv conv;
  ConvTail tail;
};

}  // namespace pn
