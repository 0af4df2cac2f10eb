"""Reduces a band, a box of values, along one of its axes, by a few passes of the combining leaf.

The planner lists the passes (see _plan/taps.py). All but the last keep the band's shape and run
over it as one flat row; what they make of windows that cross into the next row is never used.
The last takes only the wanted positions. Where the order of the terms cannot matter, one scan may
stand in for them all.
"""

from fastops._engine.loops cimport Walk, merge_loops, start_walk, step_walk
from fastops._runtime.sizes cimport idx
from fastops._simd.pooling cimport MOST_TAPS, Taps
from fastops._simd.table cimport MAX_LOOPS, Loop, leaves

ctypedef struct Pass:
    int count
    int from_previous  # so many taps read the pass before; the others read the band itself
    idx reach  # from the first element of the band that a value stands for to the last
    idx offsets[MOST_TAPS]  # in elements along the axis

# Axis 0 is the innermost.
ctypedef struct Band:
    char* data
    int ndim
    idx item
    idx extent[MAX_LOOPS]
    idx stride[MAX_LOOPS]

# The loops of a last pass. The leaf takes a row and two loops.
ctypedef struct Rows:
    int ndim
    idx row_bytes
    bint halves
    const Loop* loops
    Loop storage[MAX_LOOPS + 3]


cdef inline idx make_dense(Band* band) noexcept nogil:
    """Give a band strides without gaps, and return its bytes."""
    cdef idx size = band.item
    cdef int k
    for k in range(band.ndim):
        band.stride[k] = size
        size *= band.extent[k]
    return size


cdef inline void list_rows(
    Rows* rows, const Band* band, int axis, idx positions, idx step, const idx* target_strides
) noexcept nogil:
    """Plan the last pass along an axis. Without `target_strides`, its target is dense."""
    cdef Loop* loops = rows.storage
    cdef idx size = band.item
    cdef int k
    for k in range(band.ndim):
        loops[k] = Loop(
            positions if k == axis else band.extent[k], band.stride[k] * (step if k == axis else 1),
            target_strides[k] if target_strides else size,
        )
        size *= loops[k].count
    rows.ndim, rows.loops = merge_loops(loops, loops, band.ndim), loops
    rows.row_bytes, rows.halves = band.item, False
    if loops[0].dst == band.item and (loops[0].src == band.item or loops[0].src == 2 * band.item):
        rows.row_bytes, rows.halves = loops[0].count * band.item, loops[0].src != band.item
        rows.ndim, rows.loops = rows.ndim - 1, loops + 1


cdef inline bint list_scan(
    Rows* rows, const Band* band, int axis, idx positions, const idx* target_strides
) noexcept nogil:
    """Plan a scan along an axis, and tell whether its rows are whole vectors, as it needs."""
    cdef Band shrunk = band[0]
    if not target_strides:
        shrunk.extent[axis] = positions
        make_dense(&shrunk)
        target_strides = shrunk.stride
    list_rows(rows, band, axis, 1, 1, target_strides)
    if rows.halves or rows.row_bytes < leaves.width:
        return False
    rows.storage[0] = Loop(positions, band.stride[axis], target_strides[axis])  # It held the row.
    rows.ndim, rows.loops = rows.ndim + 1, rows.storage
    return True


cdef inline void aim_taps(
    Taps* taps, const Pass* own, idx stride, idx to_previous
) noexcept nogil:
    cdef int k
    taps.count, taps.scanned = own.count, 0
    for k in range(own.count):
        taps.offsets[k] = own.offsets[k] * stride + (to_previous if k < own.from_previous else 0)


cdef inline void run_flat(char* dst, const char* src, Taps* taps, idx size) noexcept nogil:
    cdef Loop once[2]
    once[0] = once[1] = Loop(1, 0, 0)
    taps.row_bytes, taps.halves = size, False
    leaves.combine_taps(dst, src, taps, once)


cdef inline void run_rows(char* dst, const char* src, Taps* taps, const Rows* rows) noexcept nogil:
    cdef Walk walk
    taps.row_bytes, taps.halves = rows.row_bytes, rows.halves
    start_walk(&walk, rows.loops + 2, rows.ndim - 2, 2)
    while True:
        leaves.combine_taps(dst + walk.offset[1], src + walk.offset[0], taps, rows.loops)
        if not step_walk(&walk, 2):
            break
