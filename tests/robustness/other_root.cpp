// Preloaded into a test's process, it serves the files about control groups from the folder $OTHER_ROOT.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" FILE* fopen64(const char* path, const char* mode) {
  std::string name = path;
  if (name == "/proc/self/mountinfo" || name.find("cgroup") != std::string::npos) name.insert(0, getenv("OTHER_ROOT"));
  return reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"))(name.c_str(), mode);
}
