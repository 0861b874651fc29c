// The direct method, with vectors along the output channels. It serves every geometry.
#pragma once

#include "kernels/conv/layout.h"
#include "kernels/conv/product.h"
#include "kernels/conv/stage.h"

namespace pn::PN_ISA {

template <class T>
Appetite direct_appetite(const Geometry& geometry) {
  const Index depth = geometry.depth(), vectors = ceil_div(geometry.outputs, kLanes<T>), kBytes = sizeof(T);
  const Index width =
      geometry.is_depthwise ? 8 * kLanes<T> : std::max(2 * kCacheShare / (depth * kBytes), 4 * Slabs<T>::kUnit);
  const Index outputs = std::min(vectors * kLanes<T>, width);
  const Index inputs = (geometry.is_depthwise ? outputs : geometry.inputs) * geometry.down.step * geometry.across.step;
  const double per_vector = double(depth) * (vectors == 1 || geometry.is_depthwise ? 0.6 : 0.52) + 3;
  return {per_vector * double(vectors), 1, std::max<Index>(kCacheShare / ((inputs + outputs) * kBytes), 96), width};
}

// Where each step of a phase's sum lies in a staged window. Returns the end of what it wrote.
inline Index* fill_taps(Index* table, const Geometry& geometry, Index row_phase, Index column_phase,
                        const Extent& stride) {
  for_each_tap(geometry, row_phase, column_phase, [&](Index row, Index column) {
    const Index at = geometry.down.offset_of(row) * stride.rows + geometry.across.offset_of(column) * stride.columns;
    for (Index input = 0; input < geometry.inputs; ++input) *table++ = at + input * stride.channels;
  });
  return table;
}

// Copies a slab's weights for one tap into `panels`, each `pitch` wide and `panel_stride` from the last.
template <class T>
void pack_tap(const Filter<const T>& filter, const T* tap, Index inputs, Index outputs, const EvenPieces& panels, T* to,
              Index pitch, Index panel_stride) {
  for (Index panel = 0, first = 0; panel < panels.count(); first += panels[panel++] * kLanes<T>) {
    const Extent size{1, 1, inputs, std::min<Index>(panels[panel] * kLanes<T>, outputs - first)};
    copy_images<T>({tap + first * filter.output, size, {0, 0, filter.input, filter.output}},
                   {to + panel * panel_stride, size, {0, 0, pitch, 1}});
  }
}

// The weights of a slab's first output.
template <class T>
const T* weights_of(const Filter<const T>& filter, const Geometry& geometry, const Slab& slab) {
  return filter.data + slab.group * filter.group + (slab.outputs.begin - slab.group * geometry.outputs) * filter.output;
}

template <class T>
class Direct {
 public:
  Direct(const Convolve<T>& job, const Geometry& geometry, const Extent& largest)
      : job_(job),
        geometry_(geometry),
        depth_(geometry.depth()),
        pitch_(pitch_for<T>(largest.channels)),
        stage_(job.input, geometry.read_by(largest), geometry.is_depthwise ? Reading::pixels : Reading::scalars,
               geometry.stays_inside()),
        packed_(depth_ * packed_width<T>(largest.channels)),
        sums_(largest.pixels() * pitch_),
        cells_(largest.pixels()),
        taps_(depth_),
        weight_steps_(depth_),
        phase_starts_(geometry.down.phases * geometry.across.phases + 1) {
    Index phase = 0, *end = taps_.data();
    phase_starts_[0] = 0;
    for (Index row = 0; row < geometry.down.phases; ++row) {
      for (Index column = 0; column < geometry.across.phases; ++column) {
        end = fill_taps(end, geometry, row, column, stage_.stride());
        phase_starts_[++phase] = end - taps_.data();
      }
    }
  }

