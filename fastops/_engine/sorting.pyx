"""Makes new index arrays of old ones: sorted by row, flattened, numbered by bag, and so on.

The indices are C-contiguous and native. A function that checks them returns None at a bad one.
"""

from fastops._runtime import memory

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastops._engine.blocks cimport INDICES, OFFSETS, Call
from fastops._engine.intake cimport Indices
from fastops._engine.spreading cimport number_bags
from fastops._runtime.sizes cimport idx
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.table cimport DESCENDS, NEGATIVE, OUTSIDE, SPLAT, l2_bytes, leaves
from fastops._simd.vector cimport prefetch, size_of

cnp.import_array()

cdef enum:
    CHUNK = 480  # indices resolved at a time; with AHEAD more, they fit the stack's scratch
    AHEAD = 32  # counters to prefetch, where they do not fit the cache
    MOST_PARTITIONS = 64
    INDEX_EFFORT = 200  # bytes that a copy moves while one index is counted or placed

cdef object INTP = cnp.PyArray_DescrFromType(cnp.NPY_INTP)
cdef object INT32 = cnp.PyArray_DescrFromType(cnp.NPY_INT32)

ctypedef struct Job:
    void* intake
    Call call
    char* operands[INDICES + 1]
    idx* result
    idx* order  # of sorted indices; may be NULL
    idx step  # of a flattened axis
    bint is_first
    idx partitions
    idx* counters  # for each partition: one for what is dropped, and then one for each row


cdef inline idx* _data(cnp.ndarray array) noexcept:
    return <idx*>cnp.PyArray_DATA(array)


cdef void _start(Job* job, cnp.ndarray indices, Indices intake, idx length) noexcept:
    job.intake, job.operands[INDICES] = <void*>intake, cnp.PyArray_BYTES(indices)
    job.call.data, job.call.failed = job.operands, False
    job.call.index_count, job.call.axis_length = cnp.PyArray_SIZE(indices), length


cdef inline const char* _index_at(const Job* job, idx position) noexcept nogil:
    return job.operands[INDICES] + position * size_of((<Indices>job.intake).scalar_type)


cdef inline idx _resolve(Job* job, idx* rows, Span span, idx more) noexcept nogil:
    """Resolve the next chunk, and `more` beyond it as far as there are any; return its size."""
    cdef idx count = min(<idx>CHUNK, span.end - span.begin)
    cdef idx listed = min(count + more, job.call.index_count - span.begin)
    (<Indices>job.intake).resolve(&job.call, rows, _index_at(job, span.begin), listed)
    memset(rows + listed, 0, (count + more - listed) * sizeof(idx))
    return count


cdef bint _run(Job* job, void (*work)(void*, idx, idx, char*) noexcept nogil, idx units) except -1:
    cdef idx count = job.call.index_count
    if count:
        launch(work, job, Demand(count * INDEX_EFFORT, (CHUNK + AHEAD) * sizeof(idx), units, False))
    return not job.call.failed


