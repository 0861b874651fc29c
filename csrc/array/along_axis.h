// Picking one place along an axis for each element of an int64 array, whose other sizes are at most the whole's.
#pragma once

#include "array/array.h"

namespace pn {

// If asked, it leaves a copy of the places, as floats that hold them exactly: mostly in half of the memory.
Array take_along(const char* op, const Array& whole, int axis, const Array& places, Array* kept_places);

// The places are whole numbers in range, of any dtype. Where they repeat, the values are added in order.
void add_along(const Array& whole, int axis, const Array& places, const Array& values);

}  // namespace pn
