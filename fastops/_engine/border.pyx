"""Reads a box from an array that the border rule extends.

Each axis of the box falls into a few runs: before, inside and after. Every combination of
runs is a plain strided copy or a fill, so no element is tested and each is written once.
Where the padded part of the box is a small cell that repeats, a shuffle table makes it instead.
Another kind of table gathers rows of any length from a source with short strides, such as one
colour of an image.
"""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from fastops._engine.loops cimport merge_loops
from fastops._engine.mover cimport move_loops
from fastops._engine.shuffle cimport FILLED, TABLE_BYTES, plan_shuffle
from fastops._runtime.sizes cimport LINE, magnitude
from fastops._runtime.team cimport Span

BORDER_MODES = {
    "constant": CONSTANT, "edge": EDGE, "reflect": REFLECT, "symmetric": SYMMETRIC,
    "wrap": PERIODIC, "replicate": EDGE, "circular": PERIODIC,
}

cdef enum:
    SHORT_ROW = 512  # bytes up to which a table beats separate passes over the borders
    GROUP_BYTES = 16  # a shorter row is only a group of items, such as a pixel, in a longer one

cdef double REGIONS_COST = 0.25  # cycles a byte of those passes on small planes
cdef char[LINE] NO_FILL

ctypedef struct Reading:
    const Box* box
    Hints hints
    Loop runs[MAX_LOOPS]  # the run that is chosen on each axis
    Loop loops[MAX_LOOPS]  # of one region's copy


cdef Shuffle plan_cell(const Box* box, int axes, Loop repeat):
    """Build a table for the first axes of a box, if they are small and dense in the target."""
    cdef idx item = box.item, items = 1, at, k
    cdef BoxAxis axis
    cdef Run run
    cdef int number
    if item > 16 or item & (item - 1):
        return None
    for number in range(axes):
        axis = box.axes[number]
        if axis.target_stride != items * item or axis.extent > TABLE_BYTES // (items * item):
            return None
        items *= axis.extent
    cdef bytearray storage = bytearray(items * sizeof(idx))
    cdef idx* cell = <idx*><char*>storage
    cell[0], items = 0, 1
    for number in range(axes):
        axis = box.axes[number]
        for at in range(axis.extent - 1, -1, -1):
            run = border_run(axis.origin + at, 1, axis.length, box.mode)
            for k in range(items):
                if cell[k] == FILLED or not 0 <= run.index < axis.length:
                    cell[at * items + k] = FILLED
                else:
                    cell[at * items + k] = cell[k] + run.index * axis.source_stride
        items *= axis.extent
    return plan_shuffle(cell, items, item, repeat, REGIONS_COST)


cdef Shuffle plan_rows(const Box* box, int most_axes, int* axes):
    """Build a table for short padded rows, and say in `axes` how many of the first it covers."""
    cdef idx size = box.item
    cdef Shuffle table = None
    cdef bint padded = False
    cdef int k
    for k in range(min(most_axes, box.ndim - 1)):
        size *= box.axes[k].extent
        padded |= box.axes[k].origin != 0 or box.axes[k].extent != box.axes[k].length
        if size > SHORT_ROW:
            break
        if padded:
            table = plan_cell(box, k + 1, Loop(1, 0, 0))
        if table is not None:
            axes[0] = k + 1
            break
    return table


cdef RowPattern row_pattern(idx item, Loop inner, Loop outer) noexcept nogil:
    """Describe the rows of a copy with these two innermost loops."""
    cdef RowPattern pattern = RowPattern(item, 1, 0, inner.src)
    if 1 < inner.count <= GROUP_BYTES // item and outer.dst == inner.count * item:
        if outer.src != inner.count * inner.src:
            pattern = RowPattern(item, inner.count, inner.src, outer.src)
    if (
        inner.dst != item or item > GROUP_BYTES or magnitude(pattern.stride) > LINE
        or (pattern.items == 1 and magnitude(pattern.stride) == item)
    ):
        pattern.stride = 0
    return pattern


