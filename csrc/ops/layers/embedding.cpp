#include "ops/layers/embedding.h"

#include "array/copy.h"
#include "kernels/embedding.h"
#include "ops/indexing.h"
#include "ops/long_sums.h"
#include "ops/operands.h"

namespace pn {
namespace {

// A contiguous copy: the caller may refill its own before the backward pass.
Array checked_ids(const Array& given, Index count) {
  if (given.dtype() == DType::boolean) fail<TypeError>("embedding: ids must be integers, got bool");
  const Array whole = contiguous(as_ids("embedding", "id", given));
  Array ids = Array::empty(given.shape(), DType::int64);
  for (Index i = 0, size = ids.size(); i < size; ++i) {
    const Index id = ids.data<Index>()[i] = whole.data<Index>()[i];
    if (id < 0 || id >= count) {
      fail<IndexError>("embedding: id ", id, " is out of range for ", count, " embeddings (0 to ", count - 1, ")");
    }
  }
  return ids;
}

Tensor rows_of(const Array& ids, const Tensor& given_ids, const Tensor& weight, Index padding);

// A bound on how often one id comes. It counts them only where that could matter.
Index most_repeats(const Array& ids, Index count, Index padding) {
  if (ids.size() <= kMostFloatTerms) return ids.size();
  std::vector<Index> repeats(count);
  for (const Index id : std::span(ids.data<Index>(), ids.size())) repeats[id] += id != padding;
  return std::ranges::max(repeats);
}

// Zeros, with each row of `rows` added at its id.
Tensor table_of(const Array& ids, const Tensor& rows, Index count, Index padding) {
  const DType dtype = summing_dtype(rows.dtype(), most_repeats(ids, count, padding));
  const Array values = contiguous(converted(rows.array(), dtype)),
              table = Array::empty({count, rows.shape().back()}, dtype);
  with_float(dtype, [&]<class T>() {
    launch(EmbeddingGradient<T>{ids.size(), count, rows.shape().back(), padding, ids.data<Index>(), values.data<T>(),
                                table.data<T>()});
  });
  return record({"embedding_gradient", kAnyOrder | kKeepsState}, converted(table, rows.dtype()), {rows},
                [=](Backward& pass) {
                  const Tensor& g = pass.gradient();
                  pass.give(0, rows_of(ids, {}, padding < 0 ? g : with_subscript(g, {padding}, Tensor::number(0)), -1));
                });
}

// `padding` is -1 if there is none.
Tensor rows_of(const Array& ids, const Tensor& given_ids, const Tensor& weight, Index padding) {
  const Index count = weight.shape()[0], width = weight.shape()[1];
  Shape shape = ids.shape();
  shape.push_back(width);
  Array rows = Array::empty(shape, weight.dtype());
  const Shape& strides = weight.array().strides();
  with_float(weight.dtype(), [&]<class T>() {
    launch(
        Embedding<T>{ids.size(), width, ids.data<Index>(), {weight.data<T>(), strides[0], strides[1]}, rows.data<T>()});
  });
  return record({"embedding", kAnyOrder | kKeepsState}, std::move(rows), {weight, given_ids},
                [=](Backward& pass) { pass.give(0, table_of(ids, pass.gradient(), count, padding)); });
}

}  // namespace

Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<Index> padding_idx) {
  if (weight.rank() != 2)
    fail("embedding: the weight must have shape (num_embeddings, embedding_dim), got ", weight.shape());
  if (ids.requires_grad()) fail<TypeError>("embedding: ids have no gradient, but these require one");
  const Index count = weight.shape()[0];
  if (padding_idx && (*padding_idx < -count || *padding_idx >= count)) {
    fail<IndexError>("embedding: padding_idx ", *padding_idx, " is out of range for ", count, " embeddings");
  }
  return rows_of(checked_ids(ids.array(), count), ids, as_float(weight),
                 padding_idx ? (*padding_idx + count) % count : -1);
}

}  // namespace pn
