#pragma once

#include <bitset>

#include "array/array.h"
#include "kernels/reduce.h"

namespace pn {

using AxisSet = std::bitset<kMaxRank>;

// The reduced axes stay, with size 1.
Array reduce(Reducer reducer, const Array& array, AxisSet axes);
double reduce_all(Reducer reducer, const Array& array);

// Along `axis`, the first place that holds `wanted`'s value or a NaN. `wanted` and the result have size 1 there.
Array find_first(const Array& array, int axis, const Array& wanted);

}  // namespace pn
