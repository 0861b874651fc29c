// A kernel is a struct of raw pointers and sizes, declared in a header that knows no instruction set.
// Its .cpp file is compiled once for each set: it defines `run(const Job&)` in namespace pn::PN_ISA, and exports it
// with PN_KERNEL. Callers write `launch(Job<T>{.x = ..., .count = ...})`.
#pragma once

#include "parallel/denormals.h"
#include "simd/isa.h"

namespace pn {

template <Isa isa, class Job>
void run_on(const Job& job);

template <class Job>
void launch(const Job& job) {
  FlushDenormals flush;
#ifdef PN_HAS_AVX512
  if (active_isa == Isa::avx512) return run_on<Isa::avx512>(job);
#endif
#ifdef PN_HAS_AVX2
  if (active_isa == Isa::avx2) return run_on<Isa::avx2>(job);
#endif
#ifdef PN_HAS_NEON
  if (active_isa == Isa::neon) return run_on<Isa::neon>(job);
#endif
#ifdef PN_HAS_BASELINE
  run_on<Isa::baseline>(job);
#endif
}

}  // namespace pn

// Both go at file scope.
#define PN_KERNEL(Job)                                            \
  template <>                                                     \
  void pn::run_on<pn::Isa::PN_ISA, pn::Job>(const pn::Job& job) { \
    pn::PN_ISA::run(job);                                         \
  }
#define PN_FLOAT_KERNEL(Job) PN_KERNEL(Job<float>) PN_KERNEL(Job<double>)
