#pragma once

#include "autograd/tape.h"
#include "python/bind.h"

namespace pn {

// Every NumPy array that is made from a tensor passes through here. While a pass is being recorded it comes back as one
// whose own ops are recorded too, and which refuses to become a Python number.
py::array traced(const Op& op, const Tensor& x, py::array result);

}  // namespace pn
