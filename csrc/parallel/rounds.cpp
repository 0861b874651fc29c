#include "parallel/rounds.h"

#include <atomic>
#include <utility>
#include <vector>

#include "parallel/waiting.h"

namespace pn {
namespace {

// How many rounds of one part have been begun and ended. Others watch only the second, so claiming costs no far miss.
struct Progress {
  alignas(128) std::atomic<Index> begun{0};
  alignas(128) std::atomic<Index> ended{0};
};

}  // namespace

// A thread runs a part that is late itself, so none ever waits for a thread that is not running its part.
void detail::run_rounds(int parts, Index rounds, void (*call)(const void*, Index, int), const void* body) {
  std::vector<Progress> progress(parts);
  parallel_parts(parts, [=, progress = progress.data()](int own) {
    const auto try_to_run = [&](Index round, int part) {
      Index expected = round;
      if (!progress[part].begun.compare_exchange_strong(expected, round + 1, std::memory_order_relaxed)) return false;
      call(body, round, part);
      progress[part].ended.store(round + 1, std::memory_order_release);
      return true;
    };
    bool is_alone = false;
    for (Index round = 0; round < rounds; ++round) {
      const bool has_run_own = try_to_run(round, own);
      const auto patience = std::exchange(is_alone, false) ? Clock::duration{} : std::chrono::microseconds(3);
      for (int other = has_run_own; other < parts; ++other) {
        const int part = (own + other) % parts;
        const auto has_ended = [&] { return progress[part].ended.load(std::memory_order_acquire) > round; };
        if (wait_awake(patience, has_ended)) continue;
        is_alone = try_to_run(round, part) || is_alone;
        wait_awake(Clock::duration::max(), has_ended);
      }
    }
  });
}

}  // namespace pn
