#include "base/random.h"

#include <atomic>
#include <random>
#include <utility>

namespace pn {
namespace {

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

std::atomic<std::uint64_t> seed{fresh_seed()}, draws{0};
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
