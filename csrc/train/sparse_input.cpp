#include "train/sparse_input.h"

#include <span>

#include "array/copy.h"
#include "array/reduce.h"
#include "kernels/sparse.h"
#include "ops/operands.h"

namespace pn {
namespace {

std::span<const Index> checked_indices(const char* what, const Array& indices, Index limit) {
  if (indices.dtype() == DType::int64 && indices.rank() == 1 && indices.is_contiguous()) {
    const std::span<const Index> all(indices.data<Index>(), indices.size());
    if (std::ranges::all_of(all, [=](Index index) { return index >= 0 && index < limit; })) return all;
  }
  fail("a sparse matrix's ", what, " must be a vector of integers from 0 to ", limit - 1);
}

template <class T>
SparseRows<T> rows_of(const SparseMatrix& matrix, const Array& rows) {
  return {rows.size(), rows.data<Index>(), matrix.offsets.data<Index>(), matrix.columns.data<Index>(),
          matrix.values.data<T>()};
}

Tensor sparse_linear(const SparseMatrix& matrix, const Array& rows, const Tensor& weight, const Tensor& bias) {
  checked_indices("row numbers", rows, matrix.offsets.size() - 1);
  const DType dtype = common_dtype("linear", {Tensor(matrix.values), weight, bias});
  if (weight.rank() != 2 || weight.shape()[1] != matrix.width ||
      (bias && !(bias.shape() == Shape{weight.shape()[0]}))) {
    fail("linear: a weight of shape ", weight.shape(), " does not fit a sparse matrix of ", matrix.width, " features");
  }
  const Index out = weight.shape()[0];
  const Array weights = contiguous(weight.array().transposed(0, 1)), biases = bias ? contiguous(bias.array()) : Array();
  Array y = Array::empty({rows.size(), out}, dtype);
  with_float(dtype, [&]<class T>() {
    launch(SparseLinear<T>{rows_of<T>(matrix, rows), out, weights.data<T>(), biases.data<T>(), y.data<T>()});
  });
  return record({"linear", kKeepsState}, std::move(y), {weight, bias}, [=](Backward& pass) {
    const Array given = contiguous(pass.gradient().array());
    if (pass.wants(1)) pass.give(1, reshaped(reduce(Reducer::sum, given, AxisSet().set(0)), {out}));
    if (!pass.wants(0)) return;
    Array gradient = Array::empty({matrix.width, out}, dtype);
    with_float(dtype, [&]<class T>() {
      launch(SparseLinearGradient<T>{rows_of<T>(matrix, rows), matrix.width, out, given.data<T>(), gradient.data<T>()});
    });
    gradient = gradient.transposed(0, 1);
    pass.give(0, std::move(gradient));
  });
}

}  // namespace

StepPtr sparse_linear_step(const SparseMatrix& given, const Tensor& weight, const Tensor& bias) {
  // Copies, so that what is checked here stays true.
  const SparseMatrix matrix{copy_of(given.offsets), copy_of(given.columns), copy_of(given.values, weight.dtype()),
                            given.width};
  const Index entries = std::ssize(checked_indices("columns", matrix.columns, matrix.width));
  if (!std::ranges::is_sorted(checked_indices("offsets", matrix.offsets, entries + 1)) ||
      !(matrix.values.shape() == Shape{entries})) {
    fail("a sparse matrix's offsets must rise, and it must have a value for each of its ", entries, " entries");
  }
  return step_from([=](const Tensor& rows) { return sparse_linear(matrix, copy_of(rows.array()), weight, bias); });
}

}  // namespace pn
