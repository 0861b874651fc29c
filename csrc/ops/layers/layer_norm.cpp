#include "ops/layers/layer_norm.h"

#include "array/copy.h"
#include "array/reduce.h"
#include "kernels/layer_norm.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/composed.h"
#include "ops/layers/dropout.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

enum InputNumber { kInput, kWeight, kBias, kBranch };

// The layer with its tensors contiguous and in the dtype that it will compute in.
LayerNormLayer prepared(const LayerNormLayer& layer, const Shape& input, DType dtype) {
  const Shape& shape = layer.shape;
  if (shape.rank() == 0) fail("layer_norm: normalized_shape must have at least one dimension");
  if (input.rank() < shape.rank() || !std::equal(shape.begin(), shape.end(), input.end() - shape.rank())) {
    fail("layer_norm: expected an input whose shape ends in ", shape, ", got ", input);
  }
  if (!(layer.eps >= 0)) fail("layer_norm: eps must not be negative, got ", layer.eps);
  const auto prepare = [&](const char* name, const Tensor& tensor) {
    if (!tensor) return tensor;
    if (!(tensor.shape() == shape))
      fail("layer_norm: the ", name, " must have shape ", shape, ", got ", tensor.shape());
    return contiguous(cast(tensor, dtype));
  };
  return {shape, prepare("weight", layer.weight), prepare("bias", layer.bias), layer.eps};
}

template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor ? tensor.data<T>() : nullptr;
}

Tensor composed(const Tensor& x, const LayerNormLayer& layer) {
  Shape dims;
  for (int axis = x.rank() - layer.shape.rank(); axis < x.rank(); ++axis) dims.push_back(axis);
  const Tensor centered = x - mean(x, dims, true);
  Tensor y = centered / sqrt(layer.eps + mean(square(centered), dims, true));
  if (layer.weight) y = y * layer.weight;
  return layer.bias ? y + layer.bias : y;
}

// One call on contiguous arrays, and what its gradient needs of it.
class NormRun {
 public:
  NormRun(const Shape& input, const Shape& normalized, Drops drops = {})
      : rows_(input.product(0, input.rank() - normalized.rank())),
        columns_(normalized.product()),
        normalized_(normalized),
        drops_(drops) {}

  // With a branch, `sum` receives x + dropout(branch), and that is normalised. Without, `sum` is x.
  Array forward(const Array& x, const Array& branch, const Array& sum, const LayerNormLayer& layer, bool is_training) {
    Array y = Array::empty(x.shape(), x.dtype());
    if (is_training) moments_ = Array::empty({rows_, 2}, x.dtype());
    with_float(x.dtype(), [&]<class T>() {
      parallel_for(rows_, layer_norm_cost<T>(rows_, columns_) * (branch ? 1.5 : 1), [&](Index begin, Index end) {
        constexpr Index kCachedValues = 8192 / sizeof(T);
        const Index step = branch ? std::max<Index>(kCachedValues / std::max<Index>(columns_, 1), 1) : rows_;
        for (Index row = begin; row < end; row += step) {
          const Index count = std::min(step, end - row), at = row * columns_;
          if (branch)
            launch(
                Dropout<T>{drops_, at, count * columns_, branch.data<T>() + at, sum.data<T>() + at, x.data<T>() + at});
          launch(LayerNorm<T>{count, columns_, layer.eps, sum.data<T>() + at, data_or_null<T>(layer.weight),
                              data_or_null<T>(layer.bias), y.data<T>() + at,
                              is_training ? moments_.data<RowMoments<T>>() + row : nullptr});
        }
      });
    });
    return y;
  }

