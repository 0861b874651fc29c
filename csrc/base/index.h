#pragma once

#include <cstdint>

namespace pn {

using Index = std::int64_t;

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index round_up(Index count, Index step) { return ceil_div(count, step) * step; }

struct Range {
  Index begin, end;
  constexpr Index size() const { return end - begin; }
};

// One of `parts` nearly equal pieces of [0, count). The cuts fall on multiples of `step`.
constexpr Range share(Index count, Index part, Index parts, Index step = 1) {
  if (parts == 1) return {0, count};
  const Index steps = ceil_div(count, step);
  const Index begin = steps * part / parts * step, end = steps * (part + 1) / parts * step;
  return {begin < count ? begin : count, end < count ? end : count};
}

}  // namespace pn
