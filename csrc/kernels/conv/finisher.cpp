#include "kernels/conv/finisher.h"

#include <algorithm>
#include <limits>

#include "kernels/conv/stage.h"

namespace pn::PN_ISA {
namespace {

enum class Pooling { none, plain, marked };

// Stores whole vectors, of which the last may overlap the one before; a lone one runs on past the channels.
// `to` and `marks` have the same strides. They may lie in the sums if nothing overlaps.
template <class T, bool kIsAffine, Pooling kPooling>
void finish(const Images<T> sums, const T* numbers, Index pitch, bool relu, const Images<T> to, T* marks) {
  using V = Vec<T>;
  constexpr Index kSide = kPooling == Pooling::none ? 1 : 2;
  const V floor = splat(relu ? T{} : -std::numeric_limits<T>::infinity());
  const Index down = sums.stride.rows, across = sums.stride.columns,
              last = std::max<Index>(to.size.channels - kLanes<T>, 0);
  for (Index image = 0; image < to.size.images; ++image) {
    for (Index row = 0; row < to.size.rows; ++row) {
      const T* from = sums.at(image, row * kSide);
      T* pixel = to.at(image, row);
      for (Index column = 0; column < to.size.columns; ++column, from += kSide * across, pixel += to.stride.columns) {
        for (Index next = 0; next < to.size.channels; next += kLanes<T>) {
          const Index c = std::min(next, last);
          const auto value = [&](Index at) PN_LAMBDA_INLINE {
            const V x = load(from + at + c) + load(numbers + c);
            if constexpr (!kIsAffine) return x;
            return fma(x - load(numbers + pitch + c), load(numbers + 2 * pitch + c), load(numbers + 3 * pitch + c));
          };
          V best = value(0), mark{};
          unroll<kSide * kSide - 1>([&](auto i) PN_LAMBDA_INLINE {
            const V x = value((i + 1) / 2 * down + (i + 1) % 2 * across);
            const auto wins = (x > best) | (x != x);
            best = wins ? x : best;
            mark = wins ? splat(T(i + 1)) : mark;
          });
          if constexpr (kPooling == Pooling::marked) {
            store(marks + (pixel - to.data) + c, relu ? (best <= 0 ? splat(T{-1}) : mark) : mark);
          }
          store(pixel + c, at_least(best, floor));
        }
      }
    }
  }
}

template <class T>
auto finish_for(const Finish<T>& steps) {
  const auto choose = [&]<bool kIsAffine>() {
    return !steps.pools  ? finish<T, kIsAffine, Pooling::none>
           : steps.marks ? finish<T, kIsAffine, Pooling::marked>
                         : finish<T, kIsAffine, Pooling::plain>;
  };
  return steps.affine.scale ? choose.template operator()<true>() : choose.template operator()<false>();
}

}  // namespace

template <class T>
Finisher<T>::Finisher(const Convolve<T>& job, Index most_channels)
    : job_(job), pitch_(round_up(most_channels, kLanes<T>)), numbers_(5 * pitch_) {
  std::fill_n(&numbers_[4 * pitch_], pitch_, T{-0.0});
}

template <class T>
void Finisher<T>::take_channels(Range channels) {
  const Finish<T>& steps = job_.finish;
  T* to = numbers_.data();
  for (const T* from : {steps.bias, steps.affine.center, steps.affine.scale, steps.affine.shift}) {
    for_each_vector<T>(channels.size(), [&](Index c, auto lanes) PN_LAMBDA_INLINE {
      store(to + c, from ? lanes.load(from + channels.begin + c) : Vec<T>{});
    });
    to += pitch_;
  }
}

template <class T>
void Finisher<T>::activate_planes(Matrix<T> planes, Index channels, Index count) const {
  for (Index c = 0; job_.finish.activation && c < channels; ++c) {
    T* const sums = &planes(c, 0);
    const T bias = numbers_[c];
    for (Index i = 0; i < count; i += kLanes<T>) store(sums + i, load(sums + i) + bias);
    activate(sums, count);
  }
}

template <class T>
void Finisher<T>::operator()(T* data, const Extent& stride, const Images<T>& to, bool are_pooled) const {
  Finish<T> steps = job_.finish;
  if (are_pooled) steps = steps.activation ? Finish<T>{} : Finish<T>{.bias = steps.bias, .relu = steps.relu};
  const Images<T> sums{data, to.size, stride};
  if (!steps.bias && !steps.affine.scale && !steps.relu && !steps.pools)
    return data == to.data ? void() : copy_images<T>(sums, to);
  const T* numbers = numbers_.data();
  if (steps.activation) {
    Images<T> all{data, sums_for(to), stride};
    all.size.channels = round_up(to.size.channels, kLanes<T>);
    finish_for<T>({.affine = std::exchange(steps.affine, {})})(all, numbers, pitch_, false, all, nullptr);
    for (Index image = 0; image < all.size.images; ++image) {
      for (Index row = 0; row < all.size.rows; ++row) activate(all.at(image, row), all.size.columns * stride.columns);
    }
    numbers += 4 * pitch_;
  }
  const auto run = finish_for(steps);
  T* marks = steps.marks ? steps.marks + (to.data - job_.output.data) : nullptr;
  if (to.size.channels >= kLanes<T>) return run(sums, numbers, pitch_, steps.relu, to, marks);

  // Fewer channels are finished in place, with a window's mark in its second pixel, and then copied.
  const Index side = steps.pools ? 2 : 1;
  const Images<T> results{data, to.size, {stride.images, side * stride.rows, side * stride.columns, 1}};
  run(sums, numbers, pitch_, steps.relu, results, data + stride.columns);
  copy_images<T>(results, to);
  if (marks) copy_images<T>({data + stride.columns, to.size, results.stride}, {marks, to.size, to.stride});
}

template class Finisher<float>;
template class Finisher<double>;

}  // namespace pn::PN_ISA
