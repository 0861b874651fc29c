#pragma once

#include "base/scoped.h"

namespace pn {

class Recorder;

// What holds for the calling thread only.
struct Mode {
  bool records_gradients = true;
  bool is_evaluating = false;  // inside predict or evaluate: every layer acts as in evaluation mode
  bool is_fitting = false;     // inside fit
  Recorder* recorder = nullptr;
};

inline thread_local constinit Mode mode;

struct NoGrad : Scoped<bool> {
  NoGrad() : Scoped(mode.records_gradients, false) {}
};

}  // namespace pn
