#include "ops/composed.h"

#include "autograd/backward.h"
#include "ops/shape.h"

namespace pn {

void give_composed(Backward& pass, const std::function<Tensor(const std::vector<Tensor>&)>& compose) {
  // One input may depend on another, or be another. An alias of each receives only what this op sends it.
  std::vector<Tensor> inputs, wanted;
  for (int i = 0; i < pass.input_count(); ++i) {
    inputs.push_back(pass.wants(i) ? alias(pass.input(i)) : pass.input(i));
    if (pass.wants(i)) wanted.push_back(inputs.back());
  }
  const Tensor output = compose(inputs);
  const std::vector<Tensor> results = gradients({&output, 1}, {&pass.gradient(), 1}, wanted, {true, true});
  for (int i = 0, next = 0; i < pass.input_count(); ++i) {
    if (pass.wants(i)) pass.give(i, results[next++]);
  }
}

}  // namespace pn
