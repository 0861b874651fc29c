#include "ops/layers/dense.h"

#include "array/copy.h"
#include "base/small_vector.h"
#include "kernels/copy.h"
#include "ops/arithmetic.h"
#include "ops/composed.h"
#include "ops/layers/dense_passes.h"
#include "ops/matmul.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

// The op's inputs are x, then each layer's weight and bias.
constexpr int weight_of(int layer) { return 1 + 2 * layer; }
constexpr int bias_of(int layer) { return 2 + 2 * layer; }

void check_shapes(const Shape& input, std::span<const DenseLayer> layers) {
  Index features = input.rank() ? input.back() : -1;
  for (const auto& [weight, bias, activation] : layers) {
    if (weight.rank() != 2) fail("linear: the weight must have shape (out, in), got ", weight.shape());
    const Index out = weight.shape()[0], in = weight.shape()[1];
    if (bias && (bias.rank() != 1 || bias.size() != out)) {
      fail("linear: a bias of shape ", bias.shape(), " does not fit a weight of shape ", weight.shape());
    }
    if (features != in) {
      Shape shape = input;
      if (shape.rank()) shape.back() = features;
      fail("linear: Linear(", in, ", ", out, ") expects ", in, " features in the last dimension, got shape ", shape);
    }
    features = out;
  }
}

// Whether the kernels can read a layer's tensors as they are.
bool is_ready(const DenseLayer& layer, DType dtype) {
  const auto is_plain = [&](const Tensor& tensor) {
    return tensor.dtype() == dtype && tensor.array().storage().owner == Storage::Owner::pool;
  };
  const Shape &shape = layer.weight.shape(), &strides = layer.weight.array().strides();
  return is_plain(layer.weight) && ((strides[0] == 1 && strides[1] == shape[0]) || layer.weight.array().is_dense()) &&
         (!layer.bias || (is_plain(layer.bias) && layer.bias.array().is_contiguous()));
}

Tensor composed(Tensor x, std::span<const DenseLayer> layers) {
  for (const auto& [weight, bias, activation] : layers) {
    x = matmul(x, transpose(weight, 0, 1));
    if (bias) x = x + bias;
    if (activation) x = activation(x);
  }
  return x;
}

// In `dtype` and contiguous. Backward must not read NumPy's memory, and the threads that will read the copy make it.
Tensor input_rows(const Tensor& x, DType dtype, bool is_training) {
  const Array& array = x.array();
  if (!array.is_contiguous()) return contiguous(cast(x, dtype));
  if (x.dtype() == dtype && (!is_training || !array.storage().is_exposed())) return x;
  if (x.requires_grad()) return x.dtype() == dtype ? clone(x) : cast(x, dtype);
  Array copy = Array::empty(x.shape(), dtype);
  const Index width = x.shape().back();
  launch(GatherRows{x.shape().product(0, x.rank() - 1), width, nullptr, dtype, x.dtype(), copy.data(), array.data(),
                    width});
  return Tensor::loose(std::move(copy));
}

// Rows start on cache lines, and not so far apart that a tile's rows share a cache set.
template <class T>
Index padded(Index width) {
  constexpr Index kLine = kCacheLine / sizeof(T);
  const Index stride = round_up(width, kLine);
  return stride % (16 * kLine) == 0 ? stride + kLine : stride;
}

