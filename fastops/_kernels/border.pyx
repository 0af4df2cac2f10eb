"""Reads a box from an array that the border rule extends.

Each axis of the box falls into a few runs: before, inside and after. Every combination of
runs is a plain strided copy or a fill, so no element is tested and each is written once.
"""

from libc.string cimport memcpy

from fastops._kernels.grid cimport join_loops
from fastops._kernels.mover cimport move_loops
from fastops._kernels.shuffle cimport FILLED, TABLE_BYTES, plan_shuffle
from fastops._kernels.vector cimport LINE

cdef enum:
    SHORT_ROW = 512  # bytes up to which a table beats separate passes over the borders

cdef double REGIONS_COST = 0.25  # cycles a byte of those passes on small planes

ctypedef struct Reading:
    const Bordered* array
    const Box* box
    Hints hints
    int cell_axes  # made by the table
    char fill[LINE]
    Loop loops[MAX_LOOPS]


cdef Shuffle plan_cell(const Bordered* array, const Box* box, int axes, Loop repeat):
    """Build a table for the first axes of a box, if they are small and dense in the target."""
    cdef idx item = array.item, items = 1, at, k
    cdef idx cell[TABLE_BYTES]
    cdef Run run
    cdef int axis
    if item > 16 or item & (item - 1):
        return None
    cell[0] = 0
    for axis in range(axes):
        if box.stride[axis] != items * item or box.extent[axis] > TABLE_BYTES // (items * item):
            return None
        for at in range(box.extent[axis] - 1, -1, -1):
            run = border_run(box.origin[axis] + at, 1, array.length[axis], array.mode)
            for k in range(items):
                if cell[k] == FILLED or not 0 <= run.index < array.length[axis]:
                    cell[at * items + k] = FILLED
                else:
                    cell[at * items + k] = cell[k] + run.index * array.stride[axis]
        items *= box.extent[axis]
    return plan_shuffle(cell, items, item, repeat, REGIONS_COST)


cdef Shuffle plan_rows(Bordered* array, const Box* box, int axes):
    """Give the array a table for short padded rows. Every box has these first `axes` axes."""
    cdef idx size = array.item
    cdef Shuffle table = None
    cdef bint padded = False
    cdef int axis
    for axis in range(min(axes, array.ndim - 1)):
        size *= box.extent[axis]
        padded |= box.origin[axis] != 0 or box.extent[axis] != array.length[axis]
        if size > SHORT_ROW:
            break
        if padded:
            table = plan_cell(array, box, axis + 1, Loop(1, 0, 0))
        if table is not None:
            array.cell, array.cell_axes = <void*>table, axis + 1
            break
    return table


cdef void repeat_fill(char* line, const char* fill, idx item) noexcept nogil:
    memcpy(line, fill, item)
    while item < LINE:
        memcpy(line + item, line, item)
        item *= 2


cdef void _shuffle_cells(
    Reading* job, char* dst, const char* src, const Loop* loops, int ndim
) noexcept nogil:
    cdef idx i
    if ndim <= 2:
        (<Shuffle>job.array.cell).run(dst, src, loops, job.fill, &job.hints)
        return
    cdef Loop outer = loops[ndim - 1]
    for i in range(outer.count):
        _shuffle_cells(job, dst + i * outer.dst, src + i * outer.src, loops, ndim - 1)


cdef void _copy_region(
    Reading* job, int axis, char* dst, const char* src, bint flat
) noexcept nogil:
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


cdef void _read(
    Reading* job, int axis, char* dst, const char* src, const char* fill
) noexcept nogil:
    cdef const Bordered* array = job.array
    cdef const Box* box = job.box
    cdef idx origin, extent, first, last
    cdef Loop joined[MAX_LOOPS]
    while axis >= job.cell_axes and 0 <= box.origin[axis] <= array.length[axis] - box.extent[axis]:
        job.loops[axis] = Loop(box.extent[axis], array.stride[axis], box.stride[axis])
        src += box.origin[axis] * array.stride[axis]
        axis -= 1
    if 0 <= axis < job.cell_axes:
        axis = join_loops(joined, job.loops + job.cell_axes, array.ndim - job.cell_axes)
        _shuffle_cells(job, dst, src, joined, axis)
    elif axis < 0 and fill:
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
    job.array, job.box, job.hints, job.cell_axes = array, box, hints, 0
    if array.cell and not box.fill_per_side:
        job.cell_axes, job.hints.stream = array.cell_axes, False
        repeat_fill(job.fill, box.fills, array.item)
    _read(&job, array.ndim - 1, dst, src, NULL)
