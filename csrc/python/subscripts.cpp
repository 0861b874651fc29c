#include "python/subscripts.h"

#include "array/copy.h"

namespace pn {
namespace {

Slice load_slice(py::handle item) {
  Py_ssize_t start, stop, step;
  if (PySlice_Unpack(item.ptr(), &start, &stop, &step) < 0) throw py::error_already_set();
  return {start, stop, step};
}

// An item that is not one of Python's plain indices, as ids or a mask.
Array load_array(py::handle item) {
  const Array array = borrow(item);
  if (is_float(array.dtype()) && array.size() == 0) return Array::empty(array.shape(), DType::int64);
  if (is_float(array.dtype()) || (array.dtype() == DType::boolean && array.rank() == 0)) {
    fail<IndexError>("an index must be an integer, a slice, None, ..., or an array of integers or booleans; got ",
                     array.dtype(), " of shape ", array.shape());
  }
  return array.dtype() == DType::uint8 ? borrow(to_numpy(array).attr("astype")("int64")) : array;
}

bool is_integer(py::handle item) {
  return PyLong_CheckExact(item.ptr()) ||
         (PyIndex_Check(item.ptr()) && !PyBool_Check(item.ptr()) && !py::hasattr(item, "__len__"));
}

}  // namespace

Subscripts load_subscripts(py::handle key, const Shape& shape) {
  const py::tuple items =
      PyTuple_Check(key.ptr()) ? py::reinterpret_borrow<py::tuple>(key) : py::tuple(py::make_tuple(key));
  std::vector<Array> arrays;
  int used = 0, ellipses = 0;
  for (const py::handle item : items) {
    if (item.ptr() == Py_Ellipsis) {
      ++ellipses;
    } else if (PySlice_Check(item.ptr()) || is_integer(item)) {
      ++used;
    } else if (!item.is_none()) {
      const Array& array = arrays.emplace_back(load_array(item));
      used += array.dtype() == DType::boolean ? array.rank() : 1;
    }
  }
  if (ellipses > 1) fail<IndexError>("an index can hold only one ellipsis");
  if (used > shape.rank()) fail<IndexError>("too many indices for a tensor of shape ", shape);

  Subscripts subscripts;
  auto array = arrays.begin();
  int axis = 0;
  for (const py::handle item : items) {
    const std::size_t before = subscripts.size();
    if (item.is_none()) {
      subscripts.emplace_back(NewAxis{});
      continue;
    }
    if (item.ptr() == Py_Ellipsis) {
      subscripts.insert(subscripts.end(), shape.rank() - used, Slice{});
    } else if (PySlice_Check(item.ptr())) {
      subscripts.emplace_back(load_slice(item));
    } else if (is_integer(item)) {
      const Index index = PyNumber_AsSsize_t(item.ptr(), PyExc_IndexError);
      if (PyErr_Occurred()) throw py::error_already_set();
      subscripts.emplace_back(index);
    } else if (const Array& ids = *array++; ids.dtype() != DType::boolean) {
      subscripts.emplace_back(Tensor::loose(ids));
    } else {
      if (!(ids.shape() == Shape(shape.begin() + axis, shape.begin() + axis + ids.rank()))) {
        fail<IndexError>("a mask of shape ", ids.shape(), " does not fit shape ", shape, " from dim ", axis);
      }
      for (const py::handle places : to_numpy(ids).attr("nonzero")()) subscripts.emplace_back(load_tensor(places));
    }
    axis += static_cast<int>(subscripts.size() - before);
  }
  return subscripts;
}

}  // namespace pn
