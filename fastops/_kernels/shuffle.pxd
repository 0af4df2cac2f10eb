cimport cython

from fastops._kernels.table cimport Hints, Loop, Program, ShuffleLeaf
from fastops._kernels.vector cimport idx

cdef enum:
    TABLE_BYTES = 4096  # of target per table; its steps then take a quarter of an L1 or so
    FILLED = -0x7fffffff  # as an item's source: it comes from the fill instead


@cython.final
cdef class Shuffle:
    cdef object storage
    cdef Program program
    cdef ShuffleLeaf leaf
    cdef idx cells  # how many one pass of the table makes
    cdef bint lined  # a pass is a whole number of vectors
    cdef double cost

    cdef void run(
        self, char* dst, const char* src, const Loop* two, const char* fill, const Hints* hints
    ) noexcept nogil

cdef idx cells_per_pass(idx cell_bytes) noexcept nogil
cdef Shuffle plan_shuffle(const idx* cell, idx items, idx item, Loop repeat, double cost_to_beat)
