#include "parallel/thread_count.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace pn {
namespace {

#ifdef _OPENMP
int openmp_limit() { return std::min(omp_get_max_threads(), kMaxThreads); }
#else
int openmp_limit() { return 1; }
#endif

std::atomic<int> chosen{cpu_quota()};
std::atomic<int> openmp_limit_when_chosen{kMaxThreads + 1};

}  // namespace

int thread_count() {
  const int limit = openmp_limit(), count = chosen.load(std::memory_order_relaxed);
  return limit < openmp_limit_when_chosen.load(std::memory_order_relaxed) ? std::min(limit, count) : count;
}

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads) fail("set_num_threads: the count must be 1 to ", kMaxThreads, ", got ", count);
  chosen = has_openmp() ? count : 1;
  openmp_limit_when_chosen = openmp_limit();
}

int cpu_count() {
#ifdef _OPENMP
  return omp_get_num_procs();
#else
  return 1;
#endif
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

}  // namespace pn
