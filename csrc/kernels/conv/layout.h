// The geometry of a convolution, and how it is cut into patches and slabs.
#pragma once

#include <algorithm>

#include "kernels/conv/conv.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

// The output along one axis is a row of cells, which all read the input alike, `step` pixels apart. A cell is one
// pixel. In a transposed convolution it is `stride` pixels, its phases, and each tap serves just one of them.
class Reach {
 public:
  Reach(const Axis& axis, bool is_transposed, Index inputs, Index outputs)
      : taps(axis.taps),
        step(is_transposed || outputs == 1 ? 1 : axis.stride),
        axis_(axis),
        is_transposed_(is_transposed) {
    // With a single input the stride is free, and a long one leaves no tap to be multiplied by zeros.
    if (is_transposed && inputs == 1) axis_.stride = std::max(outputs, axis.span());
    phases = is_transposed ? axis_.stride : 1;
    cells = ceil_div(outputs, phases);
    first = std::min(shift_of(0), shift_of(taps - 1));
    span = std::max(shift_of(0), shift_of(taps - 1)) - first + 1;
    stays_inside = first >= 0 && read_by({0, cells}).end <= inputs;
  }

  Index phase_of(Index tap) const {
    return is_transposed_ ? tap * axis_.dilation - axis_.padding + shift_of(tap) * phases : 0;
  }
  // From the first pixel that a cell reads.
  Index offset_of(Index tap) const { return shift_of(tap) - first; }
  Range read_by(Range own) const { return {own.begin * step + first, (own.end - 1) * step + first + span}; }
  bool is_plain() const { return step == 1 && phases == 1 && span == taps; }

  Index taps, step, phases, cells, first, span;
  bool stays_inside;

 private:
  Index shift_of(Index tap) const {
    const Index at = tap * axis_.dilation - axis_.padding;
    return !is_transposed_ ? at : at >= 0 ? -(at / axis_.stride) : ceil_div(-at, axis_.stride);
  }

  Axis axis_;
  bool is_transposed_;
};

// Some output channels of one group, and the input channels that they read.
struct Slab {
  Index group;
  Range inputs, outputs;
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

  Index depth() const { return down.taps * across.taps * inputs; }
  Extent cells() const { return {images, down.cells, across.cells, outputs}; }
  bool stays_inside() const { return down.stays_inside && across.stays_inside; }
  // The input of some cells. Their channels are passed through.
  Box read_by(const Box& own) const {
    return {own.images, down.read_by(own.rows), across.read_by(own.columns), own.channels};
  }
  Extent read_by(const Extent& own) const {
    return read_by(Box{{0, own.images}, {0, own.rows}, {0, own.columns}, {0, is_depthwise ? own.channels : inputs}})
        .size();
  }

  Reach down, across;
  bool is_depthwise;
  Index images, groups, inputs, outputs;  // the channels are those of one group
};

template <class T>
class Slabs {
 public:
  // Two threads must not write to one cache line, and a narrow slab leaves registers idle.
  static constexpr Index kUnit = std::max<Index>(kCacheLine / sizeof(T), 2 * kLanes<T>);

  Slabs(const Geometry& geometry, Index widest)
      : geometry_(geometry), cuts_(ceil_div(units(), std::max<Index>(widest / kUnit, 1))) {}

  Index count() const { return geometry_.groups * cuts_; }
  Index widest() const { return std::min(ceil_div(units(), cuts_) * kUnit, geometry_.outputs); }
  Slab operator[](Index index) const {
    const Index group = index / cuts_, first = group * geometry_.outputs;
    const Range own = share(geometry_.outputs, index % cuts_, cuts_, kUnit);
    const Range inputs{group * geometry_.inputs, (group + 1) * geometry_.inputs};
    return {group, geometry_.is_depthwise ? own : inputs, {first + own.begin, first + own.end}};
  }
  bool cut_finer() { return cuts_ < units() && ++cuts_; }

 private:
  Index units() const { return ceil_div(geometry_.outputs, kUnit); }

