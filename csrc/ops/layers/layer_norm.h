#pragma once

#include "ops/step.h"

namespace pn {

struct LayerNormLayer {
  Shape shape;          // the last dimensions, which are normalised together
  Tensor weight, bias;  // of that shape; either may be "none"
  double eps;
};

Tensor layer_norm(const Tensor& x, const LayerNormLayer& layer);

struct SumAndNorm {
  Tensor sum, normalized;
};

// x + dropout(branch) and its layer norm, in one pass each way. The branch has x's shape and dtype, or is "none":
// what is gained then is that the sum's gradient joins the norm's in that pass.
SumAndNorm add_and_norm(const Tensor& x, const Tensor& branch, double dropout_rate, const LayerNormLayer& layer);

struct LayerNormStep final : Step {
  explicit LayerNormStep(LayerNormLayer options) : layer(std::move(options)) {}
  Tensor run(const Tensor& x) const override { return layer_norm(x, layer); }
  const Tensor* weight() const override { return layer.weight ? &layer.weight : nullptr; }

  LayerNormLayer layer;
};

}  // namespace pn
