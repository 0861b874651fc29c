// Lets `fit` take back what a forward pass changed, such as running statistics, when the step turns out not finite.
#pragma once

#include <utility>
#include <vector>

#include "array/copy.h"

namespace pn {

// Collects on its own thread for as long as it lives.
class UndoLog {
 public:
  UndoLog() : outer_(std::exchange(active_, this)) {}
  UndoLog(const UndoLog&) = delete;
  ~UndoLog() { active_ = outer_; }

  void forget() { saved_.clear(); }
  void undo() {
    for (; !saved_.empty(); saved_.pop_back()) copy_into(saved_.back().first, saved_.back().second);
  }

  // Call before changing an array in place.
  friend void remember_for_undo(const Array& array);

 private:
  static inline thread_local constinit UndoLog* active_ = nullptr;
  UndoLog* outer_;
  std::vector<std::pair<Array, Array>> saved_;
};

inline void remember_for_undo(const Array& array) {
  if (UndoLog* log = UndoLog::active_) log->saved_.emplace_back(array, copy_of(array));
}

}  // namespace pn
