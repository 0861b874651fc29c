#include "ops/images/conv.h"

#include "array/copy.h"
#include "array/reduce.h"
#include "kernels/conv/conv.h"
#include "ops/images/images.h"
#include "ops/images/pooling.h"
#include "ops/operands.h"
#include "ops/pad_edges.h"

namespace pn {
namespace {

const Pooling kHalving{{2, 2}, {2, 2}, {0, 0}, {1, 1}, false};

// One call's checked sizes.
struct Sizes {
  Sizes(const Shape& input_shape, const Conv& conv)
      : dims(conv.stride.rank()),
        groups(conv.groups),
        is_transposed(conv.is_transposed),
        input(input_shape),
        output(input) {
    constexpr const char* kNames[2][2] = {{"conv1d", "conv2d"}, {"conv_transpose1d", "conv_transpose2d"}};
    op = kNames[is_transposed][dims == 2];
    const int channel = checked_channel_axis(op, input, dims);
    check_options(conv);
    output[channel] = checked_outputs(conv, input[channel]);
    Shape padded = input;
    for (int dim = 0; dim < dims; ++dim) {
      Axis& axis = dim + 1 == dims ? across : down;
      axis = {conv.weight.shape()[2 + dim], conv.stride[dim], conv.dilation[dim], conv.padding[dim]};
      const Index size = input[channel + 1 + dim], margin = conv.pads_to_same ? axis.span() - 1 : 2 * axis.padding;
      before.push_back(axis.padding = margin / 2), after.push_back(margin - axis.padding);
      if (size == 0) fail(op, ": the input of shape ", input, " has no pixels");
      Index& outputs = output[channel + 1 + dim];
      if (is_transposed) {
        outputs =
            (checked_product({size, axis.stride}) - axis.stride) + axis.span() - margin + conv.output_padding[dim];
        if (outputs < 1)
          fail(op, ": padding ", conv.padding, " leaves no output from shape ", input, " and a weight of shape ",
               conv.weight.shape());
      } else if (size + margin < axis.span()) {
        fail(op, ": the kernel of a weight of shape ", conv.weight.shape(), " with dilation ", conv.dilation,
             " is larger than the input of shape ", input, " with padding ", conv.padding);
      } else {
        outputs = (size + margin - axis.span()) / axis.stride + 1;
      }
      padded[channel + 1 + dim] = std::max(size, outputs) + margin + axis.span();
    }
    padded[channel] = std::max(input[channel], output[channel]);
    checked_product(padded);  // bounds every offset in the kernels
  }

  void check_options(const Conv& conv) const {
    check_option(op, "stride", conv.stride, dims, 1);
    check_option(op, "padding", conv.padding, dims, 0);
    check_option(op, "dilation", conv.dilation, dims, 1);
    check_option(op, "groups", {groups}, 1, 1);
    if (conv.pads_to_same && conv.stride.product() > 1)
      fail(op, ": padding='same' needs a stride of 1, got ", conv.stride);
    if (!is_transposed) return;
    check_option(op, "output_padding", conv.output_padding, dims, 0);
    for (int dim = 0; dim < dims; ++dim) {
      if (conv.output_padding[dim] < std::max(conv.stride[dim], conv.dilation[dim])) continue;
      fail(op, ": output_padding ", conv.output_padding, " must be less than stride ", conv.stride, " or dilation ",
           conv.dilation);
    }
  }

  Index checked_outputs(const Conv& conv, Index channels) const {
    const Shape& weight = conv.weight.shape();
    if (weight.rank() != dims + 2 || weight.product() == 0) {
      fail(op, ": the weight must have shape (", is_transposed ? "in, out" : "out, in", " / groups, ",
           dims == 1 ? "length" : "height, width", ") with no size 0, got ", weight);
    }
    if (weight[0] % groups)
      fail(op, ": groups=", groups, " does not divide the first size of a weight of shape ", weight);
    const Index inputs = is_transposed ? weight[0] : weight[1] * groups,
                outputs = is_transposed ? weight[1] * groups : weight[0];
    if (channels != inputs) {
      fail(op, ": a weight of shape ", weight, " with groups=", groups, " expects ", inputs, " input channels, got ",
           channels, " in shape ", input, channels_last_hint(input, dims, inputs));
    }
    if (conv.bias && (conv.bias.rank() != 1 || conv.bias.size() != outputs)) {
      fail(op, ": a bias of shape ", conv.bias.shape(), " does not fit a weight of shape ", weight);
    }
    return outputs;
  }

