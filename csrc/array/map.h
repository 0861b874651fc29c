// Pointwise functions on arrays of one float dtype that broadcast together.
#pragma once

#include <functional>

#include "array/array.h"
#include "kernels/pointwise.h"

namespace pn {

using Operands = std::initializer_list<std::reference_wrapper<const Array>>;

const PointwiseFunction& pointwise(std::string_view name);

// The result is laid out like the first operand that fills its shape.
Array map(const Pointwise& function, Operands operands, const Settings& settings = {});

// `out` must be dense. It may be one of the operands.
void map_into(const Array& out, const Pointwise& function, Operands operands, const Settings& settings = {});

}  // namespace pn
