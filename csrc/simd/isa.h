#pragma once

#include <string>
#include <vector>

namespace pn {

enum class Isa { baseline, avx2, avx512, neon };

// The instruction set whose kernels run. Set once, at import.
extern Isa active_isa;

const char* name_of(Isa isa);

// Those that were built and that this CPU has, the best last.
std::vector<Isa> usable_isas();

// Activates the one with this name, or the best if the name is empty.
void choose_isa(const std::string& name);

}  // namespace pn
