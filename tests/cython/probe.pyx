# cython: language_level=3
"""Passes Python's arguments straight to pyneural.capi."""

from pyneural cimport capi


def gemm(bint ta, bint tb, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, double alpha, a, Py_ssize_t lda, b, Py_ssize_t ldb,
         double beta, c, Py_ssize_t ldc):
    cdef size_t pa = a.ctypes.data, pb = b.ctypes.data, pc = c.ctypes.data
    cdef bint is_double = c.itemsize == 8
    with nogil:
        if is_double:
            capi.dgemm(ta, tb, m, n, k, alpha, <double*>pa, lda, <double*>pb, ldb, beta, <double*>pc, ldc)
        else:
            capi.sgemm(ta, tb, m, n, k, alpha, <float*>pa, lda, <float*>pb, ldb, beta, <float*>pc, ldc)


def without_a_loop():
    return capi.compiled("probe.nothing", NULL, NULL)
