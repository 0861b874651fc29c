// What pyneural.capi offers to compiled code: the matrix product, and activations made of a user's loops.
#include <array>
#include <set>

#include "base/scoped.h"
#include "kernels/gemm/gemm.h"
#include "ops/activation.h"
#include "python/bind.h"

namespace pn {
namespace {

template <class T>
Matrix<const T> operand(const char* name, const T* data, bool is_transposed, Index rows, Index columns, Index stride) {
  const Index width = is_transposed ? rows : columns;
  if (stride < width) fail("gemm: ld", name, " is ", stride, ", but the rows of ", name, " hold ", width, " values");
  if (!data && rows > 0 && columns > 0) fail("gemm: ", name, " is NULL");
  const Matrix<const T> stored{data, stride};
  return is_transposed ? stored.transposed() : stored;
}

template <class T>
void scaled_product(Gemm<T> job, T alpha, T beta) {
  if (alpha == 1 && (beta == 0 || beta == 1)) {
    job.epilogue.accumulate = beta == 1;
    return launch(job);
  }
  const Matrix<T> c{job.c, job.c_stride};
  const Scratch<T> product(beta == 0 ? 0 : checked_product({job.rows, job.columns}));
  if (beta != 0) job.c = product.data(), job.c_stride = job.columns;
  launch(job);
  parallel_for(job.rows, double(job.rows) * double(job.columns), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      for (Index column = 0; column < job.columns; ++column) {
        const T scaled = alpha * job.c[row * job.c_stride + column];
        c(row, column) = beta == 0 ? scaled : scaled + beta * c(row, column);
      }
    }
  });
}

// Runs without the GIL, and fails as a Cython function does.
template <class T>
int gemm(int transpose_a, int transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, T alpha, const T* a,
         Py_ssize_t lda, const T* b, Py_ssize_t ldb, T beta, T* c, Py_ssize_t ldc) {
  try {
    if (m < 0 || n < 0 || k < 0) fail("gemm: the sizes must not be negative, got m=", m, ", n=", n, ", k=", k);
    operand("c", c, false, m, n, ldc);
    // As in the BLAS, alpha = 0 leaves A and B unread.
    scaled_product<T>({m, n, alpha == 0 ? 0 : k, operand("a", a, transpose_a, m, k, lda),
                       operand("b", b, transpose_b, k, n, ldb), c, ldc},
                      alpha, beta);
    return 0;
  } catch (const std::exception& error) {
    const py::gil_scoped_acquire gil;
    py::set_error(dynamic_cast<const ValueError*>(&error) ? PyExc_ValueError : PyExc_MemoryError, error.what());
    return -1;
  }
}

// The addresses of a function for float32 and for float64, then of its derivative for each.
using UserLoops = std::array<void*, 4>;

// The user's loop writes to a block of its own, so that its input and output never overlap.
template <class T, bool kIsGradient>
void apply(T* out, const T* const* operands, Index count, const Settings& settings) {
  const UserLoops& loops = *static_cast<const UserLoops*>(settings.context);
  const auto loop = reinterpret_cast<void (*)(const T*, T*, Py_ssize_t)>(loops[2 * kIsGradient + (sizeof(T) == 8)]);
  if (!kIsGradient && out != operands[0]) return loop(operands[0], out, count);
  static const Pointwise& multiply = pointwise("multiply").value;
  constexpr Index kBlock = 1024;
  alignas(kCacheLine) T block[kBlock];
  for (Index start = 0; start < count; start += kBlock) {
    const Index size = std::min(kBlock, count - start);
    loop(operands[kIsGradient] + start, block, size);
    const T* const factors[] = {operands[0] + start, block};
    kIsGradient ? multiply(out + start, factors, size, {}) : void(std::copy_n(block, size, out + start));
  }
}

constexpr Nanoseconds kCost = 0.25;  // unknown, and taken to be a built-in activation's
constexpr PointwiseFunction kUsersActivation{"Activation",
                                             {1, kCost, apply<float, false>, apply<double, false>},
                                             {2, kCost, apply<float, true>, apply<double, true>},
                                             false};

StepPtr compiled_activation_step(const std::array<py::capsule, 4>& capsules) {
  UserLoops loops;
  for (std::size_t i = 0; i < loops.size(); ++i) {
    loops[i] = PyCapsule_GetPointer(capsules[i].ptr(), i % 2 ? "double_loop" : "float_loop");
    if (!loops[i]) throw py::error_already_set();
  }
  // A tape may outlive the step, so these stay for good, like the extension modules that they point into.
  static auto& known = *new std::set<UserLoops>;
  Activation activation;
  activation.function = &kUsersActivation;
  activation.settings.context = &*known.insert(loops).first;
  return std::make_shared<ActivationStep>(activation);
}

}  // namespace

void bind_capi(py::module_& module) {
  module.attr("sgemm") = py::capsule(reinterpret_cast<void*>(gemm<float>), "sgemm");
  module.attr("dgemm") = py::capsule(reinterpret_cast<void*>(gemm<double>), "dgemm");
  module.def("compiled_activation_step", compiled_activation_step, "loops"_a);
  module.def(
      "call_within_memory",
      [](Index bytes, const py::function& function) {
        const Scoped<Index*> limit(memory_budget, &bytes);
        return function();
      },
      "bytes"_a, "function"_a, "Calls the function. Tensors that take more new memory than this raise MemoryError.");
}

}  // namespace pn
