#include "ops/sequences/multihead.h"

#include "array/copy.h"
#include "ops/arithmetic.h"
#include "ops/indexing.h"
#include "ops/layers/dense.h"
#include "ops/layers/dropout.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

constexpr const char* kName = "MultiheadAttention";

int length_axis(const MultiheadLayer& layer) { return layer.batch_first ? 1 : 0; }

// A user can assign anything to a parameter, and the views below trust these shapes.
void check_weights(const char* op, const MultiheadLayer& layer) {
  const Index size = layer.out_weight.rank() == 2 ? layer.embed_dim() : -1;
  const auto is_projection = [&](const Tensor& weight) {
    return weight && weight.rank() == 2 && weight.shape()[0] == size;
  };
  const auto is_none_or = [](const Tensor& tensor, const Shape& shape) { return !tensor || tensor.shape() == shape; };
  const bool fits = layer.heads > 0 && size > 0 && size % layer.heads == 0 && layer.out_weight.shape()[0] == size &&
                    (layer.in_weight ? layer.in_weight.shape() == Shape{3 * size, size}
                                     : std::ranges::all_of(layer.weights, is_projection)) &&
                    is_none_or(layer.in_bias, {3 * size}) && is_none_or(layer.extra_key, {1, 1, size}) &&
                    is_none_or(layer.extra_value, {1, 1, size}) && bool(layer.extra_key) == bool(layer.extra_value);
  if (!fits)
    fail(op, ": the parameters' shapes do not fit ", layer.heads, " heads and an out_proj.weight of shape ",
         layer.out_weight.shape());
}

std::array<Tensor, 3> projected(const MultiheadLayer& layer, const std::array<Tensor, 3>& inputs) {
  const std::vector<Index> thirds(3, layer.embed_dim());
  const std::vector<Tensor> weights =
      layer.in_weight ? split(layer.in_weight, thirds, 0) : std::vector(layer.weights.begin(), layer.weights.end());
  const std::vector<Tensor> biases = layer.in_bias ? split(layer.in_bias, thirds, 0) : std::vector<Tensor>(3);
  std::array<Tensor, 3> results;
  for (int i = 0; i < 3; ++i) results[i] = linear(inputs[i], weights[i], biases[i]);
  return results;
}

// Lengthens each sequence of keys or values by the learned entry, and then by zeros.
Tensor with_extras(const MultiheadLayer& layer, Tensor x, const Tensor& extra) {
  const auto padded = [&] {
    return pad(x, layer.batch_first ? std::vector<Index>{0, 0, 0, 1} : std::vector<Index>{0, 0, 0, 0, 0, 1}, 0);
  };
  if (extra) {
    const int axis = length_axis(layer);
    x = cat({x, slice(padded(), axis, {-1}) + extra}, axis);  // broadcast, so that an export fixes no batch size
  }
  return layer.appends_zeros ? padded() : x;
}

// Every query sees the added keys.
Tensor with_open_keys(const Tensor& mask, Index count, DType dtype) {
  if (!mask) return mask;
  const auto number = [&](double value) { return Tensor(Array::scalar(value, dtype)); };
  const Tensor added =
      is_float(mask.dtype()) ? mask : where(mask, number(-std::numeric_limits<double>::infinity()), number(0));
  return pad(added, {0, count}, 0);
}

}  // namespace

SequenceSizes checked_sizes(const char* op, const MultiheadLayer& layer, const Shape& query, const Shape& key,
                            const Shape& value) {
  check_weights(op, layer);
  const int rank = query.rank(), length = rank == 3 ? length_axis(layer) : 0;
  const char* layout = layer.batch_first ? "(batch, length, " : "(length, batch, ";
  const std::pair<const char*, const Shape*> inputs[] = {
      {&query == &key ? "input" : "query", &query}, {"key", &key}, {"value", &value}};
  for (int i = 0; const auto& [name, shape] : inputs) {
    const Index size = (layer.in_weight ? layer.in_weight : layer.weights[i++]).shape()[1];
    if ((shape->rank() != 2 && shape->rank() != 3) || shape->back() != size) {
      fail(op, ": the ", name, " must have shape ", layout, size, ") or (length, ", size, "), got ", *shape);
    }
  }
  const auto batch = [&](const Shape& shape) { return shape.rank() == 3 ? shape[1 - length] : -1; };
  if (batch(key) != batch(query) || batch(value) != batch(query) || key[length] != value[length]) {
    fail(op, ": the query, key and value, each ", layout,
         "features), must have one batch size, and the last two one length; got ", query, ", ", key, " and ", value);
  }
  return {rank == 3 ? batch(query) : 1, query[length], key[length]};
}

