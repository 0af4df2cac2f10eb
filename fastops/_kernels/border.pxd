"""The one border rule, which pads, windows, patches and their adjoints share."""

from fastops._kernels.shuffle cimport Shuffle
from fastops._kernels.table cimport MAX_LOOPS, Hints, Loop
from fastops._kernels.vector cimport idx

cdef enum:  # in the order of fastops._core.borders.MODES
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

# An array that the border rule extends without end. Axis 0 is the innermost.
ctypedef struct Bordered:
    int ndim
    int mode
    idx item
    idx length[MAX_LOOPS]
    idx stride[MAX_LOOPS]
    int place[MAX_LOOPS]  # each axis's number in the caller's array
    void* cell  # a Shuffle that makes the first `cell_axes` axes of every box, or NULL
    int cell_axes

# The part of it to read, and where to put that.
ctypedef struct Box:
    idx origin[MAX_LOOPS]
    idx extent[MAX_LOOPS]
    idx stride[MAX_LOOPS]
    const char* fills
    bint fill_per_side  # `fills` is one item before and one after for each axis, not just one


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


cdef Shuffle plan_cell(const Bordered* array, const Box* box, int axes, Loop repeat)
cdef Shuffle plan_rows(Bordered* array, const Box* box, int axes)
cdef void repeat_fill(char* line, const char* fill, idx item) noexcept nogil
cdef void read_box(
    char* dst, const char* src, const Bordered* array, const Box* box, Hints hints
) noexcept nogil
