#pragma once

#include <optional>

#include "ops/step.h"

namespace pn {

// The rows of `weight` that the ids name. The padding row, which may count from the end, gets no gradient.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<Index> padding_idx);

struct EmbeddingStep final : Step {
  EmbeddingStep(Tensor rows, std::optional<Index> padding) : table(std::move(rows)), padding_idx(padding) {}
  Tensor run(const Tensor& ids) const override { return embedding(ids, table, padding_idx); }
  const Tensor* weight() const override { return &table; }

  Tensor table;
  std::optional<Index> padding_idx;
};

}  // namespace pn
