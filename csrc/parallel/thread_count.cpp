#include "parallel/thread_count.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <string>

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

// "max" and -1 both mean that there is no quota.
int cpus_in_quota(std::istream&& quota_file, std::istream&& period_file) {
  double quota = 0, period = 0;
  if (!(quota_file >> quota) || !(period_file >> period) || quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), kMaxThreads));
}

std::atomic<int> chosen{cpu_quota()};
std::atomic<int> openmp_limit_when_chosen{kMaxThreads + 1};

}  // namespace

// OpenMP counts the host's cores even in a container. The tightest quota from our cgroup up to the root is what binds.
int cpu_quota() {
  int cpus = kMaxThreads;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (std::string group = line.substr(line.rfind(':') + 1) + "/"; !group.empty();) {
      group.erase(std::min(group.rfind('/'), group.size() - 1));
      const std::string v1 = "/sys/fs/cgroup/cpu" + group + "/cpu.cfs_";
      std::ifstream v2("/sys/fs/cgroup" + group + "/cpu.max");
      cpus = std::min({cpus, cpus_in_quota(std::move(v2), std::move(v2)),
                       cpus_in_quota(std::ifstream(v1 + "quota_us"), std::ifstream(v1 + "period_us"))});
    }
  }
  return cpus;
}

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
