// The extension module, and the settings of the process: instruction set, threads and random state.
#include <unistd.h>

#include <cstdlib>

#include "base/random.h"
#include "parallel/thread_count.h"
#include "python/bind.h"
#include "simd/isa.h"

namespace pn {
namespace {

void translate(std::exception_ptr error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const TypeError& wrong_type) {
    py::set_error(PyExc_TypeError, wrong_type.what());
  } catch (const MemoryError& too_large) {
    py::set_error(PyExc_MemoryError, too_large.what());
  }
}

// At exit, Python ends a daemon thread that asks for the GIL by unwinding it, which aborts inside a C++ destructor.
// Such a thread waits for the process to end instead, as it does by itself from Python 3.14.
void park_daemon_threads_at_exit() {
  static const auto main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  static const std::terminate_handler before = std::set_terminate([] {
    while (!Py_IsInitialized() && PyThread_get_thread_ident() != main_thread) pause();
    before();
  });
}

void bind_settings(py::module_& module) {
  module.attr("version") = PN_VERSION;
#ifdef __clang__
  module.attr("compiler") = "Clang " __clang_version__;
#else
  module.attr("compiler") = "GCC " __VERSION__;
#endif
  module.attr("has_openmp") = has_openmp();
  module.attr("isa") = name_of(active_isa);
  py::list usable;
  for (const Isa isa : usable_isas()) usable.append(name_of(isa));
  module.attr("usable_isas") = usable;

  module.def("get_num_threads", thread_count, "The most threads that a call from this thread may use.");
  module.def("set_num_threads", set_thread_count, "count"_a,
             "Sets the most threads that a call may use. Results do not depend on it.");
  module.def("random_state", [] {
    const auto [seed, draws] = random_state();
    return std::pair(seed, draws);
  });
  module.def("set_random_state",
             [](std::pair<std::uint64_t, std::uint64_t> state) { set_random_state({state.first, state.second}); });
  module.def("next_random_key", next_random_key);
}

}  // namespace
}  // namespace pn

PYBIND11_MODULE(_core, module) {
  using namespace pn;
  py::register_local_exception_translator(translate);
  park_daemon_threads_at_exit();
  const char* isa = std::getenv("PYNEURAL_ISA");
  choose_isa(isa ? isa : "");
  for (const auto bind :
       {bind_settings, bind_tensor, bind_in_place, bind_math, bind_shapes, bind_autograd, bind_layers, bind_images,
        bind_recurrent, bind_attention, bind_training, bind_solvers, bind_recorder, bind_capi}) {
    bind(module);
  }
}
