# cython: language_level=3, cdivision=True
"""Squareplus, (x + sqrt(x² + 4)) / 2, as an activation for pyneural; and a use of pyneural's matrix product."""

from cython cimport floating
from libc.math cimport sqrt, sqrtf
from pyneural cimport capi

import numpy as np


cdef inline floating root(floating x) noexcept nogil:
    cdef floating four = 4
    if floating is float:
        return sqrtf(x * x + four)
    else:
        return sqrt(x * x + four)


cdef void values(const floating* x, floating* y, Py_ssize_t n) noexcept nogil:
    cdef floating half = 0.5
    for i in range(n):
        y[i] = half * (x[i] + root(x[i]))


cdef void slopes(const floating* x, floating* y, Py_ssize_t n) noexcept nogil:
    cdef floating half = 0.5
    for i in range(n):
        y[i] = half + half * x[i] / root(x[i])


function = capi.compiled("squareplus.function", values[float], values[double])
derivative = capi.compiled("squareplus.derivative", slopes[float], slopes[double])


def second_moments(const float[:, ::1] x):
    """x.T @ x / len(x), without the GIL."""
    cdef Py_ssize_t rows = x.shape[0], d = x.shape[1]
    cdef float[:, ::1] out = np.empty((d, d), np.float32)
    with nogil:
        capi.sgemm(True, False, d, d, rows, 1.0 / rows, &x[0, 0], d, &x[0, 0], d, 0, &out[0, 0], d)
    return np.asarray(out)
