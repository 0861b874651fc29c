// The methods that change a tensor. Each returns the object that it was called on.
#include "ops/in_place.h"

#include <cmath>
#include <limits>

#include "array/copy.h"
#include "kernels/random.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "python/bind.h"
#include "python/subscripts.h"

namespace pn {
namespace {

// On the tape, `change` points the handle at a new result. Other threads must see either that or the old one.
template <class Change>
py::object changed(py::object self, const Change& change) {
  Tensor* handle = tensor_in(self);
  if (!handle) fail<TypeError>("expected a Tensor to change in place, got ", Py_TYPE(self.ptr())->tp_name);
  Tensor tensor = *handle;
  {
    py::gil_scoped_release release;
    change(tensor);
  }
  *handle = std::move(tensor);
  return self;
}

py::object copy_from(py::object self, const Tensor& source) {
  return changed(std::move(self), [&](Tensor& x) { assign(x, {}, source); });
}

// A value depends on its place in the tensor and not on the layout in memory.
py::object fill_randomly(py::object self, Distribution distribution, double offset, double scale) {
  if (!std::isfinite(offset) || !std::isfinite(scale) || scale < 0) {
    distribution == Distribution::normal ? fail("normal_: got mean ", offset, " and std ", scale)
                                         : fail("uniform_: got the bounds ", offset, " and ", offset + scale);
  }
  return changed(std::move(self), [&](Tensor& x) {
    Tensor values(Array::empty(x.shape(), x.dtype()));
    with_float(x.dtype(),
               [&]<class T>() { launch(FillRandom<T>{distribution, next_random_key(), x.size(), values.data<T>()}); });
    if (scale != 1) values = scale * values;
    if (offset != 0) values = offset + values;
    assign(x, {}, values);
  });
}

struct Operator {
  const char *symbol, *method, *function;
  Tensor (*op)(const Tensor&, const Tensor&);
};

constexpr Operator kOperators[] = {{"__iadd__", "add_", "add", operator+},
                                   {"__isub__", "sub_", "subtract", operator-},
                                   {"__imul__", "mul_", "multiply", operator*},
                                   {"__itruediv__", "div_", "divide", operator/},
                                   {"__ipow__", "pow_", "power", pow}};

}  // namespace

void bind_in_place(py::module_& module) {
  for (const Operator& each : kOperators) {
    const auto apply = [&each](py::object self, const Tensor& other) {
      return changed(std::move(self), [&](Tensor& x) { update(x, other, each.function, each.op); });
    };
    for (const char* name : {each.symbol, each.method}) def_method(module, name, apply, "other"_a);
    if (each.function != std::string_view("add") && each.function != std::string_view("subtract")) continue;
    def_method(
        module, each.method,
        [apply](py::object self, const Tensor& other, double alpha) { return apply(std::move(self), alpha * other); },
        "other"_a, py::kw_only(), "alpha"_a);
  }
  def_method(module, "copy_", copy_from, "source"_a);
  def_method(
      module, "fill_", [](py::object self, double value) { return copy_from(std::move(self), Tensor::number(value)); },
      "value"_a);
  def_method(module, "zero_", [](py::object self) { return copy_from(std::move(self), Tensor::number(0)); });
  def_method(
      module, "clamp_",
      [](py::object self, const OptionalTensor& low, const OptionalTensor& high) {
        return changed(std::move(self), [&](Tensor& x) { replace(x, clamp(x, low, high)); });
      },
      "min"_a = py::none(), "max"_a = py::none());
  def_method(
      module, "masked_fill_",
      [](py::object self, const Tensor& mask, const Tensor& value) {
        return changed(std::move(self), [&](Tensor& x) { replace(x, masked_fill(x, mask, value)); });
      },
      "mask"_a, "value"_a);
  def_method(
      module, "uniform_",
      [](py::object self, double low, double high) {
        return fill_randomly(std::move(self), Distribution::uniform, low, high - low);
      },
      "a"_a = 0.0, "b"_a = 1.0);
  def_method(
      module, "normal_",
      [](py::object self, double mean, double deviation) {
        return fill_randomly(std::move(self), Distribution::normal, mean, deviation);
      },
      "mean"_a = 0.0, "std"_a = 1.0);
  def_method(module, "__setitem__", [](py::object self, py::handle key, const Tensor& values) {
    const Subscripts subscripts = load_subscripts(key, self.cast<Tensor>().shape());
    changed(std::move(self), [&](Tensor& x) { assign(x, subscripts, values); });
  });
}

}  // namespace pn
