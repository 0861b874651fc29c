// The direct method, with vectors along the output channels. It serves every geometry.
#pragma once

#include "kernels/conv/finisher.h"
#include "kernels/conv/pieces.h"
#include "kernels/conv/product.h"
#include "kernels/conv/stage.h"

namespace pn::PN_ISA {

template <class T>
Appetite direct_appetite(const Geometry& geometry) {
  const Index depth = geometry.depth(), vectors = ceil_div(geometry.outputs, kLanes<T>), kBytes = sizeof(T);
  const Index width = std::max(2 * kCacheShare / (depth * kBytes), 4 * Slabs<T>::kUnit);
  const Index outputs = std::min(vectors * kLanes<T>, width), phases = geometry.down.phases * geometry.across.phases;
  const Index inputs = (geometry.is_depthwise ? outputs : geometry.inputs) * geometry.down.step * geometry.across.step;
  const double per_vector = double(depth) * cycles_per_term(geometry.is_depthwise ? 1 : vectors) + 2.5 * double(phases);
  const Index least_area = geometry.is_depthwise ? 48 : 192;  // enough to pay for streaming the weights
  return {per_vector * double(vectors), std::max(kCacheShare / ((inputs + outputs) * kBytes), least_area), width};
}

inline Reading reading_of(const Geometry& geometry) {
  return geometry.is_depthwise ? Reading::pixels : Reading::scalars;
}

template <class T>
class Direct {
 public:
  Direct(const Convolve<T>& job, const Geometry& geometry, const Extent& largest)
      : job_(job),
        geometry_(geometry),
        clips_(geometry.inputs * ceil_div(geometry.outputs, kLanes<T>) >= (geometry.is_depthwise ? 4 : 16)),
        pitch_(pitch_for<T>(largest.channels)),
        stage_(job.input, geometry.read_by(largest), reading_of(geometry), clips_ || geometry.stays_inside()),
        packed_(geometry.depth() * packed_width<T>(largest.channels)),
        sums_(largest.pixels() * pitch_),
        windows_(largest.pixels()),
        places_(largest.pixels()),
        starts_(geometry.taps()) {}

  void take_weights(const Slab& slab) {
    const Index outputs = slab.outputs.size(), vectors = ceil_div(outputs, kLanes<T>);
    const Filter<const T> filter = filter_of(job_.filter, geometry_, slab);
    weights_ = filter, panel_stride_ = 0;
    if (outputs >= kLanes<T> && !needs_packing()) return;
    const EvenPieces panels = geometry_.is_depthwise ? EvenPieces(vectors, int(vectors)) : panels_of(vectors);
    Extent size{geometry_.down.taps, geometry_.across.taps, geometry_.inputs};
    const Extent stride = pixel_strides(size, panels.largest() * kLanes<T>);
    weights_ = {packed_.data(), stride.images, stride.rows, stride.columns};
    if (!geometry_.is_depthwise) panel_stride_ = size.images * stride.images;
    for (Index panel = 0, first = 0; panel < panels.count(); first += panels[panel++] * kLanes<T>) {
      size.channels = std::min<Index>(panels[panel] * kLanes<T>, outputs - first);
      copy_images<T>(
          {filter.data + first * filter.output, size, {filter.row, filter.column, filter.input, filter.output}},
          {packed_.data() + panel * panel_stride_, size, stride});
    }
  }

  void take_input(const Box& patch, Range channels) {
    patch_ = patch;
    input_ = stage_.load(geometry_.read_by(patch, channels)).data;
  }

  void produce(Index row_phase, Index column_phase, const Finisher<T>& finisher, const Images<T>& to) {
    const Extent size = finisher.sums_for(to);
    const bool is_in_tile = finisher.fits_in_tile() && size.channels >= kLanes<T>,
               is_in_place = is_in_tile || finisher.works_in(to);
    const Images<T> sums = is_in_place ? to : Images<T>{sums_.data(), size, pixel_strides(size, pitch_)};
    // Cells along a border leave out the taps that would read padding.
    const Taps all_down = geometry_.down.taps_of(row_phase), all_across = geometry_.across.taps_of(column_phase);
    const Range rows{patch_.rows.begin, patch_.rows.begin + size.rows},
        columns{patch_.columns.begin, patch_.columns.begin + size.columns};
    for (Range own_rows = rows; own_rows.size() > 0; own_rows = {own_rows.end, rows.end}) {
      const Taps down = clips_ ? geometry_.down.clip(all_down, own_rows) : all_down;
      for (Range own_columns = columns; own_columns.size() > 0; own_columns = {own_columns.end, columns.end}) {
        const Taps across = clips_ ? geometry_.across.clip(all_across, own_columns) : all_across;
        sum_cells(own_rows, own_columns, down, across, sums, is_in_tile ? finisher.epilogue() : Epilogue<T>{});
      }
    }
    if (!is_in_tile) finisher(sums.data, sums.stride, to);
  }

 private:
  // A few cells are quicker to sum from the weights as they lie, unless those are too far apart to stream.
  bool needs_packing() const {
    const Index cells = geometry_.cells().pixels();
    const bool is_near = std::abs(job_.filter.input) * Index{sizeof(T)} <= 6 * kCacheLine;
    return job_.filter.output != 1 || cells > (is_near ? 256 : kTileRows);
  }

