// The forward and backward passes over a run of dense layers, and how threads share them.
//
// Moving data between cores costs more than small layers' arithmetic. So each thread takes its own rows through all the
// layers whose weights are small beside the batch, with no wait between them. The others are cut the way Gemm chooses.
#pragma once

#include <span>

#include "ops/layers/dense_gradients.h"

namespace pn {

template <class T>
class DensePasses {
 public:
  DensePasses(std::span<const DensePlan<T>> layers, Index rows, bool is_training)
      : layers_(layers), rows_(rows), is_training_(is_training) {}

  void forward() const {
    share_rows(0, count(), false, [*this](int index, Range rows) {
      const DensePlan<T>& layer = layers_[index];
      launch(Gemm<T>{rows.size(),
                     layer.out,
                     layer.in,
                     layer.x.from(rows.begin, 0),
                     layer.weights,
                     layer.sums + rows.begin * layer.stride,
                     layer.stride,
                     {.relu = layer.is_relu, .bias = layer.bias},
                     true,
                     is_spread(layer, rows)});
      if (layer.activation && !layer.is_relu)
        apply(layer, layer.activation.function->value, rows, layer.y, layer.sums, nullptr);
    });
  }

  // From the gradient of the last layer's output, down to layer `first`'s sums, and to the input if that is not null.
  void backward(const T* output_gradient, int first, T* input_gradient) const {
    if (layers_.back().activation) pass_activation(layers_.back(), {0, rows_}, output_gradient);
    share_rows(input_gradient ? 0 : first + 1, count(), true, [*this, input_gradient](int index, Range rows) {
      const DensePlan<T>&layer = layers_[index], *below = index > 0 ? &layers_[index - 1] : nullptr;
      const Index stride = below ? below->stride : layer.in, at = rows.begin * stride;
      launch(Gemm<T>{rows.size(),
                     layer.in,
                     layer.out,
                     {layer.sums_gradient + rows.begin * layer.stride, layer.stride},
                     layer.weights.transposed(),
                     (below ? below->sums_gradient : input_gradient) + at,
                     stride,
                     {.gate = below && below->is_relu ? below->y + at : nullptr},
                     rows_ > kFewRows,
                     is_spread(layer, rows)});
      if (below && below->activation && !below->is_relu) pass_activation(*below, rows, below->sums_gradient);
    });
    parameter_gradients<T>(layers_.subspan(first), rows_);
  }

 private:
  static constexpr Index kFewRows = 4;  // for which Gemm has a method of its own, unless it must suit any batch

  bool is_spread(const DensePlan<T>& layer, Range rows) const {
    return is_training_ && rows.size() == rows_ && layer.in * layer.out >= 1 << 14;
  }
  int count() const { return static_cast<int>(layers_.size()); }

  Nanoseconds cost(int first, int last) const {
    Nanoseconds total = 0;
    for (int index = first; index < last; ++index) total += layers_[index].cost(rows_);
    return total;
  }

  // Cutting by rows makes each thread read all the weights, and in training they come fresh from another core.
  bool is_cut_by_rows(const DensePlan<T>& layer, int threads) const {
    const Index bytes = layer.in * layer.out * Index{sizeof(T)};
    return bytes <= 16 << 10 || layer.in * threads <= 4 * rows_ ||
           (!is_training_ && bytes <= 512 << 10 && rows_ >= 8 * threads);
  }

  // Calls body(layer, rows) for the layers from `first` to before `last`, in order or in reverse, and for all rows.
  template <class Body>
  void share_rows(int first, int last, bool is_reversed, const Body& body) const {
    const int threads = threads_for(cost(first, last));
    const auto at = [=](int place) { return is_reversed ? first + last - 1 - place : place; };
    for (int begin = first, end; begin < last; begin = end) {
      Nanoseconds run_cost = 0;
      Index block = 96;  // rows that go through the run together while they are in cache; enough to pay for packing
      for (end = begin; end < last && is_cut_by_rows(layers_[at(end)], threads); ++end) {
        run_cost += layers_[at(end)].cost(rows_);
        block = std::max({block, 2 * layers_[at(end)].in, 2 * layers_[at(end)].out});
      }
      if (end == begin) {
        body(at(end++), {0, rows_});
        continue;
      }
      parallel_for(rows_, run_cost, [=, layers = layers_](Index top, Index bottom) {
        prefetch(layers);
        const Index blocks = bottom - top < 2 * block ? 1 : (bottom - top) / block;
        for (Index piece = 0; piece < blocks; ++piece) {
          const Range rows = share(bottom - top, piece, blocks, 6);
          for (int place = begin; place < end; ++place) body(at(place), {top + rows.begin, top + rows.end});
        }
      });
    }
  }

  // Runs over the rows' padding too, which nothing reads.
  static void apply(const DensePlan<T>& layer, const Pointwise& function, Range rows, T* out, const T* first,
                    const T* second) {
    parallel_for(rows.size(), function.cost * double(rows.size() * layer.stride), [&](Index begin, Index end) {
      const Index at = (rows.begin + begin) * layer.stride;
      const T* operands[] = {first + at, second ? second + at : nullptr};
      function(out + at, operands, (end - begin) * layer.stride, layer.activation.settings);
    });
  }

  static void pass_activation(const DensePlan<T>& layer, Range rows, const T* y_gradient) {
    apply(layer, layer.activation.function->gradient, rows, layer.sums_gradient, y_gradient, layer.sums);
  }

  std::span<const DensePlan<T>> layers_;
  Index rows_;
  bool is_training_;
};

}  // namespace pn
