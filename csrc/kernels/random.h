#pragma once

#include "base/random.h"
#include "kernels/launch.h"

namespace pn {

enum class Distribution { uniform, normal };  // on [0, 1), and standard

template <class T>
struct FillRandom {
  Distribution distribution;
  RandomKey key;
  Index count;
  T* out;
};

}  // namespace pn
