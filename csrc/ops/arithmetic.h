// Functions of several tensors, element by element, with NumPy's broadcasting.
#pragma once

#include "autograd/tensor.h"

namespace pn {

Tensor operator+(const Tensor& x, const Tensor& y);
Tensor operator-(const Tensor& x, const Tensor& y);
Tensor operator*(const Tensor& x, const Tensor& y);
Tensor operator/(const Tensor& x, const Tensor& y);
Tensor operator*(double factor, const Tensor& x);

inline Tensor operator-(const Tensor& x) { return -1.0 * x; }
inline Tensor operator+(double x, const Tensor& y) { return Tensor::number(x) + y; }
inline Tensor operator-(double x, const Tensor& y) { return Tensor::number(x) - y; }
inline Tensor operator/(double x, const Tensor& y) { return Tensor::number(x) / y; }
inline Tensor operator/(const Tensor& x, double y) { return x / Tensor::number(y); }

// A sum that never broadcasts.
Tensor add_residual(const Tensor& body, const Tensor& skip);

Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, double exponent);
Tensor maximum(const Tensor& x, const Tensor& y);
Tensor minimum(const Tensor& x, const Tensor& y);

// x where the condition, of any dtype, is not 0, and y elsewhere.
Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y);
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value);

// Either bound may be "none".
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);

}  // namespace pn
