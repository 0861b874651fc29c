// OpenMP counts the host's cores even in a container, so the quota is read from Linux's control groups.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "parallel/thread_count.h"

namespace pn {
namespace {

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

// Our group in the hierarchy of version 2, which lists no controllers, or in version 1's for the CPU.
std::string own_group(bool is_v2) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

// "max" and -1 both mean that there is no quota.
int quota_in(const std::string& folder, bool is_v2) {
  double quota = 0, period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), kMaxThreads));
}

// The tightest quota from our group up to `top`, the group that is mounted at `folder`, is what binds.
// If our group's name does not start with the top's, as with escaped characters, the top alone is read.
int quota_of_mount(const std::string& top, const std::string& folder, bool is_v2) {
  const std::string group = own_group(is_v2) + "/", prefix = top == "/" ? "" : top;
  std::string below = group.starts_with(prefix + "/") ? group.substr(prefix.size()) : "/";
  int cpus = kMaxThreads;
  while (!below.empty()) {
    below.erase(below.rfind('/'));
    cpus = std::min(cpus, quota_in(folder + below, is_v2));
  }
  return cpus;
}

}  // namespace

int cpu_quota() {
  int cpus = kMaxThreads;
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // id, parent, device, top, folder, options, any number of tags, "-", type, source, the type's options
    if (line.find(" - cgroup") == std::string::npos) continue;
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    const bool is_v2 = line.find(" - cgroup2 ") != std::string::npos;
    if (fields.size() > 4 && (is_v2 || lists_cpu(fields.back())))
      cpus = std::min(cpus, quota_of_mount(fields[3], fields[4], is_v2));
  }
  return cpus;
}

}  // namespace pn
