// Changing a tensor's values. Off the tape they are overwritten. On it, `x` is pointed at a new result.
#pragma once

#include "ops/indexing.h"

namespace pn {

// x[subscripts] = values
void assign(Tensor& x, const Subscripts& subscripts, const Tensor& values);

// x = result, where that has x's shape and was computed from it.
void replace(Tensor& x, const Tensor& result);

// x = x + y, and the like. `function` names the pointwise function that `op` computes.
void update(Tensor& x, const Tensor& y, const char* function, Tensor (*op)(const Tensor&, const Tensor&));

}  // namespace pn