cdef RowTable plan_row_table(RowPattern pattern):
    cdef RowTable table = RowTable.__new__(RowTable)
    cdef idx size = pattern.items * pattern.item, k
    cdef idx group[GROUP_BYTES]
    for k in range(pattern.items):
        group[k] = k * pattern.item_stride
    # Without a table, each item takes a cycle, or a contiguous group two.
    cdef double cycles = 2 if pattern.item_stride == pattern.item else pattern.items
    table.pattern = pattern
    table.shuffle = plan_shuffle(
        group, pattern.items, pattern.item, Loop(TABLE_BYTES, pattern.stride, size), cycles / size
    )
    return table


@cython.final
cdef class RowTable:
    cdef bint move(
        self, char* dst, const char* src, const Loop* loops, int ndim, Hints hints
    ) noexcept nogil:
        """Copy over merged loops, if their rows have the table's pattern and are long enough."""
        cdef RowPattern pattern = self.pattern
        if pattern.items > 1:
            if (
                loops.count != pattern.items or loops.src != pattern.item_stride
                or loops.dst != pattern.item
            ):
                return False
            loops, ndim = loops + 1, ndim - 1
        if (
            self.shuffle is None or loops.count < self.shuffle.cells or loops.src != pattern.stride
            or loops.dst != pattern.items * pattern.item
        ):
            return False
        hints.stream = False
        self.shuffle.run(dst, src, loops, ndim, NO_FILL, &hints)
        return True


cdef inline Span _within(const BoxAxis* axis) noexcept nogil:
    """Find the steps of the box that lie in the array."""
    cdef idx first = min(max(-axis.origin, 0), axis.extent)
    return Span(first, max(min(axis.length - axis.origin, axis.extent), first))


cdef void _shuffle_cells(Reading* job, char* dst, const char* src) noexcept nogil:
    cdef const Box* box = job.box
    cdef char fill[LINE]
    cdef idx filled = box.item
    if box.mode == CONSTANT:
        memcpy(fill, box.fill, filled)
    else:  # No fill is stored, and that operand may be narrower than an item.
        memset(fill, 0, filled)
    while filled < LINE:
        memcpy(fill + filled, fill, filled)
        filled *= 2
    cdef int ndim = merge_loops(job.loops, job.runs + box.cell_axes, box.ndim - box.cell_axes)
    job.hints.stream &= (<Shuffle>box.cell).whole_vectors and ndim == 1 and <idx>dst % LINE == 0
    (<Shuffle>box.cell).run(dst, src, job.loops, ndim, fill, &job.hints)


cdef void repeat_fill(char* dst, const char* fill, idx item, Loop* loops, int ndim) noexcept nogil:
    """Write one item over loops whose source strides are 0, and which this may change."""
    # Only items of 1, 2, 4 or 8 bytes fill vectors, but a zero is one byte again and again.
    if (item > 8 or item & (item - 1)) and ndim and loops[0].dst == item:
        if not memcmp(fill, fill + 1, item - 1):
            loops[0], item = Loop(loops[0].count * item, 0, 1), 1
    move_loops(dst, fill, item, loops, ndim, Hints(False, 0, 0))


cdef void _copy_region(
    Reading* job, int axis, char* dst, const char* src, bint one_item
) noexcept nogil:
    """Copy over the chosen runs from `axis` outwards, and the whole of the axes inside it.

    The source is `one_item`, or else the target itself, further back.
    """
    cdef const BoxAxis* axes = &job.box.axes[0]
    cdef int k
    for k in range(job.box.ndim):
        job.loops[k] = Loop(
            axes[k].extent if k < axis else job.runs[k].count,
            0 if one_item else axes[k].target_stride, axes[k].target_stride,
        )
    if one_item:
        repeat_fill(dst, src, job.box.item, job.loops, job.box.ndim)
    else:
        move_loops(dst, src, job.box.item, job.loops, job.box.ndim, Hints(False, 0, 0))