  const Geometry& geometry_;
  Index cuts_;
};

// Boxes of about `area` cells: several images, some rows of one, or part of a few rows. Cuts fall on multiples of
// `unit`.
class Patches {
 public:
  Patches(const Geometry& geometry, const Extent& cells, Index unit, Index area)
      : cells_(cells), unit_(unit), rows_(ceil_div(cells.rows, unit)), columns_(ceil_div(cells.columns, unit)) {
    // Neighbours both stage the border between them, so a patch must be larger than that.
    const auto least = [&](const Reach& reach) { return ceil_div(reach.span / reach.step * 2 - 1, unit); };
    const Index units = std::max<Index>(area / (unit * unit), 1);
    const Index rows = std::clamp<Index>(std::max(units / columns_, least(geometry.down)), 1, rows_);
    const Index columns = std::max({2 * units / rows, least(geometry.across), Index{1}});
    image_cuts_ = ceil_div(cells.images, std::max<Index>(units / (rows_ * columns_), 1));
    row_cuts_ = ceil_div(rows_, rows);
    column_cuts_ = ceil_div(columns_, columns);
  }

  Index count() const { return image_cuts_ * row_cuts_ * column_cuts_; }
  // In whole units.
  Extent largest(Index channels) const {
    return {ceil_div(cells_.images, image_cuts_), ceil_div(rows_, row_cuts_) * unit_,
            ceil_div(columns_, column_cuts_) * unit_, channels};
  }
  Box at(Index index, Range channels) const {
    return {share(cells_.images, index / (row_cuts_ * column_cuts_), image_cuts_),
            share(cells_.rows, index / column_cuts_ % row_cuts_, row_cuts_, unit_),
            share(cells_.columns, index % column_cuts_, column_cuts_, unit_), channels};
  }
  bool cut_finer() {
    if (image_cuts_ < cells_.images) return ++image_cuts_;
    if (row_cuts_ < rows_) return ++row_cuts_;
    return column_cuts_ < columns_ && ++column_cuts_;
  }

 private:
  Extent cells_;
  Index unit_, rows_, columns_, image_cuts_, row_cuts_, column_cuts_;
};

// Cuts until `parts` threads get nearly equal shares of the tasks, of which there are `others` for each piece.
template <class Pieces>
void cut_evenly(Pieces& pieces, Index others, Index parts) {
  while (pieces.count() * others % parts != 0 && pieces.count() * others < 8 * parts && pieces.cut_finer()) {
  }
}

// What a method asks of the cutting, and the cycles that it takes for one cell of one group.
struct Appetite {
  double cycles;
  Index unit, area, slab_width;
};

constexpr double kCyclesPerNanosecond = 3;
// The share of an L2 cache that one buffer may count on.
constexpr Index kCacheShare = kVectorBytes == 64 ? 256 << 10 : 128 << 10;

inline void fill_pixels(Index* table, const Extent& size, Index image_stride, Index down, Index across) {
  for (Index image = 0; image < size.images; ++image) {
    for (Index row = 0; row < size.rows; ++row) {
      for (Index column = 0; column < size.columns; ++column)
        *table++ = image * image_stride + row * down + column * across;
    }
  }
}

// table[cell] = where the cell's window starts, in staged images of these strides.
inline void fill_cells(Index* table, const Extent& cells, const Geometry& geometry, const Extent& stride) {
  fill_pixels(table, cells, stride.images, geometry.down.step * stride.rows, geometry.across.step * stride.columns);
}

// Calls body(row, column) for the taps that serve one phase.
template <class Body>
void for_each_tap(const Geometry& geometry, Index row_phase, Index column_phase, const Body& body) {
  for (Index row = 0; row < geometry.down.taps; ++row) {
    if (geometry.down.phase_of(row) != row_phase) continue;
    for (Index column = 0; column < geometry.across.taps; ++column) {
      if (geometry.across.phase_of(column) == column_phase) body(row, column);
    }
  }
}

}  // namespace pn::PN_ISA
