#pragma once

#include "base/dtype.h"
#include "base/walk.h"
#include "kernels/launch.h"

namespace pn {

// Copies between any strides, on as many threads as pay. `to` has the dtype of `from`, or a float one.
struct Copy {
  const Walk<2>& walk;
  Index count;
  DType to_dtype, from_dtype;
  void* to;
  const void* from;
};

// to[i] = from[rows[i]] for contiguous rows, converted like Copy. Null `rows` stand for 0, 1, 2...
// The threads divide the batch the way that the product which reads it will.
struct GatherRows {
  Index count, width;
  const Index* rows;
  DType to_dtype, from_dtype;
  void* to;
  const void* from;
  Index from_stride;
  Index following = 0;  // how many more of `rows`, after these, the next call will gather
};

}  // namespace pn
