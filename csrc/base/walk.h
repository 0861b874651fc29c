#pragma once

#include <array>
#include <cstdlib>

#include "base/shape.h"

namespace pn {

// Visits N arrays of one shape together, in the first one's memory order, as runs along the innermost axis.
// Axes that are contiguous in all of them are merged, so the runs are as long as they can be.
template <int N>
class Walk {
 public:
  using Offsets = std::array<Index, N>;

  Walk(const Shape& shape, const std::array<const Shape*, N>& strides) {
    int order[kMaxRank], count = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      int place = count++;
      for (; place > 0 && std::abs((*strides[0])[order[place - 1]]) > std::abs((*strides[0])[axis]); --place) {
        order[place] = order[place - 1];
      }
      order[place] = axis;
    }
    for (int i = 0; i < count; ++i) {
      Offsets steps;
      bool merges = rank_ > 0;
      for (int k = 0; k < N; ++k) {
        steps[k] = (*strides[k])[order[i]];
        merges = merges && steps[k] == steps_[rank_ - 1][k] * sizes_[rank_ - 1];
      }
      if (merges) {
        sizes_[rank_ - 1] *= shape[order[i]];
      } else {
        sizes_[rank_] = shape[order[i]];
        steps_[rank_++] = steps;
      }
    }
    if (rank_ == 0) sizes_[0] = 1, steps_[rank_++].fill(1);
  }

  // Level 0 is the innermost.
  int levels() const { return rank_; }
  Index size(int level = 0) const { return sizes_[level]; }
  const Offsets& steps(int level = 0) const { return steps_[level]; }

  // Calls body(offsets, length) for each run among elements `begin` to `end` of the walk.
  template <class Body>
  void runs(Index begin, Index end, const Body& body) const {
    if (begin >= end) return;
    Index position[kMaxRank] = {};
    Offsets at{};
    for (Index level = 0, rest = begin; rest > 0; rest /= sizes_[level++]) {
      position[level] = rest % sizes_[level];
      move(at, level, position[level]);
    }
    for (;;) {
      const Index length = std::min(sizes_[0] - position[0], end - begin);
      body(at, length);
      if ((begin += length) == end) return;
      move(at, 0, -position[0]);
      position[0] = 0;
      int level = 1;
      for (; ++position[level] == sizes_[level]; position[level++] = 0) move(at, level, 1 - sizes_[level]);
      move(at, level, 1);
    }
  }

 private:
  void move(Offsets& at, Index level, Index distance) const {
    for (int k = 0; k < N; ++k) at[k] += distance * steps_[level][k];
  }

  int rank_ = 0;
  Index sizes_[kMaxRank];
  Offsets steps_[kMaxRank];
};

}  // namespace pn
