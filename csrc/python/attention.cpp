// Dropout, embeddings, layer norm, attention and the transformer encoder.
#include "ops/layers/dropout.h"
#include "ops/layers/embedding.h"
#include "ops/sequences/encoder.h"
#include "python/bind.h"

namespace pn {
namespace {

void bind_simple_layers(py::module_& module) {
  module.def("dropout", dropout, ReleaseGil());
  module.def("dropout_step", [](double rate) -> StepPtr { return std::make_shared<DropoutStep>(rate); });
  module.def("embedding", embedding, ReleaseGil());
  module.def("embedding_step", [](const Tensor& weight, std::optional<Index> padding_idx) -> StepPtr {
    return std::make_shared<EmbeddingStep>(weight, padding_idx);
  });
  module.def(
      "layer_norm",
      [](const Tensor& x, const Shape& shape, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
        return layer_norm(x, {shape, weight, bias, eps});
      },
      ReleaseGil());
  module.def("layer_norm_step",
             [](const Shape& shape, const OptionalTensor& weight, const OptionalTensor& bias, double eps) -> StepPtr {
               return std::make_shared<LayerNormStep>(LayerNormLayer{shape, weight, bias, eps});
             });
}

void bind_multihead(py::module_& module) {
  py::class_<MultiheadLayer>(module, "MultiheadLayer", py::module_local())
      .def(py::init([](Index heads, bool batch_first, const OptionalTensor& in_weight,
                       const std::array<OptionalTensor, 3>& weights, const OptionalTensor& in_bias,
                       const Tensor& out_weight, const OptionalTensor& out_bias, const OptionalTensor& extra_key,
                       const OptionalTensor& extra_value, bool appends_zeros, double rate) {
        return MultiheadLayer{heads,
                              batch_first,
                              in_weight,
                              {weights[0], weights[1], weights[2]},
                              in_bias,
                              out_weight,
                              out_bias,
                              extra_key,
                              extra_value,
                              appends_zeros,
                              checked_rate("MultiheadAttention", rate)};
      }))
      .def(
          "__call__",
          [](const MultiheadLayer& layer, const Tensor& query, const OptionalTensor& own_key,
             const OptionalTensor& own_value, const OptionalTensor& mask, const OptionalTensor& padding, bool is_causal,
             bool gives_weights, bool averages) {
            const Tensor& key = own_key ? own_key : query;
            const auto wanted = !gives_weights ? AttentionWeights::none
                                : averages     ? AttentionWeights::averaged
                                               : AttentionWeights::by_head;
            const Attended result =
                multihead_attention(layer, query, key, own_value ? own_value : key, {mask, padding, is_causal}, wanted);
            return std::pair(result.output, result.weights ? std::optional(result.weights) : std::nullopt);
          },
          ReleaseGil());
}

template <class Kind>
const Kind* as(const Step* step) {
  return dynamic_cast<const Kind*>(step);
}

// Null if the user has replaced a part by a layer of another kind.
StepPtr encoder_step(const MultiheadLayer& attention, const std::array<const Step*, 8>& parts, bool norm_first) {
  const auto *linear1 = as<DenseStep>(parts[0]), *linear2 = as<DenseStep>(parts[1]);
  const auto *norm1 = as<LayerNormStep>(parts[2]), *norm2 = as<LayerNormStep>(parts[3]);
  const auto *hidden = as<DropoutStep>(parts[4]), *attended = as<DropoutStep>(parts[5]),
             *output = as<DropoutStep>(parts[6]);
  const auto* activation = as<ActivationStep>(parts[7]);
  if (!(linear1 && linear2 && norm1 && norm2 && hidden && attended && output && activation)) return nullptr;
  EncoderLayer layer{attention,
                     {linear1->layers[0], linear2->layers[0]},
                     {norm1->layer, norm2->layer},
                     norm_first,
                     attended->rate,
                     hidden->rate,
                     output->rate};
  layer.feed_forward[0].activation = activation->activation;
  return std::make_shared<EncoderStep>(std::vector{std::move(layer)});
}

Tensor encode_with_masks(const std::vector<const Step*>& steps, const Tensor& x, const OptionalTensor& mask,
                         const OptionalTensor& padding, bool is_causal) {
  std::vector<EncoderLayer> layers;
  for (const Step* step : steps) {
    if (!as<EncoderStep>(step)) fail<TypeError>("encode: a step is not an encoder layer's");
    layers.push_back(as<EncoderStep>(step)->layers[0]);
  }
  return layers.empty() ? x : encode(x, layers, {mask, padding, is_causal});
}

}  // namespace

void bind_attention(py::module_& module) {
  bind_simple_layers(module);
  module.def(
      "scaled_dot_product_attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& mask, double rate,
         bool is_causal, std::optional<double> scale, bool groups_queries) {
        return scaled_dot_product_attention(query, key, value, mask, rate, is_causal, scale, groups_queries);
      },
      ReleaseGil());
  bind_multihead(module);
  module.def("encoder_step", encoder_step);
  module.def("encode", encode_with_masks, ReleaseGil());
}

}  // namespace pn
