// What the binding files share: the conversions between Python's values and ours.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <functional>
#include <memory>

#include "autograd/tensor.h"
#include "ops/step.h"

namespace pn {

namespace py = pybind11;
using namespace py::literals;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

// pyneural.Tensor. Functions take and return the Tensor itself, through the caster below.
struct TensorObject {
  Tensor tensor;
};
// An argument that may be None.
struct OptionalTensor : Tensor {};

// The handle inside a pyneural.Tensor, or null for any other object.
Tensor* tensor_in(py::handle object);

// Views a NumPy array of numbers, or what converts to one, for the length of a call.
Array borrow(py::handle object);
// Views a float32 or float64 array for good.
Array share(const py::array& array);
// Shares the memory, unless that was borrowed.
py::array to_numpy(const Array& array);

Tensor load_tensor(py::handle object);
py::object to_python(Tensor tensor);
// For a method that may have nothing to do, and then returns `self` itself: a change in place must reach both names.
py::object converted_by(py::object self, const std::function<Tensor(const Tensor&)>& convert);
DType load_dtype(py::handle object);
py::dtype to_python(DType dtype);
// From one integer or a sequence of them.
std::optional<Shape> load_shape(py::handle object);
// From f(2, 3) or f((2, 3)).
Shape load_sizes(const char* op, const py::args& sizes);

// A reference that may be copied and dropped without the GIL.
std::shared_ptr<py::object> hold(py::object object);

// Makes a function of the module a method of Tensor too.
void add_method(py::module_& module, const char* function, const char* method);

template <class Function, class... Extras>
void def_op(py::module_& module, const char* name, Function&& function, const Extras&... extras) {
  module.def(name, std::forward<Function>(function), extras...);
  add_method(module, name, name);
}

// A method alone. Its first argument is `self`.
template <class Function, class... Extras>
void def_method(py::module_& module, const char* name, Function&& function, const Extras&... extras) {
  py::reinterpret_borrow<py::class_<TensorObject>>(module.attr("Tensor"))
      .def(name, std::forward<Function>(function), extras...);
}

void bind_tensor(py::module_& module);
void bind_in_place(py::module_& module);
void bind_math(py::module_& module);
void bind_shapes(py::module_& module);
void bind_autograd(py::module_& module);
void bind_layers(py::module_& module);
void bind_images(py::module_& module);
void bind_recurrent(py::module_& module);
void bind_attention(py::module_& module);
void bind_training(py::module_& module);
void bind_solvers(py::module_& module);
void bind_recorder(py::module_& module);
void bind_capi(py::module_& module);

}  // namespace pn

namespace pybind11::detail {

template <>
struct type_caster<pn::Tensor> {
  PYBIND11_TYPE_CASTER(pn::Tensor, const_name("Tensor"));
  bool load(handle source, bool) { return bool(value = pn::load_tensor(source)); }
  static handle cast(pn::Tensor tensor, return_value_policy, handle) {
    return pn::to_python(std::move(tensor)).release();
  }
};

template <>
struct type_caster<pn::OptionalTensor> {
  PYBIND11_TYPE_CASTER(pn::OptionalTensor, const_name("Tensor | None"));
  bool load(handle source, bool) { return source.is_none() || (value = {pn::load_tensor(source)}); }
};

template <>
struct type_caster<pn::Array> {
  PYBIND11_TYPE_CASTER(pn::Array, const_name("numpy.ndarray"));
  bool load(handle source, bool) { return !source.is_none() && (value = pn::borrow(source)); }
  static handle cast(const pn::Array& array, return_value_policy, handle) {
    return array ? pn::to_numpy(array).release() : none().release();
  }
};

template <>
struct type_caster<pn::DType> {
  PYBIND11_TYPE_CASTER(pn::DType, const_name("numpy.dtype"));
  bool load(handle source, bool) { return value = pn::load_dtype(source), true; }
  static handle cast(pn::DType dtype, return_value_policy, handle) { return pn::to_python(dtype).release(); }
};

template <>
struct type_caster<pn::Shape> {
  PYBIND11_TYPE_CASTER(pn::Shape, io_name("int | Sequence[int]", "tuple[int, ...]"));
  bool load(handle source, bool) {
    const std::optional<pn::Shape> shape = pn::load_shape(source);
    if (shape) value = *shape;
    return shape.has_value();
  }
  static handle cast(const pn::Shape& shape, return_value_policy, handle) {
    tuple sizes(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis)
      PyTuple_SET_ITEM(sizes.ptr(), axis, PyLong_FromLongLong(shape[axis]));
    return sizes.release();
  }
};

}  // namespace pybind11::detail
