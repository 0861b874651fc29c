#include "kernels/sparse.h"

#include "parallel/team.h"
#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

template <class T>
Nanoseconds cost_of(const SparseRows<T>& x, Index out) {
  Index entries = 0;
  for (Index i = 0; i < x.count; ++i) entries += x.entries(i).size() + 1;
  return double(entries) * (2 + double(out * sizeof(T)) / 40);
}

template <class T>
void clear(T* values, Index count) {
  for_each_vector<T>(count, [&](Index i, auto lanes) PN_LAMBDA_INLINE { lanes.store(values + i, Vec<T>{}); });
}

// sums += factors[k] × the row `rows[k]` of `matrix`, for each k in order.
template <int kCount, class T>
PN_INLINE void add_rows(T* sums, Index width, const T* factors, const T* matrix, const Index* rows) {
  Vec<T> held[kCount];
  const T* from[kCount];
  unroll<kCount>([&](auto k) PN_LAMBDA_INLINE { held[k] = splat(factors[k]), from[k] = matrix + rows[k] * width; });
  for_each_vector<T>(width, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
    Vec<T> sum = lanes.load(sums + i);
    unroll<kCount>([&](auto k) PN_LAMBDA_INLINE { sum = fma(held[k], lanes.load(from[k] + i), sum); });
    lanes.store(sums + i, sum);
  });
}

template <class T>
void run(const SparseLinear<T>& job) {
  constexpr int kTogether = 6;  // rows of weights come from far memory, so several are asked for at once
  parallel_for(job.x.count, cost_of(job.x, job.out), [=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      T* y = job.y + i * job.out;
      clear(y, job.out);
      const Range entries = job.x.entries(i);
      Index at = entries.begin;
      for (; at + kTogether <= entries.end; at += kTogether) {
        add_rows<kTogether>(y, job.out, job.x.values + at, job.weights, job.x.columns + at);
      }
      for (; at < entries.end; ++at) add_rows<1>(y, job.out, job.x.values + at, job.weights, job.x.columns + at);
      const T one = 1;
      const Index first = 0;
      if (job.bias) add_rows<1>(y, job.out, &one, job.bias, &first);
    }
  });
}

// Each thread makes the gradient of its own features, and so adds to each in the order of the rows.
template <class T>
void run(const SparseLinearGradient<T>& job) {
  const Nanoseconds clearing = double(job.in * job.out * sizeof(T)) / 30;
  parallel_for(job.in, clearing + cost_of(job.x, job.out), [=](Index begin, Index end) {
    clear(job.weights_gradient + begin * job.out, (end - begin) * job.out);
    for (Index i = 0; i < job.x.count; ++i) {
      const Range entries = job.x.entries(i);
      for (Index at = entries.begin; at < entries.end; ++at) {
        const Index feature = job.x.columns[at];
        if (feature < begin || feature >= end) continue;
        add_rows<1>(job.weights_gradient + feature * job.out, job.out, job.x.values + at, job.y_gradient, &i);
      }
    }
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(SparseLinear)
PN_FLOAT_KERNEL(SparseLinearGradient)
