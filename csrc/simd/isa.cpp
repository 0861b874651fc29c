#include "simd/isa.h"

#include "base/error.h"

namespace pn {

Isa active_isa = Isa::baseline;

const char* name_of(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> usable_isas() {
  std::vector<Isa> usable;
#ifdef PN_HAS_BASELINE
  usable.push_back(Isa::baseline);
#endif
#ifdef PN_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable.push_back(Isa::avx2);
#endif
#ifdef PN_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    usable.push_back(Isa::avx512);
  }
#endif
#ifdef PN_HAS_NEON
  usable.push_back(Isa::neon);
#endif
  return usable;
}

void choose_isa(const std::string& name) {
  std::string choices;
  bool is_found = false;
  for (Isa isa : usable_isas()) {
    choices += (choices.empty() ? "" : ", ") + std::string(name_of(isa));
    if (name.empty() || name == name_of(isa)) active_isa = isa, is_found = true;
  }
  if (!is_found) fail("PYNEURAL_ISA=", name, " cannot run here; this CPU and build have: ", choices);
}

}  // namespace pn
