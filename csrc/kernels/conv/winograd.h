// Winograd's method, for filters of 3 or 5 taps with no stride: 36 products over the channels for each tile of outputs,
// where the direct method takes 144 or 100. The weights are transformed in every call, so nothing can go stale.
#pragma once

#include <limits>

#include "kernels/conv/direct.h"
#include "kernels/conv/transforms.h"

namespace pn::PN_ISA {

// With dilation, a tile takes every d-th pixel, and d tiles interleave to fill a unit.
template <class T>
struct Tiling : Transforms<T> {
  explicit Tiling(const Geometry& geometry)
      : Transforms<T>(*transforms_for<T>(geometry.down.taps, geometry.across.taps)),
        down(this->rows > 1 ? geometry.down.dilation : 1),
        across(geometry.across.dilation) {}

  Index tiles_in(const Extent& whole) const { return whole.pixels() / (this->rows * this->columns); }
  Box in_whole_units(Box patch) const {
    patch.rows.end = patch.rows.begin + round_up(patch.rows.size(), this->rows * down);
    patch.columns.end = patch.columns.begin + round_up(patch.columns.size(), this->columns * across);
    return patch;
  }

  Index down, across;
};

template <class T>
Appetite winograd_appetite(const Geometry& geometry) {
  const Reach &down = geometry.down, &across = geometry.across;
  if (geometry.is_depthwise || down.step * across.step * down.phases * across.phases > 1 ||
      !transforms_for<T>(down.taps, across.taps)) {
    return {std::numeric_limits<double>::infinity()};
  }
  const Tiling<T> tiling(geometry);
  const Index inputs = geometry.inputs, vectors = ceil_div(geometry.outputs, kLanes<T>),
              tile_area = tiling.rows * tiling.columns;
  const double per_point =
      double(vectors) * (cycles_per_term(vectors) * double(inputs) + 4.6) + 4 * double(ceil_div(inputs, kLanes<T>));
  const double tiles =
      double(tiling.tiles_in(tiling.in_whole_units({{0, 1}, {0, down.cells}, {0, across.cells}}).size()));
  const Index tile_bytes = tiling.points * Index{sizeof(T)},
              width = std::max<Index>(2 * kCacheShare / (inputs * tile_bytes), 64);
  const Index fitting = kCacheShare / ((inputs + std::min(geometry.outputs, width)) * tile_bytes);
  return {per_point * double(tiling.points) * tiles / double(down.cells * across.cells),
          std::max<Index>(fitting, 36) * tile_area, width, tiling.rows * tiling.down, tiling.columns * tiling.across};
}

// Room for a matrix at each point. They are an odd number of cache lines apart, since a transform touches them all.
template <class T>
class Planes {
 public:
  Planes(const Tiling<T>& tiling, Index size)
      : plane(pitch_for<T>(round_up(size, 4 * kCacheLine / sizeof(T)))), values_(tiling.points * plane) {}

  T* data() const { return values_.data(); }
  template <class Value = T>
  Squares<Value> squares(Index first, Index next) const {
    return {data() + first, kSide * plane, plane, next};
  }

  const Index plane;

 private:
  Local<T> values_;
};

// A patch's transformed tiles: at each point, a row of channels for each tile.
template <class T>
class Tiles : public Planes<T> {
 public:
  Tiles(const Tiling<T>& tiling, const Extent& largest, Index channels)
      : Planes<T>(tiling, tiling.tiles_in(largest) * pitch_for<T>(channels)),
        pitch(pitch_for<T>(channels)),
        tiling_(tiling) {}

  void take(typename Transforms<T>::Transform transform, const Images<const T>& pixels, const Extent& cells) {
    for_each_row(pixels, cells, [&](const Squares<const T>& of_pixels, Index first, Index count, Index vectors) {
      transform(of_pixels, this->squares(first, pitch), count, vectors);
    });
  }
  void give(const Images<T>& sums) const {
    for_each_row(sums, sums.size, [&](const Squares<T>& of_pixels, Index first, Index count, Index vectors) {
      tiling_.to_sums(this->template squares<const T>(first, pitch), of_pixels, count, vectors);
    });
  }

  const Index pitch;

 private:
  template <class Value, class Body>
  void for_each_row(const Images<Value>& pixels, const Extent& cells, const Body& body) const {
    const Index down = tiling_.down * pixels.stride.rows, across = tiling_.across * pixels.stride.columns;
    const Index count = cells.columns / (tiling_.columns * tiling_.across),
                vectors = ceil_div(pixels.size.channels, kLanes<T>);
    for (Index image = 0, first = 0; image < cells.images; ++image) {
      for (Index top = 0; top < cells.rows; top += tiling_.rows * tiling_.down) {
        for (Index row = top; row < top + tiling_.down; ++row) {
          for (Index column = 0; column < tiling_.across; ++column, first += count * pitch) {
            body({pixels.at(image, row, column), down, across, tiling_.columns * across}, first, count, vectors);
          }
        }
      }
    }
  }

  const Tiling<T>& tiling_;
};

template <class T>
class Winograd {
 public:
  Winograd(const Convolve<T>& job, const Geometry& geometry, const Extent& largest)
      : job_(job),
        geometry_(geometry),
        tiling_(geometry),
        stage_(job.input, geometry.read_by(largest), Reading::pixels),
        inputs_(tiling_, largest, geometry.inputs),
        products_(tiling_, largest, largest.channels),
        weights_(tiling_, geometry.inputs * packed_width<T>(largest.channels)),
        sums_(largest.pixels() * products_.pitch),
        input_rows_(tiling_.tiles_in(largest), inputs_.pitch),
        product_rows_(tiling_.tiles_in(largest), products_.pitch) {}

