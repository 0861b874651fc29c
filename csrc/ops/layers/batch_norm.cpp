#include "ops/layers/batch_norm.h"

#include <cmath>

#include "array/copy.h"
#include "autograd/undo.h"
#include "ops/activation.h"
#include "ops/images/images.h"
#include "ops/operands.h"

namespace pn {
namespace {

void check(const BatchNorm& norm, const Shape& shape) {
  for (const Tensor* tensor : {&norm.weight, &norm.bias, &norm.running_mean, &norm.running_var}) {
    if (!*tensor || (tensor->rank() == 1 && tensor->size() == shape[1])) continue;
    fail("batch_norm: an input of shape ", shape, " has ", shape[1],
         " channels, but the weights or statistics have shape ", tensor->shape(),
         channels_last_hint(shape, shape.rank() - 2, tensor->size()));
  }
  if (!(norm.eps >= 0)) fail("batch_norm: eps must not be negative, got ", norm.eps);
  if (bool(norm.running_mean) != bool(norm.running_var))
    fail("batch_norm: give both running_mean and running_var, or neither");
  if (!norm.is_training && !norm.running_mean)
    fail("batch_norm: running_mean and running_var are needed unless training=True");
  if (needs_gradient({norm.running_mean, norm.running_var}))
    fail("batch_norm: the running statistics cannot take a gradient");
}

// A tensor's values in any dtype and layout, or a constant for "none".
template <class T>
class Values {
 public:
  explicit Values(const Tensor& tensor, T absent = 0) : absent_(absent) {
    if (!tensor) return;
    array_ = converted(tensor.array(), sizeof(T) == 4 ? DType::float32 : DType::float64);
    data_ = array_.data<T>(), stride_ = array_.strides()[0];
  }
  T operator[](Index i) const { return data_[i * stride_]; }

