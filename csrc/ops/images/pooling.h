#pragma once

#include <optional>

#include "ops/step.h"

namespace pn {

// Each has one value for a signal, and two for an image.
struct Pooling {
  Shape kernel, stride, padding, dilation;
  bool ceil_mode;

  bool operator==(const Pooling&) const = default;
};

// If `places` is not null, it gets each maximum's index in its image.
Tensor max_pool(const Tensor& x, const Pooling& pooling, Array* places = nullptr);
Tensor avg_pool(const Tensor& x, const Pooling& pooling, bool counts_padding, std::optional<Index> divisor);
// A size of -1 keeps the input's.
Tensor adaptive_avg_pool(const Tensor& x, const Shape& sizes);

struct MaxPoolStep final : Step {
  explicit MaxPoolStep(const Pooling& options) : pooling(options) {}
  Tensor run(const Tensor& x) const override { return max_pool(x, pooling); }

  Pooling pooling;
};

}  // namespace pn
