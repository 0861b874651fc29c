// Picking one place along an axis for each element of an int64 array, whose other sizes are at most the whole's.
#pragma once

#include "array/array.h"

namespace pn {

Array take_along(const char* op, const Array& whole, int axis, const Array& places);

// The places must have passed take_along(). Where they repeat, the values are added in order.
void add_along(const Array& whole, int axis, const Array& places, const Array& values);

}  // namespace pn
