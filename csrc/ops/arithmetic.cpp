#include "ops/arithmetic.h"

#include <cmath>
#include <limits>

#include "array/copy.h"
#include "array/map.h"
#include "ops/activation.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

// Which operands each operand's gradient reads: bit 0 for the first, bit 1 for the second.
struct Reads {
  int for_x = 0, for_y = 0;
};

// `gradient(pass, i)` gives operand i's gradient in the output's shape.
template <class Gradient>
Tensor binary(const PointwiseFunction& function, const Tensor& left, const Tensor& right, Reads reads,
              Gradient gradient) {
  const DType dtype = promoted_dtype({left, right});
  const Tensor x = cast(left, dtype), y = cast(right, dtype);
  if (!(x.shape() == y.shape())) broadcast_shapes(function.name, x.shape(), y.shape());
  const int kept = (x.requires_grad() ? reads.for_x : 0) | (y.requires_grad() ? reads.for_y : 0);
  return record({function.name, kAnyOrder}, map(function.value, {x.array(), y.array()}),
                {keep(x, kept & 1), keep(y, kept & 2)},
                [gradient, shapes = std::array{x.shape(), y.shape()}](Backward& pass) {
                  for (int i : {0, 1}) {
                    if (pass.wants(i)) pass.give(i, sum_to(gradient(pass, i), shapes[i]));
                  }
                });
}

Tensor is_zero(const Tensor& x) {
  static const Pointwise& same = pointwise("is_same").value;
  const Array zero = Array::scalar(0, x.dtype());
  return Tensor(map(same, {x.array(), zero}));
}

Tensor extreme(const PointwiseFunction& function, const Tensor& x, const Tensor& y) {
  return binary(function, x, y, {3, 3}, [&function](Backward& pass, int i) {
    const Array &own = pass.input(i).array(), &other = pass.input(1 - i).array();
    if (!pass.creates_graph()) return Tensor(map(function.gradient, {pass.gradient().array(), own, other}));
    const Array one = Array::scalar(1, own.dtype());
    return pass.gradient() * Tensor(map(function.gradient, {one, own, other}));
  });
}

}  // namespace

Tensor operator+(const Tensor& x, const Tensor& y) {
  static const PointwiseFunction& function = pointwise("add");
  return binary(function, x, y, {}, [](Backward& pass, int) { return pass.gradient(); });
}

Tensor operator-(const Tensor& x, const Tensor& y) {
  static const PointwiseFunction& function = pointwise("subtract");
  return binary(function, x, y, {}, [](Backward& pass, int i) { return i == 0 ? pass.gradient() : -pass.gradient(); });
}

Tensor operator*(const Tensor& x, const Tensor& y) {
  static const PointwiseFunction& function = pointwise("multiply");
  return binary(function, x, y, {2, 1}, [](Backward& pass, int i) { return pass.gradient() * pass.input(1 - i); });
}

Tensor operator/(const Tensor& x, const Tensor& y) {
  static const PointwiseFunction& function = pointwise("divide");
  return binary(function, x, y, {2, 3}, [](Backward& pass, int i) {
    const Tensor quotient = pass.gradient() / pass.input(1);
    return i == 0 ? quotient : -quotient * (pass.input(0) / pass.input(1));
  });
}

Tensor operator*(double factor, const Tensor& input) {
  static const Pointwise& scale = pointwise("scale").value;
  const Tensor x = as_float(input);
  return record({"scale", kAnyOrder, {{"a", factor}}}, map(scale, {x.array()}, {factor}), {x},
                [factor](Backward& pass) { pass.give(0, factor * pass.gradient()); });
}

Tensor add_residual(const Tensor& body, const Tensor& skip) {
  if (!(body.shape() == skip.shape())) {
    fail("Residual: the body gives shape ", body.shape(), " but the skip ", skip.shape(),
         "; pass a `skip` layer that makes them equal");
  }
  return body + skip;
}

Tensor pow(const Tensor& base, const Tensor& exponent) {
  static const PointwiseFunction& function = pointwise("power");
  return binary(function, base, exponent, {3, 3}, [](Backward& pass, int i) {
    // At an exponent of 0 and at a base of 0 the formulas give NaN, where the function is flat.
    const Tensor &x = pass.input(0), &y = pass.input(1);
    if (i == 0) return pass.gradient() * y * pow(x, y - (1 - is_zero(y)));
    return pass.gradient() * pow(x, y) * log(x + is_zero(x));
  });
}

Tensor pow(const Tensor& base, double exponent) {
  // Products are faster and more exact than exp(y log x).
  if (exponent == 1) return clone(base);
  if (exponent == 2) return square(base);
  if (exponent == 3) return square(base) * base;
  if (exponent == 4) return square(square(base));
  if (exponent == 0.5) return sqrt(base);
  if (exponent == -0.5 || exponent == -1) return 1 / pow(base, -exponent);
  if (exponent == -2) return square(1 / base);  // the other order overflows in the gradient
  return pow(base, Tensor::number(exponent));
}

Tensor maximum(const Tensor& x, const Tensor& y) { return extreme(pointwise("maximum"), x, y); }
Tensor minimum(const Tensor& x, const Tensor& y) { return extreme(pointwise("minimum"), x, y); }

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  static const Pointwise& select = pointwise("select").value;
  const auto is_number = [](const Tensor& x) { return x.is_loose() && x.rank() == 0; };
  const DType dtype = is_number(if_true) && is_number(if_false) ? DType::float32 : promoted_dtype({if_true, if_false});
  const Tensor mask = cast(condition, dtype), x = cast(if_true, dtype), y = cast(if_false, dtype);
  broadcast_shapes("where", mask.shape(), broadcast_shapes("where", x.shape(), y.shape()));
  return record({"where", kAnyOrder}, map(select, {mask.array(), x.array(), y.array()}), {keep(mask), x, y},
                [shapes = std::array{x.shape(), y.shape()}](Backward& pass) {
                  const Tensor &kept = pass.input(0), zero = Tensor::number(0);
                  if (pass.wants(1)) pass.give(1, sum_to(where(kept, pass.gradient(), zero), shapes[0]));
                  if (pass.wants(2)) pass.give(2, sum_to(where(kept, zero, pass.gradient()), shapes[1]));
                });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value) {
  if (mask.dtype() != DType::boolean) fail<TypeError>("masked_fill: the mask must be boolean, got ", mask.dtype());
  if (value.rank() != 0) fail("masked_fill: the value must be one number, got shape ", value.shape());
  const Tensor values = as_float(x);
  return where(mask, cast(value, values.dtype()), values);
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  if (!low && !high) fail("clamp: give `min`, `max` or both");
  const auto is_plain = [](const Tensor& bound) {
    return !bound || (bound.is_loose() && bound.rank() == 0 && !std::isnan(bound.array().item()));
  };
  constexpr double kNoBound = std::numeric_limits<double>::infinity();
  if (is_plain(low) && is_plain(high))
    return clamp(x, low ? low.array().item() : -kNoBound, high ? high.array().item() : kNoBound);
  // Where x equals a bound it takes the whole gradient, which maximum() would halve.
  const auto passes = [](const Tensor& limited, const Tensor& value) {
    return Tensor(map(pointwise("is_same").value, {limited.array(), cast(value, limited.dtype()).array()}));
  };
  const auto limit = [&](const Tensor& limited, const Tensor& value, const Tensor& bound) {
    return mode.recorder ? limited : where(passes(limited, value), value, bound);
  };
  Tensor result = x;
  if (low) result = limit(maximum(result, low), result, low);
  if (high) result = limit(minimum(result, high), result, high);
  return result;
}

}  // namespace pn
