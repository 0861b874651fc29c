#include "train/loop.h"

#include <chrono>
#include <cmath>

#include "autograd/backward.h"
#include "autograd/mode.h"
#include "autograd/undo.h"

namespace pn {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kLookUpInterval{80};

double finite_gradient_norm(std::span<const Tensor> parameters) {
  const double norm = gradient_norm(parameters);
  if (!std::isfinite(norm)) fail<NotFinite>("a gradient is not finite");
  return norm;
}

}  // namespace

bool Loop::run(const Objective& objective, Index batches, const Array& rates, const std::function<void()>& look_up) {
  if (rates && !(rates.dtype() == DType::float64 && rates.is_contiguous() && optimizer &&
                 rates.shape() == Shape{batches, optimizer->group_count()})) {
    fail("fit: expected a float64 rate for each of ", batches, " batches and each group, got shape ", rates.shape());
  }
  const Scoped fitting(mode, Mode{.is_fitting = true});
  UndoLog undo;
  try {
    auto last_look = Clock::now();
    for (Index batch = 0; batch < batches; ++batch) {
      for (int group = 0; rates && group < optimizer->group_count(); ++group) {
        optimizer->options(group).lr = rates.data<double>()[batch * optimizer->group_count() + group];
      }
      if (!step(objective, batch, undo)) return false;
      if (Clock::now() - last_look < kLookUpInterval) continue;
      look_up();
      last_look = Clock::now();
    }
  } catch (...) {
    undo.undo();
    clear_gradients();
    throw;
  }
  return true;
}

bool Loop::step(const Objective& objective, Index batch, UndoLog& undo) {
  clear_gradients();
  const auto [loss, weight] = objective(batch);
  const double value = loss ? loss.array().item() : 0;
  if (!std::isfinite(value)) fail<NotFinite>("the loss is ", std::isnan(value) ? "nan" : "infinite");
  const Tensor one;
  if (loss) backward({&loss, 1}, {&one, 1});

  double norm = finite_gradient_norm(trained);
  if (exchange) {
    if (!exchange(weight)) return false;
    norm = finite_gradient_norm(trained);
  }

  undo.forget();
  if (optimizer) {
    optimizer->step(clip_norm ? clipping_scale(norm, *clip_norm) : 1);
  } else {
    update();
    undo.undo();  // a line search runs the batch again, but its statistics count once
  }
  ++steps;
  loss_sum += value * (weight != 0 ? weight : 1);  // with no weight, a mean is left as a sum
  weight_sum += weight;
  return true;
}

void Loop::clear_gradients() const {
  for (const Tensor& parameter : trained) parameter.clear_grad();
  for (const Tensor& parameter : untrained) parameter.clear_grad();
}

}  // namespace pn
