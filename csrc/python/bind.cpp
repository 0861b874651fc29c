#include "python/bind.h"

#include "array/copy.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

using NumPy = py::detail::npy_api;

// The dtype of an array that our kernels can read where it lies.
std::optional<DType> usable_dtype(const py::array& array) {
  const py::dtype dtype = array.dtype();
  const bool is_swapped = dtype.byteorder() == (std::endian::native == std::endian::little ? '>' : '<');
  if (is_swapped || !(array.flags() & NumPy::NPY_ARRAY_ALIGNED_)) return std::nullopt;
  switch (dtype.normalized_num()) {
    case py::dtype::num_of<float>():
      return DType::float32;
    case py::dtype::num_of<double>():
      return DType::float64;
    case py::dtype::num_of<Index>():
      return DType::int64;
    case py::dtype::num_of<std::uint8_t>():
      return DType::uint8;
    case py::dtype::num_of<bool>():
      return DType::boolean;
    default:
      return std::nullopt;
  }
}

Array view_of(const py::array& array, DType dtype, Storage::Owner owner) {
  const Shape shape(array.shape(), array.shape() + array.ndim());
  Shape strides(array.strides(), array.strides() + array.ndim());
  for (Index& stride : strides) stride /= size_of(dtype);
  const auto release = [](void* holder) {
    py::gil_scoped_acquire gil;
    Py_DECREF(static_cast<PyObject*>(holder));
  };
  return {Storage::foreign(owner, py::object(array).release().ptr(), release, array.writeable()),
          const_cast<void*>(array.data()), dtype, shape, strides};
}

Array lent(const py::array& array, DType dtype) { return view_of(array, dtype, Storage::Owner::borrowed); }

const py::detail::type_info* tensor_type() {
  static const py::detail::type_info* const type = py::detail::get_type_info(typeid(TensorObject));
  return type;
}

// py::cast would also enter the object in a table of all instances, which takes as long as a small op.
py::object wrapped(Tensor tensor) {
  using Holder = std::unique_ptr<TensorObject>;
  auto object = py::reinterpret_steal<py::object>(py::detail::make_new_instance(tensor_type()->type));
  auto slot = reinterpret_cast<py::detail::instance*>(object.ptr())->get_value_and_holder(tensor_type());
  slot.value_ptr() = std::construct_at(&slot.holder<Holder>(), new TensorObject{std::move(tensor)})->get();
  slot.set_holder_constructed();
  return object;
}

}  // namespace

Tensor* tensor_in(py::handle object) {
  const py::detail::type_info* type = tensor_type();
  if (!PyObject_TypeCheck(object.ptr(), type->type)) return nullptr;
  const auto slot = reinterpret_cast<py::detail::instance*>(object.ptr())->get_value_and_holder(type);
  if (!slot.holder_constructed()) fail<TypeError>("this Tensor's __init__ has not been called");
  return &slot.value_ptr<TensorObject>()->tensor;
}

Array borrow(py::handle object) {
  if (Py_TYPE(object.ptr()) == NumPy::get().PyArray_Type_) {
    const auto array = py::reinterpret_borrow<py::array>(object);
    if (const std::optional<DType> dtype = usable_dtype(array)) return lent(array, *dtype);
  } else if (const Tensor* tensor = tensor_in(object)) {
    return tensor->array();
  }
  const py::array clean = py::module_::import("pyneural._arrays").attr("as_numbers")(object);
  return lent(clean, usable_dtype(clean).value());
}

Array share(const py::array& array) {
  const std::optional<DType> dtype = usable_dtype(array);
  if (!dtype || !is_float(*dtype)) {
    fail<TypeError>("from_numpy: only an aligned, native float32 or float64 array can be shared, got ",
                    std::string(py::str(array.dtype())), "; pyneural.tensor() converts a copy");
  }
  return view_of(array, *dtype, Storage::Owner::shared);
}

