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

// The step of a layer that has no weights and fuses with nothing: `body` is a function of the input.
template <class Body>
StepPtr step_from(Body body) {
  struct Call final : Step {
    explicit Call(Body&& function) : call(std::move(function)) {}
    Tensor run(const Tensor& x) const override { return call(x); }
    Body call;
  };
  return std::make_shared<Call>(std::move(body));
}

// body(x) + skip(x)
StepPtr residual(StepPtr body, StepPtr skip);

// Runs the steps in order, with neighbours fused.
StepPtr chain(const std::vector<StepPtr>& steps);

}  // namespace pn
