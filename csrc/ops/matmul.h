#pragma once

#include "autograd/tensor.h"

namespace pn {

// The `@` operator, with NumPy's rules for vectors and for stacks of matrices.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace pn
