"""Reads the sum, mean, max or min of narrow rows by group, in one pass and with no sorting.

The INDICES give each row's group, and there are fewer than 2**31. The grid has a loop over the
groups, along which the first extra track moves. Its innermost loop is the row, if that is
contiguous; any others are columns, each of which is reduced by itself.

A column is cut into partitions, whose number depends only on the sizes, so the bits do not depend
on the threads. Each partition is tallied into a table of its own, and a block then merges the
tables. With OFFSETS, the SOURCE has a row for each bag of indices, and the SCALE may have a weight
for each index: that is the adjoint of a bag sum.
"""

cimport cython
from libc.string cimport memcpy, memset

from fastops._engine.blocks cimport (
    EXTRA, INDICES, SCALE, SOURCE, Block, Call, Grid, View, cut, loop_along, product, strides_of,
    widen,
)
from fastops._engine.cells cimport (
    AHEAD, Chunk, Exact, Merging, Table, clear_cells, merge_cells, tally, unspill,
)
from fastops._engine.convert cimport Stored, as_stored, load_items
from fastops._engine.intake cimport Indices
from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._engine.mover cimport move_loops
from fastops._engine.spreading cimport bag_holding, number_bags
from fastops._engine.stages cimport MOST_EFFORT, Fitting, Reader
from fastops._engine.strided cimport tabulate
from fastops._runtime.memory cimport borrow
from fastops._runtime.sizes cimport LINE, idx, round_up
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.extremes cimport MAX, SUM
from fastops._simd.table cimport (
    MAX_LOOPS, NEAREST, SPLAT, TALLY_RUN, WRAP, Affine, Hints, Lookup, Loop, Rows, l2_bytes, leaves,
    one_table,
)
from fastops._simd.vector cimport U64, size_of, u32

cdef enum:
    CHUNK = 256  # single numbers that are loaded at a time; of rows, TALLY_RUN are
    MOST_PARTITIONS = 64
    LEAST_PARTITION = 16384  # numbers
    MOST_TABLE_BYTES = 64 << 20  # of all partitions, unless one alone has more
    PIECE = 32  # bytes in which the leaf takes a wide row; it reads up to as many past its end
    SETTLED = 32  # terms in a group, from which a new extreme is rare
    BLOCK_ITEMS = 4096
    ROW_EFFORT = 64  # bytes that a copy moves while a row's cell is found

ctypedef struct Tallying:
    void* reader
    const Grid* grid
    Call* call
    idx groups
    idx row  # items
    idx columns
    idx partitions
    idx cell_bytes
    idx to_counts  # from an item to its own count, if it has one
    idx table_bytes


