#pragma once

#include <optional>

#include "kernels/batch_norm.h"
#include "ops/step.h"

namespace pn {

// Any of the tensors may be "none".
struct BatchNorm {
  Tensor running_mean, running_var, weight, bias;
  bool is_training;                // use the batch's moments, and move the running ones towards them
  std::optional<double> momentum;  // none: the plain mean of all the batches so far
  double eps;
  Array batches_seen = {};  // int64, counted here
  bool tracks = true;       // if not, training leaves the running moments alone
};

// Over all the axes but axis 1.
Tensor batch_norm(const Tensor& x, const BatchNorm& norm, bool relu = false);

// The rows center, scale, shift and 1 / deviation, from the running moments.
Array running_affine(const BatchNorm& norm, Index channels, DType dtype);

template <class T>
ChannelAffine<T> affine_of(const Array& rows) {
  const Index channels = rows.shape()[1];
  return {rows.data<T>(), rows.data<T>() + channels, rows.data<T>() + 2 * channels};
}

struct BatchNormStep final : Step {
  BatchNormStep(BatchNorm layer, int image_dims) : norm(std::move(layer)), dims(image_dims) {}
  Tensor run(const Tensor& x) const override { return run(x, relu); }
  Tensor run(const Tensor& x, bool then_relu) const;
  StepPtr fused_with(const Step& next) const override;
  const Tensor* weight() const override {
    return norm.weight ? &norm.weight : norm.running_mean ? &norm.running_mean : nullptr;
  }

  // Whether the running moments are used, in this thread's mode.
  bool is_fixed() const;

  BatchNorm norm;
  int dims;
  bool relu = false;
};

}  // namespace pn