AttentionMasks masks_by_head(const char* op, const MultiheadLayer& layer, const SequenceMasks& masks,
                             SequenceSizes sizes, bool is_batched) {
  const auto [batch, queries, keys] = sizes;
  AttentionMasks result{masks.attention, masks.padding};
  check_mask_dtype(op, "the attention mask", masks.attention);
  check_mask_dtype(op, "the key padding mask", masks.padding);
  if (masks.attention && !(masks.attention.shape() == Shape{queries, keys})) {
    const Shape each{batch * layer.heads, queries, keys};
    if (!(masks.attention.shape() == each)) {
      fail(op, ": the attention mask must have shape (queries, keys) = ", Shape{queries, keys},
           " or (batch * heads, queries, keys) = ", each, ", got ", masks.attention.shape());
    }
    result[0] = unflatten(masks.attention, 0, {batch ? -1 : 0, layer.heads});
  }
  if (masks.padding) {
    const Shape wanted = is_batched ? Shape{batch, keys} : Shape{keys};
    if (!(masks.padding.shape() == wanted)) {
      fail(op, ": the key padding mask must have shape ", is_batched ? "(batch, keys) = " : "(keys,) = ", wanted,
           ", got ", masks.padding.shape());
    }
    if (is_batched) result[1] = unsqueeze(unsqueeze(masks.padding, 1), 1);
  }
  return result;
}

Attended attend_by_heads(const MultiheadLayer& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                         AttentionMasks masks, bool is_causal, bool gives_weights) {
  const Index head_size = layer.embed_dim() / layer.heads, extras = bool(layer.extra_key) + layer.appends_zeros;
  const Index batch = 1 - length_axis(layer), length = length_axis(layer);
  if (extras > 0) {
    if (is_causal && !masks[0])
      fail(kName, ": with add_bias_kv or add_zero_attn, is_causal=True needs the causal mask too");
    for (Tensor& mask : masks) mask = with_open_keys(mask, extras, layer.out_weight.dtype());
  }
  const AttentionOptions options{std::move(masks), true, is_causal && extras == 0, rate_in_force(layer.dropout), {},
                                 gives_weights};
  Attended result;
  if (layer.in_weight && query.is(key) && key.is(value) && extras == 0 && !mode.recorder) {
    const Tensor all = unflatten(linear(query, layer.in_weight, layer.in_bias), 2, {3, layer.heads, head_size});
    const Tensor stacked = permute(all, {2, batch, 3, length, 4});
    result = attend({&stacked, 1}, options);
  } else {
    std::array<Tensor, 3> parts = projected(layer, {query, key, value});
    parts[1] = with_extras(layer, parts[1], layer.extra_key);
    parts[2] = with_extras(layer, parts[2], layer.extra_value);
    for (Tensor& part : parts) part = permute(unflatten(part, 2, {layer.heads, head_size}), {batch, 2, length, 3});
    result = attend(parts, options);
  }
  const Tensor joined =
      flatten(permute(result.output, layer.batch_first ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3}), 2, 3);
  return {linear(joined, layer.out_weight, layer.out_bias), result.weights};
}

Attended multihead_attention(const MultiheadLayer& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                             const SequenceMasks& masks, AttentionWeights wanted) {
  const SequenceSizes sizes = checked_sizes(kName, layer, query.shape(), key.shape(), value.shape());
  common_dtype(kName, {query, key, value, layer.out_weight});
  const bool is_batched = query.rank() == 3;
  const Index batch_axis = 1 - length_axis(layer);
  const auto batched = [&](const Tensor& x) { return is_batched ? x : unsqueeze(x, batch_axis); };
  const Tensor q = batched(query), k = key.is(query) ? q : batched(key), v = value.is(key) ? k : batched(value);
  auto [output, weights] = attend_by_heads(layer, q, k, v, masks_by_head(kName, layer, masks, sizes, is_batched),
                                           masks.is_causal, wanted != AttentionWeights::none);
  if (wanted == AttentionWeights::averaged) weights = mean(weights, {1});
  if (is_batched) return {output, weights};
  return {squeeze(output, {batch_axis}), weights ? squeeze(weights, {0}) : weights};
}

}  // namespace pn
