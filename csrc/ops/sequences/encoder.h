// Transformer encoder layers. A run of them is one call, so that each residual add fuses with the norm that follows it.
#pragma once

#include "ops/layers/dense.h"
#include "ops/layers/layer_norm.h"
#include "ops/sequences/multihead.h"

namespace pn {

struct EncoderLayer {
  MultiheadLayer attention;
  std::array<DenseLayer, 2> feed_forward;
  std::array<LayerNormLayer, 2> norms;
  bool norm_first;
  // After the attention, inside the feed-forward block and after it. They are 0 in a layer that is not training.
  double attended_dropout, hidden_dropout, output_dropout;
};

// The layers agree on batch_first. A layer gives the same bits alone as in a run.
Tensor encode(const Tensor& x, std::span<const EncoderLayer> layers, const SequenceMasks& masks);

struct EncoderStep final : Step {
  explicit EncoderStep(std::vector<EncoderLayer> run) : layers(std::move(run)) {}
  Tensor run(const Tensor& x) const override { return encode(x, layers, {}); }
  StepPtr fused_with(const Step& next) const override;
  const Tensor* weight() const override { return &layers[0].attention.out_weight; }

  std::vector<EncoderLayer> layers;
};

}  // namespace pn
