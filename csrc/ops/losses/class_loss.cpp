#include "ops/losses/class_loss.h"

#include <cmath>

#include "array/copy.h"
#include "kernels/softmax.h"
#include "ops/arithmetic.h"
#include "ops/composed.h"
#include "ops/indexing.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "ops/softmax.h"

namespace pn {
namespace {

// For each row of scores, its class and its weight. An ignored row has class -1 and weight 0.
struct Labels {
  Array classes, weights;
  double total_weight = 0;
};

template <class T>
Labels read_labels(const Loss& loss, const Array& target, Index classes, const Tensor& class_weights,
                   const Tensor& row_weights) {
  const Index rows = target.size();
  const auto fail_on = [&](auto label) {
    fail(loss.name(), ": label ", label, " is not one of the ", classes, " classes, the whole numbers 0 to ",
         classes - 1);
  };
  const Array given = contiguous(target.dtype() == DType::int64 ? target : converted(target, DType::float64));
  const T *of_class = class_weights ? class_weights.data<T>() : nullptr,
          *of_row = row_weights ? row_weights.data<T>() : nullptr;
  Labels labels{Array::empty({rows}, DType::int64),
                Array::empty({rows}, sizeof(T) == 4 ? DType::float32 : DType::float64)};
  const auto read = [&](const auto* values) {
    Index* ids = labels.classes.data<Index>();
    T* weights = labels.weights.data<T>();
    double total = 0;
    for (Index row = 0; row < rows; ++row) {
      const auto value = values[row];
      const bool is_ignored = value == static_cast<decltype(value)>(loss.ignore_index);
      if (!is_ignored && !(value >= 0 && value < static_cast<decltype(value)>(classes) &&
                           value == static_cast<decltype(value)>(static_cast<Index>(value))))
        fail_on(value);
      ids[row] = is_ignored ? -1 : static_cast<Index>(value);
      weights[row] = is_ignored ? 0 : (of_class ? of_class[ids[row]] : 1) * (of_row ? of_row[row] : 1);
      total += weights[row];
    }
    labels.total_weight = total;
  };
  given.dtype() == DType::int64 ? read(given.data<Index>()) : read(given.data<double>());
  return labels;
}

// 1 for the rows that count, and 0 for the ignored.
Tensor counted_rows(const Labels& labels) {
  Array counted = Array::empty(labels.classes.shape(), DType::boolean);
  for (Index row = 0; row < counted.size(); ++row) counted.data<bool>()[row] = labels.classes.data<Index>()[row] >= 0;
  return Tensor::loose(std::move(counted));
}

Tensor negative_log_likelihoods(const Tensor& logs, const Labels& labels) {
  const Index rows = labels.classes.size();
  const Array places = Array::empty({rows, 1}, DType::int64);
  for (Index row = 0; row < rows; ++row)
    places.data<Index>()[row] = std::max<Index>(labels.classes.data<Index>()[row], 0);
  const Tensor picked = reshape(gather(logs, 1, Tensor::loose(places)), {rows});
  return where(counted_rows(labels), picked * -Tensor(labels.weights), Tensor::number(0));
}

// The softmax, the loss and its gradient in one pass. The result is each row's loss, or their sum or mean.
template <class T>
Tensor cross_entropy(const Tensor& scores, const Labels& labels, Reduction reduction) {
  const Array logits = contiguous(scores.array());
  const Index rows = logits.shape()[0];
  const T* weights = labels.weights.data<T>();
  const Scratch<T> shares(reduction == Reduction::mean && labels.total_weight != 0 ? rows : 0);
  if (shares.data()) {
    const T share = static_cast<T>(1 / labels.total_weight);
    for (Index row = 0; row < rows; ++row) shares[row] = weights[row] * share;
    weights = shares.data();
  }
  Array losses = Array::empty({rows}, logits.dtype()), slopes;
  if (needs_gradient({scores})) slopes = Array::empty(logits.shape(), logits.dtype());
  launch(CrossEntropy<T>{rows, logits.shape()[1], logits.data<T>(), labels.classes.data<Index>(), weights,
                         losses.data<T>(), slopes.data<T>()});
  if (reduction != Reduction::none) losses = Array::scalar(reduce_all(Reducer::sum, losses), logits.dtype());
  return record({"cross_entropy", kAnyOrder | kKeepsState}, std::move(losses), {keep(scores)}, [=](Backward& pass) {
    if (pass.creates_graph()) {
      return give_composed(pass, [&](const std::vector<Tensor>& inputs) {
        return reduced_loss(negative_log_likelihoods(log_softmax(inputs[0], 1), labels), reduction,
                            labels.total_weight);
      });
    }
    const Tensor& g = pass.gradient();
    if (reduction == Reduction::none) return pass.give(0, Tensor(slopes) * unsqueeze(g, 1));
    pass.give(0, g.array().item() == 1 ? Tensor(slopes) : Tensor(slopes) * g);
  });
}

void check_are_logits(const Tensor& output, Index classes) {
  if (!needs_gradient({output})) return;
  if (classes == 1) {
    fail("cross_entropy: an output of shape ", output.shape(), " has one class, so its loss is always 0; ",
         "give the model one output for each class, or use BCEWithLogitsLoss");
  }
  if (is_trained_through("softmax", output)) {
    fail("cross_entropy: the output comes from a softmax, which this loss applies itself; ",
         "remove the final Softmax, or use LogSoftmax with NLLLoss");
  }
}

}  // namespace

void check_are_probabilities(const char* op, const char* what, const Tensor& values, const char* advice) {
  const double low = reduce_all(Reducer::min, values.array()), high = reduce_all(Reducer::max, values.array());
  if (low < 0 || high > 1) fail(op, ": ", what, " must lie between 0 and 1, got ", low < 0 ? low : high, advice);
}

bool is_trained_through(std::string_view op, const Tensor& output) {
  const Node* origin = needs_gradient({output}) && output.node() ? output.node()->origin() : nullptr;
  return origin && origin->name() == op;
}

Tensor spread_over_rows(const Tensor& row_weights, const Shape& shape) {
  Shape column = Shape::filled(shape.rank(), 1);
  column[0] = shape[0];
  return expand(reshape(row_weights, column), shape);
}

Tensor reduced_loss(const Tensor& losses, Reduction reduction, double weight) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean && weight != 0 ? sum(losses) / weight : sum(losses);
}

