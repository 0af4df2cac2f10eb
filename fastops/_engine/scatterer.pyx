"""Sets, adds to or compares with rows by index, with each row's updates in the indices' order.

So every element of the target has one thread. The threads share out a loop over tables or columns
if there is a long one. Otherwise sorted indices are cut where the row changes, and unsorted ones
are read by every thread, which keeps those of the rows that it owns.
"""

cimport cython

from fastops._engine.blocks cimport (
    TARGET, Block, Call, Grid, View, clip_block, strides_of,
)
from fastops._engine.intake cimport Indices
from fastops._engine.lookup cimport (
    KEEP_GREATER, KEEP_LESS, PUT, Form, Picker, fit_lookup, form_of, look_up, prepare_lookup,
)
from fastops._engine.stages cimport Fitting, Writer
from fastops._runtime.sizes cimport LINE, ceil_div, idx, magnitude
from fastops._runtime.team cimport Demand, Span, share
from fastops._simd.table cimport DROP, NEGATIVE, OUTSIDE, Owner, owns, prefetch_bytes
from fastops._simd.vector cimport F32, F64, F64_INTO_F32

cdef enum:
    COLUMN_BYTES = 1024  # the least of a row worth a thread
    STRIPE_BYTES = 16384  # of rows with one owner; two threads share the line at each edge
    SAMPLES = 64

cdef enum:  # ways to share the work, beside the number of a loop to cut
    BY_RUN = -1
    BY_OWNER = -2
    UNSHARED = -3

# How much longer each way takes than cutting a loop over tables, for what it loses in locality.
cdef double COLUMN_HANDICAP = 1.2
cdef double RUN_HANDICAP = 1.1
cdef double OWNER_HANDICAP = 1.4


cdef inline int _columns(const Grid* grid, Form form) noexcept nogil:
    """Count the loops within a row. Elementwise indices may move along the innermost."""
    return form.index_loop or (grid.ndim and strides_of(grid, TARGET)[0] != 0)


cdef inline idx _grain(const Grid* grid, Form form, int loop) noexcept nogil:
    """The steps of a loop that go to one thread together; 0 if its steps may meet in the target."""
    cdef idx stride = magnitude(strides_of(grid, TARGET)[loop])
    return ceil_div(COLUMN_BYTES, stride) if stride and loop < _columns(grid, form) else stride != 0


cdef inline double _busiest(idx count, idx parts) noexcept nogil:
    """The share of the work that the busiest part gets."""
    return <double>ceil_div(count, parts) / count


cdef inline bint _ascends(const Grid* grid, const Call* call, Form form) noexcept nogil:
    """Tell whether one loop runs through all the indices, and equal ones are neighbours."""
    return (
        not call.findings and form.index_loop < grid.ndim
        and grid.count[form.index_loop] == form.indices == call.index_count
    )


