#include "train/pacer.h"

#include <algorithm>
#include <utility>

#include "parallel/thread_count.h"

namespace pn {
namespace {

using namespace std::chrono_literals;

constexpr double kLongestStep = 1e6;  // nanoseconds; longer steps always gain from threads
constexpr auto kWaking = 4ms;         // for sleeping workers to be given a core each

}  // namespace

void Pacer::tick() {
  const Clock::time_point now = Clock::now(), before = std::exchange(last_, now);
  if (before == Clock::time_point{}) sample_from_ = now + kWaking;
  if (before >= sample_from_) samples_[sampled_++] = std::chrono::duration<double, std::nano>(now - before).count();
  if (sampled_ == kSamples) {
    sampled_ = 0;
    std::ranges::sort(samples_);
    judge(samples_[kSamples / 2], now);
  }
  work_alone_for(is_alone_ ? 4 * std::min(usual_, kLongestStep) : 0);
}

void Pacer::judge(double step, Clock::time_point now) {
  if (!is_trial_) {
    usual_ = step;
    is_trial_ = is_alone_ || step < kLongestStep;
    is_alone_ ^= is_trial_;
    sample_from_ = is_alone_ ? now : now + kWaking;
    return;
  }
  const bool is_better = step < usual_;
  is_trial_ = false;
  is_alone_ ^= !is_better;
  hold_ = is_better ? 100ms : std::clamp<Clock::duration>(2 * hold_, 100ms, 800ms);
  sample_from_ = now + hold_;
}

}  // namespace pn
