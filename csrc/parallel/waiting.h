#pragma once

#include <chrono>
#include <thread>

namespace pn {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kSpinFor{20};  // then offer the core to others

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// False if `is_ready` still does not hold after `patience`.
template <class Condition>
bool wait_awake(Clock::duration patience, const Condition& is_ready) {
  for (Clock::time_point start;;) {
    for (int spin = 0; spin < 32; ++spin) {
      if (is_ready()) return true;
      relax();
    }
    const auto now = Clock::now();
    if (start == Clock::time_point{}) start = now;
    if (now - start >= patience) return false;
    if (now - start > kSpinFor) std::this_thread::yield();
  }
}

}  // namespace pn
