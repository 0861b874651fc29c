#include "base/pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>

#include "base/error.h"
#include "base/spin_lock.h"

namespace pn {
namespace {

constexpr Index kHugePage = 2 << 20;
constexpr Index kMappedFrom = 128 << 10;  // larger buffers bypass malloc, so that freeing them shrinks the process
constexpr Index kSlack = 32 << 20;
constexpr Index kMaxIdle = Index{1} << 30;
constexpr int kClasses = 4 * 60;

// The sanitizer can only see a stray access to a buffer of the exact size that is never reused.
#ifdef PN_SANITIZE
constexpr bool kRecycles = false;
#else
constexpr bool kRecycles = true;
#endif

// Four sizes to each doubling: at most a fifth of a buffer is waste.
int class_of(Index bytes) {
  const auto last = static_cast<std::uint64_t>(std::max<Index>(bytes, 257) - 1);
  const int shift = std::bit_width(last) - 3;
  return 4 * (shift - 6) + static_cast<int>(last >> shift & 3);
}
Index bytes_of(int size_class) { return Index{5 + size_class % 4} << (size_class / 4 + 6); }

void* from_system(Index bytes) {
  constexpr Index kOverhead = 4096;  // so that a great many small buffers also run out
  if (memory_budget && (*memory_budget -= bytes + kOverhead) < 0) return nullptr;
  if (bytes < kMappedFrom || !kRecycles) {
    void* buffer = nullptr;
    return posix_memalign(&buffer, kCacheLine, bytes) == 0 ? buffer : nullptr;
  }
  // Huge pages only back aligned stretches, so map more than is needed and trim both ends.
  const Index extra = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, bytes + extra, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (!extra) return mapped;
  const Index head = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
  char* buffer = static_cast<char*>(mapped) + head;
  if (head) munmap(mapped, head);
  munmap(buffer + bytes, extra - head);
#ifdef MADV_HUGEPAGE
  madvise(buffer, bytes, MADV_HUGEPAGE);
#endif
  return buffer;
}

void to_system(void* buffer, Index bytes) {
  if (bytes < kMappedFrom || !kRecycles) return std::free(buffer);
  munmap(buffer, bytes);
}

class Pool {
 public:
  void* take(int size_class) {
    std::lock_guard guard(lock);
    const Index bytes = bytes_of(size_class);
    last_use_[size_class] = ++clock_;
    void* buffer = pop(size_class);
    if (!buffer) {
      const Index peak = std::max(peak_, in_use_ + bytes);
      shrink_to(peak + peak / 2 + kSlack - in_use_ - bytes);
      buffer = from_system(bytes);
      if (!buffer) shrink_to(0), buffer = from_system(bytes);
      if (!buffer) return nullptr;
    }
    in_use_ += bytes;
    peak_ = std::max(peak_, in_use_);
    return buffer;
  }

  void put(void* buffer, int size_class) {
    std::lock_guard guard(lock);
    free_[size_class] = new (buffer) Idle{free_[size_class]};
    in_use_ -= bytes_of(size_class);
    idle_ += bytes_of(size_class);
    shrink_to(kMaxIdle);
  }

  SpinLock lock;

 private:
  struct Idle {
    Idle* next;
  };

  void* pop(int size_class) {
    Idle* buffer = free_[size_class];
    if (!buffer) return nullptr;
    free_[size_class] = buffer->next;
    idle_ -= bytes_of(size_class);
    return buffer;
  }

  // Gives idle buffers back, starting with the size that was asked for longest ago.
  void shrink_to(Index limit) {
    while (idle_ > limit) {
      int stalest = -1;
      for (int size_class = 0; size_class < kClasses; ++size_class) {
        if (free_[size_class] && (stalest < 0 || last_use_[size_class] < last_use_[stalest])) stalest = size_class;
      }
      to_system(pop(stalest), bytes_of(stalest));
    }
  }

  Idle* free_[kClasses] = {};
  Index last_use_[kClasses] = {};
  Index clock_ = 0, in_use_ = 0, idle_ = 0, peak_ = 0;
};

constinit Pool pool;

// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { pool.lock.lock(); }, [] { pool.lock.unlock(); }, [] { pool.lock.unlock(); });

}  // namespace

void* allocate(Index bytes) {
  constexpr Index kAddressable = Index{1} << 56;
  void* buffer = nullptr;
  if (bytes >= 0 && bytes < kAddressable) buffer = kRecycles ? pool.take(class_of(bytes)) : from_system(bytes);
  if (!buffer) fail<MemoryError>("cannot allocate ", bytes, " bytes");
  return buffer;
}

void deallocate(void* buffer, Index bytes) { kRecycles ? pool.put(buffer, class_of(bytes)) : to_system(buffer, bytes); }

}  // namespace pn
