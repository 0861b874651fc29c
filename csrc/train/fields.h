// Reads rows from a table that is stored column by column, as a DataFrame or a Fortran-order array is.
#pragma once

#include <span>

#include "array/array.h"

namespace pn {

// One column, of any of NumPy's booleans, integers and native floats from float32 up.
struct Field {
  const char* data;
  Index stride;  // in bytes
  char kind;     // 'b', 'i', 'u' or 'f'
  Index size;    // of a value, in bytes
};

// A contiguous (rows, fields) array of float32, float64 or int64. Each field has `length` values.
Array gather_fields(std::span<const Field> fields, Index length, std::span<const Index> rows, DType dtype);

}  // namespace pn
