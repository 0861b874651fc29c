// Cutting rows into batches, and putting the batches' results together again.
#pragma once

#include "array/array.h"

namespace pn {

// The rows of an array, in the order in which they are to be used.
class Column {
 public:
  // With `picks`, each row of `values` must be contiguous. Without, the rows come as they lie.
  Column(Array values, Array picks);

  Index rows() const { return picks_ ? picks_.size() : values_.shape()[0]; }
  // A contiguous copy. Floats become `float_dtype`, and the rest keep their dtype.
  // The `following` rows are to be gathered next.
  Array gather(Range rows, DType float_dtype, Index following = 0) const;

 private:
  Array values_, picks_;
  Index width_;
  bool has_contiguous_rows_;
};

// `count` batches of `size` rows each, except that the last has all that remain.
struct Cuts {
  Index rows, size, count;
  Range operator[](Index batch) const { return {batch * size, batch + 1 < count ? (batch + 1) * size : rows}; }
};

// Gathers the outputs of batches into one array. Along `axis`, each has the same length for each row of input.
class JoinedRows {
 public:
  JoinedRows(Index rows, int axis) : rows_(rows), axis_(axis) {}
  void put(Range rows, const Array& output);
  const Array& array() const { return joined_; }

 private:
  Index rows_;
  int axis_;
  Array joined_;
};

// Enough rows to keep the kernels busy, and few enough to bound the memory that their activations take.
Index inference_batch_size(const Shape& shape, bool holds_ids);

}  // namespace pn
