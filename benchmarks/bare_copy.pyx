# cython: language_level=3, cdivision=True
"""The speed limit: a threaded memcpy, and a threaded copy that bypasses the cache."""

from cython.parallel cimport prange
from libc.string cimport memcpy

cdef extern from "vector.h" nogil:
    enum: WIDTH "FO_WIDTH"
    ctypedef struct vec:
        pass
    vec fo_load(const char* p, int size)
    void fo_stream(char* p, vec v, int size)

cdef extern from "system.h" nogil:
    void fo_fence()


cdef void _stream(char* dst, const char* src, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size // WIDTH):
        fo_stream(dst + i * WIDTH, fo_load(src + i * WIDTH, WIDTH), WIDTH)
    fo_fence()


def copy(size_t dst, size_t src, Py_ssize_t size, int threads, bint streaming):
    """Copy between aligned addresses."""
    cdef Py_ssize_t each = size // threads // 64 * 64, part
    for part in prange(threads, num_threads=threads, nogil=True):
        if streaming:
            _stream(<char*>dst + part * each, <char*>src + part * each, each)
        else:
            memcpy(<char*>dst + part * each, <char*>src + part * each, each)
