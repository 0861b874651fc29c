// Rearranging and indexing.
#include "autograd/mode.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "python/bind.h"
#include "python/subscripts.h"

namespace pn {
namespace {

using Reshaping = Tensor (*)(const Tensor&, const Shape&);

// x.name(2, 3), x.name((2, 3)), and the same by keyword.
void def_with_sizes(py::module_& module, const char* name, const char* keyword, Reshaping op) {
  def_op(module, name, [=](const Tensor& x, const py::args& sizes) {
    const Shape shape = load_sizes(name, sizes);
    py::gil_scoped_release release;
    return op(x, shape);
  });
  def_op(module, name, op, "input"_a, py::arg(keyword), ReleaseGil());
}

Tensor reversed_axes(const Tensor& x) {
  Shape axes = all_axes(x.rank());
  std::ranges::reverse(axes);
  return permute(x, axes);
}

py::tuple split_evenly(const Tensor& x, Index size, Index dim) {
  const Index length = x.shape()[checked_axis("split", dim, x.rank())];
  if (size < 0 || (size == 0 && length > 0))
    fail("split: cannot cut dim ", dim, " of shape ", x.shape(), " into pieces of ", size);
  std::vector<Index> sizes(length == 0 ? 1 : (length - 1) / size + 1, size);
  sizes.back() = length - (std::ssize(sizes) - 1) * size;
  return py::cast(split(x, sizes, dim));
}

py::tuple chunk(const Tensor& x, Index chunks, Index dim) {
  if (chunks < 1) fail("chunk: the count must be positive, got ", chunks);
  const Index length = x.shape()[checked_axis("chunk", dim, x.rank())];
  return length == 0 ? py::tuple(py::cast(split(x, std::vector<Index>(chunks, 0), dim)))
                     : split_evenly(x, (length - 1) / chunks + 1, dim);
}

py::tuple unbind(const Tensor& x, Index dim) {
  std::vector<Tensor> pieces = split(x, std::vector<Index>(x.shape()[checked_axis("unbind", dim, x.rank())], 1), dim);
  for (Tensor& piece : pieces) piece = squeeze(piece, {dim});
  return py::cast(pieces);
}

Tensor flip(const Tensor& x, const Shape& dims) {
  const AxisSet chosen = checked_axes("flip", dims, x.rank());
  Tensor flipped = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (chosen[axis]) flipped = slice(flipped, axis, {INT64_MAX, INT64_MIN, -1});
  }
  return clone(flipped);
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  if (counts.rank() < x.rank() || std::ranges::any_of(counts, [](Index count) { return count < 0; })) {
    fail("repeat: counts ", counts, " do not fit shape ", x.shape());
  }
  Tensor result = x;
  while (result.rank() < counts.rank()) result = unsqueeze(result, 0);
  for (int axis = 0; axis < counts.rank(); ++axis) {
    if (counts[axis] == 1) continue;
    Shape sizes = Shape::filled(counts.rank() + 1, -1);
    sizes[axis] = counts[axis];
    result = flatten(expand(unsqueeze(result, axis), sizes), axis, axis + 1);
  }
  return &result.array().storage() == &x.array().storage() ? clone(result) : result;
}

// Layers choose their own layouts, so where the strides cannot express the shape this gives a copy and not an error.
// A write to that copy would not reach `x`, and is refused.
Tensor view(const Tensor& x, const Shape& shape) {
  Tensor result = reshape(x, shape);
  if (&result.array().storage() != &x.array().storage()) result.array().storage().is_writable = false;
  return result;
}

Tensor get_item(const Tensor& x, py::handle key) {
  // One list of places is several times quicker to find and to follow than one for each of a mask's dimensions.
  if (py::isinstance<py::array_t<bool>>(key) && !mode.recorder) {
    const Shape mask = borrow(key).shape();
    if (mask.rank() > 1 && mask.rank() <= x.rank() && std::equal(mask.begin(), mask.end(), x.shape().begin())) {
      return get_item(flatten(x, 0, mask.rank() - 1), py::object(key.attr("ravel")()));
    }
  }
  const Subscripts subscripts = load_subscripts(key, x.shape());
  py::gil_scoped_release release;
  return subscript(x, subscripts);
}

}  // namespace

void bind_shapes(py::module_& module) {
  def_with_sizes(module, "reshape", "shape", reshape);
  def_with_sizes(module, "view", "size", view);
  def_with_sizes(module, "permute", "dims", permute);
  def_with_sizes(module, "expand", "size", expand);
  def_with_sizes(module, "flip", "dims", flip);
  def_with_sizes(module, "repeat", "repeats", repeat);
  for (const auto& [name, op] :
       {std::pair<const char*, Reshaping>("reshape_as", reshape), {"view_as", view}, {"expand_as", expand}}) {
    def_method(
        module, name, [op = op](const Tensor& x, const Tensor& other) { return op(x, other.shape()); }, "other"_a);
  }
  def_op(module, "clone", clone, "input"_a, ReleaseGil());
  def_method(module, "contiguous", [](py::object self) {
    return converted_by(std::move(self), [](const Tensor& x) { return contiguous(x); });
  });
  def_op(module, "flatten", flatten, "input"_a, "start_dim"_a = 0, "end_dim"_a = -1, ReleaseGil());
  def_op(module, "unflatten", unflatten, "input"_a, "dim"_a, "sizes"_a);
  def_op(
      module, "squeeze",
      [](const Tensor& x, std::optional<Shape> dims) { return squeeze(x, dims.value_or(all_axes(x.rank()))); },
      "input"_a, "dim"_a = py::none());
  def_op(module, "unsqueeze", unsqueeze, "input"_a, "dim"_a);
  def_op(module, "transpose", transpose, "input"_a, "dim0"_a, "dim1"_a);
  def_op(
      module, "t",
      [](const Tensor& x) {
        if (x.rank() > 2) fail("t: expected at most 2 dimensions, got shape ", x.shape());
        return reversed_axes(x);
      },
      "input"_a);
  py::reinterpret_borrow<py::class_<TensorObject>>(module.attr("Tensor")).def_property_readonly("T", reversed_axes);

  for (const char* dim : {"dim", "axis"}) {
    module.def("cat", cat, "tensors"_a, py::arg(dim) = 0, ReleaseGil());
    module.def("stack", stack, "tensors"_a, py::arg(dim) = 0, ReleaseGil());
  }
  def_op(module, "split", split_evenly, "tensor"_a, "split_size_or_sections"_a, "dim"_a = 0);
  def_op(
      module, "split",
      [](const Tensor& x, const std::vector<Index>& sizes, Index dim) {
        return py::tuple(py::cast(split(x, sizes, dim)));
      },
      "tensor"_a, "split_size_or_sections"_a, "dim"_a = 0);
  def_op(module, "chunk", chunk, "input"_a, "chunks"_a, "dim"_a = 0);
  def_op(module, "unbind", unbind, "input"_a, "dim"_a = 0);
  def_method(module, "__iter__", [](const Tensor& x) {
    if (x.rank() == 0) fail<TypeError>("cannot iterate over a tensor of shape ()");
    return py::iter(unbind(x, 0));
  });

  def_op(module, "gather", gather, "input"_a, "dim"_a, "index"_a, ReleaseGil());
  module.def("pad", pad, ReleaseGil());
  def_method(module, "__getitem__", get_item);
}

}  // namespace pn
