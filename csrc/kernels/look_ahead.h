// Memory that a thread will soon need from far away. Its products fetch it meanwhile, a little with each tile.
#pragma once

#include "base/index.h"

namespace pn {

// Addresses are only ever prefetched, so it is harmless if their memory goes first.
class LookAhead {
 public:
  static constexpr int kMostRuns = 512;

  void restart(Index run_bytes) { run_bytes_ = run_bytes, count_ = next_ = 0, done_ = 0; }
  void add(const void* run) {
    if (count_ < kMostRuns) runs_[count_++] = static_cast<const char*>(run);
  }

  bool is_empty() const { return next_ == count_; }
  // Where the next `bytes` start, or fewer at the end of a run; `bytes` then says how many.
  const char* take(Index& bytes) {
    const char* start = runs_[next_] + done_;
    if (done_ + bytes < run_bytes_) return done_ += bytes, start;
    bytes = run_bytes_ - done_;
    ++next_, done_ = 0;
    return start;
  }

 private:
  const char* runs_[kMostRuns] = {};
  Index run_bytes_ = 0, done_ = 0;
  int count_ = 0, next_ = 0;
};

inline thread_local constinit LookAhead look_ahead;

}  // namespace pn
