// The workers sit in one OpenMP region that never ends, opened by a thread of our own, and wait at their mailboxes.
// OpenMP's own barriers spin for milliseconds, which makes two processes on the same cores thirty times slower, and a
// region opened by the caller would hang in a forked child.
#include "parallel/team.h"

#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <thread>
#include <utility>

#include "base/scoped.h"
#include "parallel/thread_count.h"
#include "parallel/waiting.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace pn {
namespace {

// A worker then sleeps. It is longer than the Python between two steps of a training loop.
constexpr std::chrono::microseconds kAwakeFor{1500};

thread_local bool inside_part = false;

struct Solitude {
  Nanoseconds below = 0;
  Clock::time_point until;
};
thread_local constinit Solitude solitude;

// One worker's job. Whoever moves it from posted to taken runs it: the worker, or the caller if the worker is late.
class alignas(128) Mailbox {
 public:
  void post(void (*call)(const void*, int), const void* body) {
    call_ = call;
    body_ = body;
    state_.store(kPosted);
    if (is_asleep_.load()) state_.notify_one();
  }

  void try_to_run(int part) {
    int expected = kPosted;
    if (!state_.compare_exchange_strong(expected, kTaken, std::memory_order_acquire)) return;
    try {
      call_(body_, part);
    } catch (...) {
      error_ = std::current_exception();
    }
    state_.store(kIdle, std::memory_order_release);
  }

  std::exception_ptr finish(int part) {
    if (state_.load(std::memory_order_relaxed) == kPosted) try_to_run(part);
    wait_awake(Clock::duration::max(), [&] { return state_.load(std::memory_order_acquire) == kIdle; });
    return error_ ? std::exchange(error_, nullptr) : nullptr;
  }

  [[noreturn]] void serve(int part) {
    FlushDenormals flush;
    inside_part = true;
    for (;;) {
      if (wait_awake(kAwakeFor, [&] { return state_.load(std::memory_order_relaxed) == kPosted; })) {
        __builtin_prefetch(body_);
        try_to_run(part);
      } else {
        is_asleep_.store(true);
        state_.wait(kIdle);
        is_asleep_.store(false);
      }
    }
  }

 private:
  static constexpr int kIdle = 0, kPosted = 1, kTaken = 2;

  std::atomic<int> state_{kIdle};
  std::atomic<bool> is_asleep_{false};
  void (*call_)(const void*, int) = nullptr;
  const void* body_ = nullptr;
  std::exception_ptr error_;
};

struct Team {
  Mailbox mailboxes[kMaxThreads];  // the caller runs part 0 itself
  std::atomic<bool> is_busy{false};
  int size = 1;

  // A mailbox that gets no worker, because OpenMP or the system refuses one, is served by the caller.
  void grow_to(int wanted) {
    const int first = std::exchange(size, wanted);
    std::thread([this, first, wanted] {
      sigset_t signals;  // Ctrl-C must interrupt the thread that Python is waiting on
      sigemptyset(&signals);
      sigaddset(&signals, SIGINT);
      pthread_sigmask(SIG_BLOCK, &signals, nullptr);
#ifdef _OPENMP
      // The region's first thread stands in for the caller and sleeps, so that OMP_PLACES puts the others elsewhere.
#pragma omp parallel num_threads(wanted - first + 1)
      if (const int member = omp_get_thread_num()) mailboxes[first + member - 1].serve(first + member - 1);
#endif
    }).detach();
  }
};

// Never destroyed, since the workers outlive main(). A forked child has none of them, and starts again.
Team* team = new Team;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { team = new Team; });

}  // namespace

void work_alone_for(double nanoseconds) {
  solitude.below = nanoseconds;
  if (nanoseconds > 0) solitude.until = Clock::now() + std::chrono::nanoseconds(static_cast<Index>(nanoseconds));
}

int detail::threads_for(Nanoseconds cost) {
  if (inside_part) return 1;
  if (cost < solitude.below) {
    if (Clock::now() < solitude.until) return 1;
    solitude.below = 0;
  }
  // The caller posts to the workers one by one, so their best number grows with the root of the work.
  constexpr Nanoseconds kPosting = 150;
  return static_cast<int>(std::min({cost / kLeastShare, std::sqrt(cost / kPosting), double(thread_count())}));
}

void detail::run_parts(int parts, void (*call)(const void*, int), const void* body) {
  Scoped nested(inside_part, true);
  Team& own = *team;
  if (own.is_busy.exchange(true, std::memory_order_acquire)) {
    for (int part = 0; part < parts; ++part) call(body, part);
    return;
  }
  std::exception_ptr error;
  int posted = 1;
  try {
    if (own.size < parts) own.grow_to(std::max(parts, thread_count()));
    for (; posted < parts; ++posted) own.mailboxes[posted].post(call, body);
    call(body, 0);
  } catch (...) {
    error = std::current_exception();
  }
  for (int part = 1; part < posted; ++part) {
    std::exception_ptr theirs = own.mailboxes[part].finish(part);
    if (!error) error = std::move(theirs);
  }
  own.is_busy.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

}  // namespace pn
