"""The tables into which groups are tallied.

A group's cell is a row of running results, followed by the count of its terms, and where NaN is
ignored, by a count for each item. Soon after TALLY_RUN terms, a float sum is spilled into a wider
one, so it is accurate at any length. For single numbers, counting takes as long as adding, so a
plain sum does without, if it is exact or wide enough.
"""

from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

from fastops._simd.extremes cimport MAX, MEAN, MIN, SUM
from fastops._simd.table cimport TALLY_RUN, Tally, leaves
from fastops._simd.vector cimport F32, F64, U64, f32, f64, prefetch, size_of, u64

cdef enum:  # ways to enter a term, beside the reductions
    UNCOUNTED = -1  # a sum whose cells have no counts
    RARE_MAX = -2  # Few terms win, so a branch is quicker than a store.
    RARE_MIN = -3

cdef enum:
    COPIED_CELLS = 128

ctypedef fused Term:
    f32
    f64
    u64


cdef void _spill(Table* table, Term* cell, idx group) noexcept nogil:
    cdef double total, taken
    cdef idx k
    if not table.slots[group]:
        memset(table.spills + table.spilled * table.columns, 0, table.columns * sizeof(Exact))
        table.owners[table.spilled], table.spilled = group, table.spilled + 1
        table.slots[group] = table.spilled
    cdef Exact* sums = table.spills + (table.slots[group] - 1) * table.columns
    for k in range(table.columns):
        total = sums[k].total + cell[k]
        taken = total - sums[k].total
        sums[k].error += (sums[k].total - (total - taken)) + (cell[k] - taken)
        sums[k].total, cell[k] = total, 0


cdef inline bint _replaces(Term term, Term held, int reduction) noexcept nogil:
    """A NaN takes a cell, and then keeps it."""
    if Term is u64:
        return False
    else:
        return (not (term <= held if reduction == MAX else term >= held)) & (held == held)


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
        if Term is not u64 and count[0] % TALLY_RUN == 0:
            _spill(table, cell, group)
    elif way == MAX or way == MIN:  # A NaN that is held stays, but a new one is left for later.
        count[0] = 1
        cell[0] = (term if term > held else held) if way == MAX else (term if term < held else held)
    elif not (term < held if way == RARE_MAX else term > held):
        count[0] = 1
        if _replaces(term, held, MAX if way == RARE_MAX else MIN):
            cell[0] = term


cdef inline void _enter_four(
    Table* table, Term* cells, const idx* groups, const Term* terms, int way
) noexcept nogil:
    _enter(table, cells, groups[0], terms[0], way)
    _enter(table, cells, groups[1], terms[1], way)
    _enter(table, cells, groups[2], terms[2], way)
    _enter(table, cells, groups[3], terms[3], way)


cdef inline void _tally_numbers(
    Table* table, const Term* terms, Chunk chunk, int way
) noexcept nogil:
    cdef Term* cells = <Term*>table.cells
    cdef const idx* groups = chunk.groups
    cdef idx i = 0, k
    cdef int has_nan = 0
    while i + 8 <= chunk.count:
        prefetch(chunk.next_indices + i * 8)
        prefetch(<const char*>(terms + i) + chunk.terms_ahead)
        for k in range(8 if chunk.ahead else 0):
            prefetch(<const char*>(cells + _words(way) * groups[i + k + AHEAD]))
        _enter_four(table, cells, groups + i, terms + i, way)
        _enter_four(table, cells, groups + i + 4, terms + i + 4, way)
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
    cdef idx full[TALLY_RUN]
    cdef idx i
    cdef Tally job = Tally(
        table.cells, table.cell_bytes, chunk.groups, chunk.count, chunk.ahead, <const char*>terms,
        chunk.numbers, chunk.row_stride, table.row * sizeof(Term), table.to_counts,
        chunk.weights, chunk.next_indices, chunk.terms_ahead, &full[0],
    )
    cdef int scalar_type = F32 if Term is f32 else F64 if Term is f64 else U64
    for i in range(leaves.tally_rows(&job, scalar_type, reduction)):
        _spill(table, <Term*>(table.cells + full[i] * table.cell_bytes), full[i])


