# cython: language_level=3
# pyneural's C interface, for `cimport pyneural.capi`.

# y[i] = f(x[i]) for i in range(n); x and y never overlap. Many threads call it at once, each on a part of an array.
ctypedef void (*float_loop)(const float* x, float* y, Py_ssize_t n) noexcept nogil
ctypedef void (*double_loop)(const double* x, double* y, Py_ssize_t n) noexcept nogil

# A function for nn.Activation. `name` is "module.variable", where pickle will find the result.
cdef object compiled(str name, float_loop on_float32, double_loop on_float64)

# C = alpha op(A) op(B) + beta C, on row-major matrices: op(A) is m by k, op(B) is k by n, and C is m by n.
# lda, ldb and ldc are the distances between rows as stored, in elements. With beta = 0, C is not read.
cdef int sgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    float alpha, const float* a, Py_ssize_t lda, const float* b, Py_ssize_t ldb,
    float beta, float* c, Py_ssize_t ldc,
) except -1 nogil

cdef int dgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    double alpha, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    double beta, double* c, Py_ssize_t ldc,
) except -1 nogil
