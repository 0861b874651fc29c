// Winograd's method for 3 x 3 and 5 x 5 filters with no stride: 36 products over the channels for each tile of outputs,
// where the direct method takes 144 or 100. The weights are transformed in every call, so nothing can go stale.
#pragma once

#include <limits>

#include "kernels/conv/direct.h"
#include "kernels/conv/transforms.h"

namespace pn::PN_ISA {

template <class T>
Appetite winograd_appetite(const Geometry& geometry) {
  const Reach &down = geometry.down, &across = geometry.across;
  const bool is_square = down.taps == across.taps && (down.taps == 3 || down.taps == 5);
  if (!is_square || !down.is_plain() || !across.is_plain() || geometry.is_depthwise) {
    return {std::numeric_limits<double>::infinity()};
  }
  const Index unit = kSide + 1 - down.taps, inputs = geometry.inputs, kPointBytes = kPoints * sizeof(T);
  const Index vectors = ceil_div(geometry.outputs, kLanes<T>),
              tiles = ceil_div(down.cells, unit) * ceil_div(across.cells, unit);
  const double per_tile = double(vectors) * (kPoints * 0.58 * double(inputs) + 40 + 18 * double(unit)) +
                          110.0 * double(ceil_div(inputs, kLanes<T>));
  const Index width = std::max(2 * kCacheShare / (inputs * kPointBytes), 64 / kLanes<T> < 4 ? Slabs<T>::kUnit : 64);
  const Index fitting = kCacheShare / ((inputs + std::min(geometry.outputs, width)) * kPointBytes);
  return {per_tile * double(tiles) / double(down.cells * across.cells), unit,
          std::max<Index>(fitting, 24) * unit * unit, width};
}

// A patch's tiles at the 36 points: for each point, a matrix with a row of channels for each tile.
template <class T, int kUnit>
class TiledPatch {
 public:
  TiledPatch(const Extent& largest, Index channels)
      : pitch(pitch_for<T>(channels)),
        plane(pitch_for<T>(round_up(tiles_in(largest) * pitch, 4 * kCacheLine / sizeof(T)))),
        values_(kPoints * plane) {}

  static Index tiles_in(const Extent& size) {
    return size.images * ceil_div(size.rows, kUnit) * ceil_div(size.columns, kUnit);
  }
  static Box in_whole_tiles(Box patch) {
    for (Range* range : {&patch.rows, &patch.columns}) range->end = range->begin + round_up(range->size(), kUnit);
    return patch;
  }
  T* at(Index point) const { return values_.data() + point * plane; }

  template <class Transform>
  void take(const Images<const T>& pixels, const Extent& cells) {
    for_each_row(pixels, cells, [&](Squares<const T> of_pixels, T* points, Index count, Index vectors) {
      transform_squares<Transform, T>(of_pixels, {points, kSide * plane, plane, pitch}, count, vectors);
    });
  }
  template <class Transform>
  void give(const Images<T>& pixels, const Extent& cells) const {
    for_each_row(pixels, cells, [&](Squares<T> of_pixels, T* points, Index count, Index vectors) {
      transform_squares<Transform, T>({points, kSide * plane, plane, pitch}, of_pixels, count, vectors);
    });
  }

  const Index pitch, plane;

 private:
  template <class Value, class Body>
  void for_each_row(const Images<Value>& pixels, const Extent& cells, const Body& body) const {
    const Index count = cells.columns / kUnit, vectors = ceil_div(pixels.size.channels, kLanes<T>);
    const Extent& stride = pixels.stride;
    T* points = values_.data();
    for (Index image = 0; image < cells.images; ++image) {
      for (Index row = 0; row < cells.rows; row += kUnit, points += count * pitch) {
        body({pixels.at(image, row), stride.rows, stride.columns, kUnit * stride.columns}, points, count, vectors);
      }
    }
  }

  Local<T> values_;
};

template <class T, int kTaps>
class Winograd {
  static constexpr int kUnit = kSide + 1 - kTaps;
  static constexpr Index kInputsAtOnce = 2 * kLanes<T>;
  using Tiles = TiledPatch<T, kUnit>;

 public:
  Winograd(const Convolve<T>& job, const Geometry& geometry, const Extent& largest)
      : job_(job),
        geometry_(geometry),
        plane_(pitch_for<T>(round_up(geometry.inputs * packed_width<T>(largest.channels), 4 * kCacheLine / sizeof(T)))),
        stage_(job.input, geometry.read_by(largest), Reading::pixels),
        inputs_(largest, geometry.inputs),
        products_(largest, largest.channels),
        weights_(kPoints * plane_),
        sums_(largest.pixels() * products_.pitch),
        tiles_(Tiles::tiles_in(largest), inputs_.pitch),
        channels_(geometry.inputs, 1),
        weight_steps_(geometry.inputs) {}

  void take_weights(const Slab& slab) {
    outputs_ = slab.outputs.size();
    const EvenPieces panels = panels_of(ceil_div(outputs_, kLanes<T>));
    const Index width = panels.largest() * kLanes<T>;
    panel_stride_ = geometry_.inputs * width;
    fill_steps(weight_steps_.data(), geometry_.inputs, width);
    Filter<const T> filter = job_.filter;
    filter.data = weights_of(filter, geometry_, slab);
    if (job_.is_transposed) {
      filter.data += (kTaps - 1) * (filter.row + filter.column);
      filter.row = -filter.row, filter.column = -filter.column;
    }
    for (Index panel = 0, first = 0; panel < panels.count(); first += panels[panel++] * kLanes<T>) {
      const Index outputs = std::min<Index>(panels[panel] * kLanes<T>, outputs_ - first);
      transform_panel(filter, filter.data + first * filter.output, outputs, weights_.data() + panel * panel_stride_,
                      width);
    }
  }

