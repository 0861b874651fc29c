#pragma once

#include <atomic>
#include <cstdint>

#include "base/pool.h"
#include "base/ref.h"

namespace pn {

// A block of memory that arrays view.
struct Storage : Counted {
  enum class Owner : std::uint8_t {
    pool,      // ours
    shared,    // another library's, on the user's request
    borrowed,  // an argument, viewed for one call. No result may keep it
  };

  // Ours: the values follow this header, from the next cache line.
  static Ref<Storage> allocate(Index bytes) {
    Ref<Storage> storage(new (pn::allocate(kCacheLine + bytes)) Storage);
    storage->bytes = bytes;
    return storage;
  }
  static Ref<Storage> foreign(Owner owner, void* holder, void (*release)(void* holder), bool is_writable) {
    Ref<Storage> storage = allocate(0);
    storage->owner = owner;
    storage->is_writable = is_writable;
    storage->holder = holder;
    storage->release = release;
    return storage;
  }
  static void destroy(Storage* storage) {
    if (storage->release) storage->release(storage->holder);
    deallocate(storage, kCacheLine + storage->bytes);
  }
  char* own_values() { return reinterpret_cast<char*>(this) + kCacheLine; }

  // Whether its values can change without `version` rising.
  bool is_exposed() const { return owner != Owner::pool || numpy_views.load(std::memory_order_relaxed) > 0; }

  std::atomic<int> numpy_views{0};
  std::atomic<int> tensors{0};            // how many Tensors view it
  std::atomic<std::uint64_t> version{0};  // rises with each change in place. NumPy's writes go unseen
  Owner owner = Owner::pool;
  bool is_writable = true;
  Index bytes = 0;
  void* holder = nullptr;
  void (*release)(void*) = nullptr;
};

static_assert(sizeof(Storage) <= kCacheLine);

}  // namespace pn
