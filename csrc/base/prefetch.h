#pragma once

#include <span>
#include <type_traits>

#include "base/pool.h"

namespace pn {

// Asks for all of the values' cache lines at once: the CPU foresees only long runs. Values that are not const are
// fetched to be written, which takes them from any other core that has a copy.
template <class T>
[[gnu::always_inline]] inline void prefetch(T* first, Index count) {
  const char* bytes = reinterpret_cast<const char*>(first);
  for (Index at = 0; at < count * Index{sizeof(T)}; at += kCacheLine) {
#if defined(__x86_64__)
    if constexpr (!std::is_const_v<T>) {
      asm volatile("prefetchw (%0)" : : "r"(bytes + at));  // the builtin would need -mprfchw. Older CPUs ignore it
      continue;
    }
#endif
    __builtin_prefetch(bytes + at, !std::is_const_v<T>);
  }
}

// For a table that another core has just written.
template <class Item>
void prefetch(std::span<const Item> table) {
  prefetch(table.data(), std::ssize(table));
}

}  // namespace pn
