// The forward and backward passes over a run of dense layers, and how threads share them.
//
// Moving data between cores costs more than small layers' arithmetic. So each thread takes its own rows through all the
// layers whose weights are small beside the batch, with no wait between them. The others are cut the way Gemm chooses.
#pragma once

#include <span>

#include "kernels/gemm/gemm.h"
#include "ops/activation.h"

namespace pn {

// A layer's part in one call. Its outputs and their gradients all have rows that are `stride` apart.
template <class T>
struct DensePlan {
  Index in, out, stride;
  Activation activation;
  bool is_relu;
  Matrix<const T> x, weights;  // (rows, in) and (in, out)
  const T* bias;
  T *sums, *y;  // before and after the activation. The same, unless its gradient reads the first

  // For the backward pass. Null where they are not wanted.
  T *sums_gradient, *weights_gradient, *bias_gradient;
  bool is_gradient_transposed;  // (out, in)

  Nanoseconds cost(Index rows) const {
    return gemm_cost<T>(rows, out, in) +
           (activation && !is_relu ? activation.function->value.cost * double(rows * out) : 0);
  }
};

template <class T>
class DensePasses {
 public:
  DensePasses(std::span<const DensePlan<T>> layers, Index rows, bool is_training)
      : layers_(layers), rows_(rows), is_training_(is_training) {}

  void forward() const {
    share_rows(0, count(), false, [layers = layers_](int index, Range rows) {
      const DensePlan<T>& layer = layers[index];
      launch(Gemm<T>{rows.size(),
                     layer.out,
                     layer.in,
                     layer.x.from(rows.begin, 0),
                     layer.weights,
                     layer.sums + rows.begin * layer.stride,
                     layer.stride,
                     {.relu = layer.is_relu, .bias = layer.bias},
                     true});
      if (layer.activation && !layer.is_relu)
        apply(layer, layer.activation.function->value, rows, layer.y, layer.sums, nullptr);
    });
  }

  // From the gradient of the last layer's output, down to layer `first`'s sums, and to the input if that is not null.
  void backward(const T* output_gradient, int first, T* input_gradient) const {
    if (layers_.back().activation) pass_activation(layers_.back(), {0, rows_}, output_gradient);
    share_rows(input_gradient ? 0 : first + 1, count(), true,
               [layers = layers_, input_gradient](int index, Range rows) {
                 const DensePlan<T>&layer = layers[index], *below = index > 0 ? &layers[index - 1] : nullptr;
                 const Index stride = below ? below->stride : layer.in, at = rows.begin * stride;
                 launch(Gemm<T>{rows.size(),
                                layer.in,
                                layer.out,
                                {layer.sums_gradient + rows.begin * layer.stride, layer.stride},
                                layer.weights.transposed(),
                                (below ? below->sums_gradient : input_gradient) + at,
                                stride,
                                {.gate = below && below->is_relu ? below->y + at : nullptr},
                                true});
                 if (below && below->activation && !below->is_relu) pass_activation(*below, rows, below->sums_gradient);
               });
    parameter_gradients(first);
  }

 private:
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

  // A thread makes the part of each gradient that the optimizer will give it.
  void parameter_gradients(int first) const {
    const int threads = threads_for(cost(first, count()));
    // Here each thread reads the whole batch's gradient. For a long batch or a wide output, Gemm finds a better cut.
    const auto is_cut_by_gemm = [threads, rows = rows_](const DensePlan<T>& layer) {
      return threads > 1 && layer.cost(rows) > 4 * kLeastShare * threads &&
             (rows > 512 || layer.in < 16 * threads || 2 * layer.in < layer.out);
    };
    Nanoseconds rest = 0;
    for (const DensePlan<T>& layer : layers_.subspan(first)) {
      is_cut_by_gemm(layer) ? parameter_gradient(layer, rows_, 0, 1) : void(rest += layer.cost(rows_));
    }
    const int parts = threads_for(rest);
    parallel_parts(parts, [=, layers = layers_.subspan(first), rows = rows_](int part) {
      prefetch(layers);
      for (const DensePlan<T>& layer : layers) {
        if (!is_cut_by_gemm(layer)) parameter_gradient(layer, rows, part, parts);
      }
    });
  }

  static void parameter_gradient(const DensePlan<T>& layer, Index rows, int part, int parts) {
    const Matrix<const T> sums{layer.sums_gradient, layer.stride};
    if (layer.weights_gradient) {
      const bool turns = layer.is_gradient_transposed;
      const Index width = turns ? layer.in : layer.out;
      const Range own = share(turns ? layer.out : layer.in, part, parts);
      launch(Gemm<T>{own.size(),
                     width,
                     rows,
                     (turns ? sums : layer.x).transposed().from(own.begin, 0),
                     turns ? layer.x : sums,
                     layer.weights_gradient + own.begin * width,
                     width,
                     {},
                     true});
    }
    if (layer.bias_gradient && part == 0) {
      const T one = 1;
      launch(Gemm<T>{1, layer.out, rows, {&one, 0, 0}, sums, layer.bias_gradient, layer.out});
    }
  }

  std::span<const DensePlan<T>> layers_;
  Index rows_;
  bool is_training_;
};

}  // namespace pn
