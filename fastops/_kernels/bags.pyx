"""Sums bags of rows, each in order and in registers, and rounds once.

`gather_sum` is given its bags. `scatter_rounded` makes them, by sorting positions by index, so
that a 16-bit target needs no float32 copy.
"""

cimport numpy as cnp
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastops._kernels.table cimport RAISE, Sum, l2_bytes, leaves
from fastops._kernels.vector cimport (
    I64, LINE, ceil_div, idx, magnitude, prefetch, size_of, sum_kind,
)
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    CHUNK = 1024  # row addresses listed at a time
    GROUP = 32  # rows added in one pass, while the next as many are prefetched
    COLUMNS = 1024  # items of a row that are summed at a time
    DIGIT_BITS = 11  # a radix pass's counters fit L1

ctypedef struct Bags:
    int kind
    idx items
    const char* rows
    idx row_stride
    idx row_count
    const char* indices
    int index_kind
    idx index_count
    const idx* offsets
    idx bags
    const char* weights
    char* result
    idx result_stride
    const idx* places  # each bag's row of the result, which it adds to; NULL to overwrite row k
    bint far
    bint failed

# The addresses of the rows from position `begin` to `end`, and GROUP more to prefetch.
ctypedef struct Listing:
    idx begin
    idx end
    const char* rows[CHUNK + GROUP]


cdef void _list_rows(Bags* job, Listing* listing, idx begin, idx column) noexcept nogil:
    cdef idx rows[CHUNK + GROUP]
    cdef idx count = min(CHUNK + GROUP, job.index_count - begin), i
    if not leaves.resolve(
        rows, job.indices + begin * size_of(job.index_kind), job.index_kind, count, job.row_count,
        RAISE,
    ):
        job.failed = True
    listing.begin, listing.end = begin, begin + min(count, <idx>CHUNK)
    for i in range(min(count + GROUP, CHUNK + GROUP)):
        listing.rows[i] = job.rows + rows[min(i, count - 1)] * job.row_stride + column


cdef void _sum_columns(Bags* job, Span bags, idx first, idx items) noexcept nogil:
    cdef double partial[COLUMNS]
    cdef idx column = first * size_of(job.kind), bag, at, end
    cdef idx group = GROUP if items * size_of(job.kind) > 8 * LINE else CHUNK
    cdef Sum terms = Sum(job.kind, items, NULL, 0, NULL, NULL, False, False, False, 0)
    cdef Listing listing
    cdef char* dst
    listing.begin = listing.end = 0
    for bag in range(bags.begin, bags.end):
        # The offsets were checked, but they are the caller's, and may change meanwhile.
        at, end = max(job.offsets[bag], 0), min(job.offsets[bag + 1], job.index_count)
        dst = job.result + (job.places[bag] if job.places else bag) * job.result_stride + column
        terms.partial = NULL
        if job.places:
            prefetch(
                job.result + job.places[min(bag + 8, job.bags - 1)] * job.result_stride + column
            )
            leaves.cast(<char*>partial, sum_kind(job.kind), dst, job.kind, items, 0)
            terms.partial = <char*>partial
        terms.ahead = GROUP if job.far else 0
        while True:
            if at < end and not listing.begin <= at < listing.end:
                _list_rows(job, &listing, at, column)
            terms.count = min(end - at, listing.end - at, group) if at < end else 0
            terms.sources = listing.rows + (at - listing.begin if at < end else 0)
            if job.weights:
                terms.scales = job.weights + at * size_of(sum_kind(job.kind))
            at += terms.count
            terms.unfinished = at < end
            leaves.sum(<char*>partial if at < end else dst, &terms)
            if at >= end:
                break
            terms.partial = <char*>partial


cdef idx _bag_at(const Bags* job, idx work) noexcept nogil:
    """Find the first bag after `work` units, counting one for a bag and one for a row."""
    cdef idx low = 0, high = job.bags, middle
    while low < high:
        middle = (low + high) // 2
        if job.offsets[middle] + middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Bags* job = <Bags*>context
    cdef Span bags = Span(0, job.bags), columns = Span(0, job.items), work
    if job.bags < 4 * parts and job.items * size_of(job.kind) >= 2 * LINE * parts:
        columns = share(ceil_div(job.items, 32), part, parts)
        columns = Span(32 * columns.begin, min(32 * columns.end, job.items))
    else:
        work = share(job.index_count + job.bags, part, parts)
        bags = Span(_bag_at(job, work.begin), _bag_at(job, work.end))
    while columns.begin < columns.end:
        _sum_columns(job, bags, columns.begin, min(<idx>COLUMNS, columns.end - columns.begin))
        columns.begin += COLUMNS


