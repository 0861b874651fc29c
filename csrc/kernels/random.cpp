#include "kernels/random.h"

#include "parallel/team.h"
#include "simd/random.h"

namespace pn::PN_ISA {
namespace {

template <class T>
void run(const FillRandom<T>& job) {
  const bool is_normal = job.distribution == Distribution::normal;
  const RandomKey key = job.key, angle_key = split_mix(job.key);
  parallel_for(job.count, double(job.count) * (is_normal ? 0.8 : 0.15), kLanes<T>, [&](Index begin, Index end) {
    constexpr Index kChunk = 1024;
    for (; begin < end; begin += kChunk) {
      const auto pass = [&, out = job.out + begin](const auto& next) PN_LAMBDA_INLINE {
        for_each_vector<T>(std::min(kChunk, end - begin), [&](Index i, auto lanes) PN_LAMBDA_INLINE {
          lanes.store(out + i, next(begin + i, lanes.load(out + i)));
        });
      };
      pass([&](Index place, Vec<T>) PN_LAMBDA_INLINE { return random_uniform<T>(key, place); });
      if (!is_normal) continue;
      // Box and Muller's transform, in short loops whose turns the CPU can overlap.
      pass([](Index, Vec<T> uniform) PN_LAMBDA_INLINE { return sqrt(-2 * log(1 - uniform)); });
      pass([&](Index place, Vec<T> radius) PN_LAMBDA_INLINE {
        return radius * cos(random_uniform<T>(angle_key, place) * (2 * std::numbers::pi_v<T>));
      });
    }
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(FillRandom)
