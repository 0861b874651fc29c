// Ops that pick parts of a tensor, and those that put parts back.
#pragma once

#include <variant>
#include <vector>

#include "autograd/tensor.h"

namespace pn {

// As in Python: the bounds may count from the end, or lie outside.
struct Slice {
  Index start = 0, stop = INT64_MAX, step = 1;
};

Tensor slice(const Tensor& x, int axis, Slice range);
Tensor select(const Tensor& x, int axis, Index index);

// `widths` holds (before, after) for the last dimension, then for the one before it... A negative width crops.
Tensor pad(const Tensor& x, const std::vector<Index>& widths, double value);

Tensor gather(const Tensor& x, Index dim, const Tensor& index);
// Zeros of `shape`, with the values added where gather() would read them: its gradient.
Tensor scatter(const Tensor& values, const Shape& shape, int axis, const Array& places);

// What stands between two commas in x[...]. A Tensor holds int64 ids.
struct NewAxis {};
using Subscript = std::variant<Index, Slice, NewAxis, Tensor>;
using Subscripts = std::vector<Subscript>;

Tensor subscript(const Tensor& x, const Subscripts& subscripts);
// Writes x[subscripts] = values, unseen by the tape.
void write_subscript(const Array& x, const Subscripts& subscripts, const Array& values);
// A copy of x with the same write done.
Tensor with_subscript(const Tensor& x, const Subscripts& subscripts, const Tensor& values);

}  // namespace pn
