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
    AHEAD, RUN, Chunk, Exact, Merging, Table, clear_cells, merge_cells, tally, unspill,
)
from fastops._engine.convert cimport Stored, as_stored, load_items
from fastops._engine.intake cimport Indices
from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._engine.mover cimport move_loops
from fastops._engine.spreading cimport SPLAT, bag_holding, number_bags, weigh_rows
from fastops._engine.stages cimport MOST_EFFORT, Fitting, Reader
from fastops._engine.strided cimport tabulate
from fastops._runtime.memory cimport borrow
from fastops._runtime.sizes cimport LINE, idx, round_up
from fastops._runtime.team cimport Demand, Span, launch, share
from fastops._simd.extremes cimport MAX, SUM
from fastops._simd.table cimport MAX_LOOPS, NEAREST, WRAP, Hints, Lookup, Loop, l2_bytes, leaves
from fastops._simd.vector cimport F32, U64, f32, f64, size_of, u32

cdef enum:
    CHUNK = 256  # single numbers that are loaded at a time; of rows, RUN are
    MOST_PARTITIONS = 64
    LEAST_PARTITION = 16384  # numbers
    MOST_TABLE_BYTES = 64 << 20  # of all partitions, unless one alone has more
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
    idx table_bytes


cdef void _tally_partitions(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Tallying* job = <const Tallying*>context
    cdef Span tables = share(job.columns * job.partitions, part, parts)
    cdef idx table
    for table in range(tables.begin, tables.end):
        (<TallyReader>job.reader).fill_table(job, table, scratch)


cdef inline idx _chunk(const Tallying* job) noexcept nogil:
    return min(job.call.index_count, <idx>(RUN if job.row > 1 else CHUNK))


cdef inline idx _most_spilled(const Tallying* job) noexcept nogil:
    return min(job.groups + 1, (job.call.index_count // job.partitions + 1) // RUN)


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
            grid.ndim and not self.ignore_nan
            and strides_of(grid, SOURCE)[0] == size_of(self.source.scalar_type)
        )
        cdef idx row = grid.count[0] if has_rows else 1
        cdef idx columns = product(grid.count, grid.ndim) // groups // row
        cdef idx cell_bytes = (row + (row > 1 or self.counts)) * size_of(self.scalar_type)
        cdef idx table_bytes = round_up((groups + 1) * cell_bytes, LINE)
        # Clearing and merging a table must cost far less than filling it.
        while (
            partitions * columns < MOST_PARTITIONS
            and call.index_count // (2 * partitions) >= max(
                LEAST_PARTITION // row, groups * (32 if partitions > 1 else 1)
            )
            and 2 * partitions * columns * table_bytes <= MOST_TABLE_BYTES
        ):
            partitions *= 2
        return Tallying(
            <void*>self, grid, call, groups, row, columns, partitions, cell_bytes, table_bytes
        )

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
        cdef idx scratch = 8 * ((2 * job.row + 1) * _chunk(&job) + AHEAD + SPLAT)
        if self.reduction < MAX and _most_spilled(&job):
            scratch += _most_spilled(&job) * (8 + job.row * sizeof(Exact)) + 4 * (job.groups + 1)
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
            lookup = Lookup(
                indices=<const char*>bags, index_size=sizeof(int), index_step=0, count=count,
                available=count, length=job.call.axis_length, table_stride=loop.src, table_step=0,
                list_stride=row_bytes, positions=NULL, row_bytes=row_bytes, outer=Loop(1, 0, 0),
                ahead=0, sweep=0, stream=False,
            )
            leaves.take(gathered, rows, &lookup)
        elif loop.src != row_bytes:
            move_loops(gathered, rows, row_bytes, &loop, 1, Hints(False, 0, 0))
        if bags or loop.src != row_bytes:
            rows = gathered
        return load_items(
            scratch, gathered, rows, self.source, self.scalar_type, count * job.row,
            WRAP if self.scalar_type <= U64 else NEAREST,
        )

    cdef void fill_table(self, const Tallying* job, idx number, char* scratch) noexcept nogil:
        cdef Call* call = job.call
        cdef const char* column = self._column(job, number // job.partitions)
        cdef Span span = share(call.index_count, number % job.partitions, job.partitions)
        cdef idx most = _chunk(job), index_size = size_of(self.indices.scalar_type), listed, bag = 0
        cdef idx* groups = <idx*>scratch + 2 * most * job.row
        cdef idx* owners = groups + most + AHEAD + SPLAT
        cdef Exact* spills = <Exact*>(owners + _most_spilled(job))
        cdef Table table = Table(
            call.partials + number * job.table_bytes + job.cell_bytes, job.cell_bytes, job.row,
            <u32*>(spills + _most_spilled(job) * job.row) + 1, owners, spills, 0,
        )
        cdef Chunk chunk = Chunk(groups, 0, AHEAD * (job.table_bytes > l2_bytes), NULL, NULL)
        cdef int* bags = <int*>groups if call.offset_count else NULL
        cdef const char* indices
        cdef const char* terms
        cdef const char* weights
        cdef Call numbering = call[0]
        numbering.axis_length = job.groups
        clear_cells(&table, job.groups, self.scalar_type, self.reduction)
        if bags:
            bag = bag_holding(call, span.begin, call.axis_length)
        while span.begin < span.end:
            chunk.count = min(most, span.end - span.begin)
            terms = column + (bag if bags else span.begin) * call.axis_stride
            indices = call.data[INDICES] + span.begin * index_size
            chunk.next_indices = indices + 2 * most * index_size
            chunk.next_terms = terms + (1 + (job.row == 1)) * most * call.axis_stride * (not bags)
            if bags:
                bag = number_bags(bags, call, bag, call.axis_length, span.begin, chunk.count)
            terms = self._load(job, terms, chunk.count, bags, scratch)
            if self.weighted:
                weights = call.data[SCALE] + span.begin * size_of(self.scalar_type)
                if self.scalar_type == F32:
                    weigh_rows(<f32*>scratch, <f32*>terms, <f32*>weights, chunk.count, job.row)
                else:
                    weigh_rows(<f64*>scratch, <f64*>terms, <f64*>weights, chunk.count, job.row)
                terms = scratch
            listed = min(chunk.count + chunk.ahead, call.index_count - span.begin)
            self.indices.resolve(&numbering, groups, indices, listed)
            memset(groups + listed, 0, (chunk.count + chunk.ahead - listed) * sizeof(idx))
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
        cdef char* counts = first + job.row * size
        cdef Merging merging = Merging(
            job.partitions, job.table_bytes, &self.empty[0], self.empty_is_zero
        )
        cdef View views[3]
        cdef Walk walk
        cdef int loop
        for loop in range(grid.ndim):
            if loop == 0 and job.row > 1:
                strides[loop], count_strides[loop] = size, 0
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
