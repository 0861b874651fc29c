#pragma once

#include "base/dtype.h"

namespace pn {

// Added one by one in float32, this many equal terms lose a part in 10,000, and 2**24 stop adding up at all.
constexpr Index kMostFloatTerms = 1 << 13;

// The dtype in which to add so many terms one by one.
constexpr DType summing_dtype(DType dtype, Index terms) { return terms > kMostFloatTerms ? DType::float64 : dtype; }

}  // namespace pn
