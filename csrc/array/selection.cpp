#include "array/selection.h"

#include <cstring>
#include <numeric>

#include "array/copy.h"
#include "array/map.h"

namespace pn {
namespace {

Shape part_of(const Shape& shape, int first, int last) { return {shape.begin() + first, shape.begin() + last}; }

Array checked_copy(const char* op, const Array& ids, int axis, Index size, bool wraps) {
  Array own = Array::empty(ids.shape(), DType::int64);
  copy_into(own, ids);
  parallel_for(own.size(), 0.4 * double(own.size()), [&](Index begin, Index end) {
    for (Index& id : std::span(own.data<Index>() + begin, end - begin)) {
      if (id >= size || id < (wraps ? -size : 0)) {
        fail<IndexError>(op, ": index ", id, " is out of range for dim ", axis, " of size ", size, " (0 to ", size - 1,
                         ")");
      }
      if (id < 0) id += size;
    }
  });
  return own;
}

}  // namespace

Selection::Selection(const char* op, const Shape& shape, int first_axis, const std::vector<Array>& ids, bool wraps)
    : first_axis_(first_axis), whole_shape_(shape), picked_shape_(part_of(shape, 0, first_axis)) {
  int axis = first_axis;
  for (const Array& each : ids) {
    ids_shape_ = broadcast_shapes(op, ids_shape_, each.shape());
    ids_.push_back(checked_copy(op, each, axis, shape[axis], wraps));
    ++axis;
  }
  for (Index size : ids_shape_) picked_shape_.push_back(size);
  for (; axis < shape.rank(); ++axis) picked_shape_.push_back(shape[axis]);
}

Array Selection::offsets_in(const Array& whole) const {
  Array offsets = Array::empty(ids_shape_, DType::int64);
  parallel_for(offsets.size(), 0.5 * double(offsets.size() * Index(ids_.size())), [&](Index begin, Index end) {
    std::fill(offsets.data<Index>() + begin, offsets.data<Index>() + end, 0);
    for (int k = 0; k < static_cast<int>(ids_.size()); ++k) {
      const Shape strides = ids_[k].strides_for(ids_shape_);
      const Walk<2> walk(ids_shape_, {&offsets.strides(), &strides});
      const Index stride = whole.strides()[first_axis_ + k], step = walk.steps()[1];
      walk.runs(begin, end, [&, stride, step](const auto& at, Index length) {
        Index* sums = offsets.data<Index>() + at[0];
        const Index* ids = ids_[k].data<Index>() + at[1];
        for (Index i = 0; i < length; ++i) sums[i] += ids[i * step] * stride;
      });
    }
  });
  return offsets;
}

// Calls move(in whole, its step, in picked, length) for each run. `picked` is contiguous.
template <class T, class Move>
void Selection::visit(const Array& whole, T* picked, bool may_collide, const Move& move) const {
  const int after = first_axis_ + static_cast<int>(ids_.size()), rank = whole.rank();
  const Shape outer_shape = part_of(whole.shape(), 0, first_axis_), inner_shape = part_of(whole.shape(), after, rank);
  const Index outer = outer_shape.product(), count = ids_shape_.product(), inner = inner_shape.product();
  if (outer * count * inner == 0) return;
  const Shape outer_order = contiguous_strides(outer_shape), outer_strides = part_of(whole.strides(), 0, first_axis_);
  const Shape inner_order = contiguous_strides(inner_shape), inner_strides = part_of(whole.strides(), after, rank);
  const Walk<2> outer_walk(outer_shape, {&outer_order, &outer_strides}),
      inner_walk(inner_shape, {&inner_order, &inner_strides});
  const Array offset_array = offsets_in(whole);
  const Index* offsets = offset_array.data<Index>();

  const auto visit_block = [&](Range planes, Range picks, Range columns) {
    outer_walk.runs(planes.begin, planes.end, [&](const auto& at, Index length) {
      for (Index plane = 0; plane < length; ++plane) {
        T* big = whole.data<T>() + at[1] + plane * outer_walk.steps()[1];
        T* small = picked + (at[0] + plane) * count * inner;
        if (inner == 1) {
          for (Index pick = picks.begin; pick < picks.end; ++pick) move(big + offsets[pick], 0, small + pick, 1);
          continue;
        }
        for (Index pick = picks.begin; pick < picks.end; ++pick) {
          inner_walk.runs(columns.begin, columns.end, [&](const auto& within, Index run) {
            move(big + offsets[pick] + within[1], inner_walk.steps()[1], small + pick * inner + within[0], run);
          });
        }
      }
    });
  };
  // Threads must not share a target, so writes are never cut between ids.
  const Index cuts = may_collide ? ceil_div(inner, 16) : count;
  const int wanted = threads_for(double(outer * count) * (inner == 1 ? 1 : 8 + 0.15 * double(inner)));
  const int parts = static_cast<int>(std::min<Index>(wanted, std::max(outer, cuts)));
  parallel_parts(parts, [&](int part) {
    if (outer >= std::min<Index>(4 * parts, cuts))
      return visit_block(share(outer, part, parts), {0, count}, {0, inner});
    if (!may_collide) return visit_block({0, outer}, share(count, part, parts), {0, inner});
    const Range columns = share(inner, part, parts, 16);
    if (columns.size() > 0) visit_block({0, outer}, {0, count}, columns);
  });
}

Array Selection::take(const Array& whole) const {
  Array picked = Array::empty(picked_shape_, whole.dtype());
  with_type(whole.dtype(), [&]<class T>() {
    visit(whole, picked.data<T>(), false, [](const T* big, Index step, T* small, Index length) {
      if (step == 1) return void(std::memcpy(small, big, length * sizeof(T)));
      for (Index i = 0; i < length; ++i) small[i] = big[i * step];
    });
  });
  return picked;
}

void Selection::put(const Array& whole, const Array& picked) const {
  const Array values = contiguous(picked.expanded(picked_shape_));
  with_float(whole.dtype(), [&]<class T>() {
    visit(whole, values.data<T>(), true, [](T* big, Index step, const T* small, Index length) {
      for (Index i = 0; i < length; ++i) big[i * step] = small[i];
    });
  });
}

void Selection::add(const Array& whole, const Array& picked) const {
  static const Pointwise& plus = pointwise("add").value;
  const Array values = contiguous(picked.expanded(picked_shape_));
  with_float(whole.dtype(), [&]<class T>() {
    visit(whole, values.data<T>(), true, [](T* big, Index step, const T* small, Index length) {
      if (step == 1) return plus(big, std::array<const T*, 2>{big, small}.data(), length, {});
      for (Index i = 0; i < length; ++i) big[i * step] += small[i];
    });
  });
}

Array positions_along(int axis, int rank, Index count) {
  Shape shape = Shape::filled(rank, 1);
  shape[axis] = count;
  Array positions = Array::empty(shape, DType::int64);
  std::iota(positions.data<Index>(), positions.data<Index>() + count, 0);
  return positions;
}

}  // namespace pn
