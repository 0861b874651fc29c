#pragma once

#include "autograd/tensor.h"

namespace pn {

Tensor softmax(const Tensor& x, Index dim);
Tensor log_softmax(const Tensor& x, Index dim);

}  // namespace pn