  void sum_cells(Range rows, Range columns, const Taps& down, const Taps& across, const Images<T>& sums,
                 const Epilogue<T>& epilogue) {
    const Extent &pixel = stage_.stride(), cell = geometry_.cell_strides(pixel),
                 size{sums.size.images, rows.size(), columns.size(), 1};
    if (size != listed_size_ || sums.stride != listed_stride_) {
      fill_offsets(windows_.data(), listed_size_ = size, cell);
      fill_offsets(places_.data(), size, listed_stride_ = sums.stride);
    }
    const Index row = rows.begin - patch_.rows.begin, column = columns.begin - patch_.columns.begin;
    const Offsets start{
        row * cell.rows + down.offset * pixel.rows + column * cell.columns + across.offset * pixel.columns,
        down.first * weights_.row + across.first * weights_.column};
    const Terms terms = terms_of(start, {down.count, {down.offset_step * pixel.rows, down.step * weights_.row}},
                                 {across.count, {across.offset_step * pixel.columns, across.step * weights_.column}},
                                 {geometry_.inputs, {pixel.channels, weights_.input}}, starts_.data());
    (geometry_.is_depthwise
         ? multiply_lanewise<T>
         : multiply<T>)({size.pixels(), sums.size.channels, terms, input_, windows_.data(), weights_.data,
                         sums.at(0, row, column), places_.data(), panel_stride_, epilogue});
  }

  const Convolve<T>& job_;
  const Geometry& geometry_;
  bool clips_;  // which costs a product for each kind of border, and so needs enough work in a tap
  Index pitch_, panel_stride_;
  Filter<const T> weights_;
  Stage<T> stage_;
  Local<T> packed_, sums_;
  Local<Index> windows_, places_;  // of the cells, in the input and in the sums
  Local<Offsets> starts_;
  Extent listed_size_ = {}, listed_stride_ = {};
  Box patch_;
  const T* input_;
};

// The same product with rows and terms swapped: a row for each weight, summed over the cells.
template <class T>
class DirectGradient {
 public:
  DirectGradient(const FilterGradient<T>& job, const Geometry& geometry, const Extent& largest)
      : geometry_(geometry),
        pitch_(round_up(largest.channels, kLanes<T>)),
        block_(block_of(geometry)),
        input_(job.input, staged(geometry.read_by(largest)), reading_of(geometry),
               geometry.stays_inside() && is_compact(job.input)),
        gradient_(job.output_gradient, largest, Reading::pixels, is_compact(job.output_gradient)),
        sums_(geometry.depth() * pitch_),
        weights_(geometry.taps() * block_),
        places_(geometry.taps() * block_),
        starts_(largest.images * largest.rows) {}

  // Returns the patch of the output's gradient, in whole vectors.
  Images<const T> add(const Box& patch, Range inputs, bool is_first) {
    const Images<const T> gradient = gradient_.load(patch);
    const Extent &size = gradient.size, cell = geometry_.cell_strides(input_.stride());
    const Terms terms = terms_of({}, {size.images, {cell.images, gradient.stride.images}},
                                 {size.rows, {cell.rows, gradient.stride.rows}},
                                 {size.columns, {cell.columns, gradient.stride.columns}}, starts_.data());
    for (Index first = 0; first < geometry_.inputs; first += block_) {
      const Index count = std::min(block_, geometry_.inputs - first);
      if (count != listed_count_) list_weights(listed_count_ = count);
      const Range channels =
          geometry_.is_depthwise ? inputs : Range{inputs.begin + first, inputs.begin + first + count};
      (geometry_.is_depthwise ? multiply_lanewise<T>
                              : multiply<T>)({geometry_.taps() * count,
                                              round_up(size.channels, kLanes<T>),
                                              terms,
                                              input_.load(geometry_.read_by(patch, channels)).data,
                                              weights_.data(),
                                              gradient.data,
                                              sums_.data() + first * pitch_,
                                              places_.data(),
                                              0,
                                              {.accumulate = !is_first}});
    }
    return gradient;
  }

  // A row for each tap and input channel.
  Matrix<const T> total(Index /*outputs*/) const { return {sums_.data(), pitch_}; }

 private:
  // The sum steps from pixel to pixel, and distant pixels would crowd into a few cache sets.
  static bool is_compact(const Source<T>& source) {
    const Index bytes = std::abs(source.values.stride.columns) * Index{sizeof(T)};
    return bytes % (4 * kCacheLine) != 0;
  }
  // How many input channels are staged at once.
  static Index block_of(const Geometry& geometry) {
    constexpr Index kUnit = 48;  // whole strips, and whole cache lines
    const Index most = geometry.down.step * geometry.across.step > 1 ? 2 * kUnit : 3 * kUnit;
    return geometry.inputs <= most ? geometry.inputs : most;
  }
  Extent staged(Extent size) const {
    if (!geometry_.is_depthwise) size.channels = block_;
    return size;
  }

  void list_weights(Index inputs) {
    const Extent &pixel = input_.stride(), size{1, geometry_.down.taps, geometry_.across.taps, inputs};
    const Index tap = geometry_.inputs * pitch_;
    fill_offsets(weights_.data(), size,
                 {0, geometry_.down.dilation * pixel.rows, geometry_.across.dilation * pixel.columns, pixel.channels});
    fill_offsets(places_.data(), size, {0, size.columns * tap, tap, pitch_});
  }

  const Geometry& geometry_;
  Index pitch_, block_, listed_count_ = 0;
  Stage<T> input_, gradient_;
  Local<T> sums_;
  Local<Index> weights_, places_;  // of the weights, in a window of the input and in the sums
  Local<Offsets> starts_;
};

}  // namespace pn::PN_ISA
