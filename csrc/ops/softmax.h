#pragma once

#include "autograd/tensor.h"

namespace pn {

// Without a `dim`, the input has at most two dimensions, and the last is meant.
Tensor softmax(const Tensor& x, std::optional<Index> dim);
Tensor log_softmax(const Tensor& x, std::optional<Index> dim);

}  // namespace pn
