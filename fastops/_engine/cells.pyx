"""The tables into which groups are tallied.

A group's cell is a row of running results, followed by the count of its terms. After each RUN
terms, a float sum is spilled into a wider one, so it is accurate at any length. Counting takes as
long as adding, so a plain sum of single numbers does without, if it is exact or wide enough.
"""

from libc.math cimport INFINITY, isfinite
from libc.string cimport memset

from fastops._engine.stages cimport MOST_EFFORT
from fastops._simd.extremes cimport MAX, MEAN, MIN, SUM
from fastops._simd.table cimport Lookup, Loop, leaves
from fastops._simd.vector cimport F32, F64, U64, f32, f64, prefetch, size_of, u64

cdef enum:
    UNCOUNTED = -1  # in place of a reduction: a sum whose cells have no counts

ctypedef fused Term:
    f32
    f64
    u64


cdef inline u32* _count_of(const Table* table, Term* cell) noexcept nogil:
    return <u32*>(cell + table.row)


cdef void _spill(Table* table, Term* cell, idx group) noexcept nogil:
    cdef double total, taken
    cdef idx k
    if _count_of(table, cell)[0] < 2 * RUN:
        table.slots[group], table.owners[table.spilled] = table.spilled, group
        memset(table.spills + table.spilled * table.row, 0, table.row * sizeof(Exact))
        table.spilled += 1
    cdef Exact* sums = table.spills + table.slots[group] * table.row
    for k in range(table.row):
        total = sums[k].total + cell[k]
        taken = total - sums[k].total
        sums[k].error += (sums[k].total - (total - taken)) + (cell[k] - taken)
        sums[k].total, cell[k] = total, 0


cdef inline bint _replaces(Term term, Term held, int reduction) noexcept nogil:
    """A NaN takes a cell, and then keeps it."""
    if Term is u64:
        return False
    else:
        return not (term <= held if reduction == MAX else term >= held) and held == held


cdef inline int _words(int way) noexcept nogil:
    return 1 if way == UNCOUNTED else 2


cdef inline void _enter(Table* table, Term* cells, idx group, Term term, int way) noexcept nogil:
    cdef Term* cell = cells + _words(way) * group
    cdef u32* count = <u32*>(cell + 1)
    cdef Term held = cell[0]
    if way == UNCOUNTED:
        cell[0] = held + term
    elif way == SUM:
        cell[0] = held + term
        count[0] += 1
        if Term is not u64 and count[0] % RUN == 0:
            _spill(table, cell, group)
    else:  # A NaN that is held stays, but a new one is left for later.
        count[0] = 1
        cell[0] = (term if term > held else held) if way == MAX else (term if term < held else held)


cdef inline void _tally_numbers(
    Table* table, const Term* terms, Chunk chunk, int way
) noexcept nogil:
    cdef Term* cells = <Term*>table.cells
    cdef const idx* groups = chunk.groups
    cdef idx i = 0, k
    cdef int has_nan = 0
    while i + 8 <= chunk.count:
        prefetch(chunk.next_indices + i * 8)
        prefetch(chunk.next_terms + i * sizeof(Term))
        for k in range(8 if chunk.ahead else 0):
            prefetch(<const char*>(cells + _words(way) * groups[i + k + AHEAD]))
        for k in range(8):
            _enter(table, cells, groups[i + k], terms[i + k], way)
        i += 8
    for k in range(i, chunk.count):
        _enter(table, cells, groups[k], terms[k], way)
    if Term is not u64:
        for k in range(0 if way <= SUM else chunk.count):
            has_nan |= terms[k] != terms[k]
        for k in range(chunk.count if has_nan else 0):
            if _replaces(terms[k], cells[2 * groups[k]], way):
                cells[2 * groups[k]] = terms[k]


cdef inline void _tally_rows(
    Table* table, const Term* terms, Chunk chunk, int reduction
) noexcept nogil:
    """The leaves take no row -1, so they get the table from that row on."""
    cdef int scalar_type = F32 if Term is f32 else F64 if Term is f64 else U64
    cdef idx row_bytes = table.row * sizeof(Term), cell_bytes = table.cell_bytes, due = 0, i
    cdef char* counts = table.cells + row_bytes
    cdef u32* count
    cdef idx rows[RUN]
    cdef idx full[RUN]
    for i in range(chunk.count):
        if chunk.ahead:
            prefetch(table.cells + chunk.groups[i + chunk.ahead] * cell_bytes)
        prefetch(chunk.next_indices + i * 8)
        prefetch(chunk.next_terms + i * row_bytes)
        count, rows[i] = <u32*>(counts + chunk.groups[i] * cell_bytes), chunk.groups[i] + 1
        count[0] += 1
        if count[0] % RUN == 0:
            full[due], due = chunk.groups[i], due + 1
    cdef Lookup lookup = Lookup(
        indices=<const char*>rows, index_size=sizeof(idx), index_step=0, count=chunk.count,
        available=chunk.count, length=<idx>MOST_EFFORT, table_stride=cell_bytes, table_step=0,
        list_stride=row_bytes, positions=NULL, row_bytes=row_bytes, outer=Loop(1, 0, 0), ahead=0,
        sweep=0, stream=False,
    )
    cdef char* cells = table.cells - cell_bytes
    if reduction != SUM:
        leaves.scatter_extreme(cells, <const char*>terms, scalar_type, reduction == MIN, &lookup)
        return
    leaves.scatter(cells, <const char*>terms, scalar_type, &lookup)
    for i in range(0 if Term is u64 else due):
        _spill(table, <Term*>(table.cells + full[i] * cell_bytes), full[i])