template <class T>
class DenseRun {
 public:
  DenseRun(const Tensor& x, std::span<const DenseLayer> layers, const Array& output, bool is_training)
      : rows_(x.shape().product(0, x.rank() - 1)), plans_(layers.size()) {
    Index widths = 0, widest = 0;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const auto& [weight, bias, activation] = layers[i];
      const Index out = weight.shape()[0];
      const Shape& strides = weight.array().strides();
      const bool is_last = i + 1 == layers.size();
      plans_[i] = {.in = weight.shape()[1],
                   .out = out,
                   .stride = is_last ? out : padded<T>(out),
                   .activation = activation,
                   .is_relu = activation.is_relu(),
                   .weights = {weight.data<T>(), strides[1], strides[0]},
                   .bias = bias ? bias.data<T>() : nullptr,
                   .is_gradient_transposed = strides[0] != 1 && out > 1};
      widths += plans_[i].stride * (!is_last + keeps_sums(plans_[i]));
      if (!is_last) widest = std::max(widest, plans_[i].stride);
    }
    // With no backward pass to come, long runs take turns in two buffers.
    const bool takes_turns = !is_training && widths > 2 * widest;
    if (takes_turns) widths = 2 * widest;
    if (widths > 0) hidden_ = Array::empty({rows_, widths}, x.dtype());
    T* free = hidden_.data<T>();
    Matrix<const T> input{x.data<T>(), x.shape().back()};
    for (std::size_t i = 0; i < plans_.size(); ++i) {
      DensePlan<T>& plan = plans_[i];
      const bool is_last = i + 1 == plans_.size();
      if (takes_turns && !is_last) free = hidden_.data<T>() + i % 2 * rows_ * widest, plan.stride = widest;
      const auto take = [&] { return std::exchange(free, free + rows_ * plan.stride); };
      plan.x = input;
      plan.y = is_last ? output.data<T>() : take();
      plan.sums = is_training && keeps_sums(plan) ? take() : plan.y;
      input = {plan.y, plan.stride};
    }
    DensePasses<T>(plans_, rows_, is_training).forward();
  }

  void operator()(Backward& pass) {
    const int count = static_cast<int>(plans_.size());
    if (pass.creates_graph()) {
      return give_composed(pass, [&](const std::vector<Tensor>& inputs) {
        std::vector<DenseLayer> layers;
        for (int i = 0; i < count; ++i)
          layers.push_back({inputs[weight_of(i)], inputs[bias_of(i)], plans_[i].activation});
        return composed(inputs[0], layers);
      });
    }
    int first = 0;
    while (first + 1 < count && !pass.wants(0) && !pass.wants(weight_of(first)) && !pass.wants(bias_of(first))) ++first;
    Index widths = 0;
    for (int i = first; i < count; ++i) widths += plans_[i].stride;
    const Scratch<T> scratch(rows_ * widths);
    SmallVector<Tensor, 9> gradients(pass.input_count());
    const auto buffer = [&](int input) {
      return pass.wants(input) ? (gradients[input] = pass.buffer_for(input)).template data<T>() : nullptr;
    };
    T* free = scratch.data();
    for (int i = first; i < count; ++i) {
      plans_[i].sums_gradient = std::exchange(free, free + rows_ * plans_[i].stride);
      plans_[i].weights_gradient = buffer(weight_of(i));
      plans_[i].bias_gradient = buffer(bias_of(i));
    }
    const Array output_gradient = contiguous(pass.gradient().array());
    if (!plans_.back().activation) plans_.back().sums_gradient = output_gradient.data<T>();
    DensePasses<T>(plans_, rows_, true).backward(output_gradient.data<T>(), first, buffer(0));
    // From the last layer down, as separate layers would: a weight that is used twice then sums in the same order.
    for (int input = pass.input_count() - 1; input >= 0; --input) pass.give(input, std::move(gradients[input]));
  }

 private:
  static bool keeps_sums(const DensePlan<T>& plan) {
    return plan.activation && !plan.activation.function->gradient_reads_output;
  }

  Index rows_;
  std::vector<DensePlan<T>> plans_;
  Array hidden_;
};

}  // namespace

Tensor dense(const Tensor& input, std::span<const DenseLayer> layers) {
  check_shapes(input.shape(), layers);
  const DType dtype = common_dtype("linear", {input, layers[0].weight, layers[0].bias});
  if (!std::ranges::all_of(layers, [&](const DenseLayer& layer) { return is_ready(layer, dtype); })) {
    if (layers.size() > 1) return dense(dense(input, layers.first(1)), layers.subspan(1));
    const auto& [weight, bias, activation] = layers[0];
    return linear(input, clone(cast(weight, dtype)), bias ? clone(cast(bias, dtype)) : bias, activation);
  }
  if (mode.recorder) return composed(cast(input, dtype), layers);

  bool is_training = needs_gradient({input});
  for (const DenseLayer& layer : layers) is_training = is_training || needs_gradient({layer.weight, layer.bias});
  const Tensor x = input_rows(input, dtype, is_training);
  Shape shape = x.shape();
  shape.back() = layers.back().weight.shape()[0];
  Array output = Array::empty(shape, dtype);
  return with_float(dtype, [&]<class T>() {
    DenseRun<T> run(x, layers, output, is_training);
    if (!is_training) return Tensor(std::move(output));
    SmallVector<Input, 9> inputs;
    inputs.push_back(keep(x));
    for (const DenseLayer& layer : layers) inputs.push_back(keep(layer.weight)), inputs.push_back(keep(layer.bias));
    const Activation& last = layers.back().activation;
    const unsigned flags = kAnyOrder | kKeepsState | (last && last.function->gradient_reads_output ? kKeepsOutput : 0u);
    // Named for what made its output, which the losses look at.
    return record({last ? last.function->name : "linear", flags}, std::move(output), {inputs.data(), inputs.size()},
                  std::move(run));
  });
}

StepPtr DenseStep::fused_with(const Step& next) const {
  std::vector<DenseLayer> longer = layers;
  if (const auto* more = dynamic_cast<const DenseStep*>(&next)) {
    longer.insert(longer.end(), more->layers.begin(), more->layers.end());
  } else if (const auto* step = dynamic_cast<const ActivationStep*>(&next); step && !longer.back().activation) {
    longer.back().activation = step->activation;
  } else {
    return nullptr;
  }
  return std::make_shared<DenseStep>(std::move(longer));
}

}  // namespace pn
