#include "ops/in_place.h"

#include "array/copy.h"
#include "array/map.h"
#include "ops/operands.h"

namespace pn {
namespace {

bool is_on_tape(const Tensor& x, const Tensor& values) { return needs_gradient({x, values}) || mode.recorder; }

void check_is_writable(const Tensor& x) {
  if (!x.array().storage().is_writable) {
    fail(
        "cannot change this tensor in place: it shares a read-only array's memory, or is a view() that had to copy; "
        "clone() it first");
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.array().strides()[axis] == 0 && x.shape()[axis] > 1) {
      fail<RuntimeError>(
          "cannot change an expanded tensor in place, since its elements share memory; clone() it first");
    }
  }
}

// Only `x` will see the new values, so nothing else may be looking at the old ones.
void check_can_be_replaced(const Tensor& x) {
  if (x.requires_grad() && !x.node()) {
    fail<RuntimeError>("cannot change a leaf that requires grad in place; do it under `with pyneural.no_grad():`");
  }
  const Storage& storage = x.array().storage();
  if (storage.tensors > 1 || storage.is_exposed() || !storage.is_writable) {
    fail<RuntimeError>("cannot differentiate a change in place to a tensor that shares its memory with another; ",
                       "write `x = x + y` for `x += y`, or clone() it first");
  }
}

}  // namespace

void assign(Tensor& x, const Subscripts& subscripts, const Tensor& values) {
  if (is_on_tape(x, values)) {
    check_can_be_replaced(x);
    x = with_subscript(x, subscripts, values);
    return;
  }
  check_is_writable(x);
  write_subscript(x.array(), subscripts, values.array());
  x.mark_changed();
}

void replace(Tensor& x, const Tensor& result) {
  if (!(result.shape() == x.shape()))
    fail("a result of shape ", result.shape(), " does not fit in place of shape ", x.shape());
  if (!is_on_tape(x, result)) return assign(x, {}, result);
  check_can_be_replaced(x);
  x = cast(result, x.dtype());
}

void update(Tensor& x, const Tensor& y, const char* function, Tensor (*op)(const Tensor&, const Tensor&)) {
  if (!(broadcast_shapes(function, x.shape(), y.shape()) == x.shape())) {
    fail(function, " in place: shape ", y.shape(), " does not fit into ", x.shape());
  }
  const Storage &own = x.array().storage(), &other = y.array().storage();
  const bool is_apart = &own != &other && own.owner == Storage::Owner::pool && other.owner == Storage::Owner::pool;
  if (is_on_tape(x, y) || !is_apart || !x.array().is_dense()) return replace(x, op(x, y));
  check_is_writable(x);
  const Array operand = converted(y.array(), x.dtype());
  map_into(x.array(), pointwise(function).value, {x.array(), operand});
  x.mark_changed();
}

}  // namespace pn
