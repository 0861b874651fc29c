// Batch normalisation of a contiguous (rows, channels) matrix.
#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

// (x - center) * scale + shift, with one of each for every channel.
template <class T>
struct ChannelAffine {
  const T *center = nullptr, *scale = nullptr, *shift = nullptr;
};

// Each channel's mean, and its variance about that mean with `rows` as the divisor.
template <class T>
struct ChannelMoments {
  Index rows, channels;
  const T* x;
  double *mean, *variance;
};

template <class T>
struct NormalizeChannels {
  Index rows, channels;
  const T* x;
  ChannelAffine<T> affine;
  bool relu;
  T* y;
};

// Backward through `forward`, whose output is not read: ReLU's mask is computed again from x.
template <class T>
struct NormalizeChannelsGradient {
  NormalizeChannels<T> forward;
  const T *y_gradient, *inverse_deviation;
  bool used_batch_moments;
  T *x_gradient, *weight_gradient, *bias_gradient;  // null where they are not wanted
};

}  // namespace pn