cdef int _choose_split(const Grid* grid, const Call* call, idx parts) noexcept nogil:
    cdef Form form = form_of(grid, TARGET)
    cdef double best = 1, cost
    cdef int split = UNSHARED, loop
    cdef idx grain
    if call.by_owner:
        split, best = BY_OWNER, OWNER_HANDICAP / parts
    elif _ascends(grid, call, form):
        split, best = BY_RUN, RUN_HANDICAP * _busiest(form.indices, parts)
    for loop in range(grid.ndim):
        grain = _grain(grid, form, loop)
        if grain:
            cost = _busiest(max(1, grid.count[loop] // grain), parts)
            cost *= COLUMN_HANDICAP if loop < _columns(grid, form) else 1
            if cost <= best:
                split, best = loop, cost
    return split


cdef Owner _owner(const Call* call, idx part, idx parts) noexcept nogil:
    """Make the stripes long, but keep them numerous."""
    cdef Span hashes = share(<idx>1 << 32, part, parts)
    cdef int shift = 0
    while (
        max(1, magnitude(call.axis_stride)) << shift < STRIPE_BYTES
        and call.axis_length >> shift >= 32 * parts
    ):
        shift += 1
    return Owner(shift, hashes.begin, hashes.end - hashes.begin - 1)


@cython.final
cdef class IndexedWriter(Writer):
    """Its call must have passed an `IndexCheck`."""

    cdef Indices indices
    cdef Picker picker

    def __init__(self, Indices indices, str reduce, idx item, int value_type=0, int target_type=0):
        """The values have `item` bytes. Unless `reduce` is "set", the scalar types matter too."""
        cdef int action = (
            {"set": PUT, "max": KEEP_GREATER, "min": KEEP_LESS, "sum": value_type}[reduce]
        )
        if action == F64 and target_type == F32:
            action = F64_INTO_F32
        self.indices, self.keeps_order, self.claims = indices, True, True
        self.picker = Picker(action, TARGET, <void*>indices, item, target_type)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        return fit_lookup(self.picker, grid, fitting)

    cdef bint _indices_are_balanced(self, Call* call) noexcept:
        """Tell from a sample whether two owners would each get a fair share of the indices."""
        cdef Owner half = _owner(call, 0, 2)
        cdef idx step = call.index_count // SAMPLES, first = 0, i
        for i in range(SAMPLES):  # Irregularly spaced, since indices are often periodic.
            first += owns(half, self.indices.row_at(call, i * step + i * i * 7919 % step))
        return SAMPLES // 5 <= first <= SAMPLES - SAMPLES // 5

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        cdef Form form = form_of(grid, TARGET)
        cdef idx table_bytes = call.axis_length * magnitude(call.axis_stride), grain
        cdef int loop
        demand.traffic += prepare_lookup(self.picker, grid, call)
        demand.units, demand.costly_parts = 1, True
        for loop in range(grid.ndim):
            grain = _grain(grid, form, loop)
            demand.units = max(demand.units, grid.count[loop] // grain if grain else 1)
        # Each owner scans every index, which pays only if a row costs far more than that.
        cdef idx lines = form.row_items * form.tables * grid.item[TARGET] // LINE
        cdef idx owners = lines if lines >= 4 else 0
        if table_bytes > prefetch_bytes // 2:
            owners = max(2 * owners, 8)
        if _ascends(grid, call, form):
            demand.units = max(demand.units, form.indices)
            if table_bytes < LINE * form.indices:
                call.rows_ahead = 0  # The walk is dense enough for the hardware to prefetch.
        elif (
            owners > demand.units and form.indices >= 4 * SAMPLES
            and self._indices_are_balanced(call)
        ):
            call.by_owner, demand.units = True, owners

    cdef idx _start_of_run(self, Call* call, idx position) noexcept nogil:
        """Among ascending indices, find the first that equals the one at `position`."""
        cdef idx low = 0, high = position, middle
        while low < high < call.index_count:
            middle = (low + high) // 2
            if self.indices.row_at(call, middle) < self.indices.row_at(call, position):
                low = middle + 1
            else:
                high = middle
        return high

    cdef bint claim(self, Block* block) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef int split = _choose_split(grid, block.call, block.parts)
        cdef Form form = form_of(grid, TARGET)
        cdef Span span
        if split == BY_OWNER or split == UNSHARED:
            return split == BY_OWNER or block.part == 0
        if split == BY_RUN:
            span = share(form.indices, block.part, block.parts)
            return clip_block(
                block, form.index_loop, self._start_of_run(block.call, span.begin),
                self._start_of_run(block.call, span.end),
            )
        cdef idx grain = _grain(grid, form, split), units = max(1, grid.count[split] // grain)
        span = share(units, block.part, block.parts)
        return span.begin < span.end and clip_block(
            block, split, span.begin * grain,
            grid.count[split] if span.end == units else span.end * grain,
        )

    cdef void write(self, Block* block, View values) noexcept nogil:
        cdef Owner owner
        if block.parts > 1 and _choose_split(block.grid, block.call, block.parts) == BY_OWNER:
            owner = _owner(block.call, block.part, block.parts)
            look_up(self.picker, block, values, &owner, False)
        elif self.indices.mode == DROP and block.call.findings & (NEGATIVE | OUTSIDE):
            owner = _owner(block.call, 0, 1)  # who owns every row, but no dropped index
            look_up(self.picker, block, values, &owner, False)
        else:
            look_up(self.picker, block, values, NULL, False)
