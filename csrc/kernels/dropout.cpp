#include "kernels/dropout.h"

#include "kernels/drop_factors.h"
#include "parallel/team.h"

namespace pn::PN_ISA {
namespace {

template <class T>
void run(const Dropout<T>& job) {
  parallel_for(job.count, 0.015 * double(job.count) * sizeof(T), 64, [&](Index begin, Index end) {
    const DropFactors<T> factors(job.drops);
    const bool drops = bool(job.drops);
    const Index first = job.first + begin;
    const T *x = job.x + begin, *residual = job.residual ? job.residual + begin : nullptr;
    T* y = job.y + begin;
    for_each_vector<T>(end - begin, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
      Vec<T> value = lanes.load(x + i);
      if (drops) value *= factors(first + i);  // a product, so that a NaN is never hidden
      lanes.store(y + i, residual ? value + lanes.load(residual + i) : value);
    });
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Dropout)
