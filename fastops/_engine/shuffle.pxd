cimport cython

from fastops._simd.table cimport Hints, Loop, Program, ShuffleLeaf
from fastops._simd.vector cimport idx

cdef enum:
    TABLE_BYTES = 4096  # of target per table; its steps then take a quarter of an L1 or so
    FILLED = -0x7fffffff  # as an item's source: it comes from the fill instead


@cython.final
cdef class Shuffle:
    cdef bytearray storage
    cdef Program program
    cdef ShuffleLeaf leaf
    cdef idx cells  # how many one pass of the table makes
    cdef bint whole_vectors  # a pass is a whole number of vectors
    cdef double cost

    cdef void _run_two(
        self, char* dst, const char* src, const Loop* two, const char* fill, const Hints* hints
    ) noexcept nogil
    cdef void run(
        self, char* dst, const char* src, const Loop* loops, int ndim, const char* fill,
        const Hints* hints,
    ) noexcept nogil

cdef idx cells_per_pass(idx cell_bytes) noexcept nogil
cdef Shuffle plan_shuffle(const idx* cell, idx items, idx item, Loop repeat, double cost_to_beat)
