#include "kernels/local.h"

#include <cstdint>

namespace pn::PN_ISA {
namespace {

// What does not fit comes from the pool. The sanitizer needs every buffer to.
#ifdef PN_SANITIZE
constexpr Index kStackBytes = 0;
#else
constexpr Index kStackBytes = 2 << 20;
#endif

struct Stack {
  Scratch<char> memory{kStackBytes};
  Index used = 0;
};
thread_local Stack stack;

}  // namespace

void* take_local(Index bytes) {
  Stack& own = stack;
  if (bytes >= kStackBytes - own.used) return allocate(bytes);
  return own.memory.data() + std::exchange(own.used, own.used + round_up(bytes, kCacheLine));
}

void return_local(void* buffer, Index bytes) {
  Stack& own = stack;
  const auto offset = reinterpret_cast<std::uintptr_t>(buffer) - reinterpret_cast<std::uintptr_t>(own.memory.data());
  if (offset + 1 > std::uintptr_t{kStackBytes}) return deallocate(buffer, bytes);
  own.used = static_cast<Index>(offset);
}

}  // namespace pn::PN_ISA
