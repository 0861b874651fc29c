// Which input pixels each output of a convolution reads.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/conv/conv.h"

namespace pn::PN_ISA {

// Evenly spaced taps along one axis, and the pixels that they read, counted from the first that a cell reads.
struct Taps {
  Index count, first, step, offset, offset_step;

  Index last_offset() const { return offset + (count - 1) * offset_step; }
};

// The output along one axis is a row of cells, which all read the input alike, `step` pixels apart. A cell is one
// pixel. In a transposed convolution it is `stride` pixels, its phases, and each tap serves just one of them.
class Reach {
 public:
  Reach(const Axis& axis, bool is_transposed, Index inputs, Index outputs)
      : taps(axis.taps),
        dilation(axis.dilation),
        step(is_transposed || outputs == 1 ? 1 : axis.stride),
        // With a single input the stride is free, and a long one gives each tap a phase of its own.
        phases(!is_transposed ? 1
               : inputs == 1  ? std::max(outputs, axis.span())
                              : axis.stride),
        cells(ceil_div(outputs, phases)),
        is_transposed_(is_transposed),
        padding_(axis.padding),
        inputs_(inputs),
        first_(std::min(shift_of(0), shift_of(taps - 1))) {
    span = std::max(shift_of(0), shift_of(taps - 1)) - first_ + 1;
  }

  Range read_by(Range own) const { return {own.begin * step + first_, (own.end - 1) * step + first_ + span}; }
  bool stays_inside() const { return first_ >= 0 && read_by({0, cells}).end <= inputs_; }

  Taps taps_of(Index phase) const {
    if (!is_transposed_) return {taps, 0, 1, 0, dilation};
    const Index common = std::gcd(phases, dilation), period = phases / common;
    for (Index tap = 0; tap < std::min(period, taps); ++tap) {
      if (tap * dilation - padding_ + shift_of(tap) * phases != phase) continue;
      return {ceil_div(taps - tap, period), tap, period, shift_of(tap) - first_, -dilation / common};
    }
    return {};
  }

  // Drops the taps that read padding at the first of the cells, and ends the cells where that stops being right.
  Taps clip(const Taps& all, Range& own) const {
    const Taps kept = inside(all, own.begin);
    Index end = own.begin + 1;
    if (kept.count == all.count) {
      end = all.count ? (inputs_ - 1 - first_ - std::max(all.offset, all.last_offset())) / step + 1 : own.end;
    } else {
      for (Taps next; end < own.end && (next = inside(all, end), next.count == kept.count && next.first == kept.first);)
        ++end;
    }
    own.end = std::min(own.end, end);
    return kept;
  }

  Index taps, dilation, step, phases, cells, span;

 private:
  // From a cell's own pixel to the one that the tap reads.
  Index shift_of(Index tap) const {
    const Index at = tap * dilation - padding_;
    return !is_transposed_ ? at : at >= 0 ? -(at / phases) : ceil_div(-at, phases);
  }

  Taps inside(Taps some, Index cell) const {
    const auto is_outside = [&](Index offset) {
      return std::uint64_t(cell * step + first_ + offset) >= std::uint64_t(inputs_);
    };
    for (; some.count > 0 && is_outside(some.offset); --some.count)
      some.first += some.step, some.offset += some.offset_step;
    while (some.count > 0 && is_outside(some.last_offset())) --some.count;
    return some;
  }

  bool is_transposed_;
  Index padding_, inputs_, first_;
};

// A depthwise convolution is one group whose outputs each have one input, in their own lane.
struct Geometry {
  Geometry(const Extent& input, const Extent& output, const Axis& rows, const Axis& columns, Index group_count,
           bool is_transposed)
      : down(rows, is_transposed, input.rows, output.rows),
        across(columns, is_transposed, input.columns, output.columns),
        is_depthwise(group_count > 1 && input.channels == group_count && output.channels == group_count),
        images(input.images),
        groups(is_depthwise ? 1 : group_count),
        inputs(input.channels / group_count),
        outputs(output.channels / groups) {}

  Index taps() const { return down.taps * across.taps; }
  Index depth() const { return taps() * inputs; }
  Extent cells() const { return {images, down.cells, across.cells, outputs}; }
  bool stays_inside() const { return down.stays_inside() && across.stays_inside(); }

  Box read_by(const Box& own, Range channels) const {
    return {own.images, down.read_by(own.rows), across.read_by(own.columns), channels};
  }
  Extent read_by(const Extent& own) const {
    return read_by({{0, own.images}, {0, own.rows}, {0, own.columns}}, {0, is_depthwise ? own.channels : inputs})
        .size();
  }
  // From one cell's window to the next, in images of these strides.
  Extent cell_strides(const Extent& stride) const {
    return {stride.images, down.step * stride.rows, across.step * stride.columns, stride.channels};
  }

  Reach down, across;
  bool is_depthwise;
  Index images, groups, inputs, outputs;  // the channels are those of one group
};

}  // namespace pn::PN_ISA
