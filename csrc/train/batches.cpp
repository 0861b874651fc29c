#include "train/batches.h"

#include "array/copy.h"
#include "kernels/copy.h"

namespace pn {
namespace {

void check_range(Range rows, Index count) {
  if (rows.begin < 0 || rows.end < rows.begin || rows.end > count) {
    fail<IndexError>("a batch of the rows from ", rows.begin, " to ", rows.end, " does not lie within ", count);
  }
}

}  // namespace

Column::Column(Array values, Array picks) : values_(std::move(values)), picks_(std::move(picks)) {
  if (values_.rank() == 0) fail("a single number has no rows to cut into batches");
  width_ = values_.shape().product(1, values_.rank());
  has_contiguous_rows_ = values_.size() == 0 || values_.selected(0, 0).is_contiguous();
  if (!picks_) return;
  if (!has_contiguous_rows_) fail("only contiguous rows can be picked, got strides ", values_.strides());
  const auto is_row = [count = values_.shape()[0]](Index row) { return row >= 0 && row < count; };
  if (picks_.dtype() != DType::int64 || !picks_.is_contiguous() ||
      !std::all_of(picks_.data<Index>(), picks_.data<Index>() + picks_.size(), is_row)) {
    fail<IndexError>("a batch's rows must be int64 and below ", values_.shape()[0]);
  }
}

Array Column::gather(Range rows, DType float_dtype, Index following) const {
  check_range(rows, this->rows());
  Shape shape = values_.shape();
  shape[0] = rows.size();
  Array batch = Array::empty(shape, is_float(values_.dtype()) ? float_dtype : values_.dtype());
  if (!has_contiguous_rows_) {
    copy_into(batch, values_.sliced(0, rows.begin, rows.size()));
    return batch;
  }
  const Index stride = values_.strides()[0], first = picks_ ? 0 : rows.begin;
  launch(GatherRows{rows.size(), width_, picks_ ? picks_.data<Index>() + rows.begin : nullptr, batch.dtype(),
                    values_.dtype(), batch.data(), values_.data<char>() + first * stride * size_of(values_.dtype()),
                    stride, std::min(following, this->rows() - rows.end)});
  return batch;
}

void JoinedRows::put(Range rows, const Array& output) {
  check_range(rows, rows_);
  if (axis_ < 0 || output.rank() <= axis_ || rows.size() == 0 || output.shape()[axis_] % rows.size()) {
    fail("the model gave an output of shape ", output.shape(), " for a batch of ", rows.size(),
         " rows; its first axis must follow the rows, or batch_size must cover all ", rows_);
  }
  const Index each = output.shape()[axis_] / rows.size();
  Shape whole = output.shape();
  whole[axis_] = each * rows_;
  if (!joined_) joined_ = Array::empty(whole, output.dtype());
  if (!(joined_.shape() == whole) || joined_.dtype() != output.dtype()) {
    fail("the model's outputs for two batches cannot be joined: ", rows.size(), " rows gave ", output.dtype(), " ",
         output.shape(), ", which does not fit into ", joined_.dtype(), " ", joined_.shape());
  }
  copy_into(joined_.sliced(axis_, each * rows.begin, each * rows.size()), output);
}

Index inference_batch_size(const Shape& shape, bool holds_ids) {
  constexpr Index kElements = 1 << 20, kEmbeddingWidth = 256;
  const Index row_elements = std::max<Index>(shape.product(1, shape.rank()), 1) * (holds_ids ? kEmbeddingWidth : 1);
  const Index most_rows = shape.rank() > 1 ? 1024 : 65536;  // a vector may well be a single sample
  return std::clamp<Index>(kElements / row_elements, 1, most_rows);
}

}  // namespace pn
