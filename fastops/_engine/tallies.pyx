"""Reads the sum, mean, max or min of single numbers by group, with no sorting.

The INDICES give each number's group. The grid has a loop over the groups, along which the first
extra track moves, and loops over columns, each of which is reduced by itself.

A column is cut into partitions, whose number depends only on the sizes, so the bits do not depend
on the threads. Each partition is tallied into a table of its own, with one cell for each group, and
a block then merges the tables. Cells are float64, or int64 for the sums of integers. A float64 sum
carries its rounding error beside it, and so stays accurate at any length.
"""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.string cimport memset

from fastops._engine.blocks cimport (
    EXTRA, INDICES, SOURCE, Block, Call, Grid, View, cut, loop_along, product, strides_of, widen,
)
from fastops._engine.convert cimport Stored, as_stored, load_items
from fastops._engine.intake cimport Indices
from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._engine.mover cimport move_loops
from fastops._engine.stages cimport MOST_EFFORT, Fitting, Reader
from fastops._engine.strided cimport tabulate
from fastops._runtime.memory cimport borrow
from fastops._runtime.sizes cimport idx
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.extremes cimport MAX, MEAN, MIN, SUM
from fastops._simd.table cimport MAX_LOOPS, NEAREST, WRAP, Hints, Loop, l2_bytes
from fastops._simd.vector cimport F64, U64, f64, i64, prefetch, size_of

cdef enum:
    CHUNK = 512  # numbers that are loaded at a time
    AHEAD = 48  # cells to prefetch, in a table that is larger than the cache
    MOST_PARTITIONS = 64
    LEAST_PARTITION = 16384  # numbers
    MOST_TABLE_BYTES = 64 << 20  # of all partitions, unless one alone has more
    BLOCK_ITEMS = 4096
    ITEM_EFFORT = 160  # bytes that a copy moves while one number is tallied

cdef enum:  # how a number goes into its cell
    ADD
    ADD_EXACTLY  # and keep the rounding error in the next word
    ADD_INTEGER
    GREATER
    LESS

# Its members may sit at any address, and so may it.
ctypedef union Word:
    f64 real
    i64 integer

ctypedef struct Tallying:
    void* reader
    const Grid* grid
    Call* call
    idx groups
    idx columns
    idx partitions
    idx table_words


cdef inline void _enter(Word* cell, Word term, int way) noexcept nogil:
    cdef double total, taken
    if way == ADD:
        cell.real += term.real
    elif way == ADD_EXACTLY:
        total = cell.real + term.real
        taken = total - cell.real
        cell[1].real += (cell.real - (total - taken)) + (term.real - taken)
        cell.real = total
    elif way == ADD_INTEGER:
        cell.integer += term.integer
    else:  # A NaN takes the cell, and then keeps it.
        total = cell.real
        taken = (term.real if term.real > total else total) if way == GREATER else (
            term.real if term.real < total else total
        )
        cell.real = taken if term.real == term.real else term.real


cdef inline void _tally(
    Word* cells, const idx* groups, const Word* terms, idx count, int way, bint counts, idx ahead
) noexcept nogil:
    cdef idx words = 1 + (way == ADD_EXACTLY) + counts, i
    cdef Word* cell
    for i in range(count):
        if ahead:
            prefetch(<const char*>(cells + groups[i + ahead] * words))
        cell = cells + groups[i] * words
        _enter(cell, terms[i], way)
        if counts:
            cell[words - 1].integer += 1