cdef inline void _tally(
    Table* table, const Term* terms, Chunk chunk, int reduction, bint ignore_nan
) noexcept nogil:
    cdef idx i
    if Term is not u64:
        for i in range(chunk.count if ignore_nan else 0):
            (<idx*>chunk.groups)[i] |= -(terms[i] != terms[i])
    if table.row > 1:
        _tally_rows(table, terms, chunk, reduction)
    elif table.cell_bytes == sizeof(Term):
        _tally_numbers(table, terms, chunk, UNCOUNTED)
    elif reduction == SUM or Term is u64:
        _tally_numbers(table, terms, chunk, SUM)
    elif reduction == MAX:
        _tally_numbers(table, terms, chunk, MAX)
    else:
        _tally_numbers(table, terms, chunk, MIN)


cdef inline void _set(char* item, int scalar_type, double value) noexcept nogil:
    if scalar_type == F32:
        (<f32*>item)[0] = <f32>value
    else:
        (<f64*>item)[0] = value


cdef void unspill(const Table* table, int scalar_type) noexcept nogil:
    cdef idx slot, k
    cdef double total
    cdef char* item
    cdef Exact spill
    for slot in range(table.spilled):
        for k in range(table.row):
            item = table.cells + table.owners[slot] * table.cell_bytes + k * size_of(scalar_type)
            total = (<f32*>item)[0] if scalar_type == F32 else (<f64*>item)[0]
            spill = table.spills[slot * table.row + k]
            total += spill.error if isfinite(spill.total) else 0
            _set(item, scalar_type, spill.total + total)


cdef inline void _merge(
    char* dst, const Term* first, const char* counts, const idx* loop, Merging job, int reduction

) noexcept nogil:
    cdef idx partitions = job.partitions, step = job.table_bytes // sizeof(Term), terms, k, p
    cdef idx count = loop[0], dst_stride = loop[1], stride = loop[2], count_stride = loop[3]
    cdef Term held, nothing = (<const Term*>job.empty)[0]
    cdef double total
    cdef bint counted = reduction != SUM or not job.empty_is_zero
    cdef bint is_dense = stride == dst_stride == <idx>sizeof(Term)
    if reduction == SUM and partitions == 2 and job.empty_is_zero:
        for k in range(count if is_dense else 0):
            (<Term*>dst)[k] = first[k] + first[k + step]
        for k in range(0 if is_dense else count):
            (<Term*>(dst + k * dst_stride))[0] = first[0] + first[step]
            first = <const Term*>(<const char*>first + stride)
        return
    for k in range(count):
        held, terms = first[0], (<const u32*>counts)[0] if counted else 1
        total = held
        for p in range(1, partitions):
            terms += (<const u32*>(counts + p * step * sizeof(Term)))[0] if counted else 0
            if Term is u64:
                held += first[p * step]
            elif reduction < MAX:
                total += first[p * step]
            elif _replaces(first[p * step], held, reduction):
                held = first[p * step]
        if Term is not u64 and reduction < MAX:
            held = <Term>(total / terms if reduction == MEAN else total)
        (<Term*>(dst + k * dst_stride))[0] = held if terms else nothing
        first, counts = <const Term*>(<const char*>first + stride), counts + count_stride


cdef void clear_cells(
    const Table* table, idx groups, int scalar_type, int reduction
) noexcept nogil:
    cdef char* cells = table.cells - table.cell_bytes
    cdef double least = -INFINITY if reduction == MAX else INFINITY
    cdef idx cell, k
    memset(cells, 0, (groups + 1) * table.cell_bytes)
    for k in range(table.row if reduction >= MAX else 0):
        for cell in range(groups + 1):
            _set(cells + cell * table.cell_bytes + k * size_of(scalar_type), scalar_type, least)


cdef void tally(
    Table* table, const char* terms, Chunk chunk, int scalar_type, int reduction, bint ignore_nan
) noexcept nogil:
    reduction = SUM if reduction == MEAN else reduction
    if scalar_type == F32:
        _tally(table, <const f32*>terms, chunk, reduction, ignore_nan)
    elif scalar_type == F64:
        _tally(table, <const f64*>terms, chunk, reduction, ignore_nan)
    else:
        _tally(table, <const u64*>terms, chunk, SUM, False)


cdef void merge_cells(
    char* dst, const char* first, const char* counts, const idx* loop, const Merging* job,
    int scalar_type, int reduction,
) noexcept nogil:
    """Finish the results along one `loop`: its count, and its strides in the three arrays."""
    if scalar_type == F32:
        _merge(dst, <const f32*>first, counts, loop, job[0], reduction)
    elif scalar_type == F64:
        _merge(dst, <const f64*>first, counts, loop, job[0], reduction)
    else:
        _merge(dst, <const u64*>first, counts, loop, job[0], SUM)
