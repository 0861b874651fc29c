#include "kernels/combine.h"

#include "base/pool.h"
#include "parallel/team.h"
#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

// A dot product is the sum of fixed blocks' sums, so that it does not depend on the threads.
constexpr Index kBlock = 4096;

template <class T>
T run_block(const Combine<T> job, Index begin, Index end) {
  using V = Vec<T>;
  constexpr int kChains = 4;  // of additions, which hide each other's latency
  const V a = constant<V>(job.a), b = constant<V>(job.b);
  const auto visit = [&](Index i, auto lanes, V& sum) PN_LAMBDA_INLINE {
    V value = a * lanes.load(job.x + i);
    if (job.y) value = fma(b, lanes.load(job.y + i), value);
    if (job.out) lanes.store(job.out + i, value);
    if (job.z) sum = fma(value, lanes.load(job.z + i), sum);
  };
  V sums[kChains] = {};
  for (; begin + kChains * kLanes<T> <= end; begin += kChains * kLanes<T>) {
    unroll<kChains>([&](auto k) PN_LAMBDA_INLINE { visit(begin + k * kLanes<T>, AllLanes<T>{}, sums[k]); });
  }
  for_each_vector<T>(end - begin, [&](Index i, auto lanes) PN_LAMBDA_INLINE { visit(begin + i, lanes, sums[0]); });
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class T>
void run(const Combine<T>& job) {
  const Index blocks = ceil_div(job.count, kBlock);
  const Scratch<double> sums(blocks);
  parallel_for(blocks, 0.04 * double(job.count) * sizeof(T), [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) sums[i] = run_block(job, i * kBlock, std::min((i + 1) * kBlock, job.count));
  });
  *job.dot = 0;
  for (Index i = 0; i < blocks; ++i) *job.dot += sums[i];
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Combine)
