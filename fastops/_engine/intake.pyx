"""Takes in indices, offsets and origins: how they turn into rows, and the checks on them.

A check runs before anything is written. Stages still test each index as they use it, because
another thread may be rewriting the array.
"""

cimport cython
cimport numpy as cnp

from fastops._engine.blocks cimport INDICES, OFFSETS, SOURCE
from fastops._engine.stages cimport Check
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.table cimport (
    CLIP, DESCENDS, DROP, GROUPS, NEGATIVE, OUTSIDE, RAISE, WRAP_AROUND, leaves,
)
from fastops._simd.vector cimport U8, read_index, size_of

cnp.import_array()

INDEX_MODES = {"raise": RAISE, "wrap": WRAP_AROUND, "clip": CLIP, "drop": DROP}
GROUPS_MODE = GROUPS

cdef enum:
    OFFSETS_AT_ONCE = 512

# Threads only ever set the findings, so they need no lock.
ctypedef struct Survey:
    const Call* call
    int scalar_type
    bint negative
    bint outside
    bint descends


@cython.final
cdef class Indices:
    """The contiguous, native INDICES operand, which picks from one axis of another."""

    def __init__(self, int scalar_type, int mode, int table, int axis):
        self.scalar_type, self.mode, self.table, self.axis = scalar_type, mode, table, axis

    cdef void bind(self, Call* call, void** arrays) noexcept:
        call.axis_length = cnp.PyArray_DIM(<cnp.ndarray>arrays[self.table], self.axis)
        call.axis_stride = cnp.PyArray_STRIDE(<cnp.ndarray>arrays[self.table], self.axis)
        if not arrays[INDICES]:  # Then the rows are taken as they come.
            call.index_count = call.axis_length

    cdef void resolve(self, Call* call, idx* rows, const char* indices, idx count) noexcept nogil:
        """Turn indices into rows of the axis. A bad one fails the call, and gives some row."""
        cdef idx length = call.axis_length
        if count and not leaves.resolve(rows, indices, self.scalar_type, count, length, self.mode):
            call.failed = True

    cdef idx row_at(self, Call* call, idx position) noexcept nogil:
        cdef idx row
        self.resolve(call, &row, call.data[INDICES] + position * size_of(self.scalar_type), 1)
        return row


cdef void _survey(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Survey* job = <Survey*>context
    cdef Span span = share(job.call.index_count, part, parts)
    cdef idx first = max(span.begin - 1, 0)
    cdef int found = leaves.survey(
        job.call.data[INDICES] + first * size_of(job.scalar_type), job.scalar_type,
        span.end - first, job.call.axis_length,
    )
    if found & NEGATIVE:
        job.negative = True
    if found & OUTSIDE:
        job.outside = True
    if found & DESCENDS:
        job.descends = True


@cython.final
cdef class IndexCheck(Check):
    """Refuses an index outside its axis, and notes what a scatter should know of the rest."""

    cdef Indices indices
    cdef bint needs_rows

    def __init__(self, Indices indices, bint needs_rows):
        """With `needs_rows`, even a wrapped or clipped index is refused if the axis is empty."""
        self.indices, self.needs_rows = indices, needs_rows

    cdef bint passes(self, Call* call) except -1:
        cdef Survey job = Survey(call, self.indices.scalar_type, False, False, False)
        cdef idx size = call.index_count * size_of(job.scalar_type)
        if job.scalar_type == U8 and call.axis_length >= 256 and self.indices.table == SOURCE:
            return True  # A gather from a whole look-up table needs to know nothing more.
        if size:
            launch(_survey, &job, Demand(size, 0, call.index_count, False))
        call.findings = NEGATIVE * job.negative + OUTSIDE * job.outside + DESCENDS * job.descends
        return not job.outside or self.indices.mode == DROP or (
            self.indices.mode != RAISE and (call.axis_length > 0 or not self.needs_rows)
        )


@cython.final
cdef class OffsetCheck(Check):
    """The contiguous intp OFFSETS must rise from 0 to the number of indices, or else rows."""

    cdef bint passes(self, Call* call) except -1:
        cdef idx ends[OFFSETS_AT_ONCE]
        cdef idx previous = 0, done = 1, count, longest
        if read_index(call.data[OFFSETS], sizeof(idx)):
            return False
        while done < call.offset_count:
            count = min(call.offset_count - done, <idx>OFFSETS_AT_ONCE)
            longest = leaves.longest_step(
                ends, call.data[OFFSETS] + done * sizeof(idx), count, previous
            )
            if longest < 0 or ends[count - 1] > call.index_count - previous:
                return False
            call.longest_bag = max(call.longest_bag, longest)
            previous, done = previous + ends[count - 1], done + count
        return previous == call.index_count


@cython.final
cdef class OriginCheck(Check):
    """Each row of the contiguous intp INDICES must lie strictly between two rows."""

    cdef tuple lows
    cdef tuple highs

    def __init__(self, tuple lows, tuple highs):
        self.lows, self.highs = lows, highs

    cdef bint passes(self, Call* call) except -1:
        cdef idx columns = len(self.lows), column, row, low, high, origin
        for column in range(columns):
            low, high = self.lows[column], self.highs[column]
            for row in range(call.index_count // columns):
                origin = read_index(
                    call.data[INDICES] + (row * columns + column) * sizeof(idx), sizeof(idx)
                )
                if not low < origin < high:
                    return False
        return True
