#pragma once

#include <string>
#include <vector>

#include "autograd/tensor.h"

namespace pn {

struct Interpolation {
  Shape sizes;                 // of the result, or empty
  std::vector<double> scales;  // in their place. In either, one value serves every axis
  std::string mode;            // nearest, nearest-exact, linear, bilinear, bicubic or area
  bool align_corners;
  bool recomputes_scales;  // from the rounded sizes
};

Tensor interpolate(const Tensor& x, const Interpolation& options);

}  // namespace pn
