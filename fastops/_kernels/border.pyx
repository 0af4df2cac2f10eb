"""Reads a box from an array that the border rule extends.

Each axis of the box falls into a few runs: before, inside and after. Every combination of
runs is a plain strided copy or a fill, so no element is tested and each is written once.
"""

from fastops._kernels.mover cimport move_loops
from fastops._kernels.table cimport Loop

ctypedef struct Reading:
    const Bordered* array
    const Box* box
    Hints hints
    Loop loops[MAX_LOOPS]


cdef void _copy_region(Reading* job, int axis, char* dst, const char* src, bint flat) noexcept nogil:
    """Copy over the chosen runs of the outer axes and all of the axes up to `axis`.

    The source is one item if `flat`, or else the target itself, further back.
    """
    cdef Loop loops[MAX_LOOPS]
    cdef const idx* stride = &job.box.stride[0]
    cdef int k
    for k in range(job.array.ndim):
        loops[k].count = job.box.extent[k] if k < axis else job.loops[k].count
        loops[k].src, loops[k].dst = 0 if flat else stride[k], stride[k]
    move_loops(dst, src, job.array.item, loops, job.array.ndim, Hints(False, 0, 0))


cdef void _read_span(
    Reading* job, int axis, char* dst, const char* src, const char* fill, idx begin, idx end
) noexcept nogil:
    """Read from `begin` to `end` of the box along `axis`: all inside, or all on one side."""
    cdef const Bordered* array = job.array
    cdef idx stride = job.box.stride[axis], length = array.length[axis]
    cdef idx at = begin, period = period_of(length, array.mode)
    cdef const char* side
    cdef Run run
    while at < end:
        if period and at - begin >= period and (at - begin) % period == 0:
            # Many times round a short axis: double what is written already.
            job.loops[axis].count = min(at - begin, end - at)
            _copy_region(job, axis, dst + at * stride, dst + begin * stride, False)
            at += job.loops[axis].count
            continue
        run = border_run(
            job.box.origin[axis] + at, min(end, begin + period) - at if period else end - at,
            length, array.mode,
        )
        job.loops[axis] = Loop(run.count, run.step * array.stride[axis], stride)
        if 0 <= run.index < length:
            _read(job, axis - 1, dst + at * stride, src + run.index * array.stride[axis], fill)
        elif job.box.fill_per_side:
            # In a corner the last axis's fill wins, and it is the one at the higher address.
            side = job.box.fills + (2 * array.place[axis] + (run.index >= 0)) * array.item
            _read(job, axis - 1, dst + at * stride, src, max(side, fill) if fill else side)
        else:
            _copy_region(job, axis, dst + at * stride, job.box.fills, True)
        at += run.count


cdef void _read(Reading* job, int axis, char* dst, const char* src, const char* fill) noexcept nogil:
    cdef const Bordered* array = job.array
    cdef const Box* box = job.box
    cdef idx origin, extent, first, last
    while axis >= 0 and 0 <= box.origin[axis] <= array.length[axis] - box.extent[axis]:
        job.loops[axis] = Loop(box.extent[axis], array.stride[axis], box.stride[axis])
        src += box.origin[axis] * array.stride[axis]
        axis -= 1
    if axis < 0 and fill:
        _copy_region(job, 0, dst, fill, True)
    elif axis < 0:
        move_loops(dst, src, array.item, job.loops, array.ndim, job.hints)
        job.hints = Hints(False, 0, 0)  # they are for the inside, which comes first
    else:
        origin, extent = box.origin[axis], box.extent[axis]
        first = min(max(-origin, 0), extent)
        last = max(min(array.length[axis] - origin, extent), first)
        _read_span(job, axis, dst, src, fill, first, last)
        _read_span(job, axis, dst, src, fill, 0, first)
        _read_span(job, axis, dst, src, fill, last, extent)


cdef void read_box(
    char* dst, const char* src, const Bordered* array, const Box* box, Hints hints
) noexcept nogil:
    cdef Reading job
    job.array, job.box, job.hints = array, box, hints
    _read(&job, array.ndim - 1, dst, src, NULL)
