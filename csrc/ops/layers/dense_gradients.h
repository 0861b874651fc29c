// The gradients of dense layers' weights and biases, and how threads share them.
#pragma once

#include <span>

#include "base/prefetch.h"
#include "base/small_vector.h"
#include "ops/layers/dense_plan.h"

namespace pn {

// One layer's gradients are sums over the batch. Where the batch is larger than the weights, the sums are made in
// pieces: each thread takes the rows that it already holds, and only the pieces' results cross between cores.
// Otherwise a thread makes the part of the gradient that the optimizer will give it.
template <class T>
class LayerGradient {
 public:
  LayerGradient(const DensePlan<T>& layer, Index rows) : layer_(&layer), rows_(rows) {
    const Index pieces = 2 * ceil_div(rows, 2 * kLongestStretch<T>);
    if (rows >= 64 && rows / pieces * (layer.in + layer.out) >= size()) pieces_ = pieces;
  }

  // A thread that makes a part reads the whole batch's gradient. For a long batch or a wide output, Gemm cuts better.
  bool is_cut_by_gemm(int threads) const {
    return pieces_ == 1 && threads > 1 && layer_->cost(rows_) > 4 * kLeastShare * threads &&
           (rows_ > 512 || layer_->in < 16 * threads || 2 * layer_->in < layer_->out);
  }

  // Returns how many values of room it needs for the pieces that are added up afterwards.
  Index share_between(int parts) {
    teams_ = std::min<Index>(parts, pieces_);
    team_size_ = parts / teams_;
    direct_ = share(pieces_, 0, teams_).end;
    return (pieces_ - direct_) * pitch();
  }
  T* use_room(T* room) { return (partials_ = room) + (pieces_ - direct_) * pitch(); }

  void multiply(int part) const {
    if (part >= teams_ * team_size_) return;
    const DensePlan<T>& layer = *layer_;
    const bool turns = layer.is_gradient_transposed;
    const Index width = turns ? layer.in : layer.out, member = part % team_size_;
    const Range own = share(turns ? layer.out : layer.in, member, team_size_),
                pieces = share(pieces_, part / team_size_, teams_);
    for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
      const Range rows = share(rows_, piece, pieces_);
      const Matrix<const T> x = layer.x.from(rows.begin, 0),
                            sums{layer.sums_gradient + rows.begin * layer.stride, layer.stride};
      const Epilogue<T> epilogue{.accumulate = piece > 0 && piece < direct_};
      if (layer.weights_gradient) {
        T* to = piece < direct_ ? layer.weights_gradient : partial(piece);
        launch(Gemm<T>{own.size(), width, rows.size(), (turns ? sums : x).transposed().from(own.begin, 0),
                       turns ? x : sums, to + own.begin * width, width, epilogue, true});
      }
      if (layer.bias_gradient && member == 0) {
        const T one = 1;
        launch(Gemm<T>{1,
                       layer.out,
                       rows.size(),
                       {&one, 0, 0},
                       sums,
                       piece < direct_ ? layer.bias_gradient : partial(piece) + size(),
                       layer.out,
                       epilogue,
                       true});
      }
    }
  }

  void add_pieces(int part, int parts) const {
    static const Pointwise& plus = pointwise("add").value;
    const auto add = [](T* total, const T* term, Range range) {
      if (total)
        plus(total + range.begin, std::array<const T*, 2>{total + range.begin, term + range.begin}.data(), range.size(),
             {});
    };
    for (Index piece = direct_; piece < pieces_; ++piece) {
      add(layer_->weights_gradient, partial(piece), share(size(), part, parts, 16));
      if (part == 0) add(layer_->bias_gradient, partial(piece) + size(), {0, layer_->out});
    }
  }

 private:
  Index size() const { return layer_->in * layer_->out; }
  Index pitch() const { return round_up(size() + layer_->out, kCacheLine / sizeof(T)); }
  T* partial(Index piece) const { return partials_ + (piece - direct_) * pitch(); }

  const DensePlan<T>* layer_;
  Index rows_, pieces_ = 1;
  Index teams_ = 1, team_size_ = 1;  // a team takes some pieces, and its members parts of each
  Index direct_ = 1;                 // the first team's pieces go straight into the gradient
  T* partials_ = nullptr;
};

template <class T>
void parameter_gradients(std::span<const DensePlan<T>> layers, Index rows) {
  Nanoseconds cost = 0;
  for (const DensePlan<T>& layer : layers) cost += layer.cost(rows);
  const int threads = threads_for(cost);
  SmallVector<LayerGradient<T>, 8> shared;
  for (const DensePlan<T>& layer : layers) {
    const LayerGradient<T> gradient(layer, rows);
    const bool is_apart = gradient.is_cut_by_gemm(threads);
    is_apart ? gradient.multiply(0) : shared.push_back(gradient);
    if (is_apart) cost -= layer.cost(rows);
  }
  const int parts = std::min(threads, threads_for(cost));
  Index room = 0;
  for (LayerGradient<T>& gradient : shared) room += gradient.share_between(parts);
  const Scratch<T> partials(room);
  for (T* free = partials.data(); LayerGradient<T>& gradient : shared) free = gradient.use_room(free);

  const std::span<const LayerGradient<T>> gradients(shared);
  parallel_parts(parts, [=](int part) {
    prefetch(layers), prefetch(gradients);
    for (const LayerGradient<T>& gradient : gradients) gradient.multiply(part);
  });
  if (room == 0) return;
  const int adders = room < 4096 ? 1 : parts;
  parallel_parts(adders, [=](int part) {
    for (const LayerGradient<T>& gradient : gradients) gradient.add_pieces(part, adders);
  });
}

}  // namespace pn
