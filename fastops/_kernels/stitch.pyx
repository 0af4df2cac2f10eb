"""Lays out tiles, and adds weighted patches to a canvas.

Each thread owns a band of the canvas, and adds its part of every patch in order.
"""

cimport numpy as cnp

from fastops._kernels.table cimport MAX_LOOPS, NEAREST, Hints, Loop, l2_bytes, leaves
from fastops._kernels.vector cimport ceil_div, idx, size_of
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    AHEAD = 3072  # bytes of rows to prefetch
    STAGE = 2048  # items converted at a time, when patches and canvas differ in type

ctypedef struct Axis:
    idx length
    idx extent
    int column  # of the origins; -1 if every patch spans the axis
    idx canvas
    idx patch
    idx weight

ctypedef struct Job:
    char* canvas
    int kind
    const char* patches
    int patch_kind
    idx patch_stride
    idx count
    const char* weights
    const idx* origins
    int columns
    int ndim
    Axis axes[MAX_LOOPS]  # innermost first
    bint far
    int cut  # the axis that the bands divide
    Span covered  # of that axis


cdef void _add_rows(
    const Job* job, char* dst, const char* src, const char* weights, idx items, Axis rows
) noexcept nogil:
    """Add rows of contiguous items, converting as many as fit the stage at a time."""
    cdef double stage[STAGE]
    cdef idx size = size_of(job.kind), own = size_of(job.patch_kind), row = 0, at, count, width
    if job.patch_kind == job.kind:
        _add(job, dst, src, weights, items, rows)
        return
    cdef Axis staged = rows
    while row < rows.extent:
        count = min(max(1, STAGE // items), rows.extent - row) if rows.patch == items * own else 1
        at = 0
        while at < items:
            width = min(<idx>STAGE, items - at)
            leaves.cast(
                <char*>stage, job.kind, src + row * rows.patch + at * own, job.patch_kind,
                count * width, NEAREST,
            )
            staged.extent, staged.patch = count, width * size
            _add(
                job, dst + row * rows.canvas + at * size, <char*>stage,
                weights + row * rows.weight + at * size, width, staged,
            )
            at += width
        row += count


cdef inline void _add(
    const Job* job, char* dst, const char* src, const char* weights, idx items, Axis rows
) noexcept nogil:
    cdef Loop loops[3]
    loops[0] = Loop(items, size_of(job.kind), size_of(job.kind))
    loops[1], loops[2] = Loop(rows.extent, rows.patch, rows.canvas), Loop(1, 0, 0)
    cdef idx ahead = ceil_div(AHEAD, items * size_of(job.kind)) if job.far else 0
    cdef Hints hints = Hints(False, ahead * rows.patch or ahead, ahead * rows.canvas)
    if job.weights:
        leaves.blend(dst, src, weights, rows.weight, job.kind, loops, &hints)
        return
    if items == 1:
        loops[0], loops[1] = loops[1], loops[2]
    leaves.accumulate(dst, src, job.kind, loops, &hints)


cdef void _add_box(
    const Job* job, char* dst, const char* src, const char* weights, idx items, const Axis* axes,
    int ndim,
) noexcept nogil:
    if ndim <= 1:
        _add_rows(job, dst, src, weights, items, axes[0] if ndim else Axis(1, 1, 0, 0, 0, 0))
        return
    cdef Axis outer = axes[ndim - 1]
    cdef idx i
    for i in range(outer.extent):
        _add_box(
            job, dst + i * outer.canvas, src + i * outer.patch, weights + i * outer.weight, items,
            axes, ndim - 1,
        )


cdef inline bint _continues(const Axis* inner, const Axis* outer) noexcept nogil:
    return (
        outer.canvas == inner.canvas * inner.extent
        and outer.patch == inner.patch * inner.extent
        and outer.weight == inner.weight * inner.extent
    )


cdef void _add_patch(const Job* job, idx number, Span band) noexcept nogil:
    cdef char* dst = job.canvas
    cdef const char* src = job.patches + number * job.patch_stride
    cdef const char* weights = job.weights if job.weights else src
    cdef Axis outer[MAX_LOOPS]
    cdef Axis axis
    cdef Span inside
    cdef idx items = 1, origin, first
    cdef int ndim = 0, k
    for k in range(job.ndim):
        axis = job.axes[k]
        origin = job.origins[number * job.columns + axis.column] if axis.column >= 0 else 0
        inside = band if k == job.cut else Span(0, axis.length)
        first = max(origin, inside.begin)
        axis.extent = min(origin + axis.extent, inside.end) - first
        if axis.extent <= 0:
            return
        dst += first * axis.canvas
        src += (first - origin) * axis.patch
        weights += (first - origin) * axis.weight
        if (
            not ndim
            and axis.canvas == items * size_of(job.kind)
            and axis.patch == items * size_of(job.patch_kind)
            and (axis.weight == axis.canvas or not job.weights)
        ):
            items *= axis.extent
        elif ndim and _continues(outer + ndim - 1, &axis):
            outer[ndim - 1].extent *= axis.extent
        elif axis.extent > 1:
            outer[ndim] = axis
            ndim += 1
    _add_box(job, dst, src, weights, items, outer, ndim)


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Span band = share(job.covered.end - job.covered.begin, part, parts)
    cdef idx number
    band = Span(job.covered.begin + band.begin, job.covered.begin + band.end)
    for number in range(job.count):
        _add_patch(job, number, band)


cdef Span _covered(const Job* job, const Axis* axis) noexcept:
    cdef idx low = axis.length, high = 0, number, origin
    if axis.column < 0:
        return Span(0, axis.length)
    for number in range(job.count):
        origin = job.origins[number * job.columns + axis.column]
        low, high = min(low, origin), max(high, origin + axis.extent)
    return Span(max(low, 0), min(high, axis.length))


def add(
    cnp.ndarray canvas, int kind, cnp.ndarray patches, int patch_kind, cnp.ndarray weights,
    cnp.ndarray origins, tuple columns,
):
    """Add each patch, times `weights` (None, or of a patch's shape), at its dense intp origin.

    `columns` gives each axis's column of `origins`, or -1. A `patches` of the canvas's rank is
    one patch for all origins.
    """
    cdef Job job
    cdef Span covered
    cdef int k, axis, batched = cnp.PyArray_NDIM(patches) - cnp.PyArray_NDIM(canvas)
    cdef idx traffic = 3 * size_of(kind) * cnp.PyArray_DIM(origins, 0)
    job.canvas, job.kind = cnp.PyArray_BYTES(canvas), kind
    job.patches, job.patch_kind = cnp.PyArray_BYTES(patches), patch_kind
    job.patch_stride = cnp.PyArray_STRIDE(patches, 0) if batched else 0
    job.count = cnp.PyArray_DIM(origins, 0)
    job.weights = NULL
    if weights is not None:
        job.weights = cnp.PyArray_BYTES(weights)
    job.origins, job.columns = <const idx*>cnp.PyArray_DATA(origins), cnp.PyArray_DIM(origins, 1)
    job.far = cnp.PyArray_NBYTES(canvas) > 4 * l2_bytes
    job.ndim, job.covered = cnp.PyArray_NDIM(canvas), Span(0, -1)
    for axis in range(job.ndim):
        k = job.ndim - 1 - axis
        job.axes[k] = Axis(
            cnp.PyArray_DIM(canvas, axis), cnp.PyArray_DIM(patches, axis + batched), columns[axis],
            cnp.PyArray_STRIDE(canvas, axis), cnp.PyArray_STRIDE(patches, axis + batched),
            0 if weights is None else cnp.PyArray_STRIDE(weights, axis),
        )
        traffic *= job.axes[k].extent
        # The outermost axis that is long enough, else the longest.
        if job.covered.end - job.covered.begin < 64:
            covered = _covered(&job, job.axes + k)
            if not axis or covered.end - covered.begin > job.covered.end - job.covered.begin:
                job.cut, job.covered = k, covered
    if job.covered.begin < job.covered.end:
        launch(_work, &job, Demand(traffic, 0, job.covered.end - job.covered.begin, True))


def lay_out(cnp.ndarray origins, tuple counts, tuple strides, tuple lasts):
    """Fill dense `origins` with a row-major grid whose last origin on each axis is given."""
    cdef idx* values = <idx*>cnp.PyArray_DATA(origins)
    cdef idx columns = len(counts), repeat = 1, column, row, count, stride, last
    for column in range(columns - 1, -1, -1):
        count, stride, last = counts[column], strides[column], lasts[column]
        for row in range(cnp.PyArray_DIM(origins, 0)):
            values[row * columns + column] = min(row // repeat % count * stride, last)
        repeat *= count


def first_outside(cnp.ndarray origins, tuple lows, tuple highs):
    """Find the first row of dense `origins` that is not strictly between two rows, or -1."""
    cdef const idx* values = <const idx*>cnp.PyArray_DATA(origins)
    cdef idx columns = len(lows), rows = cnp.PyArray_DIM(origins, 0), column, row, low, high
    cdef idx first = rows
    for column in range(columns):
        low, high = lows[column], highs[column]
        for row in range(first):
            if not low < values[row * columns + column] < high:
                first = row
                break
    return first if first < rows else -1
