#include "ops/matmul.h"

#include "array/copy.h"
#include "base/walk.h"
#include "kernels/gemm/gemm.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

template <class T>
Matrix<const T> last_two_axes(const Array& array) {
  return {array.data<T>(), array.strides()[array.rank() - 2], array.strides().back()};
}

template <class T>
void multiply_stacks(const Array& a, const Array& b, const Array& c, bool same_in_any_batch) {
  const Index rows = c.shape()[c.rank() - 2], columns = c.shape().back(), depth = a.shape().back();
  const Gemm<T> first{rows,        columns, depth, last_two_axes<T>(a), last_two_axes<T>(b),
                      c.data<T>(), columns, {},    same_in_any_batch};
  if (c.rank() == 2) return launch(first);
  const Shape batch = batch_of(c.shape());
  const auto strides_of = [&](const Array& array) {
    return array.view(batch_of(array.shape()), batch_of(array.strides())).strides_for(batch);
  };
  const Shape a_strides = strides_of(a), b_strides = strides_of(b), c_strides = strides_of(c);
  const Walk<3> walk(batch, {&c_strides, &a_strides, &b_strides});
  const auto multiply = [&](Index begin, Index end) {
    walk.runs(begin, end, [&](const auto& at, Index length) {
      for (Index i = 0; i < length; ++i) {
        Gemm<T> job = first;
        job.c += at[0] + i * walk.steps()[0];
        job.a.data += at[1] + i * walk.steps()[1];
        job.b.data += at[2] + i * walk.steps()[2];
        launch(job);
      }
    });
  };
  // Many products are shared out whole. A few are each shared by all threads.
  const Index count = batch.product();
  const Nanoseconds cost = double(count) * (40 + gemm_cost<T>(rows, columns, depth));
  const int threads = threads_for(cost);
  count % threads == 0 || count >= 4 * threads ? parallel_for(count, cost, multiply) : multiply(0, count);
}

Tensor swapped(const Tensor& x) { return transpose(x, -1, -2); }

Tensor product(const Tensor& a, const Tensor& b, bool same_in_any_batch = false);

// A gradient in its operand's layout needs no copy to be stored.
Tensor product_like(bool is_transposed, const Tensor& a, const Tensor& b) {
  return is_transposed ? swapped(product(swapped(b), swapped(a))) : product(a, b);
}

Array as_rows(const Array& x) { return reshaped(x, {x.shape().product(0, x.rank() - 1), x.shape().back()}); }
Tensor as_rows(const Tensor& x) { return x.rank() == 2 ? x : flatten(x, 0, -2); }

// Both have two dimensions or more.
Tensor product(const Tensor& a, const Tensor& b, bool same_in_any_batch) {
  Shape shape = broadcast_shapes("matmul", batch_of(a.shape()), batch_of(b.shape()));
  shape.push_back(a.shape()[a.rank() - 2]);
  shape.push_back(b.shape().back());
  Array c = Array::empty(shape, a.dtype());
  with_float(c.dtype(), [&]<class T>() {
    if (c.size() == 0) return;
    if (b.rank() == 2) return multiply_stacks<T>(as_rows(a.array()), b.array(), as_rows(c), same_in_any_batch);
    multiply_stacks<T>(a.array(), b.array(), c, same_in_any_batch);
  });
  const auto is_transposed = [](const Tensor& x) {
    return x.array().strides().back() > 1 && x.array().strides()[x.rank() - 2] == 1;
  };
  return record({"matmul", kAnyOrder}, std::move(c), {keep(a, b.requires_grad()), keep(b, a.requires_grad())},
                [a_shape = a.shape(), b_shape = b.shape(), turns_a = is_transposed(a),
                 turns_b = is_transposed(b)](Backward& pass) {
                  const Tensor& g = pass.gradient();
                  if (pass.wants(0)) pass.give(0, sum_to(product_like(turns_a, g, swapped(pass.input(1))), a_shape));
                  if (!pass.wants(1)) return;
                  if (b_shape.rank() == 2)
                    return pass.give(1, product_like(turns_b, swapped(as_rows(pass.input(0))), as_rows(g)));
                  pass.give(1, sum_to(product_like(turns_b, swapped(pass.input(0)), g), b_shape));
                });
}

}  // namespace

Tensor matmul(const Tensor& left, const Tensor& right) {
  if (left.rank() == 0 || right.rank() == 0 || left.shape().back() != right.shape()[std::max(right.rank() - 2, 0)]) {
    fail("matmul: shapes ", left.shape(), " and ", right.shape(), " cannot be multiplied");
  }
  const DType dtype = common_dtype("matmul", {left, right});
  const Tensor a = cast(left, dtype), b = cast(right, dtype);
  const Tensor c =
      product(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b, mode.is_evaluating);
  Shape added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return added.rank() ? squeeze(c, added) : c;
}

}  // namespace pn
