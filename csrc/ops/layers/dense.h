// Linear layers. A run of them, with the activations between, is one op.
#pragma once

#include "ops/activation.h"

namespace pn {

struct DenseLayer {
  Tensor weight;  // (out, in). It is fastest as the transpose of a contiguous (in, out)
  Tensor bias;    // may be "none"
  Activation activation = {};
};

// A layer gives the same bits alone as in a run.
Tensor dense(const Tensor& x, std::span<const DenseLayer> layers);

inline Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation = {}) {
  const DenseLayer layer{weight, bias, activation};
  return dense(x, {&layer, 1});
}

struct DenseStep final : Step {
  explicit DenseStep(std::vector<DenseLayer> run) : layers(std::move(run)) {}
  Tensor run(const Tensor& x) const override { return dense(x, layers); }
  StepPtr fused_with(const Step& next) const override;
  const Tensor* weight() const override { return &layers[0].weight; }

  std::vector<DenseLayer> layers;
};

}  // namespace pn