cdef int _launch(Bags* job) except -1:
    cdef idx row = job.items * size_of(job.kind)
    job.far = job.row_count * magnitude(job.row_stride) > l2_bytes
    return launch(
        _work, job,
        Demand(
            (job.index_count + job.bags) * max(row, LINE), 0, max(job.bags, row // (2 * LINE)),
            False,
        ),
    )


def first_bad_offset(cnp.ndarray offsets, idx count):
    """Find where dense intp offsets fail to rise from 0 to `count`; -1 if they do not."""
    cdef const idx* values = <const idx*>cnp.PyArray_DATA(offsets)
    cdef idx last = cnp.PyArray_SIZE(offsets) - 1, k
    for k in range(last + 1):
        if not (values[k - 1] <= values[k] <= count if k else values[k] == 0):
            return k
    return -1 if values[last] == count else last


def gather_sum(
    cnp.ndarray result, cnp.ndarray x, int kind, cnp.ndarray indices, int index_kind,
    cnp.ndarray offsets, cnp.ndarray weights,
):
    """Fill a dense, non-empty `result` from contiguous rows; tell if every index was good."""
    cdef idx bags = cnp.PyArray_DIM(result, 0), items = cnp.PyArray_SIZE(result) // bags
    cdef Bags job = Bags(
        kind, items, cnp.PyArray_BYTES(x), cnp.PyArray_STRIDE(x, 0), cnp.PyArray_DIM(x, 0),
        cnp.PyArray_BYTES(indices), index_kind, cnp.PyArray_SIZE(indices),
        <const idx*>cnp.PyArray_DATA(offsets), bags,
        NULL,
        cnp.PyArray_BYTES(result), items * size_of(kind), NULL, False, False,
    )
    if weights is not None:
        job.weights = cnp.PyArray_BYTES(weights)
    _launch(&job)
    return not job.failed


cdef idx* _sort_positions(
    const idx* rows, idx* order, idx* spare, idx count, idx length
) noexcept nogil:
    """Sort the positions by row, stably, a digit at a time; return the buffer that has them."""
    cdef idx starts[1 << DIGIT_BITS]
    cdef int bits = DIGIT_BITS if count > 256 else 5, shift = 0
    cdef idx mask = (1 << bits) - 1, i, total
    for i in range(count):
        order[i] = i
    while shift < 63 and (length - 1) >> shift:
        memset(starts, 0, sizeof(idx) << bits)
        for i in range(count):
            starts[rows[i] >> shift & mask] += 1
        total = 0
        for i in range(mask + 1):
            starts[i], total = total, total + starts[i]
        for i in range(count):
            spare[starts[rows[order[i]] >> shift & mask]] = order[i]
            starts[rows[order[i]] >> shift & mask] += 1
        order, spare = spare, order
        shift += bits
    return order


def scatter_rounded(
    cnp.ndarray target, cnp.ndarray values, int kind, bint one_row, cnp.ndarray indices,
    int index_kind, int axis, int batch_dims, int mode,
):
    """Add dense `values` to a target whose rows are contiguous, one table after another."""
    cdef const cnp.npy_intp* shape = cnp.PyArray_DIMS(target)
    cdef idx count = 1, items = 1, tables = 1, sharing = 1, table, rest, i
    cdef int k
    for k in range(cnp.PyArray_NDIM(target)):
        tables *= shape[k] if k < axis else 1
        sharing *= shape[k] if batch_dims <= k < axis else 1
        items *= shape[k] if k > axis else 1
    count = cnp.PyArray_SIZE(indices) // (tables // sharing)
    cdef idx* rows = <idx*>malloc((5 * count + 1) * sizeof(idx))
    if not rows:
        raise MemoryError(f"no memory to sort {count} indices")
    cdef idx* places = rows + 3 * count
    cdef idx* offsets = rows + 4 * count
    cdef const idx* order
    cdef const char* listed = cnp.PyArray_BYTES(indices)
    cdef idx row = items * size_of(kind)
    cdef Bags job = Bags(
        kind, items, cnp.PyArray_BYTES(values), 0 if one_row else row, count, NULL, I64, count,
        offsets, 0, NULL, NULL, cnp.PyArray_STRIDE(target, axis), places, False, False,
    )
    try:
        for table in range(tables):
            if table % sharing == 0:
                with nogil:
                    leaves.resolve(rows, listed, index_kind, count, shape[axis], mode)
                    listed += count * size_of(index_kind)
                    order = _sort_positions(
                        rows, rows + count, rows + 2 * count, count, shape[axis]
                    )
                    job.indices, job.bags = <const char*>order, 0
                    for i in range(count):
                        if not i or rows[order[i]] != places[job.bags - 1]:
                            places[job.bags], offsets[job.bags] = rows[order[i]], i
                            job.bags += 1
                    offsets[job.bags] = count
            job.result, rest = cnp.PyArray_BYTES(target), table
            for k in range(axis - 1, -1, -1):
                job.result += rest % shape[k] * cnp.PyArray_STRIDE(target, k)
                rest //= shape[k]
            _launch(&job)
            job.rows += row if one_row else row * count
    finally:
        free(rows)
