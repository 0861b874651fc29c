#include "ops/indexing.h"

#include <memory>

#include "array/along_axis.h"
#include "array/copy.h"
#include "array/selection.h"
#include "ops/long_sums.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

constexpr unsigned kMoves = kAnyOrder | kMovesValues;

// Fills at least what lies outside a view of a contiguous array. Around a large box, that is only its margins.
void fill_around(const Array& whole, const Array& inside, double value) {
  const bool is_box = inside.rank() == whole.rank() && inside.strides() == whole.strides();
  if (!is_box || inside.size() < (1 << 15)) return fill(whole, value);
  Index offset = (inside.data<char>() - whole.data<char>()) / size_of(whole.dtype());
  Array rest = whole;
  for (int axis = 0; axis < whole.rank(); offset %= whole.strides()[axis++]) {
    const Index begin = offset / whole.strides()[axis], end = begin + inside.shape()[axis];
    fill(rest.sliced(axis, 0, begin), value);
    fill(rest.sliced(axis, end, whole.shape()[axis] - end), value);
    rest = rest.sliced(axis, begin, end - begin);
  }
}

// `window` makes a view of an Array in which no element repeats. These two ops are each other's gradient.
template <class Window>
Tensor surround(const Op& op, const Tensor& x, const Shape& shape, double value, const Window& window);

template <class Window>
Tensor look_through(const Op& op, const Tensor& x, const Window& window) {
  return record(op, window(x.array()), {x}, [window, shape = x.shape()](Backward& pass) {
    pass.give(0, surround({"pad", kAnyOrder}, pass.gradient(), shape, 0, window));
  });
}

template <class Window>
Tensor surround(const Op& op, const Tensor& x, const Shape& shape, double value, const Window& window) {
  Array whole = Array::empty(shape, x.dtype());
  const Array inside = window(whole);
  fill_around(whole, inside, value);
  copy_into(inside, x.array());
  return record(op, std::move(whole), {x},
                [window](Backward& pass) { pass.give(0, look_through({"slice", kMoves}, pass.gradient(), window)); });
}

// Zeros, to which `add(whole, values)` adds the values at places that may repeat.
template <class Add>
Array added_to_zeros(const Shape& shape, const Array& values, const Add& add) {
  const DType dtype = summing_dtype(values.dtype(), values.size() / std::max<Index>(shape.product(), 1));
  const Array whole = full(shape, 0, dtype);
  add(whole, converted(values, dtype));
  return converted(whole, values.dtype());
}

using Picks = std::shared_ptr<const Selection>;

// The view that ints, slices and new axes make, and what the id arrays then pick from it.
struct Resolved {
  Tensor view;
  std::vector<Tensor> ids;
  Picks picks;
};

Resolved resolve(const Tensor& x, const Subscripts& subscripts) {
  Resolved resolved{x};
  Tensor& view = resolved.view;
  Shape picked_axes;
  int axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (std::holds_alternative<NewAxis>(subscript)) {
      view = unsqueeze(view, axis++);
    } else if (axis >= view.rank()) {
      fail<IndexError>("too many indices for a tensor of shape ", x.shape());
    } else if (const Index* index = std::get_if<Index>(&subscript)) {
      view = select(view, axis, *index);
    } else if (const Slice* range = std::get_if<Slice>(&subscript)) {
      if (range->start != 0 || range->stop != INT64_MAX || range->step != 1) view = slice(view, axis, *range);
      ++axis;
    } else {
      resolved.ids.push_back(std::get<Tensor>(subscript));
      picked_axes.push_back(axis++);
    }
  }
  if (resolved.ids.empty()) return resolved;
  // As in NumPy, arrays that are not neighbours put their dimensions first.
  int first = static_cast<int>(picked_axes[0]);
  if (picked_axes.back() - first >= picked_axes.rank()) {
    for (int k = 0; k < picked_axes.rank(); ++k) view = move_axis(view, static_cast<int>(picked_axes[k]), k);
    first = 0;
  }
  std::vector<Array> ids;
  for (const Tensor& each : resolved.ids) ids.push_back(each.array());
  resolved.picks = std::make_shared<Selection>("index", view.shape(), first, ids, true);
  return resolved;
}

