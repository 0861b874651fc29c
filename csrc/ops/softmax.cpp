#include "ops/softmax.h"

#include "array/copy.h"
#include "kernels/softmax.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

Tensor normalised(const char* name, bool is_log, const Tensor& input, std::optional<Index> dim) {
  if (input.rank() == 0) return reshape(normalised(name, is_log, reshape(input, {1}), dim), {});
  if (!dim && input.rank() > 2) fail(name, ": say which `dim` of shape ", input.shape(), " holds the classes");
  const Tensor x = as_float(input);
  const int axis = checked_axis(name, dim.value_or(-1), x.rank()), last = x.rank() - 1;
  // The kernels work along contiguous rows, and the result keeps that layout.
  const Array rows = contiguous(x.array().transposed(axis, last)), result = Array::empty(rows.shape(), x.dtype());
  const Index count = rows.shape().product(0, last), length = rows.shape().back();
  with_float(x.dtype(),
             [&]<class T>() { launch(Softmax<T>{count, length, is_log, rows.data<T>(), result.data<T>()}); });
  return record(
      {name, kKeepsOutput | kAnyOrder, {{"axis", Index{axis}}}}, result.transposed(axis, last), {x},
      [=](Backward& pass) {
        const Tensor& g = pass.gradient();
        if (pass.creates_graph()) {
          const Tensor y = pass.output();
          return pass.give(0, is_log ? g - exp(y) * sum(g, {axis}, true) : y * (g - sum(g * y, {axis}, true)));
        }
        const Array dy = contiguous(g.array().transposed(axis, last)), dx = Array::empty(dy.shape(), dy.dtype());
        with_float(dy.dtype(), [&]<class T>() {
          launch(SoftmaxGradient<T>{count, length, is_log, pass.output_array().data<T>(), dy.data<T>(), dx.data<T>()});
        });
        pass.give(0, dx.transposed(axis, last));
      });
}

}  // namespace

Tensor softmax(const Tensor& x, std::optional<Index> dim) { return normalised("softmax", false, x, dim); }
Tensor log_softmax(const Tensor& x, std::optional<Index> dim) { return normalised("log_softmax", true, x, dim); }

}  // namespace pn
