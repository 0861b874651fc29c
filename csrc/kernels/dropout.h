#pragma once

#include "base/random.h"
#include "kernels/launch.h"

namespace pn {

// Which values are zeroed. The key gives the same choice again, so no mask is stored for the gradient.
struct Drops {
  double rate = 0;
  RandomKey key = 0;

  explicit operator bool() const { return rate > 0; }
  // What the other values are multiplied by.
  double gain() const { return rate < 1 ? 1 / (1 - rate) : 0; }
};

// y = dropout(x) + residual. x[0] is place `first` of the draw. y may be x.
template <class T>
struct Dropout {
  Drops drops;
  Index first, count;
  const T* x;
  T* y;
  const T* residual = nullptr;
};

}  // namespace pn
