#include "train/optimizer.h"

#include <cmath>
#include <numeric>

#include "array/copy.h"
#include "array/map.h"
#include "array/reduce.h"
#include "base/prefetch.h"
#include "base/small_vector.h"
#include "parallel/team.h"

namespace pn {
namespace {

// Weights are shared out in stretches, each to the thread that made that stretch of the gradient.
constexpr Index kLeastStretch = 1024;

// The same for every pass, or each would drag the gradients from one core to another.
int threads_for_weights(Index count) { return threads_for(0.2 * double(count)); }

std::array<bool, kMaxMoments> moments_needed(const UpdateOptions& options) {
  switch (options.rule) {
    case UpdateRule::sgd:
      return {options.momentum != 0};
    case UpdateRule::adam:
      return {true, true, options.amsgrad};
    case UpdateRule::adagrad:
      return {true};
    case UpdateRule::adadelta:
      return {true, true};
    default:
      return {true, options.momentum != 0, options.centered};
  }
}

// One parameter's part in a step. All its arrays are dense and laid out alike.
struct Sweep {
  const UpdateOptions* options;
  Index step, count;
  double bias1, bias2;
  DType dtype;
  void *weights, *gradient, *moments[kMaxMoments];

  void run(Range range, double gradient_scale) const {
    with_float(dtype, [&]<class T>() {
      const auto at = [&](void* data) { return data ? static_cast<T*>(data) + range.begin : nullptr; };
      launch(Update<T>{*options,
                       step,
                       bias1,
                       bias2,
                       gradient_scale,
                       range.size(),
                       at(weights),
                       at(gradient),
                       {at(moments[0]), at(moments[1]), at(moments[2])}});
    });
  }
};

// Calls body(i, range) for this part's share of each of the arrays. Small ones go whole, to the parts in turn.
template <class Count, class Body>
void for_own_shares(std::size_t arrays, const Count& count_of, int part, int parts, const Body& body) {
  for (std::size_t i = 0; i < arrays; ++i) {
    const Index count = count_of(i);
    const int sharers =
        count >= parts * kLeastStretch ? parts : static_cast<int>(std::max<Index>(count / kLeastStretch, 1));
    const int first = sharers == parts || parts <= 2 ? 0 : static_cast<int>(i % parts),
              place = (part - first + parts) % parts;
    if (place < sharers) body(i, share(count, place, sharers, 16));
  }
}

Array dense_copy(const Array& weights) {
  for (int axis = 0; axis < weights.rank(); ++axis) {
    if (weights.strides()[axis] != 0 || weights.shape()[axis] <= 1) continue;
    fail("step: a parameter of shape ", weights.shape(),
         " is expanded, so its elements share memory; clone() it first");
  }
  return copy_of(weights);
}

// Squares can overflow where the values do not.
double careful_norm(std::span<const Tensor> gradients) {
  double peak = 0;
  for (const Tensor& gradient : gradients) {
    for (const Reducer reducer : {Reducer::min, Reducer::max}) {
      const double extreme = gradient.size() ? std::abs(reduce_all(reducer, gradient.array())) : 0;
      if (!std::isfinite(extreme)) return extreme;
      peak = std::max(peak, extreme);
    }
  }
  double total = 0;
  for (const Tensor& gradient : gradients) {
    const Array wide = converted(gradient.array(), DType::float64), divisor = Array::scalar(peak, DType::float64);
    total += reduce_all(Reducer::sum_of_squares, map(pointwise("divide").value, {wide, divisor}));
  }
  return std::min(peak * std::sqrt(total), std::numeric_limits<double>::max());
}

}  // namespace

double gradient_norm(std::span<const Tensor> parameters) {
  // The sum is made of fixed blocks, so that it does not depend on which thread takes which.
  constexpr Index kBlock = SquareBlocks<float>::kBlock;
  // Other cores read only this table: following a Tensor's pointers would cost them a far miss at each.
  struct Values {
    const void* data;
    Index count;
    DType dtype;
  };
  SmallVector<Tensor, 16> gradients;
  SmallVector<Values, 16> table;
  Index count = 0, blocks = 0;
  for (const Tensor& parameter : parameters) {
    Tensor gradient = parameter.grad();
    if (!gradient) continue;
    if (!gradient.array().is_dense()) gradient = Tensor(copy_of(gradient.array()));
    const Index size = gradient.size();
    table.push_back({gradient.array().data(), size, gradient.dtype()});
    gradients.push_back(std::move(gradient));
    count += size;
    blocks += ceil_div(size, kBlock);
  }
  SmallVector<double, 64> sums(blocks);
  const int parts = threads_for_weights(count);
  parallel_parts(parts, [arrays = std::span<const Values>(table), parts, first = sums.data()](int part) {
    prefetch(arrays);
    double* own = first;
    for (const Values& values : arrays) {
      const Range range =
          values.count > kBlock ? share(values.count, part, parts, kBlock) : Range{0, part == 0 ? values.count : 0};
      with_float(values.dtype, [&]<class T>() {
        launch(SquareBlocks<T>{range.size(), static_cast<const T*>(values.data) + range.begin,
                               own + range.begin / kBlock});
      });
      own += ceil_div(values.count, kBlock);
    }
  });
  const double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  return std::isfinite(total) ? std::sqrt(total) : careful_norm(gradients);
}

void Optimizer::add_group(const std::vector<Tensor>& parameters, const UpdateOptions& options) {
  parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
  states_.resize(parameters_.size());
  groups_.resize(parameters_.size(), group_count());
  options_.push_back(options);
}

void Optimizer::zero_grad() const {
  for (const Tensor& parameter : parameters_) parameter.clear_grad();
}

void Optimizer::step(double gradient_scale) {
  SmallVector<Sweep, 16> sweeps;
  std::vector<Array> copies;
  std::vector<std::pair<Array, Array>> strided;  // weights that are updated in a dense copy
  std::vector<const Storage*> viewed;            // the sweeps' memory that other tensors view too
  Index total = 0;
  const auto run_sweeps = [&] {
    const int parts = threads_for_weights(std::exchange(total, 0));
    parallel_parts(parts, [sweeps = std::span<const Sweep>(sweeps), parts, gradient_scale](int part) {
      prefetch(sweeps);
      for_own_shares(
          sweeps.size(), [&](std::size_t i) { return sweeps[i].count; }, part, parts,
          [&](std::size_t i, Range range) { sweeps[i].run(range, gradient_scale); });
    });
    for (const auto& [weights, updated] : strided) copy_into(weights, updated);
    sweeps.clear(), strided.clear(), viewed.clear();
  };
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    const Tensor gradient = parameter.grad();
    if (!gradient) continue;
    const Storage& storage = parameter.array().storage();
    if (!storage.is_writable) fail("step: a parameter of shape ", parameter.shape(), " is read-only");
    if (storage.tensors > 1) {  // weights that are tied through a view must take turns
      if (std::ranges::count(viewed, &storage)) run_sweeps();
      viewed.push_back(&storage);
    }
    const Array& weights = parameter.array().is_dense()
                               ? parameter.array()
                               : strided.emplace_back(parameter.array(), dense_copy(parameter.array())).second;
    const auto is_alike = [&](const Array& array) {
      return array.dtype() == weights.dtype() && array.has_layout_of(weights);
    };
    const Array& slopes =
        is_alike(gradient.array()) ? gradient.array() : copies.emplace_back(laid_out_like(gradient.array(), weights));
    const UpdateOptions& options = options_[groups_[i]];
    State& state = states_[i];
    Sweep sweep{&options, state.step + 1, weights.size(), 1, 1, weights.dtype(), weights.data(), slopes.data()};
    const auto needed = moments_needed(options);
    for (int k = 0; k < kMaxMoments; ++k) {
      Array& moment = state.moments[k];
      if (!needed[k]) continue;
      if (moment && !(moment.shape() == weights.shape())) {
        fail("step: a parameter has shape ", weights.shape(), " but the optimizer's state for it ", moment.shape());
      }
      if (!moment || !is_alike(moment)) moment = moment ? laid_out_like(moment, weights) : zeros_like(weights);
      sweep.moments[k] = moment.data();
    }
    if (options.rule == UpdateRule::adam) {
      const bool is_as_before =
          !sweeps.empty() && sweeps.back().options == &options && sweeps.back().step == sweep.step;
      sweep.bias1 = is_as_before ? sweeps.back().bias1 : 1 - std::pow(options.beta1, double(sweep.step));
      sweep.bias2 = is_as_before ? sweeps.back().bias2 : 1 - std::pow(options.beta2, double(sweep.step));
    }
    sweeps.push_back(sweep);
    total += sweep.count;
    state.step = sweep.step;
    parameter.mark_changed();
  }
  run_sweeps();
  ++steps_taken;
  pacer_.tick();
}

}  // namespace pn
