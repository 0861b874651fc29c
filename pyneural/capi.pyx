# cython: language_level=3
"""The functions that capi.pxd declares. The work is done by csrc/python/capi.cpp."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New

from pyneural import _core

ctypedef int (*sgemm_type)(
    bint, bint, Py_ssize_t, Py_ssize_t, Py_ssize_t,
    float, const float*, Py_ssize_t, const float*, Py_ssize_t, float, float*, Py_ssize_t,
) except -1 nogil
ctypedef int (*dgemm_type)(
    bint, bint, Py_ssize_t, Py_ssize_t, Py_ssize_t,
    double, const double*, Py_ssize_t, const double*, Py_ssize_t, double, double*, Py_ssize_t,
) except -1 nogil

cdef sgemm_type core_sgemm = <sgemm_type>PyCapsule_GetPointer(_core.sgemm, "sgemm")
cdef dgemm_type core_dgemm = <dgemm_type>PyCapsule_GetPointer(_core.dgemm, "dgemm")


cdef object compiled(str name, float_loop on_float32, double_loop on_float64):
    from pyneural.nn.custom_activation import CompiledFunction

    if on_float32 == NULL or on_float64 == NULL:
        raise ValueError(f"compiled: {name} needs a loop for float32 and one for float64")
    narrow = PyCapsule_New(<void*>on_float32, "float_loop", NULL)
    wide = PyCapsule_New(<void*>on_float64, "double_loop", NULL)
    return CompiledFunction(name, narrow, wide)


cdef int sgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    float alpha, const float* a, Py_ssize_t lda, const float* b, Py_ssize_t ldb,
    float beta, float* c, Py_ssize_t ldc,
) except -1 nogil:
    return core_sgemm(transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


cdef int dgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    double alpha, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    double beta, double* c, Py_ssize_t ldc,
) except -1 nogil:
    return core_dgemm(transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
