// Steps, the dense layers, the losses and the first-order optimizers.
#include "array/copy.h"
#include "ops/arithmetic.h"
#include "ops/layers/dense.h"
#include "ops/losses/loss.h"
#include "ops/shape.h"
#include "ops/softmax.h"
#include "python/bind.h"
#include "train/optimizer.h"

namespace pn {
namespace {

void bind_steps(py::module_& module) {
  py::class_<Step, StepPtr>(module, "Step", py::module_local()).def("__call__", &Step::run, ReleaseGil());
  module.def("chain", chain);
  module.def("residual_step", residual, py::arg().none(false), py::arg().none(false));
  module.def("add_residual", add_residual, ReleaseGil());
  module.def(
      "linear",
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias) { return linear(x, weight, bias); },
      ReleaseGil());
  module.def("linear_step", [](const Tensor& weight, const OptionalTensor& bias) -> StepPtr {
    return std::make_shared<DenseStep>(std::vector<DenseLayer>{{weight, bias}});
  });
  module.def(
      "activate",
      [](std::string_view name, const Tensor& x, double a, double b) { return Activation(name, {a, b})(x); }, "name"_a,
      "input"_a, "a"_a = 0.0, "b"_a = 0.0, ReleaseGil());
  module.def(
      "activation_step",
      [](std::string_view name, double a, double b) -> StepPtr {
        return std::make_shared<ActivationStep>(Activation(name, {a, b}));
      },
      "name"_a, "a"_a = 0.0, "b"_a = 0.0);
  module.def("softmax_step", [](std::optional<Index> dim, bool is_log) {
    return step_from([=](const Tensor& x) { return (is_log ? log_softmax : softmax)(x, dim); });
  });
  module.def("flatten_step", [](Index first, Index last) {
    return step_from([=](const Tensor& x) { return flatten(x, first, last); });
  });
  module.def("unflatten_step", [](Index dim, const Shape& sizes) {
    return step_from([=](const Tensor& x) { return unflatten(x, dim, sizes); });
  });
}

template <class Enum>
Enum named(const char* what, std::string_view name, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view each : names) (choices += choices.empty() ? "'" : ", '").append(each) += "'";
  fail(what, " must be one of ", choices, "; got '", name, "'");
}

void bind_losses(py::module_& module) {
  py::class_<Loss>(module, "Loss", py::module_local())
      .def(py::init([](std::string_view kind, std::string_view reduction, const OptionalTensor& weight,
                       const OptionalTensor& pos_weight, Index ignore_index, double label_smoothing, double delta) {
             const Loss loss{
                 named<Loss::Kind>("kind", kind,
                                   {"mse", "l1", "huber", "bce", "bce_with_logits", "nll", "cross_entropy"}),
                 named<Reduction>("reduction", reduction, {"none", "mean", "sum"}),
                 weight,
                 pos_weight,
                 ignore_index,
                 label_smoothing,
                 delta};
             if (!(label_smoothing >= 0 && label_smoothing <= 1))
               fail(loss.name(), ": label_smoothing must lie between 0 and 1, got ", label_smoothing);
             if (!(delta > 0)) fail(loss.name(), ": delta must be positive, got ", delta);
             return loss;
           }),
           "kind"_a, "reduction"_a, "weight"_a = py::none(), "pos_weight"_a = py::none(), "ignore_index"_a = -100,
           "label_smoothing"_a = 0.0, "delta"_a = 1.0)
      .def(
          "__call__",
          [](const Loss& loss, const Tensor& output, const Tensor& target) { return loss(output, target).value; },
          ReleaseGil());
}

UpdateOptions load_options(std::string_view rule, const py::dict& given) {
  UpdateOptions options{named<UpdateRule>("rule", rule, {"sgd", "adam", "adagrad", "adadelta", "rmsprop"})};
  const auto read = [&]<class T>(const char* name, T& option) {
    if (given.contains(name)) option = given[name].cast<T>();
  };
  read("lr", options.lr), read("weight_decay", options.weight_decay), read("eps", options.eps);
  read("momentum", options.momentum), read("dampening", options.dampening);
  read("beta1", options.beta1), read("beta2", options.beta2), read("lr_decay", options.lr_decay);
  read("initial_accumulator_value", options.initial_accumulator_value);
  read("maximize", options.maximize), read("decoupled_weight_decay", options.decoupled_weight_decay);
  read("nesterov", options.nesterov), read("amsgrad", options.amsgrad), read("centered", options.centered);
  return options;
}

void bind_optimizer(py::module_& module) {
  using Moments = std::array<std::optional<Array>, kMaxMoments>;
  py::class_<Optimizer>(module, "Optimizer", py::module_local())
      .def(py::init())
      .def("add_group", [](Optimizer& self, const std::vector<Tensor>& parameters) { self.add_group(parameters, {}); })
      .def("set_options", [](Optimizer& self, int group, std::string_view rule,
                             const py::dict& options) { self.options(group) = load_options(rule, options); })
      .def("set_rate", [](Optimizer& self, int group, double rate) { self.options(group).lr = rate; })
      .def("zero_grad", &Optimizer::zero_grad)
      .def(
          "step", [](Optimizer& self) { self.step(); }, ReleaseGil())
      .def_readwrite("steps_taken", &Optimizer::steps_taken)
      .def("state",
           [](Optimizer& self, Index parameter) {
             const Optimizer::State& state = self.state(parameter);
             return std::pair(state.step, state.moments);
           })
      .def("set_state", [](Optimizer& self, Index parameter, Index step, const Moments& moments) {
        Optimizer::State state{step};
        for (int k = 0; k < kMaxMoments; ++k) state.moments[k] = moments[k] ? copy_of(*moments[k]) : Array();
        self.state(parameter) = state;
      });
  module.def(
      "gradient_norm", [](const std::vector<Tensor>& parameters) { return gradient_norm(parameters); }, ReleaseGil());
}

}  // namespace

void bind_layers(py::module_& module) {
  bind_steps(module);
  bind_losses(module);
  bind_optimizer(module);
}

}  // namespace pn