// These two are each other's gradient. `inputs` starts with x; the others are the ids, for a Recorder.
Tensor put_back(const Tensor& values, const Picks& picks);

Tensor take(const Tensor& x, const Picks& picks, Inputs inputs) {
  return record({"index", kMoves | kKeepsState, {{"axis", Index{picks->first_axis()}}}}, picks->take(x.array()), inputs,
                [picks](Backward& pass) { pass.give(0, put_back(pass.gradient(), picks)); });
}

Tensor put_back(const Tensor& values, const Picks& picks) {
  Array whole = added_to_zeros(picks->whole_shape(), values.array(),
                               [&](const Array& sums, const Array& terms) { picks->add(sums, terms); });
  return record({"index_gradient", kAnyOrder | kKeepsState}, std::move(whole), {values},
                [picks](Backward& pass) { pass.give(0, take(pass.gradient(), picks, {pass.gradient()})); });
}

// Each element's place in row-major order. Subscripted, it tells a Recorder where an assignment writes.
Tensor places_of(const Tensor& x) {
  return record({"places"}, reshaped(positions_along(0, 1, x.size()), x.shape()), {x}, [](Backward&) {});
}

// Assignment drops leading dimensions of size 1, and then broadcasts.
Shape assignable(Shape values, const Shape& target) {
  const Shape given = values;
  while (values.rank() > target.rank() && values[0] == 1) values.erase(0);
  if (!(broadcast_shapes("assignment", values, target) == target)) {
    fail("assignment: values of shape ", given, " do not fit a target of shape ", target);
  }
  return values;
}

}  // namespace

Tensor slice(const Tensor& x, int axis, Slice range) {
  const Index size = x.shape()[axis], step = range.step, is_backwards = step < 0;
  const auto bound = [&](Index place) {
    return std::clamp(place < 0 ? place + size : place, -is_backwards, size - is_backwards);
  };
  const Index start = bound(range.start),
              distance = is_backwards ? start - bound(range.stop) : bound(range.stop) - start;
  const Index count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return look_through(
      {"slice", kMoves, {{"axis", Index{axis}}, {"start", range.start}, {"stop", range.stop}, {"step", step}}}, x,
      [=](const Array& array) { return array.sliced(axis, start, count, step); });
}

Tensor select(const Tensor& x, int axis, Index index) {
  const Index size = x.shape()[axis];
  if (index < -size || index >= size)
    fail<IndexError>("index ", index, " is out of range for dim ", axis, " of size ", size);
  return look_through({"select", kMoves, {{"axis", Index{axis}}, {"index", index}}}, x,
                      [=](const Array& array) { return array.selected(axis, index < 0 ? index + size : index); });
}

Tensor pad(const Tensor& input, const std::vector<Index>& widths, double value) {
  Tensor x = as_float(input);
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank()) {
    fail("pad: expected a pair of widths for each of at most ", x.rank(), " dimensions, got ", widths.size(),
         " widths");
  }
  Shape before = Shape::filled(x.rank(), 0), after = before, shape = x.shape();
  for (int pair = 0, axis = x.rank() - 1; 2 * pair < std::ssize(widths); ++pair, --axis) {
    constexpr Index kWidest = Index{1} << 60;
    const Index left = std::clamp(widths[2 * pair], -kWidest, kWidest),
                right = std::clamp(widths[2 * pair + 1], -kWidest, kWidest);
    if (std::min<Index>(left, 0) + std::min<Index>(right, 0) < -shape[axis]) {
      fail("pad: widths ", left, " and ", right, " crop more than dim ", axis, " of shape ", input.shape(), " holds");
    }
    if (left < 0 || right < 0) x = slice(x, axis, {left < 0 ? -left : 0, right < 0 ? right : INT64_MAX});
    before[axis] = std::max<Index>(left, 0);
    after[axis] = std::max<Index>(right, 0);
    shape[axis] += left + right;
  }
  return surround({"pad", kAnyOrder, {{"before", &before}, {"after", &after}, {"value", value}}}, x, shape, value,
                  [before, inner = x.shape()](Array array) {
                    for (int axis = 0; axis < inner.rank(); ++axis)
                      array = array.sliced(axis, before[axis], inner[axis]);
                    return array;
                  });
}