  // Gives the weight and the bias their gradients. Returns that of `sum`, with `residual` added if there is one.
  Array backward(Backward& pass, const Array& sum, const Array& gradient, const Array& residual) const {
    constexpr Index kPieceValues = 8192, kPieceRows = 8, kMostPieces = 128;
    const Index pieces =
        std::clamp<Index>(std::min(rows_ * columns_ / kPieceValues, rows_ / kPieceRows), 1, kMostPieces);
    const Array dy = contiguous(gradient), dx = Array::empty(sum.shape(), sum.dtype());
    Array sums = Array::empty({pieces, 2, columns_}, sum.dtype());
    with_float(sum.dtype(), [&]<class T>() {
      parallel_for(pieces, 2 * layer_norm_cost<T>(rows_, columns_), [&](Index begin, Index end) {
        for (Index piece = begin; piece < end; ++piece) {
          const Range rows = share(rows_, piece, pieces);
          const Index at = rows.begin * columns_;
          launch(LayerNormGradient<T>{rows.size(), columns_, sum.data<T>() + at, data_or_null<T>(pass.input(kWeight)),
                                      moments_.data<RowMoments<T>>() + rows.begin, dy.data<T>() + at, dx.data<T>() + at,
                                      sums.data<T>() + piece * 2 * columns_,
                                      residual ? residual.data<T>() + at : nullptr});
        }
      });
    });
    if (pieces > 1) sums = reduce(Reducer::sum, sums, AxisSet(1));
    for (const int input : {kWeight, kBias}) {
      if (pass.wants(input)) pass.give(input, reshaped(sums.selected(1, input - kWeight), normalized_));
    }
    return dx;
  }

 private:
  Index rows_, columns_;
  Shape normalized_;
  Drops drops_;
  Array moments_;
};

}  // namespace

Tensor layer_norm(const Tensor& input, const LayerNormLayer& given) {
  const DType dtype = common_dtype("layer_norm", {input, given.weight, given.bias});
  const LayerNormLayer layer = prepared(given, input.shape(), dtype);
  const Tensor x = contiguous(cast(input, dtype));
  NormRun run(x.shape(), layer.shape);
  Array y = run.forward(x.array(), {}, x.array(), layer, needs_gradient({x, layer.weight, layer.bias}));
  return record({"layer_norm",
                 kAnyOrder | kKeepsState,
                 {{"axis", Index{-layer.shape.rank()}}, {"eps", layer.eps}, {"shape", &layer.shape}}},
                std::move(y), {keep(x), keep(layer.weight), keep(layer.bias)},
                [run, shape = layer.shape, eps = layer.eps](Backward& pass) {
                  if (!pass.creates_graph()) {
                    return pass.give(kInput,
                                     run.backward(pass, pass.input(kInput).array(), pass.gradient().array(), {}));
                  }
                  give_composed(pass, [&](const std::vector<Tensor>& inputs) {
                    return composed(inputs[kInput], {shape, inputs[kWeight], inputs[kBias], eps});
                  });
                });
}

SumAndNorm add_and_norm(const Tensor& input, const Tensor& branch, double dropout_rate, const LayerNormLayer& given) {
  if (mode.recorder) {
    const Tensor sum = branch ? add_dropped(input, branch, dropout_rate) : input;
    return {sum, layer_norm(sum, given)};
  }
  const DType dtype = common_dtype("layer_norm", {input, branch, given.weight, given.bias});
  const LayerNormLayer layer = prepared(given, input.shape(), dtype);
  const Tensor x = contiguous(cast(input, dtype));
  const bool is_training = needs_gradient({x, layer.weight, layer.bias, branch});
  const Drops drops = draw_drops(branch ? dropout_rate : 0);
  const Array sum = branch ? Array::empty(x.shape(), dtype) : is_training ? owned(x.array()) : x.array();
  NormRun run(x.shape(), layer.shape, drops);
  Tensor outputs[] = {Tensor(sum), Tensor(run.forward(x.array(), branch ? contiguous(branch.array()) : Array(), sum,
                                                      layer, is_training))};
  Node::record({"add_and_norm", kKeepsOutput}, outputs, {x, keep(layer.weight), layer.bias, branch},
               [run, drops](Backward& pass) {
                 Array gradient = pass.gradient(0) ? contiguous(pass.gradient(0).array()) : Array();
                 if (pass.gradient(1))
                   gradient = run.backward(pass, pass.output_array(0), pass.gradient(1).array(), gradient);
                 if (pass.wants(kBranch)) pass.give(kBranch, dropped(gradient, drops));
                 pass.give(kInput, std::move(gradient));
               });
  return {outputs[0], outputs[1]};
}

}  // namespace pn