 private:
  T absent_;
  Array array_;
  const T* data_ = &absent_;
  Index stride_ = 0;
};

template <class T>
Array affine_from(const BatchNorm& norm, Index channels, DType dtype, const auto& mean, const auto& variance) {
  Array result = Array::empty({4, channels}, dtype);
  const Values<T> weight(norm.weight, 1), bias(norm.bias);
  T* rows = result.data<T>();
  for (Index c = 0; c < channels; ++c) {
    const T inverse = 1 / std::sqrt(T(variance[c] + norm.eps));
    rows[c] = T(mean[c]), rows[channels + c] = weight[c] * inverse, rows[2 * channels + c] = bias[c],
    rows[3 * channels + c] = inverse;
  }
  return result;
}

void move_towards(const Tensor& running, const double* moments, double correction, double momentum) {
  const Array& array = running.array();
  remember_for_undo(array);
  with_float(array.dtype(), [&]<class T>() {
    for (Index c = 0; c < array.shape()[0]; ++c) {
      T& value = array.data<T>()[c * array.strides()[0]];
      value = T((1 - momentum) * value + momentum * correction * moments[c]);
    }
  });
  running.mark_changed();
}

void update_running(const BatchNorm& norm, const double* mean, const double* variance, Index rows) {
  for (const Tensor* running : {&norm.running_mean, &norm.running_var}) {
    if (is_float(running->dtype()) && running->array().storage().is_writable) continue;
    fail("batch_norm: training writes to the running statistics, so they must be writable floats");
  }
  Index seen = 1;
  if (norm.batches_seen) remember_for_undo(norm.batches_seen), seen = ++*norm.batches_seen.data<Index>();
  const double momentum = norm.momentum.value_or(1 / double(seen));
  move_towards(norm.running_mean, mean, 1, momentum);
  move_towards(norm.running_var, variance, double(rows) / double(rows - 1), momentum);
}

template <class T>
Array batch_affine(const BatchNorm& norm, const Array& x, Index rows, Index channels) {
  const Scratch<double> mean(channels), variance(channels);
  launch(ChannelMoments<T>{rows, channels, x.data<T>(), mean.data(), variance.data()});
  for (double& each : std::span(variance.data(), channels)) {
    if (each > std::numeric_limits<T>::max()) each = std::nan("");  // infinity would quietly mute the channel
  }
  if (norm.running_mean && norm.tracks) update_running(norm, mean.data(), variance.data(), rows);
  Array affine = affine_from<T>(norm, channels, x.dtype(), mean, variance);
  // The shift makes up for the rounding of a large mean.
  T *rounded = affine.data<T>(), *scale = rounded + channels, *shift = scale + channels;
  for (Index c = 0; c < channels; ++c) shift[c] += T(rounded[c] - mean[c]) * scale[c];
  return affine;
}

template <class T>
void differentiate(Backward& pass, const Array& affine, bool used_batch_moments, bool relu) {
  const int dims = pass.input(0).rank() - 2;
  const Array x = channels_last(pass.input(0).array(), dims), of_y = channels_last(pass.gradient().array(), dims);
  const Index channels = x.shape()[1];
  Array gradients[3];
  if (pass.wants(0)) gradients[0] = empty_channels_last(x.shape(), dims, x.dtype());
  for (int input : {1, 2}) {
    if (pass.wants(input)) gradients[input] = full({channels}, 0, x.dtype());
  }
  if (x.size() > 0) {
    launch(NormalizeChannelsGradient<T>{{x.size() / channels, channels, x.data<T>(), affine_of<T>(affine), relu},
                                        of_y.data<T>(),
                                        affine.data<T>() + 3 * channels,
                                        used_batch_moments,
                                        gradients[0].data<T>(),
                                        gradients[1].data<T>(),
                                        gradients[2].data<T>()});
  }
  for (int input : {0, 1, 2}) {
    if (gradients[input]) pass.give(input, std::move(gradients[input]));
  }
}

}  // namespace

Array running_affine(const BatchNorm& norm, Index channels, DType dtype) {
  check(norm, {0, channels});
  return with_float(dtype, [&]<class T>() {
    return affine_from<T>(norm, channels, dtype, Values<T>(norm.running_mean), Values<T>(norm.running_var));
  });
}

Tensor batch_norm(const Tensor& input, const BatchNorm& norm, bool relu) {
  if (relu && mode.recorder) return Activation("relu")(batch_norm(input, norm));
  const Shape& shape = input.shape();
  if (shape.rank() < 2) fail("batch_norm: expected shape (batch, channels, ...), got ", shape);
  check(norm, shape);
  const DType dtype = common_dtype("batch_norm", {input, norm.weight, norm.bias, norm.running_mean, norm.running_var});
  const Tensor x = cast(input, dtype), weight = cast(norm.weight, dtype), bias = cast(norm.bias, dtype);
  const int dims = shape.rank() - 2;
  const Index channels = shape[1], rows = shape[0] * shape.product(2, shape.rank());
  if (norm.is_training && rows == 1) {
    fail("batch_norm: training needs more than one value for each channel, got shape ", shape,
         "; use a larger batch, or model.eval()");
  }
  return with_float(dtype, [&]<class T>() {
    const Array values = channels_last(x.array(), dims);
    Array y = values.is_exclusive() ? values : empty_channels_last(shape, dims, dtype), affine;
    if (y.size() > 0) {
      affine = norm.is_training ? batch_affine<T>(norm, values, rows, channels) : running_affine(norm, channels, dtype);
      launch(NormalizeChannels<T>{rows, channels, values.data<T>(), affine_of<T>(affine), relu, y.data<T>()});
    }
    return record({"batch_norm", kKeepsState, {{"eps", norm.eps}, {"training", Index{norm.is_training}}}}, std::move(y),
                  {keep(x), weight, bias, norm.running_mean, norm.running_var},
                  [affine, used_batch_moments = norm.is_training, relu](Backward& pass) {
                    differentiate<T>(pass, affine, used_batch_moments, relu);
                  });
  });
}

bool BatchNormStep::is_fixed() const {
  const bool is_frozen = mode.is_fitting && norm.weight && !norm.weight.requires_grad() && !norm.bias.requires_grad();
  return norm.running_mean && (!norm.is_training || mode.is_evaluating || is_frozen);
}

Tensor BatchNormStep::run(const Tensor& x, bool then_relu) const {
  if (x.rank() != dims + 2 && !(dims == 1 && x.rank() == 2)) {
    fail("BatchNorm", dims, "d: expected shape (batch, channels",
         dims == 1 ? ") or (batch, channels, length" : ", height, width", "), got ", x.shape());
  }
  BatchNorm now = norm;
  now.is_training = !is_fixed();
  return batch_norm(x, now, then_relu);
}

StepPtr BatchNormStep::fused_with(const Step& next) const {
  const auto* step = dynamic_cast<const ActivationStep*>(&next);
  if (relu || !step || !step->activation.is_relu()) return nullptr;
  const auto fused = std::make_shared<BatchNormStep>(*this);
  fused->relu = true;
  return fused;
}

}  // namespace pn