  void take_weights(const Slab& slab) {
    vectors_ = ceil_div(slab.outputs.size(), kLanes<T>);
    const EvenPieces panels = geometry_.is_depthwise ? EvenPieces(vectors_, int(vectors_)) : panels_of(vectors_);
    const Index width = panels.largest() * kLanes<T>;
    panel_stride_ = geometry_.is_depthwise ? 0 : depth_ * width;
    fill_steps(weight_steps_.data(), depth_, width);
    const Filter<const T>& filter = job_.filter;
    const T* weights = weights_of(filter, geometry_, slab);
    T* to = packed_.data();
    for (Index phase = 0; phase < geometry_.down.phases * geometry_.across.phases; ++phase) {
      for_each_tap(geometry_, phase / geometry_.across.phases, phase % geometry_.across.phases,
                   [&](Index row, Index column) {
                     pack_tap(filter, weights + row * filter.row + column * filter.column, geometry_.inputs,
                              slab.outputs.size(), panels, to, width, panel_stride_);
                     to += geometry_.inputs * width;
                   });
    }
  }

  void take_input(const Box& patch) {
    input_ = stage_.load(geometry_.read_by(patch)).data;
    if (patch.size() != size_) fill_cells(cells_.data(), size_ = patch.size(), geometry_, stage_.stride());
  }

  Images<T> sum(Index row_phase, Index column_phase) {
    const Index* start = &phase_starts_[row_phase * geometry_.across.phases + column_phase];
    (geometry_.is_depthwise
         ? multiply_lanewise<T>
         : multiply<T>)({size_.pixels(), vectors_, start[1] - start[0], input_, cells_.data(), taps_.data() + start[0],
                         packed_.data(), weight_steps_.data() + start[0], sums_.data(), pitch_, panel_stride_});
    return {sums_.data(), size_, pixel_strides(size_, pitch_)};
  }

 private:
  const Convolve<T>& job_;
  const Geometry& geometry_;
  Index depth_, pitch_, vectors_, panel_stride_;
  Stage<T> stage_;
  Local<T> packed_, sums_;
  Local<Index> cells_, taps_, weight_steps_, phase_starts_;
  const T* input_;
  Extent size_ = {};
};

// The same product with the two tables swapped: a row for each weight, summed over the cells.
template <class T>
class DirectGradient {
 public:
  DirectGradient(const FilterGradient<T>& job, const Geometry& geometry, const Extent& largest)
      : geometry_(geometry),
        pitch_(round_up(largest.channels, kLanes<T>)),
        input_(job.input, geometry.read_by(largest), geometry.is_depthwise ? Reading::pixels : Reading::scalars,
               geometry.stays_inside() && is_compact(job.input)),
        gradient_(job.output_gradient, largest, Reading::pixels, is_compact(job.output_gradient)),
        sums_(geometry.depth() * pitch_),
        taps_(geometry.depth()),
        cells_(largest.pixels()),
        gradient_cells_(largest.pixels()) {
    fill_taps(taps_.data(), geometry, 0, 0, input_.stride());
  }

  // Returns the patch of the output's gradient, in whole vectors.
  Images<const T> add(const Box& patch, Range inputs, bool is_first) {
    const Images<const T> gradient = gradient_.load(patch);
    if (patch.size() != size_) {
      fill_cells(cells_.data(), size_ = patch.size(), geometry_, input_.stride());
      fill_pixels(gradient_cells_.data(), size_, gradient.stride.images, gradient.stride.rows, gradient.stride.columns);
    }
    const T* input = input_.load(geometry_.read_by(Box{patch.images, patch.rows, patch.columns, inputs})).data;
    (geometry_.is_depthwise
         ? multiply_lanewise<T>
         : multiply<T>)({geometry_.depth(), ceil_div(size_.channels, kLanes<T>), size_.pixels(), input, taps_.data(),
                         cells_.data(), gradient.data, gradient_cells_.data(), sums_.data(), pitch_, 0, !is_first});
    return gradient;
  }

  // A row for each tap and input channel.
  Matrix<const T> total(Index /*outputs*/) const { return {sums_.data(), pitch_}; }

 private:
  // The sum steps from pixel to pixel, and distant pixels would crowd into a few cache sets.
  static bool is_compact(const Source<T>& source) { return std::abs(source.values.stride.columns) * sizeof(T) <= 128; }

  const Geometry& geometry_;
  Index pitch_;
  Stage<T> input_, gradient_;
  Local<T> sums_;
  Local<Index> taps_, cells_, gradient_cells_;
  Extent size_ = {};
};

}  // namespace pn::PN_ISA
