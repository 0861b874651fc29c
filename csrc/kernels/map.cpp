// Feeds strided and broadcast operands to a contiguous loop, a cache-sized chunk at a time.
#include "kernels/pointwise.h"
#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

constexpr Index kChunk = 512;

template <class T>
using Buffers = T[kMaxOperands][kChunk + kLanes<T>];

// May write up to a vector past `count`.
template <class T>
PN_INLINE void fetch(const T* from, Index step, Index count, T* to) {
  if (step == 0) {
    const Vec<T> value = splat(*from);
    for (Index i = 0; i < count; i += kLanes<T>) store(to + i, value);
  } else if (step == 1) {
    for_each_vector<T>(count, [&](Index i, auto lanes) PN_LAMBDA_INLINE { store(to + i, lanes.load(from + i)); });
  } else {
    for (Index i = 0; i < count; ++i) to[i] = from[i * step];
  }
}

template <class T>
void map_long_runs(const Map<T>& job, Index begin, Index end) {
  alignas(kVectorBytes) Buffers<T> buffers;
  const T* repeated[kMaxOperands] = {};  // whose value fills the buffer
  const auto& steps = job.walk.steps();
  bool is_direct = true;
  for (int k = 0; k < job.function.arity; ++k) is_direct = is_direct && steps[k + 1] == 1;

  job.walk.runs(begin, end, [&](const auto& at, Index length) {
    const Index chunk = is_direct ? length : kChunk;
    for (Index done = 0; done < length; done += chunk) {
      const Index count = std::min(chunk, length - done);
      const T* operands[kMaxOperands];
      for (int k = 0; k < job.function.arity; ++k) {
        const T* from = job.operands[k] + at[k + 1] + done * steps[k + 1];
        operands[k] = steps[k + 1] == 1 ? from : buffers[k];
        if (steps[k + 1] == 0) {
          if (std::exchange(repeated[k], from) != from) fetch(from, 0, std::min(kChunk, job.walk.size()), buffers[k]);
        } else if (steps[k + 1] != 1) {
          fetch(from, steps[k + 1], count, buffers[k]);
        }
      }
      job.function(job.out + at[0] + done, operands, count, job.settings);
    }
  });
}

// A call for each run would cost more than the run, so chunks span many.
template <class T>
void map_short_runs(const Map<T>& job, Index begin, Index end) {
  alignas(kVectorBytes) Buffers<T> buffers;
  for (; begin < end; begin += kChunk) {
    const Index count = std::min(kChunk, end - begin);
    const T* operands[kMaxOperands];
    for (int k = 0; k < job.function.arity; ++k) {
      bool is_dense = true;
      for (int level = 0; level < job.walk.levels(); ++level) {
        is_dense = is_dense && job.walk.steps(level)[k + 1] == job.walk.steps(level)[0];
      }
      operands[k] = is_dense ? job.operands[k] + begin : buffers[k];
      if (is_dense) continue;
      const T* from = job.operands[k];
      const Index step = job.walk.steps()[k + 1];
      job.walk.runs(begin, begin + count, [&](const auto& at, Index length) PN_LAMBDA_INLINE {
        fetch(from + at[k + 1], step, length, buffers[k] + (at[0] - begin));
      });
    }
    job.function(job.out + begin, operands, count, job.settings);
  }
}

template <class T>
void run(const Map<T>& job) {
  const bool has_long_runs = job.walk.levels() == 1 || job.walk.size() >= 4 * kLanes<T>;
  parallel_for(job.count, job.function.cost * double(job.count) * sizeof(T) / 4, 64 / sizeof(T),
               [&](Index begin, Index end) {
                 has_long_runs ? map_long_runs(job, begin, end) : map_short_runs(job, begin, end);
               });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Map)
