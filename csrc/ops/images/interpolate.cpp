#include "ops/images/interpolate.h"

#include <array>
#include <cmath>

#include "ops/images/images.h"
#include "ops/images/pooling.h"
#include "ops/images/windows.h"

namespace pn {
namespace {

// Keys's cubic with a = -0.75, for distances up to 2.
double cubic(double distance) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : kA * (((d - 5) * d + 8) * d - 4);
}

// `step` is the distance between outputs, in inputs.
Band band_for(const Interpolation& options, Index inputs, Index outputs, double step) {
  Band band(inputs);
  const bool is_nearest = options.mode == "nearest", is_exact = options.mode == "nearest-exact",
             is_cubic = options.mode == "bicubic";
  if (options.align_corners) step = outputs > 1 ? double(inputs - 1) / double(outputs - 1) : 0;
  for (Index output = 0; output < outputs; ++output) {
    if (is_nearest || is_exact) {
      // In float32, so that a border between two inputs falls where PyTorch and OpenCV put it.
      band.add(std::min(Index(float((double(output) + 0.5 * is_exact) * float(step))), inputs - 1), 1);
      continue;
    }
    const double at = options.align_corners ? double(output) * step : (double(output) + 0.5) * step - 0.5;
    const double before = std::floor(at), past = at - before;
    if (is_cubic) {
      band.add_weighted(Index(before) - 1, std::array{cubic(past + 1), cubic(past), cubic(1 - past), cubic(2 - past)});
    } else {
      band.add_weighted(Index(before), std::array{1 - past, past});
    }
  }
  return band;
}

void check_mode(const Interpolation& options, const Shape& shape) {
  const std::string& name = options.mode;
  if (name == "nearest" || name == "nearest-exact" || name == "area") {
    if (options.align_corners) fail("interpolate: align_corners does not apply to mode '", name, "'");
  } else if (name == "linear" || name == "bilinear" || name == "bicubic") {
    if ((name == "linear") != (shape.rank() == 3)) {
      fail("interpolate: mode '", name, "' needs ", name == "linear" ? 3 : 4, " dimensions, got shape ", shape);
    }
  } else {
    fail("interpolate: mode must be nearest, nearest-exact, linear, bilinear, bicubic or area, got '", name, "'");
  }
}

}  // namespace

Tensor interpolate(const Tensor& x, const Interpolation& options) {
  const Shape& shape = x.shape();
  const int dims = shape.rank() - 2;
  if (dims != 1 && dims != 2)
    fail("interpolate: expected shape (batch, channels, length) or (batch, channels, height, width), got ", shape);
  check_mode(options, shape);
  const int given = options.sizes.rank() + static_cast<int>(options.scales.size());
  if (options.scales.empty() == (options.sizes.rank() == 0)) fail("interpolate: give either size or scale_factor");
  if (given != 1 && given != dims)
    fail("interpolate: got ", given, " sizes or scale factors for an input of shape ", shape);

  Shape sizes;
  double scales[2] = {};  // 0 where the size was given
  for (int dim = 0; dim < dims; ++dim) {
    if (options.scales.empty()) {
      sizes.push_back(options.sizes[dim % given]);
      continue;
    }
    scales[dim] = options.scales[dim % given];
    const double size = std::floor(double(shape[2 + dim]) * scales[dim]);
    if (!(size >= 1 && size <= INT32_MAX))
      fail("interpolate: scale_factor ", scales[dim], " gives a size of ", size, " for shape ", shape);
    sizes.push_back(Index(size));
  }
  check_option("interpolate", "size", sizes, dims, 1);
  resized_shape("interpolate", shape, sizes);
  if (options.mode == "area") return adaptive_avg_pool(x, sizes);

  Bands bands;
  for (int dim = 0; dim < dims; ++dim) {
    const Index inputs = shape[2 + dim];
    const bool uses_scale = scales[dim] > 0 && !options.recomputes_scales;
    bands.push_back(
        band_for(options, inputs, sizes[dim], uses_scale ? 1 / scales[dim] : double(inputs) / double(sizes[dim])));
  }
  return weighted_sums({"interpolate",
                        0,
                        {{"mode", options.mode.c_str()},
                         {"sizes", &sizes},
                         {"first_scale", scales[0]},
                         {"last_scale", scales[dims - 1]},
                         {"align_corners", Index{options.align_corners}},
                         {"recompute_scale_factor", Index{options.recomputes_scales}}}},
                       x, std::move(bands));
}

}  // namespace pn
