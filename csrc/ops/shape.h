// Ops that rearrange values. Most give a view, which shares memory with the input.
#pragma once

#include <vector>

#include "autograd/tensor.h"

namespace pn {

Tensor alias(const Tensor& x);
Tensor clone(const Tensor& x);
Tensor contiguous(const Tensor& x);

// One size may be -1. It copies only where the strides cannot express the shape.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, Index start_dim, Index end_dim);
Tensor unflatten(const Tensor& x, Index dim, const Shape& sizes);
// Drops those of `dims` that have size 1.
Tensor squeeze(const Tensor& x, const Shape& dims);
Tensor unsqueeze(const Tensor& x, Index dim);

Tensor permute(const Tensor& x, const Shape& dims);
Tensor transpose(const Tensor& x, Index first, Index second);
Tensor move_axis(const Tensor& x, int from, int to);
// A size of -1 keeps the input's.
Tensor expand(const Tensor& x, const Shape& sizes);

Tensor cat(const std::vector<Tensor>& tensors, Index dim);
Tensor stack(const std::vector<Tensor>& tensors, Index dim);
// Pieces of these sizes along `dim`. Their gradients are joined in one pass.
std::vector<Tensor> split(const Tensor& x, const std::vector<Index>& sizes, Index dim);

}  // namespace pn
