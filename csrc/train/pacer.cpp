#include "train/pacer.h"

#include <algorithm>
#include <utility>

#include "parallel/thread_count.h"

namespace pn {

void Pacer::tick() {
  constexpr double kLongestStep = 2e6;  // ns; longer ones always gain from threads
  const Clock::time_point now = Clock::now();
  const double elapsed = std::chrono::duration<double, std::nano>(now - std::exchange(last_, now)).count();
  if (steps_to_trial_ > kSamples) {
    --steps_to_trial_;
  } else {
    samples_[sampled_++] = elapsed;
    // The first steps after a change move the data, and wake the workers.
    if (is_trial_ && sampled_ == 5 && *std::min_element(&samples_[0], &samples_[5]) > 1.2 * usual_) settle(false);
  }
  if (sampled_ == kSamples && is_trial_) {
    settle(median() < usual_);
  } else if (sampled_ == kSamples) {
    usual_ = median();
    sampled_ = 0;
    is_trial_ = is_alone_ || usual_ < kLongestStep;
    is_alone_ ^= is_trial_;
  }
  work_alone_for(is_alone_ ? 4 * std::min(usual_, kLongestStep) : 0);
}

double Pacer::median() const {
  auto sorted = samples_;
  std::ranges::sort(sorted);
  return sorted[kSamples / 2];
}

void Pacer::settle(bool is_trial_better) {
  is_alone_ ^= !is_trial_better;
  hold_ = is_trial_better ? kShortestHold : std::clamp(2 * hold_, kShortestHold, kLongestHold);
  steps_to_trial_ = hold_;
  is_trial_ = false;
  sampled_ = 0;
}

}  // namespace pn
