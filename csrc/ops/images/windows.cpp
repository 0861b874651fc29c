#include "ops/images/windows.h"

#include "array/copy.h"
#include "ops/images/images.h"
#include "ops/long_sums.h"
#include "ops/operands.h"

namespace pn {
namespace {

// A band as the kernels read it, or its transpose: for each input, the outputs that read it.
template <class T>
class Table {
 public:
  Table(const Band& band, bool is_transposed) : weights_(band.weights.begin(), band.weights.end()) {
    const bool shares_weights = band.weights.size() == band.spans.size();
    if (!is_transposed) {
      dilation_ = band.dilation, weight_step_ = !shares_weights;
      windows_.reserve(band.spans.size());
      for (const Band::Span& span : band.spans)
        windows_.push_back({span.first, span.count, &weights_[span.first_weight]});
      return;
    }
    windows_.assign(band.inputs, {0, 0, weights_.data()});
    for (Index output = 0; const Band::Span& span : band.spans) {
      for (Index tap = 0; tap < span.count; ++tap) {
        Window<T>& window = windows_[span.first + tap * band.dilation];
        if (window.count == 0) window = {output, 0, &weights_[span.first_weight]};
        window.count = output + 1 - window.first;
      }
      ++output;
    }
    if (!shares_weights) transpose_weights(band);
  }

  operator Windows<T>() const { return {windows_.data(), dilation_, weight_step_}; }

 private:
  void transpose_weights(const Band& band) {
    Index count = 0;
    for (const Window<T>& window : windows_) count += window.count;
    weights_.assign(count, 0);
    T* to = weights_.data();
    for (Index input = 0; Window<T>& window : windows_) {
      window.weights = to;
      for (const Band::Span& span : std::span(band.spans).subspan(window.first, window.count)) {
        const Index tap = input - span.first;
        *to++ = tap >= 0 && tap < span.count ? T(band.weights[span.first_weight + tap]) : 0;
      }
      ++input;
    }
  }

  std::vector<T> weights_;
  std::vector<Window<T>> windows_;
  Index dilation_ = 1, weight_step_ = 1;
};

// Launches a Job from `input` to a new array: forwards through the bands, or backwards.
template <template <class> class Job, class T>
Array slide(const Array& input, const Bands& bands, bool is_backward, const auto&... more) {
  const int dims = static_cast<int>(bands.size());
  const Array from = channels_last(input, dims);
  Shape shape = from.shape();
  for (int axis = shape.rank() - dims; const Band& band : bands)
    shape[axis++] = is_backward ? band.inputs : Index(band.spans.size());
  Array to = empty_channels_last(shape, dims, from.dtype());
  Band one_row(1);
  one_row.add(0, 1);
  const Table<T> down(dims == 2 ? bands[0] : one_row, is_backward), across(bands.back(), is_backward);
  launch(Job<T>{{images_of<const T>(from, dims), down, across, images_of<T>(to, dims)}, more...});
  return to;
}

Array sum_windows(const Array& input, const Bands& bands, bool is_backward) {
  Index terms = 0;
  for (const Band& band : bands) {
    const Index taps = band.spans[band.spans.size() / 2].count;
    terms = std::max(terms, is_backward ? taps * std::ssize(band.spans) / band.inputs : taps);
  }
  const Array values = converted(input, summing_dtype(input.dtype(), terms));
  return converted(
      with_float(values.dtype(), [&]<class T>() { return slide<WeightedSums, T>(values, bands, is_backward); }),
      input.dtype());
}

template <class T>
Array widened(const Array& places) {
  Array result = Array::empty(places.shape(), DType::int64).view(places.shape(), places.strides());
  std::copy_n(places.data<Place<T>>(), places.size(), result.data<Index>());
  return result;
}

}  // namespace

void Band::add(Index first, Index count, double weight) {
  spans.push_back({first, count, Index(weights.size())});
  weights.push_back(weight);
}

void Band::add_weighted(Index first, std::span<const double> taps) {
  // A weight of 0 would turn a neighbour's infinity into NaN.
  for (; taps.size() > 1 && taps.front() == 0; taps = taps.subspan(1)) ++first;
  while (taps.size() > 1 && taps.back() == 0) taps = taps.first(taps.size() - 1);
  const auto inside = [&](Index input) { return std::clamp<Index>(input, 0, inputs - 1); };
  const Span span{inside(first), inside(first + Index(taps.size()) - 1) - inside(first) + 1, Index(weights.size())};
  spans.push_back(span);
  weights.resize(span.first_weight + span.count);
  for (const double weight : taps) weights[span.first_weight + inside(first++) - span.first] += weight;
}

Shape resized_shape(const char* op, const Shape& input, const Shape& sizes) {
  Shape shape = input;
  for (int axis = checked_channel_axis(op, input, sizes.rank()); const Index size : sizes) {
    if (input[++axis] == 0) fail(op, ": the input of shape ", input, " has no pixels");
    shape[axis] = size;
  }
  checked_product(shape);
  // Listing very many windows takes long, so find out first whether the list and the result would fit in memory.
  constexpr Index kManyWindows = 1 << 20, kBytesEach = 64;
  if (const Index windows = std::ranges::max(sizes); windows > kManyWindows) {
    Array::empty({windows, kBytesEach}, DType::uint8);
    Array::empty(shape, DType::float32);
  }
  return shape;
}

Tensor weighted_sums(const Op& op, const Tensor& input, Bands bands) {
  const Tensor x = as_float(input);
  Array y = sum_windows(x.array(), bands, false);
  return record(op, std::move(y), {x}, [bands = std::move(bands)](Backward& pass) {
    pass.give(0, sum_windows(pass.gradient().array(), bands, true));
  });
}

Tensor window_maxima(const Op& op, const Tensor& input, Bands bands, Array* places) {
  const Tensor x = as_float(input);
  const int dims = static_cast<int>(bands.size());
  return with_float(x.dtype(), [&]<class T>() {
    Array winners;  // of integers as wide as T
    if (places || needs_gradient({x})) {
      if (x.shape().product(x.rank() - dims, x.rank()) > std::numeric_limits<Place<T>>::max()) {
        fail(op.name, ": one float32 image may have at most 2**31 pixels, got shape ", x.shape());
      }
      Shape shape = x.shape();
      for (int axis = x.rank() - dims; const Band& band : bands) shape[axis++] = Index(band.spans.size());
      winners = empty_channels_last(shape, dims, x.dtype());
    }
    Array y = slide<WindowMaxima, T>(x.array(), bands, false, winners.data<Place<T>>());
    if (places) *places = widened<T>(winners);
    return record(op, std::move(y), {x}, [bands = std::move(bands), winners](Backward& pass) {
      pass.give(0, slide<SumsByPlace, T>(pass.gradient().array(), bands, true, winners.data<Place<T>>()));
    });
  });
}

}  // namespace pn
