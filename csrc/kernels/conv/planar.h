// The direct method for outputs with too few channels to fill a vector: vectors run along the pixels instead.
// Rows are taken end to end, padding included, and a stride splits the input into planes that have none.
#pragma once

#include "kernels/conv/direct.h"
#include "kernels/gemm/pack.h"

namespace pn::PN_ISA {

template <class T>
Appetite planar_appetite(const Geometry& geometry) {
  const Reach &down = geometry.down, &across = geometry.across;
  const Index columns = across.cells + (across.span - 1) / across.step, outputs = geometry.outputs;
  const Index inputs = geometry.inputs * down.step * across.step, vectors = ceil_div(outputs, kLanes<T>);
  const double waste = double(round_up(down.cells * columns, kLanes<T>)) / double(down.cells * across.cells);
  // Each vector of pixels is an unaligned load, which few outputs cannot hide.
  const double products = double(geometry.depth()) * std::max(0.53 * double(outputs), 1.2) / kLanes<T>;
  const double cycles = (products + 5.0 * double(vectors * down.phases * across.phases)) * waste + 0.4 * double(inputs);
  const Index area = kCacheShare / ((inputs + 2 * vectors * kLanes<T>)*Index{sizeof(T)});
  return {cycles, 1, std::max<Index>(area, 128), round_up(outputs, Slabs<T>::kUnit)};
}

template <class T>
class Planar {
 public:
  Planar(const Convolve<T>& job, const Geometry& geometry, const Extent& largest)
      : job_(job),
        geometry_(geometry),
        is_split_(geometry.down.step * geometry.across.step > 1 || job.input.marks),
        columns_(largest.columns + (geometry.across.span - 1) / geometry.across.step),
        plane_(pitch_for<T>((largest.rows + (geometry.down.span - 1) / geometry.down.step) * columns_)),
        length_(pitch_for<T>(largest.rows * columns_)),
        pitch_(round_up(largest.channels, kLanes<T>)),
        stage_(job.input, geometry.read_by(largest), is_split_ ? Reading::scalars : Reading::planes,
               geometry.stays_inside()),
        planes_(is_split_ ? largest.images * image_stride() + kLanes<T> : 0),
        planar_sums_(largest.channels * length_),
        sums_(largest.images * length_ * pitch_),
        outputs_(largest.channels, job.filter.output),
        weight_steps_(geometry.depth()),
        taps_(geometry.depth()) {}

  void take_weights(const Slab& slab) {
    weights_ = weights_of(job_.filter, geometry_, slab);
    channels_ = slab.outputs.size();
  }

  void take_input(const Box& patch) {
    const Images<const T> staged = stage_.load(geometry_.read_by(patch));
    size_ = patch.size();
    input_ = is_split_ ? planes_.data() : staged.data;
    const Index down = geometry_.down.step, across = geometry_.across.step;
    for (Index row = 0; is_split_ && row < std::min(down, geometry_.down.span); ++row) {
      for (Index column = 0; column < std::min(across, geometry_.across.span); ++column) {
        const Images<const T> from = staged.lattice(row, down, column, across);
        copy_images<T>(from,
                       {planes_.data() + plane_of(row, column), from.size, {image_stride(), columns_, 1, plane_}});
      }
    }
  }

  Images<T> sum(Index row_phase, Index column_phase) {
    if (row_phase != row_phase_ || column_phase != column_phase_) take_phase(row_phase, column_phase);
    const Index vectors = ceil_div((size_.rows - 1) * columns_ + size_.columns, kLanes<T>);
    for (Index image = 0; image < size_.images; ++image) {
      multiply<T>({channels_, vectors, depth_, weights_, outputs_.data(), weight_steps_.data(),
                   input_ + image * image_stride(), taps_.data(), planar_sums_.data(), length_});
      interleave(planar_sums_.data(), vectors * kLanes<T>, sums_.data() + image * length_ * pitch_);
    }
    return {sums_.data(), size_, {length_ * pitch_, columns_ * pitch_, pitch_, 1}};
  }

 private:
  Index image_stride() const { return geometry_.down.step * geometry_.across.step * geometry_.inputs * plane_; }
  Index plane_of(Index row, Index column) const {
    return (row * geometry_.across.step + column) * geometry_.inputs * plane_;
  }

  void take_phase(Index row_phase, Index column_phase) {
    const Reach &down = geometry_.down, &across = geometry_.across;
    const Filter<const T>& filter = job_.filter;
    row_phase_ = row_phase, column_phase_ = column_phase, depth_ = 0;
    for_each_tap(geometry_, row_phase, column_phase, [&](Index row, Index column) {
      const Index y = down.offset_of(row), x = across.offset_of(column);
      const Index at = plane_of(y % down.step, x % across.step) + y / down.step * columns_ + x / across.step;
      for (Index input = 0; input < geometry_.inputs; ++input, ++depth_) {
        taps_[depth_] = at + input * plane_;
        weight_steps_[depth_] = row * filter.row + column * filter.column + input * filter.input;
      }
    });
  }

  void interleave(const T* from, Index pixels, T* to) const {
    const Index length = length_, pitch = pitch_;
    for (Index c = 0; c < channels_; c += kLanes<T>) {
      const Index rows = std::min<Index>(kLanes<T>, channels_ - c);
      for (Index pixel = 0; pixel < pixels; pixel += kLanes<T>) {
        transpose_square(from + c * length + pixel, length, to + pixel * pitch + c, pitch, rows, kLanes<T>,
                         AllLanes<T>{}, AllLanes<T>{});
      }
    }
  }

  const Convolve<T>& job_;
  const Geometry& geometry_;
  bool is_split_;
  Index columns_, plane_, length_, pitch_, channels_, depth_, row_phase_ = -1, column_phase_ = -1;
  Stage<T> stage_;
  Local<T> planes_, planar_sums_, sums_;
  EvenSteps outputs_;
  Local<Index> weight_steps_, taps_;
  const T *weights_, *input_;
  Extent size_;
};

}  // namespace pn::PN_ISA
