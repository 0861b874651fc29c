#pragma once

#include <array>
#include <chrono>

namespace pn {

// Finds out whether short training steps are quicker on one thread, by trying the other way now and then.
//
// That depends on how far apart the cores are, which no shape tells and which changes on a shared host: where data
// crosses slowly, a step can take almost twice as long on two threads. Results never depend on the choice.
class Pacer {
 public:
  // Call at the end of each step.
  void tick();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kSamples = 7;

  void judge(double step, Clock::time_point now);

  Clock::time_point last_, sample_from_;
  Clock::duration hold_{};  // until the next trial
  std::array<double, kSamples> samples_;
  int sampled_ = 0;
  bool is_alone_ = false, is_trial_ = false;
  double usual_ = 0;  // nanoseconds for a step before the trial
};

}  // namespace pn
