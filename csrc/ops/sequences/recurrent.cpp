#include "ops/sequences/recurrent.h"

#include <array>
#include <memory>
#include <numeric>

#include "array/copy.h"
#include "array/map.h"
#include "ops/indexing.h"
#include "ops/layers/dropout.h"
#include "ops/operands.h"
#include "ops/shape.h"

namespace pn {
namespace {

// A layer's inputs on the tape. The weights follow, four to a direction.
enum Place { kX, kLengths, kH, kC, kWeights };
enum Weight { kInputWeight, kHiddenWeight, kInputBias, kHiddenBias, kWeightCount };

const char* name_of(Cell cell) { return cell == Cell::lstm ? "lstm" : cell == Cell::gru ? "gru" : "rnn"; }

// Holds the numbers of a Timetable.
class Schedule {
 public:
  Schedule(const char* op, Index batch, Index steps, const Tensor& lengths) : numbers_(2 * batch + steps + 1) {
    Index *places = numbers_.data(), *sorted = places + batch, *before = sorted + batch;
    std::iota(places, places + batch, 0);
    std::fill_n(sorted, batch, steps);
    if (lengths) {
      const Array checked = checked_lengths(op, lengths.array(), batch, steps);
      const Index* given = checked.data<Index>();
      std::stable_sort(places, places + batch, [=](Index a, Index b) { return given[a] > given[b]; });
      for (Index row = 0; row < batch; ++row) sorted[row] = given[places[row]];
    }
    timetable = {batch, batch ? sorted[0] : 0, places, sorted, before};
    before[0] = 0;
    for (Index step = 0, running = batch; step < timetable.steps; ++step) {
      while (sorted[running - 1] <= step) --running;
      before[step + 1] = before[step] + running;
    }
    has_padding = timetable.tokens() < batch * steps;
  }

  Timetable timetable;
  bool has_padding;

 private:
  static Array checked_lengths(const char* op, const Array& lengths, Index batch, Index steps) {
    if (lengths.dtype() == DType::boolean)
      fail<TypeError>(op, ": lengths must be integers, got a mask; pass mask.sum(1)");
    if (lengths.shape() != Shape{batch}) {
      fail(op, ": lengths must have shape ", Shape{batch}, ", one for each sequence, got ", lengths.shape());
    }
    Array whole = contiguous(owned(as_ids(op, "length", lengths)));
    for (Index row = 0; row < batch; ++row) {
      const Index length = whole.data<Index>()[row];
      if (length < 1 || length > steps)
        fail(op, ": length ", length, " of sequence ", row, " is outside 1 to ", steps, ", the input's steps");
    }
    return whole;
  }

  Scratch<Index> numbers_;
};

Array with_contiguous_rows(const Array& array) { return array.strides().back() == 1 ? array : contiguous(array); }

// One layer's forward pass, and then its gradient.
template <class T>
class LayerRun {
 public:
  LayerRun(const RecurrentStack& stack, std::shared_ptr<const Schedule> schedule, const Shape& input,
           std::span<const Tensor> weights)
      : schedule_(std::move(schedule)),
        input_(input),
        directions_(1 + stack.is_bidirectional),
        batch_axis_(!stack.is_batch_first) {
    for (int direction = 0; direction < directions_; ++direction) {
      layers_[direction] = {stack.cell,
                            input[2],
                            weights[kHiddenWeight].shape()[1],
                            direction == 1,
                            schedule_->timetable,
                            pointers<const T>(&weights[direction * kWeightCount])};
    }
  }

  std::array<Tensor, 3> forward(const Array& x, const Array& h, const Array& c, bool is_training) {
    const Index saved_size = is_training ? layers_[0].saved_size() : 0;
    if (is_training) saved_ = Array::empty({directions_, saved_size}, kDType);
    const Array y = new_sequences(directions_ * units()), last_h = new_states(),
                last_c = has_c() ? new_states() : Array();
    for_each_direction([&](int direction) {
      if (is_training) layers_[direction].saved = saved_.data<T>() + direction * saved_size;
      launch(RecurrentForward<T>{layers_[direction], sequences<const T>(x, 0), states<const T>(h, direction),
                                 states<const T>(c, direction), sequences<T>(y, direction),
                                 states<T>(last_h, direction), states<T>(last_c, direction)});
    });
    return {Tensor(y), Tensor(last_h), has_c() ? Tensor(last_c) : Tensor()};
  }

