#include "ops/activation.h"

#include <numbers>

#include "array/copy.h"
#include "ops/arithmetic.h"
#include "ops/operands.h"

namespace pn {
namespace {

// For gradients of higher order: the derivative of a function's slope with respect to what its gradient reads,
// which is y for the output and x for the input.
using Bend = Tensor (*)(const Activation& f, const Tensor& seen);

Tensor constant_like(const Tensor& x, double value) {
  return Tensor(Array::scalar(value, x.dtype()).expanded(x.shape()));
}
Tensor slope(const Activation& f, const Tensor& seen) { return f.gradient(constant_like(seen, 1), seen); }
Tensor straight(const Activation&, const Tensor& seen) { return constant_like(seen, 0); }

// Of x * sigmoid(u), given u and its first two derivatives.
Tensor gated_bend(const Tensor& x, const Tensor& u, const Tensor& du, const Tensor& ddu) {
  const Tensor open = sigmoid(u);
  return open * (1 - open) * (2 * du + x * ((1 - 2 * open) * square(du) + ddu));
}

constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

constexpr std::pair<std::string_view, Bend> kBends[] = {
    {"relu", straight},
    {"leaky_relu", straight},
    {"abs", straight},
    {"clamp", straight},
    {"sigmoid", [](const Activation&, const Tensor& y) { return 1 - 2 * y; }},
    {"tanh", [](const Activation&, const Tensor& y) { return -2 * y; }},
    {"gelu",
     [](const Activation&, const Tensor& x) { return kRootOfTwoOverPi / 2 * exp(-0.5 * square(x)) * (2 - square(x)); }},
    {"gelu_tanh",
     [](const Activation&, const Tensor& x) {
       constexpr double kLinear = 2 * kRootOfTwoOverPi, kCubic = kLinear * 0.044715;
       return gated_bend(x, x * (kLinear + kCubic * square(x)), kLinear + 3 * kCubic * square(x), 6 * kCubic * x);
     }},
    {"silu", [](const Activation&, const Tensor& x) { return gated_bend(x, x, Tensor::number(1), Tensor::number(0)); }},
    {"elu", [](const Activation& f, const Tensor& x) { return slope(f, x) * (1 - slope(Activation("relu"), x)); }},
    {"softplus", [](const Activation& f, const Tensor& x) { return f.settings.a * slope(f, x) * (1 - slope(f, x)); }},
    {"exp", [](const Activation&, const Tensor& y) { return constant_like(y, 1); }},
    {"log", [](const Activation&, const Tensor& x) { return -1 / square(x); }},
    {"sqrt", [](const Activation&, const Tensor& y) { return -0.5 / square(y); }},
    {"sin", [](const Activation& f, const Tensor& x) { return -f(x); }},
    {"cos", [](const Activation& f, const Tensor& x) { return -f(x); }},
    {"square", [](const Activation&, const Tensor& x) { return constant_like(x, 2); }},
};

Tensor bend(const Activation& f, const Tensor& seen) {
  for (const auto& [name, compute] : kBends) {
    if (name == f.function->name) return compute(f, seen);
  }
  fail<RuntimeError>("create_graph=True: '", f.function->name, "' has first derivatives only");
}

}  // namespace

Activation::Activation(std::string_view name, Settings numbers) : function(&pointwise(name)), settings(numbers) {
  if (function->value.arity != 1 || function->gradient.arity != 2) fail(name, " is not an activation");
}

Tensor Activation::operator()(const Tensor& input) const {
  const Tensor x = as_float(input);
  const bool reads_output = function->gradient_reads_output;
  return record(
      {function->name, kAnyOrder | (reads_output ? kKeepsOutput : 0u), {{"a", settings.a}, {"b", settings.b}}},
      map(function->value, {x.array()}, settings), {keep(x, !reads_output)}, [*this, reads_output](Backward& pass) {
        pass.give(0, gradient(pass.gradient(), reads_output ? pass.output() : pass.input(0)));
      });
}

Tensor Activation::gradient(const Tensor& of_output, const Tensor& seen) const {
  Array result = Array::empty_like(seen.array());
  map_into(result, function->gradient, {of_output.array(), seen.array()}, settings);
  return record({"activation_gradient", kAnyOrder}, std::move(result), {keep(of_output), keep(seen)},
                [*this](Backward& pass) {
                  if (pass.wants(0)) pass.give(0, gradient(pass.gradient(), pass.input(1)));
                  if (pass.wants(1)) pass.give(1, pass.gradient() * pass.input(0) * bend(*this, pass.input(1)));
                });
}

}  // namespace pn
