#pragma once

#include <array>
#include <optional>
#include <span>

#include "autograd/tensor.h"

namespace pn {

// Each is "none", or broadcasts to (batch..., queries, keys). Floats are added to the scores.
using AttentionMasks = std::array<Tensor, 2>;

struct AttentionOptions {
  AttentionMasks masks;
  bool true_blocks = true;  // what True means in a boolean mask
  bool is_causal = false;
  double dropout = 0;
  std::optional<double> scale;  // 1 / √(key size) by default
  bool gives_weights = false;
};

struct Attended {
  Tensor output, weights;
};

// Raises for a mask that is neither boolean nor float.
void check_mask_dtype(const char* op, const char* name, const Tensor& mask);

// `inputs` are the queries, keys and values, (batch..., length, size), of one dtype. Their batch dimensions broadcast.
// Or they are one tensor with those three stacked along its first dimension, and then so is their gradient.
Attended attend(std::span<const Tensor> inputs, const AttentionOptions& options);

// As in PyTorch, True in a mask allows.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                                    double dropout, bool is_causal, std::optional<double> scale, bool groups_queries);

}  // namespace pn
