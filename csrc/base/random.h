// Counter-based random numbers: value i of a draw depends on the draw's key and on i alone, so any thread can make any
// part.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/index.h"

namespace pn {

using RandomKey = std::uint64_t;

struct RandomState {
  std::uint64_t seed, draws;
};

RandomState random_state();
void set_random_state(RandomState state);

// The key of a new draw.
RandomKey next_random_key();

// Gives the calling thread a generator of its own for the three above, or with nullopt the process's. Returns what it
// had before.
std::optional<RandomState> exchange_own_generator(std::optional<RandomState> state);

constexpr std::uint64_t kSplitMixStep = 0x9e3779b97f4a7c15;

// SplitMix64's scrambler, for a word or a vector of them.
template <class Words>
[[gnu::always_inline]] constexpr Words split_mix(Words bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// Output i of the SplitMix64 generator that starts at `key`.
constexpr std::uint64_t random_bits(RandomKey key, std::uint64_t i) { return split_mix(key + (i + 1) * kSplitMixStep); }

// Fills `order` with 0, 1, 2... in random order.
void random_permutation(RandomKey key, std::span<Index> order);

}  // namespace pn
