// What ops do to their arguments before they compute: settle the dtype, and tell ids from values.
#pragma once

#include <optional>

#include "autograd/tape.h"

namespace pn {

// The dtype that arithmetic on these gives. Tensors decide, and float64 wins among them; then NumPy arrays decide.
DType promoted_dtype(Inputs operands);

// The same for layers and products, where two tensors of different dtypes are a mistake.
DType common_dtype(const char* op, Inputs operands);

// The tensor itself if it has the dtype already, or is "none".
Tensor cast(const Tensor& x, DType dtype);

// A NumPy array of integers or booleans becomes float32.
inline Tensor as_float(const Tensor& x) { return is_float(x.dtype()) ? x : cast(x, DType::float32); }

// As int64. Floats must be whole numbers. `what` names one of them in errors, such as "label".
Array as_ids(const char* op, const char* what, const Array& ids);

// For a gradient to hold: a copy, if the memory belongs to NumPy and so may change.
Array owned(const Array& array);

}  // namespace pn