cdef void _count_or_place(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Span partitions = share(job.partitions, part, parts), span
    cdef idx length = job.call.axis_length, total = job.call.index_count, partition, count, i, place
    cdef idx ahead = AHEAD if length * <idx>sizeof(idx) > l2_bytes // 2 else 0
    cdef idx* rows = <idx*>scratch
    cdef idx* order = job.result
    cdef idx* counters
    for partition in range(partitions.begin, partitions.end):
        span, counters = (
            share(total, partition, job.partitions), job.counters + partition * (length + 1) + 1
        )
        if not order:
            memset(counters - 1, 0, (length + 1) * sizeof(idx))
        while span.begin < span.end:
            count = _resolve(job, rows, span, ahead)
            for i in range(count):
                if ahead:
                    prefetch(<char*>(counters + rows[i + ahead]))
                    if order:
                        prefetch(<char*>(order + counters[rows[i + ahead // 2]]))
                place = counters[rows[i]]
                counters[rows[i]] = place + 1
                if order:  # It is bounded, in case another thread has changed the indices.
                    order[min(place, total - 1)] = span.begin + i
            span.begin += count


def sort_by_row(cnp.ndarray indices, Indices intake, idx length):
    """Sort the positions stably by their rows; return them, and the offset of each row among them.

    This is a counting sort, with counters of their own for several partitions of the indices.
    """
    cdef Job job
    _start(&job, indices, intake, length)
    cdef idx total = job.call.index_count, kept = 0, partition, row, own
    job.partitions = min(
        max(total // max(16 * length, 16384), 1 + (total >= 2 * length)), MOST_PARTITIONS
    )
    cdef cnp.ndarray offsets = memory.empty((length + 1,), INTP)
    cdef cnp.ndarray order = memory.empty((total,), INTP)
    cdef cnp.ndarray counters = memory.empty((job.partitions, length + 1), INTP)
    cdef idx* starts = _data(offsets)
    job.counters, job.result = _data(counters), NULL
    if not total:
        counters.fill(0)
    if not _run(&job, _count_or_place, job.partitions):
        return None
    with nogil:
        for row in range(length + 1):  # What is dropped goes last.
            starts[row] = kept
            for partition in range(job.partitions):
                own = partition * (length + 1) + (row + 1 if row < length else 0)
                job.counters[own], kept = kept, kept + job.counters[own]
    job.result = _data(order)
    if not _run(&job, _count_or_place, job.partitions):
        return None
    return (order if starts[length] == total else order[:starts[length]].copy()), offsets


cdef inline idx _note_runs(
    idx* starts, const idx* rows, idx count, idx previous, idx first
) noexcept nogil:
    """Note where the rows after `previous` start, with no branch to mispredict; return the last."""
    cdef idx last = max(rows[count - 1], previous), i = count - 1, row, start = first + count
    for row in range(previous + 1, last + 1):
        starts[row] = start
    while i >= 0 and rows[i] > previous:
        starts[rows[i]], i = first + i, i - 1
    for row in range(last, previous, -1):
        start = starts[row] = min(starts[row], start)
    return last


cdef void _find_runs(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Span span = share(job.call.index_count, part, parts)
    cdef int index_type = (<Indices>job.intake).scalar_type
    cdef idx previous = (
        (<Indices>job.intake).row_at(&job.call, span.begin - 1) if span.begin else -1
    )
    cdef idx* rows = <idx*>scratch
    cdef idx count, first, i
    while span.begin < span.end and not job.call.failed:
        first, count = max(span.begin - 1, 0), min(<idx>CHUNK, span.end - span.begin)
        if leaves.survey(
            _index_at(job, first), index_type, span.begin + count - first, job.call.axis_length
        ) & (NEGATIVE | OUTSIDE | DESCENDS):
            job.call.failed = True
        elif (<Indices>job.intake).row_at(&job.call, span.begin + count - 1) != previous:
            _resolve(job, rows, span, 0)
            previous = _note_runs(job.result, rows, count, previous, span.begin)
        for i in range(span.begin, span.begin + count if job.order else 0):
            job.order[i] = i
        span.begin += count


def offsets_of_sorted(cnp.ndarray indices, Indices intake, idx length, cnp.ndarray order=None):
    """Return where each row's run begins. Here, indices that do not ascend from 0 are bad too.

    If all is well, `order` gets the positions.
    """
    cdef Job job
    _start(&job, indices, intake, length)
    cdef idx total = job.call.index_count
    if not total or leaves.survey(_index_at(&job, 0), intake.scalar_type, min(total, 64), length):
        return None
    cdef cnp.ndarray offsets = memory.empty((length + 1,), INTP)
    job.result, job.order = _data(offsets), NULL if order is None else _data(order)
    if not _run(&job, _find_runs, total):
        return None
    offsets[intake.row_at(&job.call, total - 1) + 1:] = total
    return offsets


cdef void _flatten(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Span span = share(job.call.index_count, part, parts)
    cdef idx* rows = <idx*>scratch
    cdef idx step = job.step, shift = max(0, -job.step) * (job.call.axis_length - 1), count, i
    cdef idx* flat
    while span.begin < span.end:
        count, flat = _resolve(job, rows, span, 0), job.result + span.begin
        if job.is_first:
            memset(flat, 0, count * sizeof(idx))
        for i in range(count):
            flat[i] = (flat[i] + shift + rows[i] * step) | (rows[i] | flat[i]) >> 63
        span.begin += count


def flatten(
    cnp.ndarray flat, cnp.ndarray indices, Indices intake, idx length, idx step, bint is_first
):
    """Add `step` times each index's row to `flat`, counting from the lowest; return `flat`.

    An index that is dropped gives -1, which then stays.
    """
    cdef Job job
    _start(&job, indices, intake, length)
    job.result, job.step, job.is_first = _data(flat), step, is_first
    return flat if _run(&job, _flatten, job.call.index_count) else None


def last_duplicates(cnp.ndarray rows, idx batches):
    """For each intp row, find the position in its batch of the last that equals it; keep -1.

    The rows are looked up in a hash table, from the last back.
    """
    cdef idx count = cnp.PyArray_SIZE(rows) // batches, _batch, i, slot
    cdef int bits = int(2 * count).bit_length()
    cdef cnp.ndarray result = memory.empty((<object>rows).shape, INTP)
    cdef cnp.ndarray slots = memory.empty((<idx>1 << bits,), INTP)
    cdef idx* last = _data(result)
    cdef idx* table = _data(slots)
    cdef const idx* own = _data(rows)
    with nogil:
        for _batch in range(batches):
            memset(table, -1, sizeof(idx) << bits)
            for i in range(count - 1, -1, -1):
                slot = <uint64_t>own[i] * 0x9e3779b97f4a7c15ULL >> (64 - bits)
                while table[slot] >= 0 and own[table[slot]] != own[i]:
                    slot = (slot + 1) & ((<idx>1 << bits) - 1)
                if table[slot] < 0:
                    table[slot] = i
                last[i] = table[slot] if own[i] >= 0 else -1
            own, last = own + count, last + count
    return result


def bags_of_positions(cnp.ndarray offsets, idx total):
    """Return the bag that each position is in, for good intp offsets of fewer than 2**31 bags."""
    cdef cnp.ndarray numbers = memory.empty((total + SPLAT,), INT32)
    cdef char* operands[OFFSETS + 1]
    cdef int* data = <int*>cnp.PyArray_DATA(numbers)
    cdef Call call
    operands[OFFSETS] = cnp.PyArray_BYTES(offsets)
    call.data, call.index_count, call.offset_count = operands, total, cnp.PyArray_SIZE(offsets)
    call.longest_bag = total
    if total:
        with nogil:
            number_bags(data, &call, 0, call.offset_count - 1, 0, total)
    return numbers[:total]
