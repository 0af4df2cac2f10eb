cimport cython

from fastops._engine.blocks cimport Block, View
from fastops._engine.convert cimport Stored
from fastops._runtime.sizes cimport idx

ctypedef struct Addend:
    int track
    Stored stored


@cython.final
cdef class Summer:
    cdef bytearray storage
    cdef Addend* addends
    cdef idx count
    cdef Stored target
    cdef int compute_type
    cdef int leaf_reads  # the type in which the sum leaf takes the addends
    cdef int rounding
    cdef bint scales
    cdef bint leaf_finishes  # the leaf itself can store the target's type
    cdef bint casts  # some addend is not of the type that the leaf reads

    cdef idx buffers(self, bint staged) noexcept nogil
    cdef void _add_group(
        self, const Block* block, const View* views, idx first, int count, char* buffers, idx size,
        bint stream,
    ) noexcept nogil
    cdef void combine(
        self, const Block* block, View result, char* buffers, idx size, bint stream
    ) noexcept nogil
