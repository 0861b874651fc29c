// Many short rounds of parallel work, such as a recurrent layer's steps, for the price of one fork and join.
#pragma once

#include "parallel/team.h"

namespace pn {
namespace detail {
void run_rounds(int parts, Index rounds, void (*call)(const void* body, Index round, int part), const void* body);
}

// Runs body(round, part) for all parts of a round before any of the next. The body must not throw.
template <class Body>
void parallel_rounds(int parts, Index rounds, const Body& body) {
  detail::run_rounds(
      parts, rounds,
      [](const void* erased, Index round, int part) { (*static_cast<const Body*>(erased))(round, part); }, &body);
}

}  // namespace pn
