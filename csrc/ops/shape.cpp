#include "ops/shape.h"

#include "array/copy.h"
#include "ops/operands.h"
#include "ops/reduction.h"

namespace pn {
namespace {

constexpr unsigned kMoves = kAnyOrder | kMovesValues;

Tensor same_values(const char* name, const Tensor& x, Array values) {
  return record({name, kMoves}, std::move(values), {x}, [](Backward& pass) { pass.give(0, pass.gradient()); });
}

Tensor reshaped_by(const Op& op, const Tensor& x, const Shape& shape) {
  return record(op, reshaped(x.array(), shape), {x},
                [before = x.shape()](Backward& pass) { pass.give(0, reshape(pass.gradient(), before)); });
}

// Replaces a size of -1 so that the shape holds `count` elements.
Shape completed(const char* op, const Shape& wanted, Index count, const Shape& input) {
  Shape shape = wanted;
  Index* const free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  const Index known = std::ranges::any_of(shape, [](Index size) { return size < 0; }) ? -1 : checked_product(shape);
  if (free == shape.end() ? known != count : known <= 0 || count % known != 0) {
    fail(op, ": shape ", wanted, " does not fit a tensor of shape ", input);
  }
  if (free != shape.end()) *free = count / known;
  return shape;
}

// If all hold probabilities, the first stands for the rest, so that a loss which wants raw scores notices.
unsigned flags_for_joining(const std::vector<Tensor>& tensors) {
  for (const std::string_view op : {"softmax", "sigmoid"}) {
    if (std::ranges::all_of(tensors, [=](const Tensor& x) { return x.node() && x.node()->name() == op; }))
      return kMoves;
  }
  return kAnyOrder;
}

Tensor joined(const std::vector<Tensor>& tensors, Index dim, unsigned flags) {
  if (tensors.empty()) fail("cat: got no tensors");
  const Shape& first = tensors[0].shape();
  const int axis = checked_axis("cat", dim, first.rank());
  const bool are_ids = std::ranges::all_of(tensors, [](const Tensor& x) { return x.dtype() == DType::int64; });
  const DType dtype = are_ids ? DType::int64 : promoted_dtype(std::vector<Input>(tensors.begin(), tensors.end()));
  Shape shape = first;
  std::vector<Tensor> pieces;
  std::vector<Index> sizes;
  Index total = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == first.rank()) shape[axis] = tensor.shape()[axis];
    if (!(tensor.shape() == shape)) fail("cat: shapes ", first, " and ", tensor.shape(), " differ outside dim ", dim);
    if (__builtin_add_overflow(total, shape[axis], &total)) fail("cat: the result is too large");
    sizes.push_back(shape[axis]);
    pieces.push_back(cast(tensor, dtype));
  }
  shape[axis] = total;
  const Array& pattern = pieces[0].array();
  Array joined = pattern.is_contiguous() ? Array::empty(shape, dtype) : Array::empty(shape, dtype, pattern.strides());
  for (Index start = 0; const Tensor& piece : pieces) {
    copy_into(joined.sliced(axis, start, piece.shape()[axis]), piece.array());
    start += piece.shape()[axis];
  }
  return record({"cat", flags, {{"axis", Index{axis}}}}, std::move(joined),
                std::vector<Input>(pieces.begin(), pieces.end()), [axis, sizes = std::move(sizes)](Backward& pass) {
                  for (int i = 0; Tensor& piece : split(pass.gradient(), sizes, axis)) pass.give(i++, std::move(piece));
                });
}

}  // namespace

Tensor alias(const Tensor& x) { return same_values("alias", x, x.array()); }
Tensor clone(const Tensor& x) { return same_values("clone", x, copy_of(x.array())); }
Tensor contiguous(const Tensor& x) {
  return x.array().is_contiguous() ? x : same_values("clone", x, contiguous(x.array()));
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return reshaped_by({"reshape", kMoves, {{"shape", &shape}}}, x, completed("reshape", shape, x.size(), x.shape()));
}

Tensor flatten(const Tensor& x, Index start_dim, Index end_dim) {
  if (x.rank() == 0) return flatten(reshape(x, {1}), start_dim, end_dim);
  const int first = checked_axis("flatten", start_dim, x.rank()), last = checked_axis("flatten", end_dim, x.rank());
  if (first > last) fail("flatten: start_dim ", start_dim, " comes after end_dim ", end_dim, " in shape ", x.shape());
  Shape shape = x.shape();
  shape[first] = shape.product(first, last + 1);
  for (int axis = first; axis < last; ++axis) shape.erase(first + 1);
  return reshaped_by({"flatten", kMoves, {{"first", Index{first}}, {"last", Index{last}}}}, x, shape);
}