cdef void _tally_partitions(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Tallying* job = <const Tallying*>context
    cdef Span tables = share(job.columns * job.partitions, part, parts)
    cdef idx table
    for table in range(tables.begin, tables.end):
        (<TallyReader>job.reader).fill_table(job, table, scratch)


@cython.final
cdef class TallyReader(Reader):
    cdef Indices indices
    cdef Stored source
    cdef int scalar_type  # of the cells
    cdef int way
    cdef bint divides
    cdef bint counts  # a cell's last word is the number of its terms
    cdef bint ignore_nan
    cdef int words
    cdef Word empty

    def __init__(self, Indices indices, rule, int scalar_type, bytes empty):
        """`rule` is a `Reduction`, and `empty` is of the `scalar_type` of the results."""
        cdef int reduction = rule.kind
        self.indices, self.source, self.scalar_type = indices, as_stored(rule.source), scalar_type
        self.divides, self.ignore_nan, self.keeps_order = reduction == MEAN, rule.ignore_nan, True
        self.empty = (<const Word*><const char*>empty)[0]
        self.counts = reduction != SUM or any(empty)
        if reduction >= MAX:
            self.way = LESS if reduction == MIN else GREATER
        elif scalar_type <= U64:
            self.way = ADD_INTEGER
        else:
            self.way = ADD_EXACTLY if rule.accumulator.scalar_type == F64 else ADD
        self.words = 1 + (self.way == ADD_EXACTLY) + self.counts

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
        cdef idx columns = product(grid.count, grid.ndim) // groups
        cdef idx table_words = (groups + 1) * self.words  # The first cell takes what has no group.
        # Clearing and merging a table must cost far less than filling it.
        while (
            partitions * columns < MOST_PARTITIONS
            and call.index_count // (2 * partitions) >= max(
                <idx>LEAST_PARTITION, groups * (32 if partitions > 1 else 1)
            )
            and 2 * partitions * columns * table_words * sizeof(Word) <= MOST_TABLE_BYTES
        ):
            partitions *= 2
        return Tallying(<void*>self, grid, call, groups, columns, partitions, table_words)

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        cdef Tallying job = self._measure(grid, call)
        demand.traffic += job.columns * job.table_words * sizeof(Word) * 8 * job.partitions

    cdef int precede(self, const Grid* grid, Call* call) except -1:
        cdef Tallying job = self._measure(grid, call)
        cdef idx tables = job.columns * job.partitions
        cdef double size = <double>tables * job.table_words * sizeof(Word)
        call.partials = borrow(<size_t>min(size, MOST_EFFORT))
        if not call.partials:
            raise MemoryError(f"no memory to tally {job.groups} groups")
        cdef double effort = <double>job.columns * call.index_count * ITEM_EFFORT
        cdef idx chunk = min(call.index_count, <idx>CHUNK)
        return launch(_tally_partitions, &job, Demand(
            <idx>min(effort + size, MOST_EFFORT), (3 * chunk + AHEAD) * sizeof(Word), tables, False
        ))

    cdef const char* _column(self, const Tallying* job, idx column) noexcept nogil:
        cdef const char* data = job.call.data[SOURCE]
        cdef const Grid* grid = job.grid
        cdef int loop
        for loop in range(grid.ndim):
            if not strides_of(grid, EXTRA)[loop]:
                data += column % grid.count[loop] * strides_of(grid, SOURCE)[loop]
                column //= grid.count[loop]
        return data

    cdef void fill_table(self, const Tallying* job, idx table, char* scratch) noexcept nogil:
        cdef Word* cells = <Word*>job.call.partials + table * job.table_words
        cdef const char* column = self._column(job, table // job.partitions)
        cdef Span span = share(job.call.index_count, table % job.partitions, job.partitions)
        cdef idx chunk = min(job.call.index_count, <idx>CHUNK), count, listed, i
        cdef idx item = size_of(self.source.scalar_type), stride = job.call.axis_stride
        cdef idx ahead = AHEAD if job.table_words * <idx>sizeof(Word) > l2_bytes else 0
        cdef idx* groups = <idx*>scratch + 2 * chunk
        cdef char* gathered = scratch + chunk * sizeof(Word)
        cdef const char* stored
        cdef const Word* terms
        cdef Loop loop
        cdef Call numbering = job.call[0]
        numbering.axis_length = job.groups
        memset(cells, 0, job.table_words * sizeof(Word))
        for i in range(job.groups + 1 if self.way >= GREATER else 0):
            cells[i * self.words].real = -INFINITY if self.way == GREATER else INFINITY
        cells += self.words
        while span.begin < span.end:
            count, stored = min(chunk, span.end - span.begin), column + span.begin * stride
            listed = min(count + ahead, job.call.index_count - span.begin)
            self.indices.resolve(
                &numbering, groups,
                job.call.data[INDICES] + span.begin * size_of(self.indices.scalar_type), listed,
            )
            memset(groups + listed, 0, (count + ahead - listed) * sizeof(idx))
            if stride != item:
                loop = Loop(count, stride, item)
                move_loops(gathered, stored, item, &loop, 1, Hints(False, 0, 0))
                stored = gathered
            terms = <const Word*>load_items(
                scratch, gathered, stored, self.source, self.scalar_type, count,
                WRAP if self.scalar_type <= U64 else NEAREST,
            )
            for i in range(count if self.ignore_nan else 0):
                groups[i] |= -(terms[i].real != terms[i].real)
            self._tally_chunk(cells, groups, terms, count, ahead)
            span.begin += count
        if numbering.failed:
            job.call.failed = True

    cdef void _tally_chunk(
        self, Word* cells, const idx* groups, const Word* terms, idx count, idx ahead
    ) noexcept nogil:
        if self.way == GREATER:
            _tally(cells, groups, terms, count, GREATER, True, ahead)
        elif self.way == LESS:
            _tally(cells, groups, terms, count, LESS, True, ahead)
        elif self.way == ADD_INTEGER:
            _tally(cells, groups, terms, count, ADD_INTEGER, self.counts, ahead)
        elif self.way == ADD and self.counts:
            _tally(cells, groups, terms, count, ADD, True, ahead)
        elif self.way == ADD:
            _tally(cells, groups, terms, count, ADD, False, ahead)
        elif self.counts:
            _tally(cells, groups, terms, count, ADD_EXACTLY, True, ahead)
        else:
            _tally(cells, groups, terms, count, ADD_EXACTLY, False, ahead)

    cdef inline Word _merged(self, const Tallying* job, const Word* cell, int way) noexcept nogil:
        cdef Word total[2]
        cdef idx terms = cell[self.words - 1].integer if self.counts else 1, _partition
        total[0], total[1].real = cell[0], cell[1].real if way == ADD_EXACTLY else 0
        for _partition in range(1, job.partitions):
            cell += job.table_words
            _enter(total, cell[0], way)
            total[1].real += cell[1].real if way == ADD_EXACTLY else 0
            terms += cell[self.words - 1].integer if self.counts else 0
        if way == ADD_EXACTLY and isfinite(total[0].real):
            total[0].real += total[1].real
        if way <= ADD_EXACTLY and self.divides:
            total[0].real /= terms
        return total[0] if terms else self.empty

    cdef inline void _merge_row(
        self, const Tallying* job, char* dst, const char* cells, const idx* row, int way
    ) noexcept nogil:
        cdef idx k
        for k in range(row[0]):
            (<Word*>(dst + k * row[1]))[0] = (
                self._merged(job, <const Word*>(cells + k * row[2]), way)
            )

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef Tallying job = self._measure(grid, block.call)
        cdef idx strides[MAX_LOOPS]
        cdef idx table[3 * MAX_LOOPS]
        cdef idx column_stride = job.partitions * job.table_words
        cdef Word* first = <Word*>block.call.partials + self.words
        cdef View views[2]
        cdef Walk walk
        cdef int loop
        for loop in range(grid.ndim):
            strides[loop] = self.words if strides_of(grid, EXTRA)[loop] else column_stride
            column_stride *= 1 if strides_of(grid, EXTRA)[loop] else grid.count[loop]
            first += block.start[loop] * strides[loop]
        views[0], views[1] = result, View(<char*>first, &strides[0], sizeof(Word))
        start_walk(&walk, table + 3, tabulate(table, block, views, 2) - 1, 2)
        while True:
            result.data, first = (
                views[0].data + walk.offset[0], <Word*>(views[1].data + walk.offset[1])
            )
            if self.way == ADD:
                self._merge_row(&job, result.data, <char*>first, table, ADD)
            else:
                self._merge_row(&job, result.data, <char*>first, table, self.way)
            if not step_walk(&walk, 2):
                break
