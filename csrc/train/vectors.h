// All parameters as one vector, and the arithmetic that L-BFGS and Newton's method do on such vectors.
#pragma once

#include <vector>

#include "autograd/tensor.h"

namespace pn {

// The values of `pieces` end to end, with zeros for "none". Each has its parameter's shape.
// The result is float64 if any parameter is.
Array flatten_like(const std::vector<Tensor>& parameters, const std::vector<Tensor>& pieces);
// Writes to the parameters that are not frozen.
void unflatten_into(const std::vector<Tensor>& parameters, const Array& vector);

// a x + b y
Array combine(double a, const Array& x, double b, const Array& y);
double dot(const Array& x, const Array& y);
// The largest magnitude, or a NaN if there is one.
double peak(const Array& x);

// The two-loop recursion of L-BFGS: minus the gradient, times the inverse Hessian that `scale` times the identity
// becomes when it learns the steps in order, each with the gradient's change and their dot product.
Array quasi_newton_direction(const Array& gradient, const std::vector<Array>& steps, const std::vector<Array>& changes,
                             const std::vector<double>& products, double scale);

}  // namespace pn
