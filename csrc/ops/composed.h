#pragma once

#include <functional>

#include "autograd/tape.h"

namespace pn {

// Gives a fused op gradients of any order: `compose` computes its output again, from its inputs, out of plain ops.
// The op must have kept all its inputs.
void give_composed(Backward& pass, const std::function<Tensor(const std::vector<Tensor>& inputs)>& compose);

}  // namespace pn
