// Attention with several heads, between the projections into and out of them.
#pragma once

#include "ops/sequences/attention.h"

namespace pn {

struct MultiheadLayer {
  Index heads;
  bool batch_first;
  Tensor in_weight;                      // (3 E, E), or "none" if these three are given:
  std::array<Tensor, 3> weights;         // for the queries, the keys and the values
  Tensor in_bias, out_weight, out_bias;  // the biases may be "none"
  Tensor extra_key, extra_value;         // (1, 1, E), appended to every sequence; may be "none"
  bool appends_zeros;
  double dropout;  // 0 if the layer is not training

  Index embed_dim() const { return out_weight.shape()[1]; }
};

// Masks as a user gives them: (L, S) or (batch × heads, L, S), and (batch, S). True blocks.
struct SequenceMasks {
  Tensor attention, padding;
  bool is_causal = false;
};

// One sequence without a batch dimension counts as a batch of one.
struct SequenceSizes {
  Index batch, queries, keys;
};
SequenceSizes checked_sizes(const char* op, const MultiheadLayer& layer, const Shape& query, const Shape& key,
                            const Shape& value);

// The masks, checked, as views that broadcast to (batch, heads, queries, keys).
AttentionMasks masks_by_head(const char* op, const MultiheadLayer& layer, const SequenceMasks& masks,
                             SequenceSizes sizes, bool is_batched);

// For checked arguments that have a batch dimension. The weights are (batch, heads, queries, keys).
Attended attend_by_heads(const MultiheadLayer& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                         AttentionMasks masks, bool is_causal, bool gives_weights);

enum class AttentionWeights { none, by_head, averaged };

// The whole layer, as in PyTorch. It is fastest when the query, the key and the value are one tensor.
Attended multihead_attention(const MultiheadLayer& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                             const SequenceMasks& masks, AttentionWeights wanted);

}  // namespace pn
