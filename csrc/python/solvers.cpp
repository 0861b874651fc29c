// The native parts of L-BFGS, Newton's method and the scikit-learn estimators.
#include "python/bind.h"
#include "train/perceptron.h"
#include "train/vectors.h"

namespace pn {
namespace {

using Tensors = std::vector<Tensor>;

void bind_vectors(py::module_& module) {
  module.def(
      "flatten_like",
      [](const Tensors& parameters, const std::vector<OptionalTensor>& pieces) {
        return Tensor(flatten_like(parameters, {pieces.begin(), pieces.end()}));
      },
      ReleaseGil());
  module.def("unflatten_into", unflatten_into, ReleaseGil());
  module.def(
      "combine", [](double a, const Array& x, double b, const Array& y) { return Tensor(combine(a, x, b, y)); },
      ReleaseGil());
  module.def("dot", dot, ReleaseGil());
  module.def("peak", peak, ReleaseGil());
  module.def(
      "quasi_newton_direction",
      [](const Array& gradient, const std::vector<Array>& steps, const std::vector<Array>& changes,
         const std::vector<double>& products,
         double scale) { return Tensor(quasi_newton_direction(gradient, steps, changes, products, scale)); },
      ReleaseGil());
}

// The means over the rows of the loss and of the L2 term.
std::pair<double, double> perceptron_epoch(const StepPtr& model, const PerceptronLoss& loss, Optimizer& optimizer,
                                           double alpha, double epsilon, const Array& x, const Array& y,
                                           const std::optional<Array>& row_weights, const Array& order,
                                           Index batch_size) {
  if (!model || batch_size < 1) fail("an epoch needs a model and a batch size of at least 1, got ", batch_size);
  const Cuts cuts{order.size(), batch_size, ceil_div(order.size(), batch_size)};
  PerceptronObjective objective{model, loss, optimizer, alpha, epsilon, {x, order}, {y, order}, {}, cuts};
  if (row_weights) objective.row_weights.emplace(*row_weights, order);
  Loop loop{optimizer.parameters(), {}, &optimizer};
  loop.run(std::ref(objective), cuts.count, {}, [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  return {loop.loss_sum / loop.weight_sum, objective.penalty_sum / loop.weight_sum};
}

// Lets a user's own module stand in a chain.
StepPtr python_step(py::object function) {
  return step_from([held = hold(std::move(function))](const Tensor& x) {
    const py::gil_scoped_acquire gil;
    return (*held)(x).cast<Tensor>();
  });
}

}  // namespace

void bind_solvers(py::module_& module) {
  bind_vectors(module);
  py::class_<PerceptronLoss>(module, "PerceptronLoss", py::module_local())
      .def(py::init<std::string_view, double>())
      .def(
          "__call__",
          [](const PerceptronLoss& loss, const Tensor& scores, const Tensor& target,
             const OptionalTensor& row_weights) { return loss(scores, target, row_weights); },
          ReleaseGil());
  module.def("python_step", python_step);
  module.def("perceptron_epoch", perceptron_epoch, ReleaseGil());
}

}  // namespace pn
