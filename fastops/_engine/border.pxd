"""The one border rule, which pads, windows, patches and their adjoints share."""

cimport cython

from fastops._engine.shuffle cimport Shuffle
from fastops._engine.stages cimport Inside
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop
from fastops._runtime.sizes cimport idx

cdef enum:
    CONSTANT
    EDGE
    REFLECT
    SYMMETRIC
    PERIODIC

# The next `count` coordinates stand for `index`, `index + step`, ...; in constant mode,
# `index` is -1 before the axis and its length after it.
ctypedef struct Run:
    idx index
    idx step
    idx count

ctypedef struct BoxAxis:
    idx length  # of the array
    idx source_stride
    idx origin  # of the box, anywhere inside or outside the array
    idx extent
    idx target_stride

# A part of an array that the border rule extends without end. Axis 0 is the innermost.
ctypedef struct Box:
    int ndim
    int mode
    idx item
    const char* fill
    void* cell  # a Shuffle that makes the first `cell_axes` axes, if those are any
    int cell_axes
    void* rows  # a RowTable for the source's strides, or NULL
    BoxAxis axes[MAX_LOOPS]

# How a row that is dense in the target lies in the source, whatever its length: as groups of
# `items` items, `item_stride` apart, one group every `stride` bytes.
ctypedef struct RowPattern:
    idx item
    idx items
    idx item_stride
    idx stride  # 0 if a table has nothing to gain


@cython.final
cdef class RowTable:
    cdef RowPattern pattern
    cdef Shuffle shuffle  # None if moving items costs less

    cdef bint move(
        self, char* dst, const char* src, const Loop* loops, int ndim, Hints hints
    ) noexcept nogil


cdef inline idx period_of(idx length, int mode) noexcept nogil:
    """After how many coordinates the extension repeats; 0 if it is constant."""
    if mode <= EDGE or length == 1:
        return 0
    return length if mode == PERIODIC else 2 * length - 2 * (mode == REFLECT)


cdef inline Run border_run(idx at, idx left, idx length, int mode) noexcept nogil:
    """Map the coordinates from `at` on, `left` of them at most, as far as one stride serves."""
    if 0 <= at < length:
        return Run(at, 1, min(left, length - at))
    if at < 0 and left + at > 0:
        left = -at
    cdef idx period = period_of(length, mode), phase
    if mode == CONSTANT:
        return Run(-1 if at < 0 else length, 0, left)
    if not period:
        return Run(0 if at < 0 else length - 1, 0, left)
    phase = at if -period <= at < period else at % period
    phase += period if phase < 0 else 0
    if phase < length:
        return Run(phase, 1, min(left, length - phase))
    return Run(period - phase - (mode == SYMMETRIC), -1, min(left, period - phase))


cdef Shuffle plan_cell(const Box* box, int axes, Loop repeat)
cdef Shuffle plan_rows(const Box* box, int most_axes, int* axes)
cdef RowPattern row_pattern(idx item, Loop inner, Loop outer) noexcept nogil
cdef RowTable plan_row_table(RowPattern pattern)
cdef bint find_inside(const char* src, const Box* box, Inside* inside) noexcept nogil
cdef void repeat_fill(char* dst, const char* fill, idx item, Loop* loops, int ndim) noexcept nogil
cdef void fill_outside(char* dst, const char* fills, const Box* box) noexcept nogil
cdef void read_box(char* dst, const char* src, const Box* box, Hints hints) noexcept nogil
