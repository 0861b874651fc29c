#include "ops/step.h"

#include "ops/arithmetic.h"
#include "ops/operands.h"

namespace pn {
namespace {

class Chain final : public Step {
 public:
  void append(const StepPtr& step) {
    if (const auto* nested = dynamic_cast<const Chain*>(step.get())) {
      for (const StepPtr& inner : nested->given_) append(inner);
      return;
    }
    given_.push_back(step);
    if (StepPtr fused = steps_.empty() ? nullptr : steps_.back()->fused_with(*step)) {
      steps_.back() = std::move(fused);
    } else {
      steps_.push_back(step);
    }
  }

  Tensor run(const Tensor& input) const override {
    Tensor x = input;
    // Layers without weights, such as a leading Tanh, must compute in the dtype of those with.
    if (x.is_loose() && is_float(x.dtype()) && !steps_.empty() && !steps_[0]->weight()) {
      if (const Tensor* first = weight()) x = cast(x, first->dtype());
    }
    for (const StepPtr& step : steps_) x = step->run(x);
    return x;
  }

  const Tensor* weight() const override {
    for (const StepPtr& step : steps_) {
      if (const Tensor* found = step->weight()) return found;
    }
    return nullptr;
  }

 private:
  std::vector<StepPtr> given_, steps_;
};

}  // namespace

StepPtr residual(StepPtr body, StepPtr skip) {
  return step_from([body, skip](const Tensor& x) { return add_residual(body->run(x), skip->run(x)); });
}

StepPtr chain(const std::vector<StepPtr>& steps) {
  const auto result = std::make_shared<Chain>();
  for (const StepPtr& step : steps) {
    if (!step) fail<TypeError>("chain: a step is None");
    result->append(step);
  }
  return result;
}

}  // namespace pn
