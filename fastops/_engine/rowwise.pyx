"""Sums a block of a fold with zero padding row by row, so that each sum is stored only once.

Along each axis, the coordinates that are a stride apart form a phase, and take their terms from
evenly spaced kernel offsets. A phase falls into a few stretches within which the same offsets have
a window. Each combination of stretches is one list of taps for the leaf, which itself masks the
terms that the ends of a row lack. Kernel offsets ascend, as in `fold`, so the bits are the same.
"""

from fastops._engine.folding cimport MOST_OUTER_TAPS, Axis, Progress, WindowStrides, steps_within
from fastops._engine.loops cimport Walk, merge_loops, start_walk, step_walk
from fastops._runtime.sizes cimport ceil_div, idx
from fastops._runtime.team cimport Span
from fastops._simd.table cimport MAX_LOOPS, Loop, Overlap, leaves
from fastops._simd.vector cimport F32

# Step m of a phase takes its term number j from position `first + m - j * lag`.
ctypedef struct Phase:
    idx steps
    idx terms
    idx first
    idx lag
    idx start  # the offset of term 0 of step 0 in the windows
    idx term_stride

ctypedef struct Summation:
    const Summing* job
    Span positions  # of the outermost windowed axis, whose terms are to be added
    Overlap overlap
    Loop loops[MAX_LOOPS + 3]  # the chosen stretch of each axis but the first
    Loop terms[MAX_LOOPS]  # and its terms
    Loop merged[MAX_LOOPS + 3]
    idx offsets[MOST_OUTER_TAPS]


cdef bint suits_rows(Folding reader, const Summing* job) noexcept nogil:
    cdef const Axis* axis = reader.axes
    return (
        reader.may_sum_rows and axis.stride == reader.phases
        and axis.windows[job.staged].position == reader.window_item
        and job.axes[0].sum_stride == reader.sum_item
        and job.axes[0].extent // axis.stride * reader.sum_item
        >= (16 if reader.term_type == F32 else leaves.width)
    )


cdef Phase _phase(const Axis* axis, const Progress* block, idx number, bint staged) noexcept nogil:
    cdef WindowStrides strides = axis.windows[staged]
    cdef idx coordinate = block.start + axis.before + number, offset = 0, gap = 1
    while offset < axis.kernel and (coordinate - offset * axis.dilation) % axis.stride:
        offset += 1
    while gap < axis.kernel and gap * axis.dilation % axis.stride:
        gap += 1
    cdef idx first = (coordinate - offset * axis.dilation) // axis.stride
    cdef idx lag = max(gap * axis.dilation // axis.stride, 1)
    cdef idx skipped = block.first_staged if staged else 0
    return Phase(
        steps=ceil_div(block.extent - number, axis.stride),
        terms=ceil_div(axis.kernel - offset, gap), first=first, lag=lag,
        start=(first - skipped) * strides.position + offset * strides.kernel,
        term_stride=gap * strides.kernel - lag * strides.position,
    )


cdef void _sum_stretches(
    Folding reader, Summation* rows, char* sums, size_t windows
) noexcept nogil:
    """Sum each phase of the first axis, over the stretches that are chosen on the others."""
    cdef const Axis* axis = reader.axes
    cdef Overlap* overlap = &rows.overlap
    cdef int ndim = merge_loops(rows.merged, rows.loops, reader.ndim - 1), k
    cdef idx lowest = 0, highest = 0, number, at
    cdef Phase phase
    cdef Walk walk
    overlap.taps, rows.offsets[0] = 1, 0
    for k in range(reader.ndim - 1):
        for number in range(1, rows.terms[k].count):
            for at in range(overlap.taps):
                rows.offsets[number * overlap.taps + at] = (
                    rows.offsets[at] + number * rows.terms[k].src
                )
        overlap.taps *= rows.terms[k].count
    for at in range(overlap.taps):
        lowest, highest = min(lowest, rows.offsets[at]), max(highest, rows.offsets[at])
    for number in range(axis.stride):
        phase = _phase(axis, rows.job.axes, number, rows.job.staged)
        overlap.width, overlap.shifts = phase.steps * reader.sum_item, phase.terms
        overlap.begin, overlap.lag = -phase.first * reader.sum_item, phase.lag * reader.sum_item
        overlap.shift_stride, at = phase.term_stride, max(phase.terms - 1, 0) * phase.term_stride
        overlap.reach[0] = lowest + min(at, 0)
        overlap.reach[1] = highest + max(at, 0) + phase.steps * reader.window_item
        start_walk(&walk, rows.merged + 1, ndim - 1, 2)
        while True:
            leaves.sum_overlaps(
                sums + number * reader.phase_bytes + walk.offset[1],
                windows + phase.start + walk.offset[0], overlap, rows.merged,
            )
            if not step_walk(&walk, 2):
                break


cdef void _choose_stretches(
    Folding reader, Summation* rows, int k, char* sums, size_t windows
) noexcept nogil:
    if not k:
        _sum_stretches(reader, rows, sums, windows)
        return
    cdef const Axis* axis = reader.axes + k
    cdef const Progress* block = rows.job.axes + k
    cdef idx stride = axis.windows[rows.job.staged].position, number, step, end, position
    cdef Phase phase
    cdef Span terms, present = rows.positions if k == reader.outer else Span(0, axis.positions)
    for number in range(min(axis.stride, block.extent)):
        phase, step = _phase(axis, block, number, rows.job.staged), 0
        while step < phase.steps:
            position, end = phase.first + step, phase.steps
            terms = steps_within(
                position - present.end + 1, position - present.begin + 1, phase.lag, phase.terms
            )
            if terms.begin < phase.terms:  # until the first term runs out of positions,
                end = min(end, terms.begin * phase.lag + present.end - phase.first)
            if terms.end < phase.terms:  # or one more comes in
                end = min(end, max(terms.end, 0) * phase.lag + present.begin - phase.first)
            rows.loops[k - 1] = Loop(end - step, stride, axis.stride * block.sum_stride)
            rows.terms[k - 1] = Loop(max(terms.end - terms.begin, 0), phase.term_stride, 0)
            if terms.begin < terms.end or not rows.overlap.resumes:
                _choose_stretches(
                    reader, rows, k - 1, sums + (number + step * axis.stride) * block.sum_stride,
                    windows + phase.start + step * stride + terms.begin * phase.term_stride,
                )
            step = end


cdef void sum_by_rows(Folding reader, const Summing* job, Span positions, idx ahead) noexcept nogil:
    """Add the terms of some `positions` of the outermost windowed axis; all, unless it slides."""
    cdef size_t windows = <size_t>job.windows[job.staged]
    cdef Span span = Span(0, reader.stage_bytes) if job.staged else reader.window_span
    cdef Summation rows
    rows.job, rows.positions, rows.overlap.offsets = job, positions, rows.offsets
    rows.overlap.scalar_type, rows.overlap.resumes = reader.term_type, reader.slides
    rows.overlap.length, rows.overlap.ahead = reader.axes[0].positions * reader.sum_item, ahead
    rows.overlap.lowest, rows.overlap.highest = windows + span.begin, windows + span.end
    _choose_stretches(reader, &rows, reader.ndim - 1, job.sums, windows)