  // The input's gradient is the opposite kind of convolution, with the same weights.
  template <class T>
  void convolve(const Source<T>& from, const Array& weight, bool is_backward, const Finish<T>& finish,
                const Array& to) const {
    const Shape& strides = weight.strides();
    const bool spreads = is_transposed != is_backward;
    const Filter<const T> filter{weight.data<T>(), dims == 2 ? strides[2] : 0,
                                 strides.back(),   strides[!spreads],
                                 strides[spreads], weight.shape()[0] / groups * strides[0]};
    const Extent size = extent_of(is_backward ? input : output, dims, 1);
    launch(Convolve<T>{from, filter, down, across, groups, spreads, size.rows, size.columns, finish,
                       images_of<T>(to, dims)});
  }

  const char* op;
  int dims;
  Index groups;
  bool is_transposed;
  Shape input, output, before, after;
  Axis down, across;
};

Array empty_filter(const Shape& shape, DType dtype) {
  Shape strides{1, shape[0]};
  if (shape.rank() == 4) strides.push_back(shape[0] * shape[1] * shape[3]);
  strides.push_back(shape[0] * shape[1]);
  return Array::empty(shape, dtype).view(shape, strides);
}

// `marks` are pooling's. Without them, ReLU's output serves.
template <class T>
void differentiate(Backward& pass, const Sizes& sizes, const Activation& activation, const Array& marks) {
  const int dims = sizes.dims;
  const bool relu = activation.is_relu();
  const Tensor of_pooled = activation && !relu ? activation.gradient(pass.gradient(), pass.output()) : pass.gradient();
  const Array of_y = channels_last(of_pooled.array(), dims), &weight = pass.input(1).array();
  const DType dtype = of_y.dtype();
  const Source<T> gradient{images_of<const T>(of_y, dims),
                           marks  ? marks.data<T>()
                           : relu ? pass.output_array().data<T>()
                                  : nullptr,
                           bool(marks)};
  const bool sums_bias = pass.wants(2) && !sizes.is_transposed;
  if (pass.wants(1) || sums_bias) {
    Array of_weight = empty_filter(weight.shape(), dtype),
          of_bias = sums_bias ? full({weight.shape()[0]}, 0, dtype) : Array();
    const Source<T> x{images_of<const T>(pass.input(0).array(), dims)};
    const Extent size = extent_of(sizes.is_transposed ? sizes.input : sizes.output, dims, 1);
    if (size.images == 0) {
      fill(of_weight, 0);
    } else {
      launch(FilterGradient<T>{sizes.is_transposed ? gradient : x, sizes.is_transposed ? x : gradient, sizes.down,
                               sizes.across, sizes.groups, size.rows, size.columns, of_weight.data<T>(),
                               of_bias.data<T>()});
    }
    pass.give(1, std::move(of_weight));
    if (sums_bias) pass.give(2, std::move(of_bias));
  }
  if (pass.wants(2) && sizes.is_transposed) {
    const int channel = of_y.rank() - dims - 1;
    pass.give(2, reshaped(reduce(Reducer::sum, of_y, ~AxisSet().set(channel)), {of_y.shape()[channel]}));
  }
  if (!pass.wants(0)) return;
  Array of_x = empty_channels_last(sizes.input, dims, dtype);
  sizes.convolve<T>(gradient, weight, true, {}, of_x);
  pass.give(0, std::move(of_x));
}

bool can_fuse(const Tensor& x, const Conv& conv, const ConvTail& tail, const Sizes& sizes) {
  if (mode.recorder) return false;
  if (tail.pools && std::min(sizes.output[x.rank() - 2], sizes.output.back()) < 2) return false;
  const bool is_trained = needs_gradient({x, conv.weight, conv.bias});
  // Other activations than ReLU gain only where that saves storing all that is pooled.
  if (const Activation& f = tail.activation; f && !f.is_relu()) {
    if (!tail.pools || (is_trained && !f.function->gradient_reads_output)) return false;
  }
  if (!tail.norm) return !(is_trained && conv.is_transposed);
  // What is wrong with the norm's shapes or dtype, it must say itself.
  const BatchNorm& norm = tail.norm->norm;
  return tail.norm->is_fixed() && !is_trained && !needs_gradient({norm.weight, norm.bias}) &&
         x.rank() == sizes.dims + 2 && tail.norm->dims == sizes.dims && norm.running_mean.size() == sizes.output[1] &&
         norm.running_mean.dtype() == conv.weight.dtype();
}

Tensor unfused(const Tensor& x, const Conv& conv, const ConvTail& tail) {
  const bool relu = tail.activation.is_relu(), is_norm_last = !tail.activation || relu;
  Tensor y = convolve(x, conv, {is_norm_last ? nullptr : tail.norm});
  if (tail.norm && is_norm_last) y = tail.norm->run(y, relu);
  if (tail.activation && !(tail.norm && relu)) y = tail.activation(y);
  return tail.pools ? max_pool(y, kHalving) : y;
}

}  // namespace

Tensor convolve(const Tensor& input, const Conv& conv, const ConvTail& tail) {
  const Sizes sizes(input.shape(), conv);
  const DType dtype = common_dtype(sizes.op, {input, conv.weight, conv.bias});
  if (conv.padding_mode != "zeros") {
    Conv inner = conv;
    inner.padding = Shape::filled(sizes.dims, 0), inner.pads_to_same = false, inner.padding_mode = "zeros";
    return convolve(pad_edges(cast(input, dtype), sizes.before, sizes.after, conv.padding_mode), inner, tail);
  }
  if ((tail.norm || tail.activation || tail.pools) && !can_fuse(input, conv, tail, sizes))
    return unfused(input, conv, tail);

  const Tensor x = cast(input, dtype), weight = cast(conv.weight, dtype), bias = cast(conv.bias, dtype);
  Shape shape = sizes.output;
  if (tail.pools) shape[x.rank() - 2] /= 2, shape.back() /= 2;
  Array y = empty_channels_last(shape, sizes.dims, dtype), marks, affine;
  if (tail.pools && needs_gradient({x, weight, bias})) marks = empty_channels_last(shape, sizes.dims, dtype);
  if (tail.norm) affine = running_affine(tail.norm->norm, shape[1], dtype);
  const Array biases = bias ? contiguous(bias.array()) : Array();
  const Activation& activation = tail.activation;
  const bool relu = activation.is_relu();
  return with_float(dtype, [&]<class T>() {
    const Finish<T> finish{biases.data<T>(),
                           affine ? affine_of<T>(affine) : ChannelAffine<T>{},
                           relu,
                           activation && !relu ? &activation.function->value : nullptr,
                           activation.settings,
                           tail.pools,
                           marks.data<T>()};
    sizes.convolve<T>({images_of<const T>(x.array(), sizes.dims)}, weight.array(), false, finish, y);
    return record({sizes.op,
                   kKeepsState | (activation && !(relu && tail.pools) ? kKeepsOutput : 0u),
                   {{"stride", &conv.stride},
                    {"before", &sizes.before},
                    {"after", &sizes.after},
                    {"dilation", &conv.dilation},
                    {"groups", conv.groups},
                    {"output_padding", &conv.output_padding}}},
                  std::move(y), {keep(x, weight.requires_grad() || bias.requires_grad()), keep(weight), bias},
                  [sizes, activation, marks](Backward& pass) { differentiate<T>(pass, sizes, activation, marks); });
  });
}

StepPtr ConvStep::fused_with(const Step& next) const {
  ConvTail longer = tail;
  if (const auto* norm = dynamic_cast<const BatchNormStep*>(&next)) {
    if (tail.norm || tail.activation || tail.pools) return nullptr;
    longer.norm = std::make_shared<BatchNormStep>(*norm);
  } else if (const auto* step = dynamic_cast<const ActivationStep*>(&next)) {
    // ReLU gives the same before the pooling as after it.
    if (tail.activation || (tail.pools && !step->activation.is_relu())) return nullptr;
    longer.activation = step->activation;
  } else if (const auto* pool = dynamic_cast<const MaxPoolStep*>(&next)) {
    if (tail.pools || pool->pooling != kHalving || conv.stride.rank() != 2 || conv.is_transposed) return nullptr;
    longer.pools = true;
  } else {
    return nullptr;
  }
  const auto fused = std::make_shared<ConvStep>(conv);
  fused->tail = std::move(longer);
  return fused;
}

}  // namespace pn