  void operator()(Backward& pass) const {
    const auto given = [&](int output) {
      return pass.gradient(output) ? with_contiguous_rows(pass.gradient(output).array()) : Array();
    };
    const Array y = given(0), last_h = given(1), last_c = has_c() ? given(2) : Array();
    const Array h = pass.wants(kH) ? new_states() : Array(), c = pass.wants(kC) ? new_states() : Array();
    Array x[2];
    for (int direction = 0; pass.wants(kX) && direction < directions_; ++direction)
      x[direction] = new_sequences(input_[2]);
    Tensor weights[2 * kWeightCount];
    for (int i = 0; i < directions_ * kWeightCount; ++i) {
      if (!pass.wants(kWeights + i)) continue;
      weights[i] = pass.buffer_for(kWeights + i);
      if (schedule_->timetable.batch == 0) fill(weights[i].array(), 0);
    }
    for_each_direction([&](int direction) {
      launch(RecurrentBackward<T>{layers_[direction], sequences<const T>(y, direction),
                                  states<const T>(last_h, direction), states<const T>(last_c, direction),
                                  sequences<T>(x[direction], 0), states<T>(h, direction), states<T>(c, direction),
                                  pointers<T>(&weights[direction * kWeightCount])});
    });
    if (x[1]) map_into(x[0], pointwise("add").value, {x[0], x[1]});
    if (x[0]) pass.give(kX, std::move(x[0]));
    if (h) pass.give(kH, h);
    if (c) pass.give(kC, c);
    for (int i = 0; i < directions_ * kWeightCount; ++i) pass.give(kWeights + i, std::move(weights[i]));
  }

 private:
  static constexpr DType kDType = sizeof(T) == 4 ? DType::float32 : DType::float64;

  Index units() const { return layers_[0].units; }
  bool has_c() const { return layers_[0].cell == Cell::lstm; }
  Array new_states() const { return Array::empty({directions_, input_[batch_axis_], units()}, kDType); }
  Array new_sequences(Index width) const {
    const Shape shape{input_[0], input_[1], width};
    return schedule_->has_padding ? full(shape, 0, kDType) : Array::empty(shape, kDType);
  }

  template <class U>
  Sequences<U> sequences(const Array& array, int direction) const {
    if (!array) return {};
    return {array.data<T>() + direction * units(), array.strides()[batch_axis_], array.strides()[1 - batch_axis_]};
  }
  template <class U>
  static Sequences<U> states(const Array& array, int direction) {
    if (!array) return {};
    return {array.data<T>() + direction * array.strides()[0], array.strides()[1]};
  }
  template <class U>
  static CellWeights<U> pointers(const Tensor* weights) {
    const auto data = [=](Weight which) { return weights[which] ? weights[which].data<T>() : nullptr; };
    return {data(kInputWeight), data(kInputBias), data(kHiddenBias), data(kHiddenWeight)};
  }

  // A thread to each direction never waits and reads half the weights. More threads are better spent inside one.
  template <class Body>
  void for_each_direction(const Body& body) const {
    const Recurrence<T>& layer = layers_[0];
    if (layer.timetable.batch == 0) return;
    const int threads = directions_ == 2 ? threads_for(2 * layer.cost(layer.timetable.tokens(), layer.depth())) : 1;
    const bool is_serial = layer.timetable.batch == 1 && threads_for(layer.cost(3, layer.units)) == 1;
    if (threads > 1 && (threads < 4 || is_serial)) return parallel_parts(2, body);
    for (int direction = 0; direction < directions_; ++direction) body(direction);
  }

