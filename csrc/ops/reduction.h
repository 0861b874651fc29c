// Ops that combine values along dimensions. An empty `dims` stands for all of them.
#pragma once

#include "array/reduce.h"
#include "autograd/tensor.h"

namespace pn {

// 0, 1, 2...
Shape all_axes(int rank);
// The axes that a user's `dims` name. None may come twice.
AxisSet checked_axes(const char* op, const Shape& dims, int rank);

Tensor sum(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor variance(const Tensor& x, const Shape& dims, double correction, bool keepdim);
Tensor standard_deviation(const Tensor& x, const Shape& dims, double correction, bool keepdim);
Tensor logsumexp(const Tensor& x, const Shape& dims, bool keepdim);

// The largest or smallest values. Equal ones share the gradient.
Tensor extreme(Reducer reducer, const Tensor& x, const Shape& dims, bool keepdim);

// The same along one dimension, with the place of the first of equal values, which takes the whole gradient.
struct Extremes {
  Tensor values;
  Array places;
};
Extremes find_extremes(Reducer reducer, const Tensor& x, Index dim, bool keepdim);

// The gradient of broadcasting from `shape`.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace pn