Tensor scatter(const Tensor& values, const Shape& shape, int axis, const Array& places) {
  Array whole = added_to_zeros(shape, values.array(),
                               [&](const Array& sums, const Array& terms) { add_along(sums, axis, places, terms); });
  return record({"scatter", kAnyOrder | kKeepsState}, std::move(whole), {values},
                [=](Backward& pass) { pass.give(0, gather(pass.gradient(), axis, Tensor::loose(places))); });
}

Tensor gather(const Tensor& x, Index dim, const Tensor& index) {
  const int axis = checked_axis("gather", dim, x.rank());
  if (needs_gradient({index}))
    fail<TypeError>("gather: an index has no gradient, but this one requires one; detach() it");
  bool fits = index.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other)
    fits = other == axis || index.shape()[other] <= x.shape()[other];
  if (!fits) fail("gather: an index of shape ", index.shape(), " does not fit shape ", x.shape(), " outside dim ", dim);
  Array places;
  Array picked = take_along("gather", x.array(), axis, as_ids("gather", "index", index.array()),
                            needs_gradient({x}) ? &places : nullptr);
  return record(
      {"gather", kMoves | kKeepsState, {{"axis", Index{axis}}}}, std::move(picked), {x, index},
      [=, shape = x.shape()](Backward& pass) { pass.give(0, scatter(pass.gradient(), shape, axis, places)); });
}

Tensor subscript(const Tensor& x, const Subscripts& subscripts) {
  const auto [view, ids, picks] = resolve(x, subscripts);
  if (!picks) return view.is(x) ? alias(x) : view;
  std::vector<Input> inputs{view};
  inputs.insert(inputs.end(), ids.begin(), ids.end());
  return take(view, picks, inputs);
}

void write_subscript(const Array& x, const Subscripts& subscripts, const Array& given) {
  Scoped unheard(mode.recorder, nullptr);
  const auto [view, ids, picks] = resolve(Tensor(x), subscripts);
  const bool may_overlap = &given.storage() == &x.storage() || given.storage().owner != Storage::Owner::pool ||
                           x.storage().owner != Storage::Owner::pool;
  const Array values = reshaped(may_overlap ? copy_of(given, x.dtype()) : converted(given, x.dtype()),
                                assignable(given.shape(), picks ? picks->picked_shape() : view.shape()));
  picks ? picks->put(view.array(), values) : copy_into(view.array(), values);
}

Tensor with_subscript(const Tensor& x, const Subscripts& given_subscripts, const Tensor& given) {
  Subscripts subscripts = given_subscripts;
  for (Subscript& each : subscripts) {
    if (const Tensor* ids = std::get_if<Tensor>(&each)) each = Tensor::loose(owned(ids->array()));
  }
  const Tensor values = cast(given, x.dtype());
  Array result = copy_of(x.array());
  write_subscript(result, subscripts, values.array());
  const Tensor places = mode.recorder ? subscript(places_of(x), given_subscripts) : Tensor();
  return record({"assign", kAnyOrder | kKeepsState}, std::move(result), {x, values, places},
                [subscripts, shape = values.shape()](Backward& pass) {
                  if (pass.wants(0)) pass.give(0, with_subscript(pass.gradient(), subscripts, Tensor::number(0)));
                  if (!pass.wants(1)) return;
                  const Tensor written = subscript(pass.gradient(), subscripts);
                  pass.give(1, reshape(sum_to(written, assignable(shape, written.shape())), shape));
                });
}

}  // namespace pn
