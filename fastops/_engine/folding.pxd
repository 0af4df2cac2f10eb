"""The geometry of one axis of a fold, in coordinates of the padded array."""

from fastops._engine.blocks cimport Block, Grid
from fastops._engine.convert cimport Converter
from fastops._engine.mover cimport Mover
from fastops._engine.stages cimport Reader
from fastops._runtime.sizes cimport ceil_div, idx
from fastops._runtime.team cimport Span
from fastops._simd.table cimport MAX_LOOPS, Loop

cdef enum:
    MOST_OUTER_TAPS = 128  # for `rowwise`: kernel offsets on all axes but the last

# How far an array that is shaped like the windows moves, for each position and kernel offset.
ctypedef struct WindowStrides:
    idx position
    idx kernel

ctypedef struct Axis:
    idx length
    idx before
    idx padded
    idx positions
    idx kernel
    idx stride
    idx dilation
    WindowStrides windows[2]  # in place, and staged
    WindowStrides scale
    int loop  # of the grid; -1 for an axis of length 1
    idx extent  # of the largest block
    idx staged  # positions in the stage
    idx scratch_stride  # of sums that are kept in phases
    idx interleaved_stride  # of the same, once their phases are back in order
    bint by_position
    bint sparse  # most padded coordinates are in no window

# Padded coordinates [begin, end) add to the block's `index`, `index + step`, ...
ctypedef struct Region:
    idx begin
    idx end
    idx index
    idx step

# One axis of the block that is being summed.
ctypedef struct Progress:
    idx start
    idx extent
    idx sum_stride
    idx first_staged
    Region region

ctypedef struct Summing:
    Block* block
    const char* windows[2]  # in place, and staged
    char* sums
    bint staged
    bint flat  # some region adds many coordinates to one
    Progress axes[MAX_LOOPS]
    Loop loops[2 * MAX_LOOPS]  # of one add: two for each axis
    idx scale_strides[2 * MAX_LOOPS]


cdef class Folding(Reader):
    cdef bytearray storage
    cdef Axis* axes  # the result's last axis first
    cdef int ndim
    cdef int mode
    cdef int term_type  # in which the terms are added
    cdef Converter converter  # makes terms of the windows; None if they are that already
    cdef idx window_item
    cdef idx sum_item
    cdef idx traffic
    cdef Span window_span  # the bytes of the windows, from their first item
    cdef int inner  # the last axis with a kernel or a stride
    cdef int outer  # and the first
    cdef idx phases
    cdef idx phase_bytes
    cdef idx sum_bytes  # of each of the two buffers that phases need
    cdef idx stage_bytes
    cdef bint copies  # no axis has a kernel, so the inside is copied instead of added to zeros
    cdef bint may_sum_rows
    cdef bint slides
    cdef Mover stage
    cdef Mover interleave

    cdef bint _choose_rows(self) noexcept
    cdef double measure_stage(self, const Grid* grid) noexcept nogil
    cdef bint _size_blocks(self, Grid* grid, idx budget, bint staging) noexcept
    cdef bint _try_sliding(self, Grid* grid) noexcept
    cdef int _plan_phases(self) except -1
    cdef int _plan_stage(self) except -1


cdef inline Span steps_within(idx begin, idx end, idx step, idx count) noexcept nogil:
    """Find the i in [0, count) for which begin <= i * step < end."""
    if step != 1:
        begin, end = ceil_div(begin, step), ceil_div(end, step)
    return Span(max(begin, 0), min(end, count))


cdef inline Span touching(const Axis* axis, idx begin, idx end) noexcept nogil:
    """Find the positions whose windows reach into the padded coordinates [begin, end)."""
    return steps_within(begin - (axis.kernel - 1) * axis.dilation, end, axis.stride, axis.positions)


cdef inline idx next_covered(const Axis* axis, idx at) noexcept nogil:
    """Find the first padded coordinate from `at` on that some window holds."""
    cdef idx few = axis.kernel, few_step = axis.dilation, many = axis.positions, step = axis.stride
    cdef idx found = axis.padded, i, j
    if few > many:
        few, few_step, many, step = many, step, few, few_step
    for i in range(max(0, ceil_div(at - (many - 1) * step, few_step)), few):
        j = max(0, ceil_div(at - i * few_step, step))
        if j < many:
            found = min(found, i * few_step + j * step)
        if found == at or not j:
            break
    return found