cdef inline void _tally(
    Table* table, const Term* terms, Chunk chunk, int reduction, bint ignore_nan
) noexcept nogil:
    cdef idx i
    if Term is not u64:
        for i in range(chunk.count if ignore_nan and table.row == 1 else 0):
            (<idx*>chunk.groups)[i] |= -(terms[i] != terms[i])
    if table.row > 1:
        _tally_rows(table, terms, chunk, reduction)
    elif table.cell_bytes == sizeof(Term):
        _tally_numbers(table, terms, chunk, UNCOUNTED)
    elif reduction == SUM or Term is u64:
        _tally_numbers(table, terms, chunk, SUM)
    elif table.is_settled and reduction == MAX:
        _tally_numbers(table, terms, chunk, RARE_MAX)
    elif table.is_settled:
        _tally_numbers(table, terms, chunk, RARE_MIN)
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
        for k in range(table.columns):
            item = table.cells + table.owners[slot] * table.cell_bytes + k * size_of(scalar_type)
            total = (<f32*>item)[0] if scalar_type == F32 else (<f64*>item)[0]
            spill = table.spills[slot * table.columns + k]
            total += spill.error if isfinite(spill.total) else 0
            _set(item, scalar_type, spill.total + total)


cdef inline double _count_at(const Term* count, bint has_rows) noexcept nogil:
    """The cell of a max or min counts 1 once it has a term, and until then holds an infinity."""
    if not has_rows:
        return (<const u32*>count)[0]
    return <double>count[0] if 0 < count[0] < INFINITY else 0


cdef inline void _merge(
    char* dst, const Term* first, const char* counts, const idx* loop, Merging job, int reduction
) noexcept nogil:
    cdef idx partitions = job.partitions, step = job.table_bytes // sizeof(Term), k, p
    cdef idx count = loop[0], dst_stride = loop[1], stride = loop[2], count_stride = loop[3]
    cdef Term held, other, beyond, nothing = (<const Term*>job.empty)[0]
    cdef double total, terms
    cdef bint counted = reduction != SUM or not job.empty_is_zero
    cdef bint is_dense = stride == dst_stride == <idx>sizeof(Term)
    if reduction == SUM and partitions == 1 and job.empty_is_zero and is_dense:
        memcpy(dst, first, count * sizeof(Term))
        return
    if reduction == SUM and partitions == 2 and job.empty_is_zero:
        for k in range(count if is_dense else 0):
            (<Term*>dst)[k] = first[k] + first[k + step]
        for k in range(0 if is_dense else count):
            (<Term*>(dst + k * dst_stride))[0] = first[0] + first[step]
            first = <const Term*>(<const char*>first + stride)
        return
    for k in range(count):
        held, terms = first[0], _count_at(<const Term*>counts, job.has_rows) if counted else 1
        total = held
        for p in range(1, partitions):
            terms += _count_at(<const Term*>counts + p * step, job.has_rows) if counted else 0
            if Term is u64:
                held += first[p * step]
            elif reduction < MAX:
                total += first[p * step]
            else:
                other = first[p * step]
                beyond = max(held, other) if reduction == MAX else min(held, other)
                held = other if other != other and held == held else beyond
        if Term is not u64 and reduction < MAX:
            held = <Term>(total / terms if reduction == MEAN else total)
        (<Term*>(dst + k * dst_stride))[0] = held if terms else nothing
        first, counts = <const Term*>(<const char*>first + stride), counts + count_stride


cdef void clear_cells(
    const Table* table, idx groups, int scalar_type, int reduction
) noexcept nogil:
    cdef char* cells = table.cells - table.cell_bytes
    cdef double least = -INFINITY if reduction == MAX else INFINITY
    cdef idx size = (groups + 1) * table.cell_bytes, done = table.cell_bytes, k
    memset(cells, 0, size if reduction < MAX else done)
    if reduction < MAX:
        return
    for k in range(table.columns):
        _set(cells + k * size_of(scalar_type), scalar_type, least)
    while done < size:  # Copy ever more of the cells that are done, while they stay in L1.
        k = min(done, size - done, table.cell_bytes * COPIED_CELLS)
        memcpy(cells + done, cells, k)
        done += k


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
