#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <thread>

namespace pn {

// For short sections, where a mutex would cost more than the work.
// A forked child finds it open, since the thread that held it is not there.
class SpinLock {
 public:
  void lock() {
    while (holder_.exchange(process_, std::memory_order_acquire) == process_) std::this_thread::yield();
  }
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  static inline std::uint8_t process_ = 1;
  [[gnu::used]] static inline const int fork_handler_ =
      pthread_atfork(nullptr, nullptr, [] { process_ = process_ % 255 + 1; });

  std::atomic<std::uint8_t> holder_{0};
};

}  // namespace pn