py::array to_numpy(const Array& array) {
  Storage& storage = array.storage();
  if (storage.owner == Storage::Owner::borrowed) return to_numpy(copy_of(array));
  const py::capsule keeper(&storage, [](void* kept) { --Ref<Storage>(static_cast<Storage*>(kept))->numpy_views; });
  ++storage.references, ++storage.numpy_views;
  Py_intptr_t shape[kMaxRank], strides[kMaxRank];
  for (int axis = 0; axis < array.rank(); ++axis) {
    shape[axis] = array.shape()[axis];
    strides[axis] = array.strides()[axis] * size_of(array.dtype());
  }
  const NumPy& numpy = NumPy::get();
  auto result = py::reinterpret_steal<py::array>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, to_python(array.dtype()).release().ptr(), array.rank(), shape, strides, array.data(),
      storage.is_writable ? NumPy::NPY_ARRAY_WRITEABLE_ : 0, nullptr));
  if (!result) throw py::error_already_set();
  numpy.PyArray_SetBaseObject_(result.ptr(), keeper.inc_ref().ptr());
  return result;
}

Tensor load_tensor(py::handle object) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr())) {
    return Tensor::number(py::float_(py::reinterpret_borrow<py::object>(object)));
  }
  return Tensor::loose(borrow(object));
}

py::object to_python(Tensor tensor) {
  if (!tensor) return py::none();
  // Only rearranging leaves integers as they are. They may be ids, which float32 would round.
  if (!is_float(tensor.dtype()))
    tensor = cast(tensor, tensor.dtype() == DType::int64 ? DType::float64 : DType::float32);
  if (tensor.array().storage().owner == Storage::Owner::borrowed) tensor = clone(tensor);
  return wrapped(std::move(tensor));
}

py::object converted_by(py::object self, const std::function<Tensor(const Tensor&)>& convert) {
  const Tensor tensor = load_tensor(self);
  Tensor result;
  {
    const py::gil_scoped_release release;
    result = convert(tensor);
  }
  return result.is(tensor) ? self : to_python(std::move(result));
}

DType load_dtype(py::handle object) {
  if (object.is_none()) return DType::float32;
  const py::dtype dtype = py::dtype::from_args(py::reinterpret_borrow<py::object>(object));
  if (dtype.normalized_num() == py::dtype::num_of<float>()) return DType::float32;
  if (dtype.normalized_num() == py::dtype::num_of<double>()) return DType::float64;
  fail<TypeError>("a Tensor holds float32 or float64, not ", std::string(py::str(dtype)),
                  "; keep labels, ids and masks in NumPy arrays");
}

py::dtype to_python(DType dtype) {
  return with_type(dtype, []<class T>() { return py::dtype::of<T>(); });
}

std::optional<Shape> load_shape(py::handle object) {
  Shape shape;
  const auto append = [&](py::handle item) {
    py::detail::make_caster<Index> size;
    return size.load(item, false) && (shape.push_back(size), true);
  };
  if (append(object)) return shape;
  if (!py::isinstance<py::sequence>(object) || py::isinstance<py::str>(object)) return std::nullopt;
  for (const py::object item : py::reinterpret_borrow<py::sequence>(object)) {
    if (!append(item)) return std::nullopt;
  }
  return shape;
}

Shape load_sizes(const char* op, const py::args& sizes) {
  const std::optional<Shape> shape = load_shape(sizes.size() == 1 ? py::object(sizes[0]) : py::object(sizes));
  if (!shape) fail<TypeError>(op, ": expected integers, or one sequence of them, got ", std::string(py::repr(sizes)));
  return *shape;
}

std::shared_ptr<py::object> hold(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            py::gil_scoped_acquire gil;
            delete held;
          }};
}

void add_method(py::module_& module, const char* function, const char* method) {
  module.attr("Tensor").attr(method) =
      py::reinterpret_steal<py::object>(PyInstanceMethod_New(module.attr(function).ptr()));
}

}  // namespace pn
