// Fork and join on a team of threads that outlives the calls.
//
// How work is cut must never change a result: cut between outputs, or into pieces that depend on the shapes alone.
#pragma once

#include <algorithm>

#include "base/index.h"
#include "parallel/denormals.h"

namespace pn {

// A rough time on one core. It only decides how many threads to wake.
using Nanoseconds = double;

// A smaller share than this costs more to hand to another core, with its data, than to do.
constexpr Nanoseconds kLeastShare = 2500;

namespace detail {
int threads_for(Nanoseconds cost);
void run_parts(int parts, void (*call)(const void* body, int part), const void* body);
}  // namespace detail

// How many threads the work is worth. Inside a part of other parallel work, one.
inline int threads_for(Nanoseconds cost) { return cost < 2 * kLeastShare ? 1 : detail::threads_for(cost); }

// Runs body(0) to body(parts - 1), with denormals flushed; `parts` comes from threads_for(). Part i goes to the same
// thread each time, so data stays in one core's cache. But the caller takes over the part of a thread that is late,
// so parts must never wait for each other. An exception is carried back to the caller.
template <class Body>
void parallel_parts(int parts, const Body& body) {
  FlushDenormals flush;
  if (parts <= 1) return body(0);
  detail::run_parts(parts, [](const void* erased, int part) { (*static_cast<const Body*>(erased))(part); }, &body);
}

// Runs body(begin, end) over even shares of [0, count), which as a whole takes `cost`. Cuts fall on multiples of
// `step`.
template <class Body>
void parallel_for(Index count, Nanoseconds cost, Index step, const Body& body) {
  if (count <= 0) return;
  int parts = threads_for(cost);
  if (parts > 1) parts = static_cast<int>(std::min<Index>(parts, ceil_div(count, step)));
  parallel_parts(parts, [&](int part) {
    const Range range = share(count, part, parts, step);
    body(range.begin, range.end);
  });
}

template <class Body>
void parallel_for(Index count, Nanoseconds cost, const Body& body) {
  parallel_for(count, cost, 1, body);
}

}  // namespace pn
