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
    T* out = job.out + begin;
    for_each_vector<T>(end - begin, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      Vec<T> value = random_uniform<T>(key, begin + i);
      if (is_normal) {  // Box and Muller's transform
        value = sqrt(-2 * log(1 - value)) * cos(random_uniform<T>(angle_key, begin + i) * (2 * std::numbers::pi_v<T>));
      }
      lanes.store(out + i, value);
    });
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(FillRandom)
