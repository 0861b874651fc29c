// The Tensor class: making one, its properties, and how it meets Python and NumPy.
#include "array/copy.h"
#include "autograd/tape.h"
#include "ops/operands.h"
#include "ops/shape.h"
#include "python/bind.h"
#include "python/recorder.h"

namespace pn {
namespace {

py::array values_of(const Tensor& tensor) { return traced({"values"}, tensor, to_numpy(tensor.array())); }

Array contiguous_copy(const Array& values, DType dtype) {
  Array copy = Array::empty(values.shape(), dtype);
  copy_into(copy, values);
  return copy;
}

// A Tensor's values are shared, and anything else is copied.
Array adopted(const Tensor& data, DType dtype) {
  const bool is_tensor = data.array().storage().owner != Storage::Owner::borrowed && !data.is_loose();
  return is_tensor ? data.array() : contiguous_copy(data.array(), dtype);
}

// `order` lists the axes from the outermost in memory to the innermost.
Array empty_in_order(const Shape& shape, DType dtype, const Shape& order) {
  if (order.rank() != shape.rank()) fail("memory order ", order, " does not fit shape ", shape);
  Shape pattern = shape;
  for (int place = 0; place < order.rank(); ++place)
    pattern[checked_axis("empty", order[place], order.rank())] = order.rank() - place;
  return Array::empty(shape, dtype, pattern);
}

double item(const Tensor& tensor) {
  if (tensor.size() != 1) fail("only a tensor of one element converts to a number, not one of shape ", tensor.shape());
  return mode.recorder ? values_of(tensor).attr("item")().cast<double>() : tensor.array().item();
}

// New values of the same shape keep the old layout, which the kernels were given for speed.
void set_data(const Tensor& tensor, const Tensor& data) {
  const Array values = adopted(data, tensor.dtype());
  const bool keeps_layout = values.shape() == tensor.shape() && data.is_loose() && tensor.array().is_dense();
  tensor.replace_array(keeps_layout ? laid_out_like(values, tensor.array()) : values);
}

void set_grad(const Tensor& tensor, const OptionalTensor& gradient) {
  if (!gradient) return tensor.clear_grad();
  tensor.set_grad(gradient.is_loose() ? Tensor(contiguous_copy(gradient.array(), tensor.dtype())) : Tensor(gradient));
}

py::object converted_to(py::object self, DType dtype) {
  return converted_by(std::move(self), [=](const Tensor& x) {
    if (!x.is_loose()) return cast(x, dtype);
    return record({"cast"}, copy_of(x.array(), dtype), {x, Tensor(Array::scalar(0, dtype))}, [](Backward&) {});
  });
}

py::str represent(const Tensor& tensor) {
  const py::object text = py::module_::import("numpy").attr("array2string")(
      values_of(tensor), "precision"_a = 4, "separator"_a = ", ", "prefix"_a = "tensor(");
  return py::str("tensor({}{}{})")
      .format(text, tensor.dtype() == DType::float64 ? ", dtype=float64" : "",
              tensor.requires_grad() ? ", requires_grad=True" : "");
}

void bind_properties(py::class_<TensorObject>& tensor) {
  tensor.def_property_readonly("shape", [](const Tensor& self) { return self.shape(); })
      .def_property_readonly("ndim", [](const Tensor& self) { return self.rank(); })
      .def_property_readonly("dtype", [](const Tensor& self) { return self.dtype(); })
      .def_property_readonly("is_leaf", [](const Tensor& self) { return !self.node(); })
      .def_property(
          "requires_grad", [](const Tensor& self) { return self.requires_grad(); },
          [](const Tensor& self, bool required) { self.set_requires_grad(required); })
      .def_property(
          "grad", [](const Tensor& self) { return self.grad(); }, set_grad)
      .def_property(
          "data", [](const Tensor& self) { return self.detached(); }, set_data)
      .def(
          "size",
          [](const Tensor& self, std::optional<Index> dim) {
            return dim ? py::cast(self.shape()[checked_axis("size", *dim, self.rank())]) : py::cast(self.shape());
          },
          "dim"_a = py::none())
      .def("dim", [](const Tensor& self) { return self.rank(); })
      .def("numel", [](const Tensor& self) { return self.size(); })
      .def("stride", [](const Tensor& self) { return self.array().strides(); })
      .def("is_contiguous", [](const Tensor& self) { return self.array().is_contiguous(); })
      .def("detach", [](const Tensor& self) { return self.detached(); })
      .def("to", converted_to, "dtype"_a)
      .def("float", [](py::object self) { return converted_to(std::move(self), DType::float32); })
      .def("double", [](py::object self) { return converted_to(std::move(self), DType::float64); })
      .def(
          "requires_grad_",
          [](py::object self, bool required) {
            self.cast<Tensor>().set_requires_grad(required);
            return self;
          },
          "requires_grad"_a = true);
}

void bind_protocols(py::class_<TensorObject>& tensor) {
  tensor.def("numpy", values_of, "The values as a NumPy array that shares their memory.")
      .def("tolist", [](const Tensor& self) { return values_of(self).attr("tolist")(); })
      .def("item", item)
      .def("__float__", item)
      .def("__int__", [](const Tensor& self) { return py::int_(py::float_(item(self))); })
      .def("__bool__", [](const Tensor& self) { return item(self) != 0; })
      .def("__repr__", represent)
      .def("__format__",
           [](const Tensor& self, const py::str& spec) {
             return (py::len(spec) ? py::object(py::float_(item(self))) : represent(self)).attr("__format__")(spec);
           })
      .def("__len__",
           [](const Tensor& self) {
             if (self.rank() == 0) fail<TypeError>("a tensor of shape () has no length");
             return self.shape()[0];
           })
      .def(
          "__array__",
          [](const Tensor& self, const py::object& dtype, std::optional<bool> copy) {
            return values_of(self).attr("astype")(dtype.is_none() ? to_python(self.dtype()) : dtype,
                                                  "copy"_a = copy.value_or(false));
          },
          "dtype"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack__",
           [](const Tensor& self, const py::kwargs& options) { return values_of(self).attr("__dlpack__")(**options); })
      .def("__dlpack_device__", [](const Tensor& self) { return values_of(self).attr("__dlpack_device__")(); });
  tensor.attr("__array_priority__") = 1000;  // `array + tensor` is ours to compute

  // Masks are NumPy arrays, so NumPy makes them.
  for (const char* name : {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}) {
    tensor.def(name, [name](const Tensor& self, const py::object& other) {
      const Tensor* theirs = tensor_in(other);
      return values_of(self).attr(name)(theirs ? values_of(*theirs) : other);
    });
  }
  tensor.attr("__hash__") = py::module_::import("builtins").attr("object").attr("__hash__");
}

// A copy is a leaf with the same layout in memory, and no gradient.
void bind_pickling(py::class_<TensorObject>& tensor) {
  using Pickled = std::tuple<Array, Shape, bool, py::dict>;
  tensor.def(py::pickle(
      [](const py::object& object) {
        const Tensor self = object.cast<Tensor>();
        return Pickled(contiguous(self.array()), self.array().memory_order(), self.requires_grad() && !self.node(),
                       py::getattr(object, "__dict__", py::dict()));
      },
      [](const Pickled& state) {
        const auto& [values, order, requires_grad, attributes] = state;
        const Tensor restored(empty_in_order(values.shape(), load_dtype(to_python(values.dtype())), order));
        copy_into(restored.array(), values);
        restored.set_requires_grad(requires_grad);
        return std::pair(TensorObject{restored}, attributes);
      }));
  tensor.def("__reduce__", [](const py::object& self) {
    return py::make_tuple(py::module_::import("copyreg").attr("__newobj__"), py::make_tuple(py::type::of(self)),
                          self.attr("__getstate__")());
  });
}

}  // namespace

void bind_tensor(py::module_& module) {
  py::class_<TensorObject> tensor(module, "Tensor", py::module_local(),
                                  "An array of float32 or float64 that can record how it was computed.");
  tensor.attr("__module__") = "pyneural";
  tensor.def(py::init([](const Tensor& data) { return TensorObject{Tensor(adopted(data, DType::float32))}; }),
             "data"_a);
  bind_properties(tensor);
  bind_protocols(tensor);
  bind_pickling(tensor);

  module.def(
      "empty",
      [](const Shape& shape, DType dtype, std::optional<Shape> order) {
        return Tensor(order ? empty_in_order(shape, dtype, *order) : Array::empty(shape, dtype));
      },
      "shape"_a, "dtype"_a, "memory_order"_a = py::none());
  module.def("full", [](const char* op, const py::tuple& sizes, double value, DType dtype, bool requires_grad) {
    const Tensor tensor(full(load_sizes(op, sizes), value, dtype));
    tensor.set_requires_grad(requires_grad);
    return tensor;
  });
  module.def("memory_order", [](const Tensor& x) { return x.array().memory_order(); });
  module.def(
      "copy_of", [](const Array& values, DType dtype) { return Tensor(contiguous_copy(values, dtype)); }, ReleaseGil());
  module.def(
      "from_numpy", [](const py::array& array) { return Tensor(share(array)); }, "array"_a.noconvert(),
      "A tensor that shares a float32 or float64 array's memory.");
  module.def("load_sizes", [](const std::string& op, const py::args& sizes) { return load_sizes(op.c_str(), sizes); });
}

}  // namespace pn
