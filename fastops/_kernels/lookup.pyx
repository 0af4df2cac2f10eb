"""Gathers rows by index, and adds to them.

One array is a stack of tables; the other, the list, is C-contiguous and has one row per table
and index. The trailing axes that are contiguous in the tables make the row, and every other
axis is a loop over tables. int32 and int64 indices within [0, length) are read where they are;
any others are resolved into scratch, a chunk at a time. Every index is checked as it is used.

Threads share out the tables, the indices (gather only) or the columns. A scatter with few,
narrow tables gives each thread its own rows, so that every row is added to in index order.
"""

cimport numpy as cnp
from libc.string cimport memcpy

from fastops._kernels.grid cimport Grid, dot, seek
from fastops._kernels.mover cimport STREAMED_ROW, add_loops, move_loops
from fastops._kernels.table cimport (
    MAX_LOOPS, NEGATIVE, OUTSIDE, Hints, Lookup, Loop, Owner, far_bytes, l2_bytes, leaves, owns,
    stream_bytes,
)
from fastops._kernels.vector cimport (
    I32, I64, LINE, ceil_div, idx, magnitude, prefetch, size_of,
)
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    CHUNK = 2048  # indices resolved at a time
    ACROSS_CHUNK = 256  # when the list's rows are shared by all tables, and must stay in L1
    GROUP_BYTES = 131072  # of tables that share one resolved chunk
    COLUMN_BYTES = 1024  # the least of a row worth a thread
    PREFETCH_BYTES = 12288  # in flight: what hides the memory's latency and still fits L1
    MANY_PIECES = 16  # in a row, which then repays a call of its own
    FEW_INDICES = 8  # fewer than the indexed leaves unroll
    STRIPE_BYTES = 16384
    SAMPLES = 64
    GATHER = -1  # in place of the kind of items to add

ctypedef struct Job:
    char* tables
    char* list
    int kind
    const char* indices
    int index_kind
    int mode
    bint direct  # the indices may be usable as they are
    bint failed
    Lookup lookup
    idx list_row  # bytes of a row in the list, which is narrower for 16-bit floats
    Grid grid  # the loops over tables; the leaf runs the first
    idx table_stride[MAX_LOOPS]
    idx list_stride[MAX_LOOPS]
    idx index_stride[MAX_LOOPS]
    idx table_count
    bint strided  # rows are in many pieces, or few indices serve many tables: no indexed leaf
    idx item
    int inner_ndim
    Loop inner[MAX_LOOPS + 1]  # over a row's items
    bint by_owner
    bint ascending  # so equal indices are neighbours


cdef void _pick_strided(
    const Job* job, char* rows, char* listed, const Lookup* lookup
) noexcept nogil:
    """Make one strided copy, or add, for each resolved index: over its rows in all the tables."""
    cdef const idx* chosen = <const idx*>lookup.indices
    cdef Loop loops[MAX_LOOPS + 1]
    cdef Hints hints = Hints(False, 0, 0)
    cdef char* row
    cdef char* entry
    cdef idx i
    memcpy(loops, job.inner, job.inner_ndim * sizeof(Loop))
    loops[job.inner_ndim] = lookup.outer
    for i in range(lookup.count):
        row = rows + chosen[i] * lookup.table_stride
        entry = listed + (lookup.positions[i] if lookup.positions else i) * lookup.list_stride
        prefetch(rows + chosen[min(i + 4, lookup.count - 1)] * lookup.table_stride)
        if job.kind == GATHER:
            move_loops(entry, row, job.item, loops, job.inner_ndim + 1, hints)
        else:
            add_loops(row, entry, job.kind, loops, job.inner_ndim + 1, 0)


cdef inline idx _pick(Job* job, char* rows, char* listed, Lookup* lookup) noexcept nogil:
    if job.strided:
        _pick_strided(job, rows, listed, lookup)
        return lookup.count
    if job.kind == GATHER:
        return leaves.take(listed, rows, lookup)
    return leaves.scatter(rows, listed, job.kind, lookup)


