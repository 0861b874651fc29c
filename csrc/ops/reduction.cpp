#include "ops/reduction.h"

#include <limits>

#include "array/copy.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/indexing.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

// The shapes around one reduction.
struct Reduced {
  Reduced(const char* op, const Shape& shape, const Shape& dims, bool keepdim)
      : set(dims.rank() ? checked_axes(op, dims, shape.rank()) : ~AxisSet()), input(shape), kept(shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (set[axis]) axes.push_back(axis), count *= std::exchange(kept[axis], 1);
      if (keepdim || !set[axis]) output.push_back(kept[axis]);
    }
  }

  Array compute(Reducer reducer, const Tensor& x) const { return reshaped(reduce(reducer, x.array(), set), output); }
  Tensor spread(const Tensor& gradient) const { return expand(reshape(gradient, kept), input); }

  AxisSet set;
  Shape input, kept, output, axes;
  Index count = 1;
};

Tensor sum_of_squares(const Tensor& x, const Shape& dims, bool keepdim) {
  const Reduced reduced("var", x.shape(), dims, keepdim);
  return record({"sum_of_squares", kAnyOrder, {{"axes", &reduced.axes}, {"keepdim", Index{keepdim}}}},
                reduced.compute(Reducer::sum_of_squares, x), {keep(x)},
                [reduced](Backward& pass) { pass.give(0, pass.input(0) * reduced.spread(2 * pass.gradient())); });
}

const char* name_of(Reducer reducer) { return reducer == Reducer::max ? "max" : "min"; }

Reduced nonempty(Reducer reducer, const Tensor& x, const Shape& dims, bool keepdim) {
  const Reduced reduced(name_of(reducer), x.shape(), dims, keepdim);
  if (reduced.count == 0)
    fail(name_of(reducer), ": there are no values along dims ", reduced.axes, " of shape ", x.shape());
  return reduced;
}

}  // namespace