  void take_input(const Box& patch) {
    const Box whole = Tiles::in_whole_tiles(patch);
    size_ = whole.size();
    inputs_.template take<FromPixels>(stage_.load(geometry_.read_by(whole)), size_);
  }

  Images<T> sum(Index /*row_phase*/, Index /*column_phase*/) {
    Product<T> product{Tiles::tiles_in(size_),
                       ceil_div(outputs_, kLanes<T>),
                       geometry_.inputs,
                       nullptr,
                       tiles_.data(),
                       channels_.data(),
                       nullptr,
                       weight_steps_.data(),
                       nullptr,
                       products_.pitch,
                       panel_stride_};
    for (Index point = 0; point < kPoints; ++point) {
      product.a = inputs_.at(point), product.b = weights_.data() + point * plane_, product.c = products_.at(point);
      multiply(product);
    }
    const Images<T> sums{
        sums_.data(), {size_.images, size_.rows, size_.columns, outputs_}, pixel_strides(size_, products_.pitch)};
    products_.template give<Collect<kUnit, false>>(sums, size_);
    return sums;
  }

 private:
  void transform_panel(const Filter<const T>& filter, const T* weights, Index outputs, T* to, Index width) const {
    const auto transform = [&](const Squares<const T>& from, Index first, Index count) {
      transform_squares<Evaluate<kTaps, true>, T>(from, {to + first * width, kSide * plane_, plane_, width}, count,
                                                  ceil_div(outputs, kLanes<T>));
    };
    if (filter.output == 1 && outputs % kLanes<T> == 0)
      return transform({weights, filter.row, filter.column, filter.input}, 0, geometry_.inputs);
    const Index tap = kInputsAtOnce * width;
    const Local<T> packed(kTaps * kTaps * tap);
    for (Index first = 0; first < geometry_.inputs; first += kInputsAtOnce) {
      const Extent size{kTaps, kTaps, std::min(kInputsAtOnce, geometry_.inputs - first), outputs};
      copy_images<T>({weights + first * filter.input, size, {filter.row, filter.column, filter.input, filter.output}},
                     {packed.data(), size, {kTaps * tap, tap, width, 1}});
      transform({packed.data(), kTaps * tap, tap, width}, first, size.columns);
    }
  }

  const Convolve<T>& job_;
  const Geometry& geometry_;
  Index plane_, outputs_, panel_stride_;
  Stage<T> stage_;
  Tiles inputs_, products_;
  Local<T> weights_, sums_;
  EvenSteps tiles_, channels_;
  Local<Index> weight_steps_;
  Extent size_;
};

// The gradient of the transformed weights is summed over the tiles, and transformed back once at the end.
template <class T, int kTaps>
class WinogradGradient {
  static constexpr int kUnit = kSide + 1 - kTaps;
  using Tiles = TiledPatch<T, kUnit>;

 public:
  WinogradGradient(const FilterGradient<T>& job, const Geometry& geometry, const Extent& largest)
      : geometry_(geometry),
        pitch_(round_up(largest.channels, kLanes<T>)),
        plane_(pitch_for<T>(round_up(geometry.inputs * pitch_, 4 * kCacheLine / sizeof(T)))),
        input_(job.input, geometry.read_by(largest), Reading::pixels),
        gradient_(job.output_gradient, largest, Reading::pixels, job.rows % kUnit == 0 && job.columns % kUnit == 0),
        inputs_(largest, geometry.inputs),
        gradients_(largest, largest.channels),
        sums_(kPoints * plane_),
        total_(geometry.depth() * pitch_),
        channels_(geometry.inputs, 1),
        input_tiles_(Tiles::tiles_in(largest), inputs_.pitch),
        gradient_tiles_(Tiles::tiles_in(largest), gradients_.pitch) {}

  Images<const T> add(const Box& patch, Range inputs, bool is_first) {
    const Box whole = Tiles::in_whole_tiles(patch);
    const Extent size = whole.size();
    inputs_.template take<FromPixels>(
        input_.load(geometry_.read_by(Box{whole.images, whole.rows, whole.columns, inputs})), size);
    const Images<const T> gradient = gradient_.load(whole);
    gradients_.template take<Evaluate<kUnit, false>>(gradient, size);
    Product<T> product{geometry_.inputs,
                       ceil_div(size.channels, kLanes<T>),
                       Tiles::tiles_in(size),
                       nullptr,
                       channels_.data(),
                       input_tiles_.data(),
                       nullptr,
                       gradient_tiles_.data(),
                       nullptr,
                       pitch_,
                       0,
                       !is_first};
    for (Index point = 0; point < kPoints; ++point) {
      product.a = inputs_.at(point), product.b = gradients_.at(point), product.c = sums_.data() + point * plane_;
      multiply(product);
    }
    return gradient;
  }

  Matrix<const T> total(Index outputs) const {
    const Index tap = geometry_.inputs * pitch_;
    transform_squares<Collect<kTaps, true>, T>({sums_.data(), kSide * plane_, plane_, pitch_},
                                               {total_.data(), kTaps * tap, tap, pitch_}, geometry_.inputs,
                                               ceil_div(outputs, kLanes<T>));
    return {total_.data(), pitch_};
  }

 private:
  const Geometry& geometry_;
  Index pitch_, plane_;
  Stage<T> input_, gradient_;
  Tiles inputs_, gradients_;
  Local<T> sums_, total_;
  EvenSteps channels_, input_tiles_, gradient_tiles_;
};

}  // namespace pn::PN_ISA