cdef void _tally_partitions(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Tallying* job = <const Tallying*>context
    cdef Span tables = share(job.columns * job.partitions, part, parts)
    cdef idx table
    for table in range(tables.begin, tables.end):
        (<TallyReader>job.reader).fill_table(job, table, scratch)


cdef inline const char* _weigh(
    char* dst, const char* terms, const Chunk* chunk, int scalar_type
) noexcept nogil:
    cdef double zero = 0
    cdef Affine factors = Affine(
        scalar_type, scalar_type, scalar_type, chunk.weights, <char*>&zero, True, False, 0, 0,
        Rows(1, 0, 0, 0, 0), size_of(scalar_type),
    )
    leaves.affine(dst, terms, chunk.count, &factors, False)
    return dst


cdef inline idx _chunk(const Tallying* job) noexcept nogil:
    return min(job.call.index_count, <idx>(TALLY_RUN if job.row > 1 else CHUNK))


cdef inline idx _most_spilled(const Tallying* job) noexcept nogil:
    return min(job.groups + 1, (job.call.index_count // job.partitions + 1) // TALLY_RUN)


@cython.final
cdef class TallyReader(Reader):
    cdef Indices indices
    cdef Stored source
    cdef int scalar_type  # of the cells and the results
    cdef int reduction
    cdef bint ignore_nan
    cdef bint weighted
    cdef bint counts  # even single numbers
    cdef bint empty_is_zero
    cdef char empty[8]

    def __init__(self, Indices indices, rule, int scalar_type, bytes empty, bint weighted):
        """`rule` is a `Reduction`. `empty` is of the `scalar_type`, a float unless it is a sum."""
        self.indices, self.source, self.scalar_type = indices, as_stored(rule.source), scalar_type
        self.reduction, self.ignore_nan, self.keeps_order = rule.kind, rule.ignore_nan, True
        self.weighted, self.empty_is_zero = weighted, not any(empty)
        self.counts = rule.kind != SUM or any(empty) or (
            scalar_type > U64 and scalar_type == rule.accumulator.scalar_type
        )
        memcpy(self.empty, <const char*>empty, size_of(scalar_type))

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef int loop
        for loop in range(grid.ndim):
            if not widen(grid, loop, fitting.budget or BLOCK_ITEMS, NULL, NULL):
                break
        cut(grid, True)
        return 0

    cdef Tallying _measure(self, const Grid* grid, Call* call) noexcept nogil:
        cdef int along_groups = loop_along(grid, EXTRA)
        cdef idx groups = grid.count[along_groups] if along_groups >= 0 else 1, partitions = 1
        cdef bint has_rows = (
            grid.ndim and strides_of(grid, SOURCE)[0] == size_of(self.source.scalar_type)
        )
        cdef idx row = grid.count[0] if has_rows else 1
        cdef idx columns = product(grid.count, grid.ndim) // groups // row
        cdef idx cell_bytes = (row + (row > 1 or self.counts)) * size_of(self.scalar_type)
        cdef idx to_counts = round_up(cell_bytes, PIECE) if row > 1 and self.ignore_nan else 0
        if to_counts:
            cell_bytes = 2 * to_counts
        elif row > 1:
            cell_bytes = round_up(cell_bytes, PIECE if cell_bytes > PIECE // 2 else PIECE // 2)
        cdef idx table_bytes = round_up((groups + 1) * cell_bytes, LINE)
        # Clearing and merging a table must cost far less than filling it, and extremes must settle.
        cdef idx least_terms = 16 * SETTLED if self.reduction >= MAX and row == 1 else 128
        while (
            partitions * columns < MOST_PARTITIONS
            and call.index_count // (2 * partitions) >= max(
                LEAST_PARTITION // row, groups * (least_terms if partitions > 1 else 1)
            )
            and 2 * partitions * columns * table_bytes <= MOST_TABLE_BYTES
        ):
            partitions *= 2
        return Tallying(
            <void*>self, grid, call, groups, row, columns, partitions, cell_bytes, to_counts,
            table_bytes,
        )

    cdef inline idx _spilling(self, const Tallying* job) noexcept nogil:
        """Count the items of a cell up to its last count, unless that is a single number's."""
        return job.row + max(job.to_counts // size_of(self.scalar_type), <idx>(job.row > 1))

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        cdef Tallying job = self._measure(grid, call)
        demand.traffic += job.columns * job.table_bytes * 8 * job.partitions

    cdef int precede(self, const Grid* grid, Call* call) except -1:
        cdef Tallying job = self._measure(grid, call)
        cdef idx tables = job.columns * job.partitions
        cdef double size = <double>tables * job.table_bytes
        call.partials = borrow(<size_t>min(size, MOST_EFFORT))
        if not call.partials:
            raise MemoryError(f"no memory to tally {job.groups} groups")
        cdef double effort = (
            <double>job.columns * call.index_count * (ROW_EFFORT + 2 * job.cell_bytes)
        )
        cdef idx scratch = 8 * ((2 * job.row + 2) * _chunk(&job) + AHEAD + SPLAT)
        if self.reduction < MAX and _most_spilled(&job):
            scratch += _most_spilled(&job) * (8 + self._spilling(&job) * sizeof(Exact))
            scratch += 4 * (job.groups + 1)
        return launch(
            _tally_partitions, &job,
            Demand(<idx>min(effort + size, MOST_EFFORT), scratch, tables, False)
        )

    cdef const char* _column(self, const Tallying* job, idx column) noexcept nogil:
        cdef const char* data = job.call.data[SOURCE]
        cdef const Grid* grid = job.grid
        cdef int loop
        for loop in range(job.row > 1, grid.ndim):
            if not strides_of(grid, EXTRA)[loop]:
                data += column % grid.count[loop] * strides_of(grid, SOURCE)[loop]
                column //= grid.count[loop]
        return data

    cdef const char* _load(
        self, const Tallying* job, const char* rows, idx count, int* bags, char* scratch
    ) noexcept nogil:
        """Return `count` rows, or those of the `bags`, contiguous and in the type of the cells."""
        cdef idx row_bytes = job.row * size_of(self.source.scalar_type)
        cdef char* gathered = scratch + 8 * _chunk(job) * job.row
        cdef Loop loop = Loop(count, job.call.axis_stride, row_bytes)
        cdef Lookup lookup
        if bags:
            lookup = one_table(bags, sizeof(int), count, job.call.axis_length, loop.src, row_bytes)
            leaves.take(gathered, rows, &lookup)
        elif loop.src != row_bytes:
            move_loops(gathered, rows, row_bytes, &loop, 1, Hints(False, 0, 0))
        if bags or loop.src != row_bytes:
            rows = gathered
        return load_items(
            scratch, gathered, rows, self.source, self.scalar_type, count * job.row,
            WRAP if self.scalar_type <= U64 else NEAREST,
        )

    cdef const char* _terms_of(
        self, const Tallying* job, Chunk* chunk, const char* rows, idx rows_after, char* scratch
    ) noexcept nogil:
        """Bring a chunk's terms into a form that `tally` takes; `rows_after` follow its last."""
        cdef idx stride = job.call.axis_stride, row_bytes = job.row * size_of(self.scalar_type)
        cdef const char* upcoming = rows + chunk.terms_ahead
        if (
            job.row > 1 and self.source.scalar_type == self.scalar_type and not self.source.swapped
            and stride == row_bytes and rows_after * stride >= PIECE
        ):
            return rows
        rows = self._load(job, rows, chunk.count, <int*>chunk.numbers, scratch)
        chunk.numbers = NULL
        if job.row > 1 and rows != scratch:  # There the leaf may read past the last.
            rows = <const char*>memcpy(scratch, rows, chunk.count * row_bytes)
        elif job.row == 1 and chunk.weights:
            rows = _weigh(scratch, rows, chunk, self.scalar_type)
        chunk.terms_ahead = upcoming - rows
        return rows

    cdef void fill_table(self, const Tallying* job, idx number, char* scratch) noexcept nogil:
        cdef Call* call = job.call
        cdef const char* column = self._column(job, number // job.partitions)
        cdef Span span = share(call.index_count, number % job.partitions, job.partitions)
        cdef idx most = _chunk(job), index_size = size_of(self.indices.scalar_type), listed
        cdef idx first = span.begin, last = 0, columns = self._spilling(job)
        cdef idx* groups = <idx*>scratch + 2 * most * job.row
        cdef int* bags = <int*>(groups + most + AHEAD) if call.offset_count else NULL
        cdef idx* owners = groups + 2 * most + AHEAD + SPLAT
        cdef Exact* spills = <Exact*>(owners + _most_spilled(job))
        cdef Table table = Table(
            call.partials + number * job.table_bytes + job.cell_bytes, job.cell_bytes, job.row,
            columns, job.to_counts, <u32*>(spills + _most_spilled(job) * columns) + 1, owners,
            spills, 0, False,
        )
        cdef Chunk chunk = Chunk(
            groups, 0, AHEAD * (job.table_bytes > l2_bytes), NULL, 0, NULL,
            job.row * size_of(self.scalar_type), NULL,
        )
        cdef const char* indices
        cdef const char* terms
        cdef Call numbering = call[0]
        numbering.axis_length = job.groups
        clear_cells(&table, job.groups, self.scalar_type, self.reduction)
        if self.reduction < MAX and _most_spilled(job):
            memset(table.slots - 1, 0, 4 * (job.groups + 1))
        if bags:
            last = bag_holding(call, span.begin, call.axis_length)
        while span.begin < span.end:
            chunk.count, chunk.numbers = min(most, span.end - span.begin), bags
            terms = column + (last if bags else span.begin) * call.axis_stride
            indices = call.data[INDICES] + span.begin * index_size
            chunk.next_indices = indices + 2 * most * index_size
            chunk.terms_ahead = (1 + (job.row == 1)) * most * call.axis_stride * (not bags)
            if bags:
                last = number_bags(bags, call, last, call.axis_length, span.begin, chunk.count)
            else:
                last = span.begin + chunk.count - 1
            if self.weighted:
                chunk.weights = call.data[SCALE] + span.begin * size_of(self.scalar_type)
            terms = self._terms_of(job, &chunk, terms, call.axis_length - 1 - last, scratch)
            listed = min(chunk.count + chunk.ahead, call.index_count - span.begin)
            self.indices.resolve(&numbering, groups, indices, listed)
            memset(groups + listed, 0, (chunk.count + chunk.ahead - listed) * sizeof(idx))
            table.is_settled = span.begin - first >= SETTLED * job.groups and not chunk.ahead
            tally(&table, terms, chunk, self.scalar_type, self.reduction, self.ignore_nan)
            span.begin += chunk.count
        unspill(&table, self.scalar_type)
        if numbering.failed:
            call.failed = True

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef Tallying job = self._measure(grid, block.call)
        cdef idx strides[MAX_LOOPS]
        cdef idx count_strides[MAX_LOOPS]
        cdef idx table[4 * MAX_LOOPS]
        cdef idx column_stride = job.partitions * job.table_bytes, size = size_of(self.scalar_type)
        cdef char* first = block.call.partials + job.cell_bytes
        cdef char* counts = first + (job.to_counts or job.row * size)
        cdef Merging merging = Merging(
            job.partitions, job.table_bytes, job.row > 1, &self.empty[0], self.empty_is_zero
        )
        cdef View views[3]
        cdef Walk walk
        cdef int loop
        for loop in range(grid.ndim):
            if loop == 0 and job.row > 1:
                strides[loop], count_strides[loop] = size, size if job.to_counts else 0
            elif strides_of(grid, EXTRA)[loop]:
                strides[loop] = count_strides[loop] = job.cell_bytes
            else:
                strides[loop] = count_strides[loop] = column_stride
                column_stride *= grid.count[loop]
            first += block.start[loop] * strides[loop]
            counts += block.start[loop] * count_strides[loop]
        views[0], views[1] = result, View(first, &strides[0], 1)
        views[2] = View(counts, &count_strides[0], 1)
        start_walk(&walk, table + 4, tabulate(table, block, views, 3) - 1, 3)
        while True:
            merge_cells(
                views[0].data + walk.offset[0], first + walk.offset[1], counts + walk.offset[2],
                table, &merging, self.scalar_type, self.reduction,
            )
            if not step_walk(&walk, 3):
                break