Shape all_axes(int rank) {
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

AxisSet checked_axes(const char* op, const Shape& dims, int rank) {
  AxisSet set;
  for (Index dim : dims) {
    const int axis = checked_axis(op, dim, std::max(rank, 1));
    if (set[axis]) fail(op, ": dim ", axis, " comes twice in ", dims);
    set[axis] = true;
  }
  return set;
}

Tensor sum(const Tensor& input, const Shape& dims, bool keepdim) {
  const Tensor x = as_float(input);
  const Reduced reduced("sum", x.shape(), dims, keepdim);
  return record({"sum", kAnyOrder, {{"axes", &reduced.axes}, {"keepdim", Index{keepdim}}}},
                reduced.compute(Reducer::sum, x), {x},
                [reduced](Backward& pass) { pass.give(0, reduced.spread(pass.gradient())); });
}

Tensor mean(const Tensor& input, const Shape& dims, bool keepdim) {
  static const Pointwise& divide = pointwise("divide").value;
  const Tensor x = as_float(input);
  const Reduced reduced("mean", x.shape(), dims, keepdim);
  const Array totals = reduced.compute(Reducer::sum, x), count = Array::scalar(double(reduced.count), x.dtype());
  return record(
      {"mean", kAnyOrder, {{"axes", &reduced.axes}, {"keepdim", Index{keepdim}}}}, map(divide, {totals, count}), {x},
      [reduced](Backward& pass) { pass.give(0, reduced.spread(1 / double(reduced.count) * pass.gradient())); });
}

Tensor variance(const Tensor& x, const Shape& dims, double correction, bool keepdim) {
  const Reduced reduced("var", x.shape(), dims, keepdim);
  const Tensor centered = x - mean(x, dims, true);
  // Beside a large offset the mean's rounding would count as spread. Taking it out changes no gradient.
  static const PointwiseFunction &subtract = pointwise("subtract"), &divide = pointwise("divide");
  const Array &values = centered.array(), count = Array::scalar(double(reduced.count), values.dtype());
  const Array sums = reduce(Reducer::sum, values, reduced.set), rounding = map(divide.value, {sums, count});
  map_into(values, subtract.value, {values, rounding});
  const Tensor total = sum_of_squares(centered, dims, keepdim);
  // Its own op, so that an export can take the count from the shape at run time.
  static const Pointwise& scale = pointwise("scale").value;
  const double factor = 1 / std::max(double(reduced.count) - correction, 0.0);
  return record({"divide_by_count", kAnyOrder, {{"axes", &reduced.axes}, {"correction", correction}}},
                map(scale, {total.array()}, {factor}), {total, x},
                [factor](Backward& pass) { pass.give(0, factor * pass.gradient()); });
}

Tensor standard_deviation(const Tensor& x, const Shape& dims, double correction, bool keepdim) {
  const Tensor spread = variance(x, dims, correction, keepdim);
  // Where all values are equal the gradient is 0, as in PyTorch, and not 0 / 0.
  return record(
      {"sqrt", kAnyOrder | kKeepsOutput}, map(pointwise("sqrt").value, {spread.array()}), {spread}, [](Backward& pass) {
        const Tensor varies(pass.output_array());
        pass.give(
            0, where(varies, pass.gradient() / where(varies, 2 * pass.output(), Tensor::number(1)), Tensor::number(0)));
      });
}

Tensor logsumexp(const Tensor& x, const Shape& dims, bool keepdim) {
  const Reduced reduced("logsumexp", x.shape(), dims, keepdim);
  if (reduced.count == 0) return log(sum(x, dims, keepdim));
  // An infinite peak must not be subtracted from itself.
  const double largest =
      x.dtype() == DType::float64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Tensor peak = clamp(extreme(Reducer::max, x.detached(), dims, true), -largest, largest);
  const Tensor result = log(sum(exp(x - peak), dims, true)) + peak;
  return keepdim ? result : squeeze(result, reduced.axes);
}

Tensor extreme(Reducer reducer, const Tensor& input, const Shape& dims, bool keepdim) {
  static const Pointwise& same = pointwise("is_same").value;
  const Tensor x = as_float(input);
  const Reduced reduced = nonempty(reducer, x, dims, keepdim);
  return record({name_of(reducer), kAnyOrder | kKeepsOutput, {{"axes", &reduced.axes}, {"keepdim", Index{keepdim}}}},
                reduced.compute(reducer, x), {keep(x)}, [reduced](Backward& pass) {
                  const Array peaks = reshaped(pass.output_array(), reduced.kept);
                  const Tensor is_peak(map(same, {pass.input(0).array(), peaks}));
                  const Tensor ties(reduced.compute(Reducer::sum, is_peak));
                  pass.give(0, is_peak * reduced.spread(pass.gradient() / ties));
                });
}

Extremes find_extremes(Reducer reducer, const Tensor& input, Index dim, bool keepdim) {
  if (input.rank() == 0) return find_extremes(reducer, reshape(input, {1}), dim, false);
  const Tensor x = as_float(input);
  const Reduced reduced = nonempty(reducer, x, {dim}, keepdim);
  const int axis = static_cast<int>(reduced.axes[0]);
  const Array peaks = reduce(reducer, x.array(), reduced.set), places = find_first(x.array(), axis, peaks);
  const Tensor values =
      record({name_of(reducer), kAnyOrder | kKeepsState, {{"axes", &reduced.axes}, {"keepdim", Index{keepdim}}}},
             reshaped(peaks, reduced.output), {x}, [reduced, axis, places](Backward& pass) {
               pass.give(0, scatter(reshape(pass.gradient(), reduced.kept), reduced.input, axis, places));
             });
  return {values, reshaped(values.requires_grad() ? copy_of(places) : places, reduced.output)};
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.rank() - shape.rank();
  Shape dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.shape()[axis]) dims.push_back(axis);
  }
  return reshape(sum(x, dims, true), shape);
}

}  // namespace pn
