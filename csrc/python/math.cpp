// Arithmetic, pointwise functions and reductions.
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/matmul.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "ops/softmax.h"
#include "python/bind.h"
#include "python/recorder.h"

namespace pn {
namespace {

using Dims = std::optional<Shape>;
using Binary = Tensor (*)(const Tensor&, const Tensor&);

bool is_number(const Tensor& x) { return x.is_loose() && x.rank() == 0; }

// A plain number takes the cheaper forms.
Tensor times(const Tensor& x, const Tensor& y) {
  if (is_number(x) == is_number(y)) return x * y;
  return is_number(x) ? x.array().item() * y : y.array().item() * x;
}
Tensor power(const Tensor& x, const Tensor& y) { return is_number(y) ? pow(x, y.array().item()) : pow(x, y); }

void bind_arithmetic(py::module_& module) {
  const std::tuple<const char*, std::string, Binary> operators[] = {
      {"add", "add", operator+},     {"sub", "sub", operator-}, {"mul", "mul", times},
      {"div", "truediv", operator/}, {"pow", "pow", power},     {"matmul", "matmul", matmul}};
  for (const auto& [name, symbol, op] : operators) {
    def_op(module, name, op, "input"_a, py::arg(symbol == "pow" ? "exponent" : "other"), ReleaseGil());
    add_method(module, name, ("__" + symbol + "__").c_str());
    def_method(
        module, ("__r" + symbol + "__").c_str(),
        [op = op](const Tensor& self, const Tensor& other) { return op(other, self); }, ReleaseGil());
  }
  def_op(module, "maximum", maximum, "input"_a, "other"_a, ReleaseGil());
  def_op(module, "minimum", minimum, "input"_a, "other"_a, ReleaseGil());
  def_op(module, "neg", [](const Tensor& x) { return -x; }, "input"_a, ReleaseGil());
  add_method(module, "neg", "__neg__");
  def_method(module, "__pos__", alias);
  module.def("where", where, "condition"_a, "input"_a, "other"_a, ReleaseGil());
  def_method(
      module, "where",
      [](const Tensor& self, const Tensor& condition, const Tensor& other) { return where(condition, self, other); },
      "condition"_a, "other"_a, ReleaseGil());
  def_op(module, "masked_fill", masked_fill, "input"_a, "mask"_a, "value"_a, ReleaseGil());
  def_op(
      module, "clamp",
      [](const Tensor& x, const OptionalTensor& low, const OptionalTensor& high) { return clamp(x, low, high); },
      "input"_a, "min"_a = py::none(), "max"_a = py::none(), ReleaseGil());
}

void bind_pointwise(py::module_& module) {
  for (const char* name : {"exp", "log", "sqrt", "square", "abs", "sin", "cos", "tanh", "sigmoid", "relu"}) {
    def_op(
        module, name, [function = Activation(name)](const Tensor& x) { return function(x); }, "input"_a, ReleaseGil());
  }
  add_method(module, "abs", "__abs__");
  def_op(module, "rsqrt", [](const Tensor& x) { return pow(x, -0.5); }, "input"_a, ReleaseGil());
  def_op(module, "softmax", softmax, "input"_a, "dim"_a, ReleaseGil());
  def_op(module, "log_softmax", log_softmax, "input"_a, "dim"_a, ReleaseGil());
}

// Like PyTorch's, reductions also answer to NumPy's names for the arguments.
constexpr std::pair<const char*, const char*> kAxisNames[] = {
    {"dim", "keepdim"}, {"axis", "keepdims"}, {"axis", "keepdim"}, {"dim", "keepdims"}};

void def_reduction(py::module_& module, const char* name, Tensor (*reduction)(const Tensor&, const Shape&, bool)) {
  const auto call = [reduction](const Tensor& x, const Dims& dims, bool keepdim) {
    return reduction(x, dims.value_or(Shape()), keepdim);
  };
  for (const auto& [dim, keepdim] : kAxisNames) {
    def_op(module, name, call, "input"_a, py::arg(dim) = py::none(), py::arg(keepdim) = false, ReleaseGil());
  }
}

void def_spread(py::module_& module, const char* name, Tensor (*spread)(const Tensor&, const Shape&, double, bool)) {
  const auto call = [=](const Tensor& x, const Dims& dims, std::optional<bool> unbiased, bool keepdim,
                        std::optional<double> correction) {
    if (unbiased && correction) fail(name, ": give `unbiased` or `correction`, not both");
    return spread(x, dims.value_or(Shape()), correction.value_or(unbiased.value_or(true)), keepdim);
  };
  // var(False) names no dimension.
  def_op(
      module, name,
      [call](const Tensor& x, const py::bool_& unbiased) { return call(x, {}, bool(unbiased), false, {}); }, "input"_a,
      "unbiased"_a);
  def_op(module, name, call, "input"_a, "dim"_a = py::none(), "unbiased"_a = py::none(), "keepdim"_a = false,
         py::kw_only(), "correction"_a = py::none(), ReleaseGil());
}

void def_extreme(py::module_& module, const char* name, const char* place_name, Reducer reducer, Binary of_two) {
  def_op(module, name, [reducer](const Tensor& x) { return extreme(reducer, x, {}, false); }, "input"_a, ReleaseGil());
  const auto find = [reducer](const Tensor& x, Index dim, bool keepdim) {
    py::gil_scoped_release release;
    return find_extremes(reducer, x, dim, keepdim);
  };
  const auto to_places = [place_name](const Tensor& x, const Shape& axes, const Array& places) {
    return traced({place_name, 0, {{"axes", &axes}}}, x, to_numpy(places));
  };
  for (const auto& [dim_name, keep_name] : kAxisNames) {
    def_op(
        module, name,
        [find, to_places, type = py::handle(module.attr("Extremes"))](const Tensor& x, Index dim, bool keepdim) {
          const auto [values, places] = find(x, dim, keepdim);
          return type(values, to_places(x, {dim}, places));
        },
        "input"_a, py::arg(dim_name).noconvert(), py::arg(keep_name) = false);
    def_op(
        module, place_name,
        [find, to_places](const Tensor& x, std::optional<Index> dim, bool keepdim) {
          const Tensor values(x.array());
          const Array places =
              dim ? find(values, *dim, keepdim).places : find(reshape(values, {x.size()}), 0, false).places;
          const Shape ones = Shape::filled(x.rank(), 1);
          return py::object(to_places(x, dim ? Shape{*dim} : Shape(),
                                      keepdim && !dim ? places.view(ones, ones) : places)[py::tuple()]);
        },
        "input"_a, py::arg(dim_name) = py::none(), py::arg(keep_name) = false);
  }
  def_op(module, name, of_two, "input"_a, "other"_a, ReleaseGil());
}

}  // namespace

void bind_math(py::module_& module) {
  bind_arithmetic(module);
  bind_pointwise(module);
  def_reduction(module, "sum", sum);
  def_reduction(module, "mean", mean);
  def_reduction(module, "logsumexp", logsumexp);
  def_reduction(module, "amax", [](const Tensor& x, const Shape& dims, bool keepdim) {
    return extreme(Reducer::max, x, dims, keepdim);
  });
  def_reduction(module, "amin", [](const Tensor& x, const Shape& dims, bool keepdim) {
    return extreme(Reducer::min, x, dims, keepdim);
  });
  def_spread(module, "var", variance);
  def_spread(module, "std", standard_deviation);
  module.attr("Extremes") = py::module_::import("collections")
                                .attr("namedtuple")("Extremes", "values indices", "module"_a = "pyneural._core");
  def_extreme(module, "max", "argmax", Reducer::max, maximum);
  def_extreme(module, "min", "argmin", Reducer::min, minimum);
}

}  // namespace pn
