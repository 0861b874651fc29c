#include "train/vectors.h"

#include <cmath>

#include "array/copy.h"
#include "array/reduce.h"
#include "kernels/combine.h"

namespace pn {
namespace {

Array piece_of(const Array& vector, Index offset, const Shape& shape) {
  return vector.view(shape, contiguous_strides(shape), offset);
}

Index total_size(const std::vector<Tensor>& parameters) {
  Index size = 0;
  for (const Tensor& parameter : parameters) size += parameter.size();
  return size;
}

void check_vector(const Array& vector, Index size, DType dtype) {
  if (!is_float(dtype) || vector.dtype() != dtype || !(vector.shape() == Shape{size}) || !vector.is_contiguous()) {
    fail("step: expected contiguous vectors of ", size, " floats of one dtype, got shape ", vector.shape());
  }
}

// out = a x + b y. Returns its dot product with z.
double pass(const Array& out, double a, const Array& x, double b, const Array& y, const Array& z) {
  for (const Array* vector : {&x, &y, &z}) {
    if (*vector) check_vector(*vector, x.size(), x.dtype());
  }
  double product;
  with_float(x.dtype(), [&]<class T>() {
    launch(Combine<T>{x.size(), a, b, x.data<T>(), y.data<T>(), z.data<T>(), out.data<T>(), &product});
  });
  return product;
}

}  // namespace

Array flatten_like(const std::vector<Tensor>& parameters, const std::vector<Tensor>& pieces) {
  if (pieces.size() != parameters.size()) fail("step: ", pieces.size(), " pieces for ", parameters.size(), " tensors");
  const bool is_wide = std::ranges::any_of(parameters, [](const Tensor& x) { return x.dtype() == DType::float64; });
  Array vector = Array::empty({total_size(parameters)}, is_wide ? DType::float64 : DType::float32);
  Index offset = 0;
  for (std::size_t i = 0; i < pieces.size(); offset += parameters[i++].size()) {
    const Array place = piece_of(vector, offset, parameters[i].shape());
    if (pieces[i] && !(pieces[i].shape() == place.shape())) {
      fail("step: a parameter has shape ", place.shape(), " but its gradient ", pieces[i].shape());
    }
    pieces[i] ? copy_into(place, pieces[i].array()) : fill(place, 0);
  }
  return vector;
}

void unflatten_into(const std::vector<Tensor>& parameters, const Array& vector) {
  check_vector(vector, total_size(parameters), vector.dtype());
  Index offset = 0;
  for (const Tensor& parameter : parameters) {
    const Array values = piece_of(vector, std::exchange(offset, offset + parameter.size()), parameter.shape());
    if (!parameter.requires_grad()) continue;
    if (!parameter.array().storage().is_writable) fail("step: a parameter of shape ", values.shape(), " is read-only");
    copy_into(parameter.array(), values);
    parameter.mark_changed();
  }
}

Array combine(double a, const Array& x, double b, const Array& y) {
  Array out = Array::empty(x.shape(), x.dtype());
  pass(out, a, x, b, y, {});
  return out;
}

double dot(const Array& x, const Array& y) { return pass({}, 1, x, 0, {}, y); }

double peak(const Array& x) {
  check_vector(x, x.size(), x.dtype());
  return x.size() ? std::max(reduce_all(Reducer::max, x), -reduce_all(Reducer::min, x)) : 0;
}

Array quasi_newton_direction(const Array& gradient, const std::vector<Array>& steps, const std::vector<Array>& changes,
                             const std::vector<double>& products, double scale) {
  const Index count = std::ssize(steps);
  if (std::ssize(changes) != count || std::ssize(products) != count) fail("step: the history's lists differ in length");
  if (count == 0) return combine(-scale, gradient, 0, {});
  // Each pass updates the direction, and also makes the dot product that the next one needs.
  Array direction = Array::empty(gradient.shape(), gradient.dtype());
  std::vector<double> shares(count);
  double product = pass(direction, -1, gradient, 0, {}, steps.back());
  for (Index i = count - 1; i >= 0; --i) {
    shares[i] = product / products[i];
    const double factor = i ? 1 : scale;
    product = pass(direction, factor, direction, -factor * shares[i], changes[i], i ? steps[i - 1] : changes[0]);
  }
  for (Index i = 0; i < count; ++i) {
    product = pass(direction, 1, direction, shares[i] - product / products[i], steps[i],
                   i + 1 < count ? changes[i + 1] : Array());
  }
  return direction;
}

}  // namespace pn
