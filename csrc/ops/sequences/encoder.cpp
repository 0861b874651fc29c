#include "ops/sequences/encoder.h"

#include "array/copy.h"
#include "kernels/gemm/gemm.h"
#include "ops/layers/dropout.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

constexpr const char* kName = "TransformerEncoderLayer";

Tensor feed_forward(const Tensor& x, const EncoderLayer& layer) {
  const std::span<const DenseLayer> both = layer.feed_forward;
  const double rate = rate_in_force(layer.hidden_dropout);
  return rate == 0 ? dense(x, both) : dense(dropout(dense(x, both.first(1)), rate), both.last(1));
}

Tensor run_layers(Tensor x, std::span<const EncoderLayer> layers, const AttentionMasks& masks, bool is_causal) {
  Tensor pending;  // a pre-norm block's output, which the next norm will add to x
  double pending_rate = 0;
  const auto settle = [&] {
    if (pending) x = add_dropped(x, std::exchange(pending, {}), pending_rate);
  };
  for (const EncoderLayer& layer : layers) {
    const auto add_block = [&](const LayerNormLayer& norm, double rate, const auto& block) {
      if (layer.norm_first) {
        const SumAndNorm both = add_and_norm(x, std::exchange(pending, {}), pending_rate, norm);
        x = both.sum;
        pending = block(both.normalized);
        pending_rate = rate_in_force(rate);
      } else {
        settle();
        x = add_and_norm(x, block(x), rate_in_force(rate), norm).normalized;
      }
    };
    add_block(layer.norms[0], layer.attended_dropout, [&](const Tensor& input) {
      return attend_by_heads(layer.attention, input, input, input, masks, is_causal, false).output;
    });
    add_block(layer.norms[1], layer.output_dropout, [&](const Tensor& input) { return feed_forward(input, layer); });
  }
  settle();
  return x;
}

// Whether each sequence's result is a plain function of that sequence, with no tape and no random draw.
bool is_inference(const Tensor& x, std::span<const EncoderLayer> layers, const AttentionMasks& masks) {
  const auto is_plain = [](const EncoderLayer& layer) {
    const MultiheadLayer& a = layer.attention;
    const auto& [first, second] = layer.feed_forward;
    return rate_in_force(a.dropout + layer.attended_dropout + layer.hidden_dropout + layer.output_dropout) == 0 &&
           !needs_gradient({a.in_weight, a.weights[0], a.weights[1], a.weights[2], a.in_bias, a.out_weight, a.out_bias,
                            a.extra_key, a.extra_value, first.weight, first.bias, second.weight, second.bias,
                            layer.norms[0].weight, layer.norms[0].bias, layer.norms[1].weight, layer.norms[1].bias});
  };
  return !mode.recorder && !needs_gradient({x, masks[0], masks[1]}) && std::ranges::all_of(layers, is_plain);
}

// Each thread takes a few sequences at a time through all the layers, while they are in its cache.
Tensor run_by_sequences(const Tensor& x, std::span<const EncoderLayer> layers, const AttentionMasks& masks,
                        bool is_causal, SequenceSizes sizes, int threads) {
  constexpr Index kRows = 1024;  // enough to pay for packing the weights
  const int axis = layers[0].attention.batch_first ? 0 : 1;
  const Array result = Array::empty(x.shape(), x.dtype());
  parallel_parts(threads, [&](int part) {
    const NoGrad no_grad;
    const Scoped evaluating(mode.is_evaluating, true);
    const Range own = share(sizes.batch, part, threads);
    const Index groups = std::clamp<Index>(own.size() * sizes.queries / kRows, 1, own.size());
    for (Index group = 0; group < groups; ++group) {
      const Range taken = share(own.size(), group, groups);
      const auto cut = [&](const Array& array, int along) {
        return array.sliced(along, own.begin + taken.begin, taken.size());
      };
      AttentionMasks own_masks = masks;
      for (Tensor& mask : own_masks) {
        if (mask && mask.rank() == 4) mask = Tensor(cut(mask.array(), 0));
      }
      copy_into(cut(result, axis), run_layers(Tensor(cut(x.array(), axis)), layers, own_masks, is_causal).array());
    }
  });
  return Tensor(result);
}

}  // namespace

Tensor encode(const Tensor& input, std::span<const EncoderLayer> layers, const SequenceMasks& given_masks) {
  const Shape& shape = input.shape();
  const MultiheadLayer& first = layers[0].attention;
  SequenceSizes sizes{};
  Nanoseconds cost = 0;
  for (const EncoderLayer& layer : layers) {
    if (layer.attention.batch_first != first.batch_first)
      fail("TransformerEncoder: its layers disagree on batch_first");
    sizes = checked_sizes(kName, layer.attention, shape, shape, shape);
    const Tensor& last = layer.feed_forward[1].weight;
    if (last.rank() != 2 || last.shape()[0] != shape.back())
      fail(kName, ": linear2 must give ", shape.back(), " features, but its weight has shape ", last.shape());
    cost += gemm_cost<float>(sizes.batch * sizes.queries, shape.back(),
                             4 * shape.back() + 2 * (last.shape()[1] + sizes.keys));
  }
  const bool is_batched = input.rank() == 3, is_causal = given_masks.is_causal;
  const AttentionMasks masks = masks_by_head(kName, first, given_masks, sizes, is_batched);
  const Tensor x = cast(input, common_dtype(kName, {input, first.out_weight}));
  const Index batch_axis = first.batch_first ? 0 : 1;
  if (!is_batched) return squeeze(run_layers(unsqueeze(x, batch_axis), layers, masks, is_causal), {batch_axis});

  const int threads = threads_for(cost);
  const bool divides_evenly = sizes.batch > 1 && (sizes.batch % threads == 0 || sizes.batch >= 8 * threads);
  if (divides_evenly && is_inference(x, layers, masks))
    return run_by_sequences(x, layers, masks, is_causal, sizes, threads);
  return run_layers(x, layers, masks, is_causal);
}

StepPtr EncoderStep::fused_with(const Step& next) const {
  const auto* more = dynamic_cast<const EncoderStep*>(&next);
  if (!more || more->layers[0].attention.batch_first != layers[0].attention.batch_first) return nullptr;
  std::vector<EncoderLayer> longer = layers;
  longer.insert(longer.end(), more->layers.begin(), more->layers.end());
  return std::make_shared<EncoderStep>(std::move(longer));
}

}  // namespace pn
