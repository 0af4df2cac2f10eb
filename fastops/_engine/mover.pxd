cimport cython

from fastops._engine.shuffle cimport Shuffle
from fastops._simd.table cimport Hints, Loop, Tile
from fastops._simd.vector cimport idx

cdef enum:
    STREAMED_ROW = 2048  # bytes from which the part lines at a row's ends no longer matter


@cython.final
cdef class Mover:
    cdef int leaf
    cdef idx item
    cdef idx src_offset
    cdef idx dst_offset
    cdef int ndim
    cdef Loop* loops
    cdef Tile tile
    cdef bytearray tile_rows
    cdef Shuffle shuffle
    cdef Mover split
    cdef Mover turn
    cdef Mover merge
    cdef double cost  # cycles a byte, estimated
    cdef bint writes_whole_lines  # from an aligned start, one after another; so it can stream
    cdef idx scratch  # bytes
    cdef idx nbytes  # that the plan takes

    cdef double _plan_tile(self, double cost_to_beat, idx lanes_bytes) except -1
    cdef int _plan_shuffle(self, const Loop* loops, int ndim, double cost_to_beat) except -1
    cdef int _plan_planes(self, idx total_bytes) except -1
    cdef void _run_planes(
        self, char* dst, const char* src, const Hints* hints, char* planes
    ) noexcept nogil
    cdef void run(self, char* dst, const char* src, Hints hints, char* scratch) noexcept nogil


cdef inline idx effort_of(Mover mover, idx size) noexcept:
    """Express a mover's work as the traffic of a plain copy, which takes 0.05 cycles a byte."""
    return <idx>min(2 * size * (1 + mover.cost / 0.05), 1e18)


cdef Mover plan_mover(
    const Loop* loops, int ndim, idx item, idx total_bytes, bint in_planes=*, idx lanes_bytes=*
)
cdef int fuse_loops(Loop* fused, const Loop* loops, int ndim, idx* item) noexcept nogil
cdef void move_loops(
    char* dst, const char* src, idx item, const Loop* loops, int ndim, Hints hints
) noexcept nogil
cdef void add_loops(
    char* dst, const char* src, int scalar_type, const Loop* loops, int ndim, idx ahead
) noexcept nogil
cdef void move_bytes(
    char* dst, const char* src, idx size, bint streaming, const char* upcoming
) noexcept nogil
cdef void clear_bytes(char* dst, idx size, bint streaming) noexcept nogil
