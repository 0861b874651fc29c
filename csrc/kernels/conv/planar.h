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
  const double products = double(geometry.depth()) * std::max(cycles_per_term(2) * double(outputs), 1.2) / kLanes<T>;
  const double cycles = (products + 5.0 * double(vectors * down.phases * across.phases)) * waste + 0.4 * double(inputs);
  const Index area = kCacheShare / ((inputs + 2 * vectors * kLanes<T>)*Index{sizeof(T)});
  return {cycles, std::max<Index>(area, 128), round_up(outputs, Slabs<T>::kUnit)};
}

template <int kFirst>
constexpr int every_other(int lane) {
  return 2 * lane + kFirst;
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
        planar_sums_(largest.channels * length_ + 2 * kLanes<T>),
        pooled_(job.finish.pools ? largest.channels * length_ + kLanes<T> : 0),
        sums_(length_ * pitch_),
        outputs_(largest.channels, job.filter.output),
        sum_rows_(largest.channels, length_),
        starts_(geometry.taps()) {}

  void take_weights(const Slab& slab) {
    weights_ = filter_of(job_.filter, geometry_, slab).data;
    channels_ = slab.outputs.size();
  }

  void take_input(const Box& patch, Range channels) {
    const Images<const T> staged = stage_.load(geometry_.read_by(patch, channels));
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

  void produce(Index row_phase, Index column_phase, const Finisher<T>& finisher, const Images<T>& to) {
    const Terms terms = terms_for(geometry_.down.taps_of(row_phase), geometry_.across.taps_of(column_phase));
    const Index pixels = round_up((size_.rows - 1) * columns_ + size_.columns, kLanes<T>);
    for (Index image = 0; image < size_.images; ++image) {
      multiply<T>({channels_, pixels, terms, weights_, outputs_.data(), input_ + image * image_stride(),
                   planar_sums_.data(), sum_rows_.data()});
      const Images<T> own = to.part({{image, image + 1}, {0, to.size.rows}, {0, to.size.columns}, {0, channels_}});
      const bool pools = finisher.may_pool_first();
      if (pools) finisher.activate_planes({planar_sums_.data(), length_}, channels_, pixels), pool(own.size);
      interleave(pools ? pooled_.data() : planar_sums_.data(), pools ? own.size.pixels() : pixels, sums_.data());
      finisher(sums_.data(), {0, (pools ? own.size.columns : columns_) * pitch_, pitch_, 1}, own, pools);
    }
  }

 private:
  Index image_stride() const { return geometry_.down.step * geometry_.across.step * geometry_.inputs * plane_; }
  Index plane_of(Index row, Index column) const {
    return (row * geometry_.across.step + column) * geometry_.inputs * plane_;
  }

  Terms terms_for(const Taps& down, const Taps& across) const {
    const Filter<const T>& filter = job_.filter;
    const Index down_step = geometry_.down.step, across_step = geometry_.across.step;
    const Loop inputs{geometry_.inputs, {filter.input, plane_}};
    if (down_step * across_step == 1) {
      return terms_of({down.first * filter.row + across.first * filter.column, down.offset * columns_ + across.offset},
                      {down.count, {down.step * filter.row, down.offset_step * columns_}},
                      {across.count, {across.step * filter.column, across.offset_step}}, inputs, starts_.data());
    }
    for (Index row = 0; row < down.count; ++row) {
      for (Index column = 0; column < across.count; ++column) {
        const Index y = row * down.offset_step, x = column * across.offset_step;
        starts_[row * across.count + column] = {
            row * filter.row + column * filter.column,
            plane_of(y % down_step, x % across_step) + y / down_step * columns_ + x / across_step};
      }
    }
    return {starts_.data(), down.count * across.count, inputs};
  }

  // Leaves a quarter as much to interleave. What a row writes past its end, the next one overwrites.
  void pool(const Extent size) const {
    const auto larger = [](Vec<T> a, Vec<T> b) PN_LAMBDA_INLINE { return b != b ? b : at_least(a, b); };
    const Index down = columns_, length = length_;
    const T* from = planar_sums_.data();
    T* to = pooled_.data();
    for (Index c = 0; c < size.channels; ++c, from += length, to += length) {
      for (Index row = 0; row < size.rows; ++row) {
        for (Index column = 0; column < size.columns; column += kLanes<T>) {
          const T* corner = from + 2 * (row * down + column);
          const Vec<T> left = larger(load(corner), load(corner + down));
          const Vec<T> right = larger(load(corner + kLanes<T>), load(corner + down + kLanes<T>));
          store(to + row * size.columns + column,
                larger(shuffle<every_other<0>>(left, right), shuffle<every_other<1>>(left, right)));
        }
      }
    }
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
  Index columns_, plane_, length_, pitch_, channels_;
  Stage<T> stage_;
  Local<T> planes_, planar_sums_, pooled_, sums_;
  EvenRows outputs_, sum_rows_;
  Local<Offsets> starts_;
  const T *weights_, *input_;
  Extent size_;
};

}  // namespace pn::PN_ISA
