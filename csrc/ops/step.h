// A Step is a built-in layer as C++ sees it: its tensors and options, and a call to its op.
#pragma once

#include <memory>
#include <vector>

#include "autograd/tensor.h"

namespace pn {

class Step;
using StepPtr = std::shared_ptr<Step>;

// Never changes once made, and keeps nothing that it derived from a tensor's values or shape: those may change between
// calls, and many threads may run it at once.
class Step {
 public:
  virtual ~Step() = default;
  virtual Tensor run(const Tensor& x) const = 0;
  // One step that gives the bits of this one followed by `next`, faster. Null if there is none.
  virtual StepPtr fused_with(const Step& /*next*/) const { return nullptr; }
  // Of its weights, if it has any. NumPy input to a chain is converted to the first one found.
  virtual const Tensor* weight() const { return nullptr; }
};

// Runs the steps in order, with neighbours fused.
StepPtr chain(const std::vector<StepPtr>& steps);

}  // namespace pn