  std::shared_ptr<const Schedule> schedule_;
  Shape input_;
  int directions_, batch_axis_;
  Recurrence<T> layers_[2];
  Array saved_;
};

// As the kernels read it, and in memory that cannot change before the backward pass.
Tensor prepared(const Tensor& weight, DType dtype) {
  if (!weight) return weight;
  const Array& array = weight.array();
  const bool is_laid_out = array.transposed(0, array.rank() - 1).is_contiguous();
  if (is_laid_out && array.dtype() == dtype && array.storage().owner == Storage::Owner::pool) return weight;
  Array copy = Array::empty(array.shape(), dtype, array.rank() == 2 ? Shape{1, 2} : Shape{1});
  copy_into(copy, array);
  return record({"cast", kMovesValues}, std::move(copy), {weight},
                [from = array.dtype()](Backward& pass) { pass.give(0, cast(pass.gradient(), from)); });
}

RecurrentResult run_layer(const RecurrentStack& stack, Index layer, const std::shared_ptr<const Schedule>& schedule,
                          const Tensor& x, const Tensor& h, const Tensor& c, const Tensor& lengths) {
  const std::size_t count = (1 + stack.is_bidirectional) * kWeightCount;
  Tensor weights[2 * kWeightCount];
  std::vector<Input> inputs;
  inputs.reserve(kWeights + count);
  inputs.insert(inputs.end(), {x, lengths, h, c});
  for (std::size_t i = 0; i < count; ++i)
    inputs.push_back(keep(weights[i] = prepared(stack.weights[layer * count + i], x.dtype())));
  const auto rows = [](const Tensor& tensor) { return tensor ? with_contiguous_rows(tensor.array()) : Array(); };
  return with_float(x.dtype(), [&]<class T>() {
    LayerRun<T> run(stack, schedule, x.shape(), weights);
    std::array<Tensor, 3> outputs = run.forward(rows(x), rows(h), rows(c), needs_gradient(inputs));
    Node::record({name_of(stack.cell),
                  kKeepsState,
                  {{"batch_first", Index{stack.is_batch_first}}, {"relu", Index{stack.cell == Cell::relu}}}},
                 {outputs.data(), outputs[2] ? 3u : 2u}, inputs, std::move(run));
    return RecurrentResult{outputs[0], outputs[1], outputs[2]};
  });
}

// Returns the number of units.
Index check_weights(const char* op, const RecurrentStack& stack, const Shape& input) {
  const Index directions = 1 + stack.is_bidirectional, count = std::ssize(stack.weights);
  if (count == 0 || count % (directions * kWeightCount))
    fail(op, ": expected four weights for each layer and direction, got ", count);
  const Tensor &first = stack.weights[kInputWeight], &second = stack.weights[kHiddenWeight];
  if (!first || !second || first.rank() != 2 || second.rank() != 2 || first.size() == 0 || second.size() == 0) {
    fail(op, ": weight_ih_l0 and weight_hh_l0 must be matrices, and not empty");
  }
  const Index inputs = first.shape()[1], units = second.shape()[1], sums = gate_count(stack.cell) * units;
  if (input.back() != inputs)
    fail(op, ": input_size is ", inputs, ", but the last dimension of the input of shape ", input, " differs");
  for (Index i = 0; i < count; ++i) {
    constexpr const char* kNames[] = {"weight_ih_l", "weight_hh_l", "bias_ih_l", "bias_hh_l"};
    const Index which = i % kWeightCount, layer = i / kWeightCount / directions;
    const Shape wanted = which >= kInputBias ? Shape{sums}
                                             : Shape{sums, which == kHiddenWeight ? units
                                                           : layer                ? directions * units
                                                                                  : inputs};
    const Tensor& weight = stack.weights[i];
    const bool is_wanted = which < kInputBias || stack.weights[kInputBias] || weight;
    if (is_wanted && (!weight || weight.shape() != wanted || (which >= kInputBias && !stack.weights[kInputBias]))) {
      fail(op, ": ", kNames[which], layer, i / kWeightCount % directions ? "_reverse" : "", " must have shape ", wanted,
           which >= kInputBias ? ", unless all the biases are left out" : "");
    }
  }
  return units;
}

}  // namespace

RecurrentResult recurrent(const RecurrentStack& stack, const Tensor& input, const Tensor& h, const Tensor& c,
                          const Tensor& lengths) {
  const char* op = name_of(stack.cell);
  const Shape& shape = input.shape();
  const bool is_batched = shape.rank() == 3;
  if (!is_batched && shape.rank() != 2) {
    fail(op, ": expected an input of shape ",
         stack.is_batch_first ? "(batch, steps, features)" : "(steps, batch, features)",
         ", or (steps, features) for one sequence, got ", shape);
  }
  const Index units = check_weights(op, stack, shape), directions = 1 + stack.is_bidirectional;
  const Index layers = std::ssize(stack.weights) / kWeightCount / directions;
  const int batch_axis = !stack.is_batch_first;
  const Index batch = is_batched ? shape[batch_axis] : 1, steps = shape[is_batched ? 1 - batch_axis : 0];
  if (steps == 0) fail(op, ": a sequence needs at least one step, got an input of shape ", shape);
  const Shape state_shape = is_batched ? Shape{layers * directions, batch, units} : Shape{layers * directions, units};
  for (const Tensor* state : {&h, &c}) {
    if (!*state || state->shape() == state_shape) continue;
    fail(op, ": the state must have shape ", state_shape, ", which is (layers × directions, ",
         is_batched ? "batch, " : "", "hidden) whatever batch_first is, got ", state->shape());
  }
  if (c && stack.cell != Cell::lstm) fail(op, ": only an LSTM has a cell state");
  std::vector<Input> operands;
  operands.reserve(3 + stack.weights.size());
  operands.insert(operands.end(), {input, h, c});
  operands.insert(operands.end(), stack.weights.begin(), stack.weights.end());
  const DType dtype = common_dtype(op, operands);

  const auto batched = [&](const Tensor& tensor, int axis) {
    return !tensor || is_batched ? cast(tensor, dtype) : unsqueeze(cast(tensor, dtype), axis);
  };
  const auto unbatched = [&](const Tensor& tensor, int axis) {
    return !tensor || is_batched ? tensor : squeeze(tensor, {axis});
  };
  const Tensor first_h = batched(h, 1), first_c = batched(c, 1);
  const Tensor row_lengths = lengths && !is_batched && lengths.rank() == 0 ? unsqueeze(lengths, 0) : lengths;
  const auto schedule = std::make_shared<const Schedule>(op, batch, steps, row_lengths);
  const double rate = rate_in_force(checked_rate(op, stack.dropout));
  RecurrentResult result{batched(input, batch_axis)};
  std::vector<Tensor> last_h, last_c;
  for (Index layer = 0; layer < layers; ++layer) {
    const auto own = [&](const Tensor& state) {
      return !state || layers == 1 ? state : slice(state, 0, {layer * directions, (layer + 1) * directions});
    };
    const Tensor x = layer > 0 && rate > 0 ? dropout(result.output, rate) : result.output;
    result = run_layer(stack, layer, schedule, x, own(first_h), own(first_c), row_lengths);
    if (layers > 1) last_h.push_back(result.h), last_c.push_back(result.c);
  }
  if (layers > 1) result = {result.output, cat(last_h, 0), result.c ? cat(last_c, 0) : Tensor()};
  return {unbatched(result.output, batch_axis), unbatched(result.h, 1), unbatched(result.c, 1)};
}

RecurrentResult recurrent_step(Cell cell, std::vector<Tensor> weights, const Tensor& x, const Tensor& h,
                               const Tensor& c) {
  const char* op = name_of(cell);
  if (x.rank() != 1 && x.rank() != 2)
    fail(op, " cell: expected an input of shape (batch, features) or (features,), got ", x.shape());
  const RecurrentStack stack{cell, std::move(weights)};
  Shape state_shape = x.shape();
  state_shape.back() = check_weights(op, stack, x.shape());
  const auto layered = [&](const Tensor& state) {
    if (state && state.shape() != state_shape)
      fail(op, " cell: the state must have shape ", state_shape, ", got ", state.shape());
    return state ? unsqueeze(state, 0) : state;
  };
  const RecurrentResult result = recurrent(stack, unsqueeze(x, 0), layered(h), layered(c), {});
  return {{}, squeeze(result.h, {0}), result.c ? squeeze(result.c, {0}) : result.c};
}

}  // namespace pn
