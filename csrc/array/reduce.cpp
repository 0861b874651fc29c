#include "array/reduce.h"

#include "array/copy.h"

namespace pn {

Array reduce(Reducer reducer, const Array& array, AxisSet axes) {
  Array current = array.is_dense() ? array : copy_of(array);
  const Shape order = current.memory_order();
  const auto is_pending = [&](int place) { return axes[order[place]] && current.shape()[order[place]] != 1; };
  // Each round takes the innermost run of axes that are neighbours in memory.
  for (bool is_first = true;; is_first = false) {
    Shape shape = current.shape();
    Axes merged{1, 1, 1};
    int place = shape.rank() - 1;
    for (; place >= 0 && !is_pending(place); --place) merged.inner *= shape[order[place]];
    if (place < 0 && !is_first) return current;
    for (; place >= 0 && (axes[order[place]] || shape[order[place]] == 1); --place) {
      merged.length *= std::exchange(shape[order[place]], 1);
    }
    for (; place >= 0; --place) merged.outer *= shape[order[place]];
    Array next = Array::empty(shape, current.dtype(), current.strides());
    with_float(next.dtype(), [&]<class T>() { launch(Reduce<T>{reducer, merged, current.data<T>(), next.data<T>()}); });
    current = std::move(next);
    if (reducer == Reducer::sum_of_squares) reducer = Reducer::sum;
  }
}

double reduce_all(Reducer reducer, const Array& array) {
  if (!array.is_dense()) return reduce_all(reducer, copy_of(array));
  return with_float(array.dtype(), [&]<class T>() {
    T result;
    launch(Reduce<T>{reducer, {1, array.size(), 1}, array.data<T>(), &result});
    return static_cast<double>(result);
  });
}

Array find_first(const Array& array, int axis, const Array& wanted) {
  const Array values = contiguous(array), targets = contiguous(wanted);
  const Shape& shape = array.shape();
  const Axes axes{shape.product(0, axis), shape[axis], shape.product(axis + 1, shape.rank())};
  Array places = Array::empty(wanted.shape(), DType::int64);
  with_float(array.dtype(),
             [&]<class T>() { launch(FindFirst<T>{axes, values.data<T>(), targets.data<T>(), places.data<Index>()}); });
  return places;
}

}  // namespace pn
