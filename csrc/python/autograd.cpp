// The backward pass, the thread's mode, and ops that users write in Python.
#include "array/copy.h"
#include "autograd/backward.h"
#include "autograd/tape.h"
#include "python/bind.h"

namespace pn {
namespace {

std::vector<Tensor> unwrapped(const std::vector<OptionalTensor>& tensors) { return {tensors.begin(), tensors.end()}; }

// `differentiate` takes a list of the outputs' gradients, and gives a list of the inputs'. Both may hold None.
std::vector<Tensor> record_function(const std::string& name, std::vector<Tensor> outputs,
                                    const std::vector<OptionalTensor>& inputs, py::object differentiate) {
  // A node keeps only a pointer to its name, and an interned string that is never released outlives it.
  const char* lasting_name = PyUnicode_AsUTF8(PyUnicode_InternFromString(name.c_str()));
  for (Tensor& output : outputs) output = Tensor(output.array());
  Node::record({lasting_name, kKeepsState}, outputs, std::vector<Input>(inputs.begin(), inputs.end()),
               [call = hold(std::move(differentiate)), count = static_cast<int>(outputs.size())](Backward& pass) {
                 py::gil_scoped_acquire gil;
                 std::vector<Array> given(count);
                 for (int i = 0; i < count; ++i) {
                   if (pass.gradient(i)) given[i] = copy_of(pass.gradient(i).array());
                 }
                 const auto results = (*call)(given).cast<std::vector<OptionalTensor>>();
                 for (int i = 0; i < pass.input_count(); ++i) pass.give(i, results.at(i));
               });
  return outputs;
}

}  // namespace

void bind_autograd(py::module_& module) {
  module.def(
      "is_grad_enabled", [] { return mode.records_gradients; }, "Whether this thread records ops for a backward pass.");
  module.def("set_grad_enabled", [](bool enabled) { mode.records_gradients = enabled; });
  module.def("is_evaluating", [] { return mode.is_evaluating; });
  def_method(
      module, "backward",
      [](const Tensor& self, const OptionalTensor& gradient, std::optional<bool> retain_graph, bool create_graph) {
        backward({&self, 1}, {static_cast<const Tensor*>(&gradient), 1},
                 {retain_graph.value_or(create_graph), create_graph});
      },
      "gradient"_a = py::none(), "retain_graph"_a = py::none(), "create_graph"_a = false, ReleaseGil(),
      "Adds this tensor's gradient to the `grad` of each leaf that it depends on.");
  module.def(
      "gradients",
      [](const std::vector<Tensor>& roots, const std::vector<OptionalTensor>& seeds, const std::vector<Tensor>& targets,
         bool retain_graph,
         bool create_graph) { return gradients(roots, unwrapped(seeds), targets, {retain_graph, create_graph}); },
      ReleaseGil());
  module.def("record_function", record_function);
}

}  // namespace pn
