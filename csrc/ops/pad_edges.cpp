#include "ops/pad_edges.h"

#include "array/copy.h"
#include "array/map.h"
#include "array/reduce.h"
#include "ops/operands.h"

namespace pn {
namespace {

struct Edges {
  enum class Mode { reflect, replicate, circular };

  int first_axis() const { return inner.rank() - before.rank(); }

  // Without the padding of the axes from `axis` on.
  Array cropped(Array array, int axis) const {
    for (; axis < inner.rank(); ++axis) array = array.sliced(axis, before[axis - first_axis()], inner[axis]);
    return array;
  }

  // Calls body(a border along the axis, the values that it repeats) for both ends.
  template <class Body>
  void for_each_border(const Array& padded, int axis, const Body& body) const {
    const Array all = cropped(padded, axis + 1);
    const Index lead = before[axis - first_axis()], trail = after[axis - first_axis()], end = lead + inner[axis];
    const auto visit = [&](Index start, Index count, Index reflected, Index edge, Index wrapped) {
      if (count == 0) return;
      body(all.sliced(axis, start, count), mode == Mode::reflect     ? all.sliced(axis, reflected, count, -1)
                                           : mode == Mode::replicate ? all.sliced(axis, edge, 1)
                                                                     : all.sliced(axis, wrapped, count));
    };
    visit(0, lead, 2 * lead, lead, end - lead);
    visit(end, trail, end - 2, end - 1, lead);
  }

  Mode mode;
  Shape inner, before, after;
};

Edges::Mode mode_named(const std::string& name) {
  if (name == "reflect") return Edges::Mode::reflect;
  if (name == "replicate") return Edges::Mode::replicate;
  if (name != "circular") fail("pad: the mode must be reflect, replicate or circular, got '", name, "'");
  return Edges::Mode::circular;
}

Tensor fold(const Tensor& gradient, const Edges& edges);

Tensor extend(const Tensor& x, const Edges& edges, const Op& op) {
  Shape shape = x.shape();
  for (int axis = edges.first_axis(), dim = 0; axis < x.rank(); ++axis, ++dim)
    shape[axis] += edges.before[dim] + edges.after[dim];
  Array padded = Array::empty(shape, x.dtype(), x.array().strides());
  copy_into(edges.cropped(padded, edges.first_axis()), x.array());
  for (int axis = edges.first_axis(); axis < x.rank(); ++axis) edges.for_each_border(padded, axis, copy_into);
  return record(op, std::move(padded), {x}, [edges](Backward& pass) { pass.give(0, fold(pass.gradient(), edges)); });
}

// Each is the other's gradient.
Tensor fold(const Tensor& gradient, const Edges& edges) {
  static const Pointwise& plus = pointwise("add").value;
  const Array padded = copy_of(gradient.array());
  for (int axis = padded.rank() - 1; axis >= edges.first_axis(); --axis) {
    edges.for_each_border(padded, axis, [&](Array border, const Array& source) {
      if (edges.mode == Edges::Mode::replicate) border = reduce(Reducer::sum, border, AxisSet().set(axis));
      copy_into(source, map(plus, {source, border}));
    });
  }
  return record({"fold_edges", kAnyOrder}, edges.cropped(padded, edges.first_axis()), {gradient},
                [edges](Backward& pass) { pass.give(0, extend(pass.gradient(), edges, {"pad_edges", kAnyOrder})); });
}

}  // namespace

Tensor pad_edges(const Tensor& input, const Shape& before, const Shape& after, const std::string& mode_name) {
  const Tensor x = as_float(input);
  const Edges edges{mode_named(mode_name), x.shape(), before, after};
  if (before.rank() != after.rank() || before.rank() > x.rank())
    fail("pad: the widths ", before, " and ", after, " do not fit shape ", x.shape());
  const Shape& shape = x.shape();
  for (int axis = edges.first_axis(), dim = 0; axis < x.rank(); ++axis, ++dim) {
    const bool is_free = edges.mode == Edges::Mode::replicate && shape[axis] > 0;
    const Index most = is_free ? INT32_MAX : std::max<Index>(shape[axis] - (edges.mode == Edges::Mode::reflect), 0);
    if (std::min(before[dim], after[dim]) < 0 || std::max(before[dim], after[dim]) > most) {
      fail("pad: ", mode_name, " padding of shape ", x.shape(), " must be from 0 to ", most, " in dimension ", axis,
           ", got ", before[dim], " and ", after[dim]);
    }
  }
  return extend(x, edges,
                {"pad_edges", kAnyOrder, {{"mode", mode_name.c_str()}, {"before", &before}, {"after", &after}}});
}

}  // namespace pn
