#pragma once

#include <string>

#include "autograd/tensor.h"

namespace pn {

// Widens the last axes with the tensor's own values. `mode` is reflect, replicate or circular.
Tensor pad_edges(const Tensor& x, const Shape& before, const Shape& after, const std::string& mode);

}  // namespace pn
