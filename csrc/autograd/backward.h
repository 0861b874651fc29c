#pragma once

#include <span>
#include <vector>

#include "autograd/tensor.h"

namespace pn {

struct BackwardOptions {
  bool retain_graph = false, create_graph = false;
};

// `seeds` are the gradients of `roots`. "None" stands for 1, where the root has one element.

// Adds to the `grad` of every leaf that the roots depend on.
void backward(std::span<const Tensor> roots, std::span<const Tensor> seeds, BackwardOptions options = {});

// The gradients with respect to `targets`, "none" for those that the roots do not depend on. Touches no `grad`.
std::vector<Tensor> gradients(std::span<const Tensor> roots, std::span<const Tensor> seeds,
                              std::span<const Tensor> targets, BackwardOptions options = {});

}  // namespace pn
