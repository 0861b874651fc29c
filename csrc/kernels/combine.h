// The one pass that the second-order optimizers' vector arithmetic is made of.
#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

// Makes a x + b y, stores it in `out`, and puts its dot product with `z` in `dot`. Any of `y`, `out` and `z` may be
// null, which leaves that part out. `out` may be `x` or `y`.
template <class T>
struct Combine {
  Index count;
  double a, b;
  const T *x, *y, *z;
  T* out;
  double* dot;
};

}  // namespace pn