cdef void _read_span(
    Reading* job, int k, char* dst, const char* src, idx begin, idx end
) noexcept nogil:
    """Read from `begin` to `end` of the box along axis `k`: all inside, or all on one side."""
    cdef const BoxAxis* axis = job.box.axes + k
    cdef idx stride = axis.target_stride, at = begin, period = period_of(axis.length, job.box.mode)
    cdef Run run
    while at < end:
        if period and at - begin >= period and (at - begin) % period == 0:
            # Many times round a short axis: double what is written already.
            job.runs[k].count = min(at - begin, end - at)
            _copy_region(job, k, dst + at * stride, dst + begin * stride, False)
            at += job.runs[k].count
            continue
        run = border_run(
            axis.origin + at, min(end, begin + period) - at if period else end - at, axis.length,
            job.box.mode,
        )
        job.runs[k] = Loop(run.count, run.step * axis.source_stride, stride)
        if 0 <= run.index < axis.length:
            _read(job, k - 1, dst + at * stride, src + run.index * axis.source_stride)
        else:
            _copy_region(job, k, dst + at * stride, job.box.fill, True)
        at += run.count


cdef void _read(Reading* job, int k, char* dst, const char* src) noexcept nogil:
    """Read the axes from `k` inwards, over the runs that are chosen on those outside."""
    cdef const Box* box = job.box
    cdef const BoxAxis* axis = box.axes + k
    cdef Span span
    while k >= box.cell_axes and 0 <= axis.origin <= axis.length - axis.extent:
        job.runs[k] = Loop(axis.extent, axis.source_stride, axis.target_stride)
        src += axis.origin * axis.source_stride
        k, axis = k - 1, axis - 1
    if k < 0:
        if not box.rows or not (<RowTable>box.rows).move(
            dst, src, job.loops, merge_loops(job.loops, job.runs, box.ndim), job.hints
        ):
            move_loops(dst, src, box.item, job.runs, box.ndim, job.hints)
        job.hints = Hints(False, 0, 0)  # They are for the inside, which comes first.
    elif k < box.cell_axes:
        _shuffle_cells(job, dst, src)
    else:
        span = _within(axis)
        _read_span(job, k, dst, src, span.begin, span.end)
        _read_span(job, k, dst, src, 0, span.begin)
        _read_span(job, k, dst, src, span.end, axis.extent)


cdef void read_box(char* dst, const char* src, const Box* box, Hints hints) noexcept nogil:
    cdef Reading job
    job.box, job.hints = box, hints
    _read(&job, box.ndim - 1, dst, src)


cdef bint find_inside(const char* src, const Box* box, Inside* inside) noexcept nogil:
    """Find the part of a box that lies in the array; tell whether all the rest is fills."""
    cdef const BoxAxis* axis
    cdef Span span
    cdef int k
    for k in range(box.ndim):
        axis = box.axes + k
        span = _within(axis)
        if span.end - span.begin < axis.extent and box.mode != CONSTANT:
            return False
        if span.begin == span.end:
            inside.data = NULL
            return True
        inside.skipped[k], inside.extent[k] = span.begin, span.end - span.begin
        inside.stride[k] = axis.source_stride
        src += (axis.origin + span.begin) * axis.source_stride
    inside.data = src
    return True


cdef void fill_outside(char* dst, const char* fills, const Box* box) noexcept nogil:
    """Write only what lies outside the array, from `fills`, which has the box's source strides."""
    cdef Loop loops[MAX_LOOPS]
    cdef BoxAxis axis
    cdef Span span
    cdef idx first, last
    cdef int k
    for k in range(box.ndim):
        loops[k] = Loop(box.axes[k].extent, box.axes[k].source_stride, box.axes[k].target_stride)
    for k in range(box.ndim - 1, -1, -1):  # Peel off the two ends of each axis.
        axis = box.axes[k]
        span = _within(&axis)
        first, last = span.begin, span.end
        if first:
            loops[k].count = first
            move_loops(dst, fills, box.item, loops, box.ndim, Hints(False, 0, 0))
        if last < axis.extent:
            loops[k].count = axis.extent - last
            move_loops(
                dst + last * axis.target_stride, fills + last * axis.source_stride, box.item, loops,
                box.ndim, Hints(False, 0, 0),
            )
        if first == last:
            return
        loops[k].count = last - first
        dst, fills = dst + first * axis.target_stride, fills + first * axis.source_stride


def period(idx length, int mode):
    return period_of(length, mode)
