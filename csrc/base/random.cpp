#include "base/random.h"

#include <pthread.h>

#include <atomic>
#include <random>
#include <utility>

namespace pn {
namespace {

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

std::uint64_t unchosen_seed = fresh_seed();
std::atomic<std::uint64_t> seed{unchosen_seed}, draws{0};
// Workers that are forked to train an ensemble must not all draw the same weights, unless a seed asks for that.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  if (seed == unchosen_seed) seed = unchosen_seed = fresh_seed();
});
thread_local constinit std::optional<RandomState> own;

}  // namespace

RandomState random_state() { return own ? *own : RandomState{seed, draws}; }

void set_random_state(RandomState state) {
  if (own) return void(own = state);
  seed = state.seed;
  draws = state.draws;
}

RandomKey next_random_key() {
  const RandomState state = own ? RandomState{own->seed, own->draws++} : RandomState{seed, draws++};
  return random_bits(random_bits(state.seed, 0), state.draws);
}

std::optional<RandomState> exchange_own_generator(std::optional<RandomState> state) {
  return std::exchange(own, state);
}

void random_permutation(RandomKey key, std::span<Index> order) {
  for (std::uint64_t i = 0; i < order.size(); ++i) {
    const auto place = static_cast<std::uint64_t>(static_cast<__uint128_t>(random_bits(key, i)) * (i + 1) >> 64);
    order[i] = order[place];
    order[place] = static_cast<Index>(i);
  }
}

}  // namespace pn
