#include "ops/sequences/recurrent.h"

#include "python/bind.h"

namespace pn {
namespace {

Cell cell_named(std::string_view name) {
  if (name == "lstm") return Cell::lstm;
  if (name == "gru") return Cell::gru;
  if (name != "tanh" && name != "relu") fail("rnn: nonlinearity must be 'tanh' or 'relu', got '", name, "'");
  return name == "tanh" ? Cell::tanh : Cell::relu;
}

}  // namespace

void bind_recurrent(py::module_& module) {
  module.def(
      "recurrent",
      [](std::string_view cell, const std::vector<OptionalTensor>& weights, bool is_bidirectional, bool is_batch_first,
         double dropout, const Tensor& x, const OptionalTensor& h, const OptionalTensor& c,
         const OptionalTensor& lengths) {
        const RecurrentStack stack{
            cell_named(cell), {weights.begin(), weights.end()}, is_bidirectional, is_batch_first, dropout};
        const RecurrentResult result = recurrent(stack, x, h, c, lengths);
        return std::tuple(result.output, result.h, result.c);
      },
      ReleaseGil());
  module.def(
      "recurrent_step",
      [](std::string_view cell, const std::vector<OptionalTensor>& weights, const Tensor& x, const OptionalTensor& h,
         const OptionalTensor& c) {
        const RecurrentResult result = recurrent_step(cell_named(cell), {weights.begin(), weights.end()}, x, h, c);
        return std::tuple(result.h, result.c);
      },
      ReleaseGil());
}

}  // namespace pn