  void take_weights(const Slab& slab) {
    const Index outputs = slab.outputs.size();
    const EvenPieces panels = panels_of(ceil_div(outputs, kLanes<T>));
    width_ = panels.largest() * kLanes<T>;
    Filter<const T> filter = filter_of(job_.filter, geometry_, slab);
    if (job_.is_transposed) {
      filter.data += (geometry_.down.taps - 1) * filter.row + (geometry_.across.taps - 1) * filter.column;
      filter.row = -filter.row, filter.column = -filter.column;
    }
    // A few inputs at a time, so that weights which lie along the outputs are read in order.
    constexpr Index kAtOnce = kCacheLine / sizeof(T);
    const Local<T> packed(geometry_.taps() * kAtOnce * width_);
    for (Index input = 0; input < geometry_.inputs; input += kAtOnce) {
      for (Index panel = 0, first = 0; panel < panels.count(); first += panels[panel++] * kLanes<T>) {
        const Extent size{geometry_.down.taps, geometry_.across.taps, std::min(kAtOnce, geometry_.inputs - input),
                          std::min<Index>(panels[panel] * kLanes<T>, outputs - first)};
        Images<const T> from{filter.data + input * filter.input + first * filter.output,
                             size,
                             {filter.row, filter.column, filter.input, filter.output}};
        if (filter.output != 1 || size.channels % kLanes<T> != 0) {
          const Images<T> to{packed.data(), size, pixel_strides(size, width_)};
          copy_images(from, to);
          from = to;
        }
        tiling_.from_weights({from.data, from.stride.images, from.stride.rows, from.stride.columns},
                             weights_.squares((panel * geometry_.inputs + input) * width_, width_), size.columns,
                             panels[panel]);
      }
    }
  }

  void take_input(const Box& patch, Range channels) {
    const Box whole = tiling_.in_whole_units(patch);
    size_ = whole.size();
    inputs_.take(tiling_.from_pixels, stage_.load(geometry_.read_by(whole, channels)), size_);
  }

  void produce(Index /*row_phase*/, Index /*column_phase*/, const Finisher<T>& finisher, const Images<T>& to) {
    size_.channels = to.size.channels;
    multiply<T>({tiling_.tiles_in(size_),
                 round_up(size_.channels, kLanes<T>),
                 terms_of({geometry_.inputs, {1, width_}}),
                 inputs_.data(),
                 input_rows_.data(),
                 weights_.data(),
                 products_.data(),
                 product_rows_.data(),
                 geometry_.inputs * width_,
                 {},
                 tiling_.points,
                 inputs_.plane,
                 weights_.plane,
                 products_.plane});
    const Images<T> sums = size_ == to.size && finisher.works_in(to)
                               ? to
                               : Images<T>{sums_.data(), size_, pixel_strides(size_, products_.pitch)};
    products_.give(sums);
    finisher(sums.data, sums.stride, to);
  }

 private:
  const Convolve<T>& job_;
  const Geometry& geometry_;
  Tiling<T> tiling_;
  Stage<T> stage_;
  Tiles<T> inputs_, products_;
  Planes<T> weights_;
  Local<T> sums_;
  EvenRows input_rows_, product_rows_;
  Index width_;
  Extent size_;
};

// The gradient of the transformed weights is summed over the tiles, and transformed back once at the end.
template <class T>
class WinogradGradient {
 public:
  WinogradGradient(const FilterGradient<T>& job, const Geometry& geometry, const Extent& largest)
      : geometry_(geometry),
        tiling_(geometry),
        pitch_(round_up(largest.channels, kLanes<T>)),
        input_(job.input, geometry.read_by(largest), Reading::pixels),
        gradient_(
            job.output_gradient, largest, Reading::pixels,
            job.rows % (tiling_.rows * tiling_.down) == 0 && job.columns % (tiling_.columns * tiling_.across) == 0),
        inputs_(tiling_, largest, geometry.inputs),
        gradients_(tiling_, largest, largest.channels),
        sums_(tiling_, geometry.inputs * pitch_),
        total_(geometry.depth() * pitch_),
        channels_(geometry.inputs, 1),
        sum_rows_(geometry.inputs, pitch_) {}

  Images<const T> add(const Box& patch, Range inputs, bool is_first) {
    const Box whole = tiling_.in_whole_units(patch);
    const Extent size = whole.size();
    inputs_.take(tiling_.from_pixels, input_.load(geometry_.read_by(whole, inputs)), size);
    const Images<const T> gradient = gradient_.load(whole);
    gradients_.take(tiling_.from_sums_gradient, gradient, size);
    multiply<T>({geometry_.inputs,
                 round_up(size.channels, kLanes<T>),
                 terms_of({tiling_.tiles_in(size), {inputs_.pitch, gradients_.pitch}}),
                 inputs_.data(),
                 channels_.data(),
                 gradients_.data(),
                 sums_.data(),
                 sum_rows_.data(),
                 0,
                 {.accumulate = !is_first},
                 tiling_.points,
                 inputs_.plane,
                 gradients_.plane,
                 sums_.plane});
    return gradient;
  }

  Matrix<const T> total(Index outputs) const {
    const Index tap = geometry_.inputs * pitch_;
    tiling_.to_weights_gradient(sums_.template squares<const T>(0, pitch_),
                                {total_.data(), geometry_.across.taps * tap, tap, pitch_}, geometry_.inputs,
                                ceil_div(outputs, kLanes<T>));
    return {total_.data(), pitch_};
  }

 private:
  const Geometry& geometry_;
  Tiling<T> tiling_;
  Index pitch_;
  Stage<T> input_, gradient_;
  Tiles<T> inputs_, gradients_;
  Planes<T> sums_;
  Local<T> total_;
  EvenRows channels_, sum_rows_;
};

}  // namespace pn::PN_ISA
