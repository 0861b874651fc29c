#include "kernels/recurrent/backward.h"
#include "kernels/recurrent/forward.h"

namespace pn::PN_ISA {
namespace {

template <class T>
void run(const RecurrentForward<T>& job) {
  ForwardSteps<T>(job).run();
}

template <class T>
void run(const RecurrentBackward<T>& job) {
  BackwardSteps<T>(job).run();
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(RecurrentForward)
PN_FLOAT_KERNEL(RecurrentBackward)