LossValue class_loss(const Loss& loss, const Tensor& output, const Tensor& target, const Tensor& sample_weights) {
  const char* op = loss.name();
  const int class_axis = output.rank() > 1;
  if (output.rank() == 0 || output.shape()[class_axis] == 0)
    fail(op, ": an output of shape ", output.shape(), " has no classes");
  const Index classes = output.shape()[class_axis];
  const bool takes_logits = loss.kind == Loss::Kind::cross_entropy;
  if (takes_logits) check_are_logits(output, classes);
  if (!takes_logits && is_trained_through("softmax", output)) {
    fail("nll_loss: the output comes from a softmax, but this loss needs its logarithm; use LogSoftmax");
  }
  Shape places = output.shape();
  places.erase(class_axis);
  const bool has_labels =
      target.shape() == places || (output.rank() == 2 && classes > 1 && target.shape() == Shape{places[0], 1});
  if (!has_labels && !(takes_logits && target.shape() == output.shape())) {
    fail(op, ": an output of shape ", output.shape(), ", with its classes in dim ", class_axis,
         ", needs labels of shape ", places, ", got ", target.shape());
  }
  if (loss.weight && !(loss.weight.shape() == Shape{classes})) {
    fail(op, ": weight has shape ", loss.weight.shape(), " but there are ", classes, " classes");
  }
  if (needs_gradient({loss.weight})) fail(op, ": class weights cannot be trained; detach() them");

  const Index rows = places.product();
  const auto as_rows = [&](const Tensor& x) {
    return x.rank() == 2 ? x : reshape(move_axis(x, class_axis, x.rank() - 1), {rows, classes});
  };
  const Tensor scores = as_rows(as_float(output));
  const DType dtype = scores.dtype();
  const Tensor class_weights = loss.weight ? contiguous(cast(loss.weight, dtype)) : Tensor();
  const Tensor row_weights =
      sample_weights ? contiguous(reshape(spread_over_rows(cast(sample_weights, dtype), places), {rows})) : Tensor();
  const auto weighted = [](const Tensor& x, const Tensor& weights) { return weights ? x * weights : x; };
  const auto finish = [&](const Tensor& value, double weight) {
    return LossValue{loss.reduction == Reduction::none && places.rank() != 1 ? reshape(value, places) : value, weight};
  };
  const double smoothing = loss.label_smoothing, evenly = smoothing / double(classes);

  if (!has_labels) {
    Tensor wanted = as_rows(cast(target, dtype));
    check_are_probabilities(op, "targets of the output's shape", wanted, "; labels have one dimension fewer");
    if (smoothing != 0) wanted = evenly + (1 - smoothing) * wanted;
    const Tensor losses = -weighted(sum(log_softmax(scores, 1) * weighted(wanted, class_weights), {1}), row_weights);
    const double weight = row_weights ? reduce_all(Reducer::sum, row_weights.array()) : double(rows);
    return finish(reduced_loss(losses, loss.reduction, weight), weight);
  }
  return with_float(dtype, [&]<class T>() {
    const Labels labels = read_labels<T>(loss, target.array(), classes, class_weights, row_weights);
    if (takes_logits && smoothing == 0)
      return finish(cross_entropy<T>(scores, labels, loss.reduction), labels.total_weight);
    const Tensor logs = takes_logits ? log_softmax(scores, 1) : scores;
    Tensor losses = negative_log_likelihoods(logs, labels);
    if (smoothing != 0) {
      const Tensor over_all = weighted(sum(weighted(logs, class_weights), {1}), row_weights);
      losses = (1 - smoothing) * losses - evenly * where(counted_rows(labels), over_all, Tensor::number(0));
    }
    return finish(reduced_loss(losses, loss.reduction, labels.total_weight), labels.total_weight);
  });
}

}  // namespace pn
