// Making and moving values.
#pragma once

#include "array/array.h"

namespace pn {

// `from` is broadcast to `to`'s shape and converted to its dtype. The two must not overlap.
void copy_into(const Array& to, const Array& from);
void fill(const Array& array, double value);

Array full(const Shape& shape, double value, DType dtype);
Array zeros_like(const Array& array);
// These two keep the order of the axes in memory.
Array copy_of(const Array& array, DType dtype);
inline Array copy_of(const Array& array) { return copy_of(array, array.dtype()); }

// These return the array itself where it already is what is asked for.
Array converted(const Array& array, DType dtype);
Array contiguous(const Array& array);
Array reshaped(const Array& array, const Shape& shape);
Array laid_out_like(const Array& array, const Array& pattern);

}  // namespace pn
