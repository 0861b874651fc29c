// How a convolution's output is cut: its pixels into patches, and its channels into slabs.
#pragma once

#include "kernels/conv/geometry.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

constexpr double kCyclesPerNanosecond = 3;
// The share of an L2 cache that one buffer may count on.
constexpr Index kCacheShare = kVectorBytes == 64 ? 256 << 10 : 128 << 10;

// What a method asks of the cutting, and the cycles that it takes for one cell of one group.
struct Appetite {
  double cycles;
  Index area, slab_width;
  Index unit_rows = 1, unit_columns = 1;  // patches are cut on multiples of these
};

// Some output channels of one group, and the input channels that they read.
struct Slab {
  Index group;
  Range inputs, outputs;
};

template <class T>
class Slabs {
 public:
  // Two threads must not write to one cache line, and a narrow slab leaves registers idle.
  static constexpr Index kUnit = std::max<Index>(kCacheLine / sizeof(T), 2 * kLanes<T>);

  Slabs(const Geometry& geometry, Index widest)
      : is_depthwise_(geometry.is_depthwise),
        groups_(geometry.groups),
        inputs_(geometry.inputs),
        outputs_(geometry.outputs),
        cuts_(ceil_div(units(), std::max<Index>(widest / kUnit, 1))) {}

  Index count() const { return groups_ * cuts_; }
  Index widest() const { return std::min(ceil_div(units(), cuts_) * kUnit, outputs_); }
  Slab operator[](Index index) const {
    const Index group = index / cuts_, first = group * outputs_;
    const Range own = share(outputs_, index % cuts_, cuts_, kUnit);
    return {group,
            is_depthwise_ ? own : Range{group * inputs_, (group + 1) * inputs_},
            {first + own.begin, first + own.end}};
  }
  bool cut_finer() { return cuts_ < units() && ++cuts_; }

 private:
  Index units() const { return ceil_div(outputs_, kUnit); }

  bool is_depthwise_;
  Index groups_, inputs_, outputs_, cuts_;
};

// Boxes of about the appetite's area: several images, some rows of one, or part of a few rows.
class Patches {
 public:
  Patches(const Geometry& geometry, const Extent& cells, const Appetite& appetite)
      : cells_(cells),
        unit_rows_(appetite.unit_rows),
        unit_columns_(appetite.unit_columns),
        rows_(ceil_div(cells.rows, unit_rows_)),
        columns_(ceil_div(cells.columns, unit_columns_)) {
    // Neighbours both stage the border between them, so a patch must be larger than that.
    const auto least = [](const Reach& reach, Index unit) {
      return ceil_div(std::max<Index>(2 * ((reach.span - 1) / reach.step), 1), unit);
    };
    const Index units = std::max<Index>(appetite.area / (unit_rows_ * unit_columns_), 1);
    const Index rows = std::min(std::max(units / columns_, least(geometry.down, unit_rows_)), rows_);
    const Index columns = std::max(2 * units / rows, least(geometry.across, unit_columns_));
    image_cuts_ = ceil_div(cells.images, std::max<Index>(units / (rows_ * columns_), 1));
    row_cuts_ = ceil_div(rows_, rows);
    column_cuts_ = ceil_div(columns_, columns);
  }

  Index count() const { return image_cuts_ * row_cuts_ * column_cuts_; }
  // In whole units.
  Extent largest(Index channels) const {
    return {ceil_div(cells_.images, image_cuts_), ceil_div(rows_, row_cuts_) * unit_rows_,
            ceil_div(columns_, column_cuts_) * unit_columns_, channels};
  }
  Box at(Index index, Range channels) const {
    return {share(cells_.images, index / (row_cuts_ * column_cuts_), image_cuts_),
            share(cells_.rows, index / column_cuts_ % row_cuts_, row_cuts_, unit_rows_),
            share(cells_.columns, index % column_cuts_, column_cuts_, unit_columns_), channels};
  }
  bool cut_finer() {
    if (image_cuts_ < cells_.images) return ++image_cuts_;
    if (row_cuts_ < rows_) return ++row_cuts_;
    return column_cuts_ < columns_ && ++column_cuts_;
  }

 private:
  Extent cells_;
  Index unit_rows_, unit_columns_, rows_, columns_, image_cuts_, row_cuts_, column_cuts_;
};

// Cuts until `parts` threads get nearly equal shares of the tasks, of which there are `others` for each piece.
template <class Pieces>
void cut_evenly(Pieces& pieces, Index others, Index parts) {
  while (pieces.count() * others % parts != 0 && pieces.count() * others < 16 * parts && pieces.cut_finer()) {
  }
}

// The filter from a slab's first output on.
template <class T>
Filter<const T> filter_of(Filter<const T> filter, const Geometry& geometry, const Slab& slab) {
  filter.data += slab.group * filter.group + (slab.outputs.begin - slab.group * geometry.outputs) * filter.output;
  return filter;
}

}  // namespace pn::PN_ISA