Tensor unflatten(const Tensor& x, Index dim, const Shape& sizes) {
  const int axis = checked_axis("unflatten", dim, x.rank());
  Shape shape = x.shape();
  shape.erase(axis);
  int place = axis;
  for (Index size : completed("unflatten", sizes, x.shape()[axis], x.shape())) shape.insert(place++, size);
  return reshaped_by({"unflatten", kMoves, {{"axis", Index{axis}}, {"sizes", &sizes}}}, x, shape);
}

Tensor squeeze(const Tensor& x, const Shape& dims) {
  const AxisSet chosen = checked_axes("squeeze", dims, x.rank());
  Shape shape, dropped;
  for (int axis = 0; axis < x.rank(); ++axis) {
    chosen[axis] && x.shape()[axis] == 1 ? dropped.push_back(axis) : shape.push_back(x.shape()[axis]);
  }
  return reshaped_by({"squeeze", kMoves, {{"axes", &dropped}}}, x, shape);
}

Tensor unsqueeze(const Tensor& x, Index dim) {
  const int axis = checked_axis("unsqueeze", dim, x.rank() + 1);
  Shape shape = x.shape();
  shape.insert(axis, 1);
  return reshaped_by({"unsqueeze", kMoves, {{"axis", Index{axis}}}}, x, shape);
}

Tensor permute(const Tensor& x, const Shape& dims) {
  if (dims.rank() != x.rank()) fail("permute: ", dims, " is not an order of the dimensions of shape ", x.shape());
  checked_axes("permute", dims, x.rank());
  Shape axes = dims, inverse = dims;
  for (int place = 0; place < x.rank(); ++place) {
    axes[place] = checked_axis("permute", dims[place], x.rank());
    inverse[axes[place]] = place;
  }
  return record({"permute", kMoves, {{"axes", &axes}}}, x.array().permuted(axes), {x},
                [inverse](Backward& pass) { pass.give(0, permute(pass.gradient(), inverse)); });
}

Tensor transpose(const Tensor& x, Index first, Index second) {
  Shape axes = all_axes(x.rank());
  std::swap(axes[checked_axis("transpose", first, x.rank())], axes[checked_axis("transpose", second, x.rank())]);
  return permute(x, axes);
}

Tensor move_axis(const Tensor& x, int from, int to) {
  if (from == to) return x;
  Shape axes = all_axes(x.rank());
  axes.erase(from);
  axes.insert(to, from);
  return permute(x, axes);
}

Tensor expand(const Tensor& x, const Shape& sizes) {
  const int added = sizes.rank() - x.rank();
  Shape shape = sizes;
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    if (shape[added + axis] == -1) shape[added + axis] = x.shape()[axis];
    fits = x.shape()[axis] == 1 || x.shape()[axis] == shape[added + axis];
  }
  if (!fits) fail("expand: shape ", x.shape(), " cannot be expanded to ", sizes);
  checked_product(shape);
  return record({"expand", kMoves, {{"sizes", &sizes}}}, x.array().expanded(shape), {x},
                [before = x.shape()](Backward& pass) { pass.give(0, sum_to(pass.gradient(), before)); });
}

Tensor cat(const std::vector<Tensor>& tensors, Index dim) { return joined(tensors, dim, flags_for_joining(tensors)); }

Tensor stack(const std::vector<Tensor>& tensors, Index dim) {
  std::vector<Tensor> slabs;
  for (const Tensor& tensor : tensors) {
    if (!(tensor.shape() == tensors[0].shape()))
      fail("stack: shapes ", tensors[0].shape(), " and ", tensor.shape(), " differ");
    slabs.push_back(unsqueeze(tensor, checked_axis("stack", dim, tensor.rank() + 1)));
  }
  return joined(slabs, dim, flags_for_joining(tensors));
}

std::vector<Tensor> split(const Tensor& x, const std::vector<Index>& sizes, Index dim) {
  const int axis = checked_axis("split", dim, x.rank());
  std::vector<Tensor> pieces;
  Index left = x.shape()[axis];
  for (Index size : sizes) {
    if (size < 0 || size > left) break;
    pieces.emplace_back(x.array().sliced(axis, x.shape()[axis] - left, size));
    left -= size;
  }
  if (left != 0 || pieces.size() != sizes.size())
    fail("split: the sizes do not add up to dim ", dim, " of shape ", x.shape());
  Node::record(
      {"split", kMoves, {{"axis", Index{axis}}}}, pieces, {x},
      [axis, sizes, shape = x.shape(), dtype = x.dtype()](Backward& pass) mutable {
        std::vector<Tensor> parts;
        for (int i = 0; i < static_cast<int>(sizes.size()); ++i) {
          shape[axis] = sizes[i];
          parts.push_back(pass.gradient(i) ? pass.gradient(i) : Tensor(Array::scalar(0, dtype).expanded(shape)));
        }
        pass.give(0, cat(parts, axis));
      });
  return pieces;
}

}  // namespace pn