cdef void _visit(
    Job* job, char* rows, char* listed, const char* indices, Lookup lookup, const Owner* owner,
    idx* scratch,
) noexcept nogil:
    """Do `lookup.outer.count` tables, with `lookup.count` indices each."""
    cdef idx tables = lookup.outer.count, count = lookup.count, table = 0, at, items
    cdef idx size = size_of(job.index_kind), step = job.index_stride[0], chunk = CHUNK
    cdef idx group = GROUP_BYTES // max(1, min(magnitude(job.table_stride[0]), GROUP_BYTES))
    cdef bint across = tables > 1 and not job.strided and job.list_stride[0] < lookup.list_stride
    if job.direct and not owner and not across:
        lookup.indices = indices
        if _pick(job, rows, listed, &lookup) == count or job.kind != GATHER:
            return
    if across:
        chunk, group = ACROSS_CHUNK, tables
    elif job.strided:  # The passes of the indices over a group find it in L1.
        group = 1 if step else max(
            1, 8192 // max(magnitude(job.table_stride[0]), job.list_stride[0], 1)
        )
    elif step:
        group = max(1, CHUNK // count) if step == count * size and not owner else 1
    elif count <= chunk:
        group = tables
    lookup.indices, lookup.index_size = <const char*>scratch, sizeof(idx)
    lookup.index_step = count * sizeof(idx) if step else 0
    lookup.positions = scratch + CHUNK if owner else NULL
    while table < tables:
        lookup.outer.count = min(group, tables - table)
        at = 0
        while at < count:
            lookup.count = items = min(chunk, count - at)
            if not leaves.resolve(
                scratch, indices + table * step + at * size, job.index_kind,
                items * (lookup.outer.count if step else 1), lookup.length, job.mode,
            ):
                job.failed = True
            if owner:
                lookup.count = leaves.select(scratch, scratch + CHUNK, items, owner[0])
            _pick(
                job, rows + table * job.table_stride[0],
                listed + table * job.list_stride[0] + at * lookup.list_stride, &lookup,
            )
            at += items
        table += lookup.outer.count


cdef inline double _slowest(idx count, idx parts) noexcept nogil:
    """The share of the work that the busiest part gets."""
    return <double>ceil_div(count, parts) / count


cdef Owner _owner(const Job* job, idx part, idx parts) noexcept nogil:
    """Stripes are long, since two threads share the line at each edge, but still numerous."""
    cdef Span hashes = share(<idx>1 << 32, part, parts)
    cdef int shift = 0
    while (
        max(1, magnitude(job.lookup.table_stride)) << shift < STRIPE_BYTES
        and job.lookup.length >> shift >= 32 * parts
    ):
        shift += 1
    return Owner(shift, hashes.begin, hashes.end - hashes.begin)


cdef idx _row_at(const Job* job, idx position) noexcept nogil:
    cdef idx row
    leaves.resolve(
        &row, job.indices + position * size_of(job.index_kind), job.index_kind, 1,
        job.lookup.length, job.mode,
    )
    return row


cdef idx _start_of_run(const Job* job, idx position) noexcept nogil:
    """Among ascending indices, find the first that equals the one at `position`."""
    cdef idx low = 0, high = position, middle
    while low < high < job.lookup.count:
        middle = (low + high) // 2
        if _row_at(job, middle) < _row_at(job, position):
            low = middle + 1
        else:
            high = middle
    return high


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Lookup lookup = job.lookup
    cdef char* rows = job.tables
    cdef char* listed = job.list
    cdef const char* indices = job.indices
    cdef Span tables = Span(0, job.table_count), span
    cdef idx columns = 1 if job.strided else max(1, lookup.row_bytes // COLUMN_BYTES), begin
    cdef idx start[MAX_LOOPS]
    cdef Owner owner
    cdef const Owner* owning = NULL
    # How the work would fall each way, with a handicap for the ways that lose locality.
    cdef double by_table = _slowest(job.table_count, parts)
    cdef double by_column = 1.2 * _slowest(columns, parts)
    cdef double by_index = (
        1.1 * _slowest(lookup.count, parts) if job.kind == GATHER or job.ascending else 2
    )
    if not job.strided and job.list_stride[0] < lookup.list_stride and job.grid.count[0] > 1:
        by_table *= 1.5
    if job.by_owner:
        by_index = 1.4 / parts
    if parts == 1 or by_table <= min(by_index, by_column):
        tables = share(job.table_count, part, parts)
    elif by_column < by_index:
        span = share(columns, part, parts)
        begin = span.begin * COLUMN_BYTES
        rows += begin
        listed += begin * job.list_row // lookup.row_bytes
        lookup.row_bytes = (
            (lookup.row_bytes if span.end == columns else span.end * COLUMN_BYTES) - begin
        )
        if span.begin == span.end:
            return
    elif job.by_owner:
        owner, owning = _owner(job, part, parts), &owner
    else:
        span = share(lookup.count, part, parts)
        if job.ascending:
            span = Span(_start_of_run(job, span.begin), _start_of_run(job, span.end))
        lookup.count = span.end - span.begin
        listed += span.begin * lookup.list_stride
        indices += span.begin * size_of(job.index_kind)
    while tables.begin < tables.end and lookup.count > 0:
        seek(&job.grid, start, tables.begin)
        lookup.outer.count = min(job.grid.count[0] - start[0], tables.end - tables.begin)
        _visit(
            job, rows + dot(start, job.table_stride, job.grid.ndim),
            listed + dot(start, job.list_stride, job.grid.ndim),
            indices + dot(start, job.index_stride, job.grid.ndim), lookup, owning, <idx*>scratch,
        )
        tables.begin += lookup.outer.count


cdef inline Loop _directed(const Job* job, idx count, idx table, idx listed) noexcept:
    return Loop(count, table, listed) if job.kind == GATHER else Loop(count, listed, table)


cdef void _add_loop(Job* job, idx count, idx table, idx listed, idx index) noexcept:
    cdef int last = job.grid.ndim - 1
    job.table_count *= count
    if count == 1:
        return
    if (
        last >= 0
        and table == job.table_stride[last] * job.grid.count[last]
        and listed == job.list_stride[last] * job.grid.count[last]
        and index == job.index_stride[last] * job.grid.count[last]
    ):
        job.grid.count[last] *= count
        return
    job.grid.ndim += 1
    job.grid.count[last + 1], job.grid.extent[last + 1] = count, 1
    job.table_stride[last + 1], job.list_stride[last + 1] = table, listed
    job.index_stride[last + 1] = index


cdef void _describe(
    Job* job, cnp.ndarray tables, cnp.ndarray listed, cnp.ndarray indices, int index_kind,
    int axis, int batch_dims, int mode, int kind, bint one_row,
) noexcept:
    cdef const cnp.npy_intp* shape = cnp.PyArray_DIMS(tables)
    cdef const cnp.npy_intp* strides = cnp.PyArray_STRIDES(tables)
    cdef Lookup* lookup = &job.lookup
    cdef idx row = cnp.PyArray_ITEMSIZE(tables), step = cnp.PyArray_ITEMSIZE(listed), count = 1
    cdef idx index_step = size_of(index_kind), pieces = 1, sharing = 1
    cdef int last = cnp.PyArray_NDIM(tables) - 1, k
    job.tables, job.list, job.item = cnp.PyArray_BYTES(tables), cnp.PyArray_BYTES(listed), row
    job.indices, job.index_kind = cnp.PyArray_BYTES(indices), index_kind
    job.kind, job.mode = kind, mode
    job.failed = job.by_owner = job.ascending = False
    job.grid.ndim, job.table_count, job.inner_ndim = 0, 1, last - axis + 1
    job.inner[0] = Loop(1, 0, 0)
    if kind != GATHER:  # A complex number is two items.
        job.inner[0] = Loop(step // size_of(kind), size_of(kind), size_of(kind))
    for k in range(batch_dims, cnp.PyArray_NDIM(indices)):
        count *= cnp.PyArray_DIM(indices, k)
    for k in range(batch_dims, axis):
        sharing *= shape[k]
    job.list_row = step
    for k in range(last, axis, -1):
        job.inner[last - k + 1] = _directed(job, shape[k], strides[k], step)
        step *= shape[k]
        if pieces == 1 and (shape[k] == 1 or strides[k] == row):
            row, job.list_row = row * shape[k], step
        else:
            pieces *= shape[k]
    job.strided = pieces >= MANY_PIECES or (count < FEW_INDICES and row < LINE and sharing >= 16)
    job.direct = (index_kind == I32 or index_kind == I64) and not job.strided
    if job.strided:
        row *= pieces
    elif pieces > 1:
        step = cnp.PyArray_ITEMSIZE(listed)
        for k in range(last, axis, -1):
            if step >= job.list_row:
                _add_loop(job, shape[k], strides[k], step, 0)
            step *= shape[k]
    lookup.list_stride = 0 if one_row else step
    step *= 1 if one_row else count
    index_step *= count
    for k in range(axis - 1, -1, -1):
        _add_loop(job, shape[k], strides[k], step, index_step if k < batch_dims else 0)
        step *= shape[k]
        index_step *= shape[k] if k < batch_dims else 1
    if not job.grid.ndim:
        job.grid.ndim = job.grid.count[0] = job.grid.extent[0] = 1
        job.table_stride[0] = job.list_stride[0] = job.index_stride[0] = 0

    lookup.index_size, lookup.index_step = size_of(index_kind), job.index_stride[0]
    lookup.count, lookup.length, lookup.table_stride = count, shape[axis], strides[axis]
    lookup.positions, lookup.row_bytes, lookup.stream = NULL, row, False
    lookup.outer = _directed(job, 1, job.table_stride[0], job.list_stride[0])
    cdef idx table_bytes = shape[axis] * magnitude(strides[axis])
    lookup.ahead = lookup.sweep = 0
    # Out-of-order execution hides the L3's latency from narrow rows, but not the memory's.
    if table_bytes > (l2_bytes if row >= LINE else far_bytes // (2 if kind == GATHER else 1)):
        lookup.ahead = min(max(PREFETCH_BYTES // max(row, LINE), 8), 192)
    elif job.table_count * table_bytes > l2_bytes and 1024 <= table_bytes <= LINE * count:
        lookup.sweep = ceil_div(table_bytes, count)


cdef idx _traffic(const Job* job) noexcept:
    """Count each row as a few cycles' worth of bytes at least; a far one costs a whole line."""
    cdef idx least = LINE if job.lookup.ahead else 24
    return 2 * job.table_count * job.lookup.count * max(job.lookup.row_bytes, least)


cdef idx _scratch(const Job* job) noexcept:
    if job.by_owner:
        return 2 * CHUNK * sizeof(idx)
    return min(<idx>CHUNK, job.lookup.count * job.grid.count[0]) * sizeof(idx)


def gather(
    cnp.ndarray result, cnp.ndarray x, cnp.ndarray indices, int index_kind, int axis,
    int batch_dims, int mode,
):
    """Fill a non-empty `result` from a non-empty axis; tell whether every index was good."""
    cdef Job job
    _describe(&job, x, result, indices, index_kind, axis, batch_dims, mode, GATHER, False)
    cdef idx row = job.lookup.row_bytes
    cdef bint lined = row == job.lookup.list_stride and (row | <idx>job.list) % 16 == 0
    job.lookup.stream = 2 * cnp.PyArray_NBYTES(result) > stream_bytes and (
        lined or row >= STREAMED_ROW
    )
    cdef idx units = max(job.table_count, job.lookup.count, row // COLUMN_BYTES)
    launch(_work, &job, Demand(_traffic(&job), _scratch(&job), units, False))
    return not job.failed


cdef bint _spread(const Job* job) noexcept:
    """Tell from a sample whether the indices are spread over enough rows to share them out."""
    cdef Owner half = _owner(job, 0, 2)
    cdef idx step = job.lookup.count // SAMPLES, first = 0, i
    for i in range(SAMPLES):  # Irregularly spaced, since indices are often periodic.
        first += owns(half, _row_at(job, i * step + i * i * 7919 % step))
    return SAMPLES // 5 <= first <= SAMPLES - SAMPLES // 5


def scatter(
    cnp.ndarray target, cnp.ndarray values, int kind, bint one_row, cnp.ndarray indices,
    int index_kind, int findings, int axis, int batch_dims, int mode,
):
    """Add non-empty `values`, of `kind`, to a target of their sum's kind.

    With `one_row`, `values` lacks the indices' axes. `findings` are `survey`'s.
    """
    cdef Job job
    _describe(&job, target, values, indices, index_kind, axis, batch_dims, mode, kind, one_row)
    job.direct &= not findings & (NEGATIVE | OUTSIDE)
    cdef idx row = job.lookup.row_bytes, traffic = _traffic(&job)
    cdef idx units = max(job.table_count, row // COLUMN_BYTES)
    # Each owner scans every index, which pays only if a row costs far more than that.
    cdef idx owners = row * job.table_count // LINE if row * job.table_count >= 4 * LINE else 0
    if job.lookup.length * magnitude(job.lookup.table_stride) > far_bytes:
        owners = max(2 * owners, 8)
    if not findings and not batch_dims:  # Batches would each need their own cuts.
        job.ascending, units = True, max(units, job.lookup.count)
        if job.lookup.length * magnitude(job.lookup.table_stride) < LINE * job.lookup.count:
            job.lookup.ahead = 0  # The walk is dense enough for the hardware to prefetch.
    elif owners > units and job.lookup.count >= 4 * SAMPLES and _spread(&job):
        job.by_owner, units = True, owners
    launch(_work, &job, Demand(traffic, _scratch(&job), units, True))
