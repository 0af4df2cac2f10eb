"""Reaches rows by index, for the gathers and, in `scatterer`, the scatters.

One array is a stack of tables, and the other, the list, has one row for each table and index.
The grid covers the list, in the table's order of axes. In a block, the innermost loop is the row
if it is contiguous on both sides, the next that moves through the indices goes to the leaf with
one loop over tables, and the others are walked. int32 and int64 indices within [0, length) are
read where they are; any others are resolved into scratch, a chunk at a time.
"""

cimport cython
from libc.string cimport memset

from fastops._engine.blocks cimport (
    INDICES, SOURCE, TARGET, array_view, cut, grow, offset_of, product, strides_of, widen,
)
from fastops._engine.intake cimport Indices
from fastops._engine.loops cimport Walk, dot, start_walk, step_walk
from fastops._engine.mover cimport STREAMED_ROW, add_loops, move_loops
from fastops._engine.stages cimport COMPUTE_BYTES, MOST_EFFORT, Inside, Reader
from fastops._engine.strided cimport tabulate
from fastops._runtime.sizes cimport LINE, ceil_div, magnitude
from fastops._runtime.team cimport Demand
from fastops._simd.table cimport (
    CLIP, DROP, MAX_LOOPS, NEGATIVE, OUTSIDE, Hints, Lookup, Loop, l2_bytes, leaves, one_table,
    prefetch_bytes,
)
from fastops._simd.vector cimport I32, I64, U8, prefetch, size_of

cdef enum:
    CHUNK = 2048  # indices resolved at a time
    ACROSS_CHUNK = 256  # when the list's rows are shared by all tables, and must stay in L1
    GROUP_BYTES = 131072  # of tables that share one resolved chunk
    PASS_BYTES = 8192  # of tables that each index passes over in turn, and finds in L1
    IN_FLIGHT_BYTES = 12288  # of prefetches: what hides the memory's latency and still fits L1
    MANY_PIECES = 16  # in a row, which then repays a call of its own
    FEW_INDICES = 8  # fewer than the indexed leaves unroll
    LEAST_ROW = 24  # bytes that a copy moves in the time that any row takes
    BLOCK_EFFORT = 262144  # the least for a gather's block, so that setting it up is not felt
    MOST_BLOCKS = 512
    LENT_ITEMS = 2048  # of a row that is a block of its own, and is converted where it lies

LEAST_LENT_ITEMS = LENT_ITEMS

# A loop of a block, as `tabulate` writes it.
ctypedef struct Along:
    idx count
    idx table
    idx listed
    idx indices

# What stays the same while a block's outer loops are walked.
ctypedef struct Visit:
    Picker picker
    Call* call
    const Owner* owner
    idx* scratch
    Lookup lookup
    Along tables  # the loop that goes with the indices
    bint stream
    bint one_by_one  # make one strided copy or add for each index, and use no indexed leaf
    int row_ndim
    Loop row[MAX_LOOPS]  # for that: the loops over a row's items, and room for one over tables


cdef Form form_of(const Grid* grid, int table) noexcept nogil:
    cdef Form form = Form(1, 1, 1, grid.ndim)
    cdef int loop
    for loop in range(grid.ndim):
        if strides_of(grid, INDICES)[loop]:
            form.index_loop = min(form.index_loop, loop)
        if strides_of(grid, INDICES)[loop] and not strides_of(grid, table)[loop]:
            form.indices *= grid.count[loop]
        elif loop < form.index_loop:
            form.row_items *= grid.count[loop]
        else:
            form.tables *= grid.count[loop]
    return form


cdef bint _list_is_awkward(const Grid* grid, int listed, Form form) noexcept:
    """Tell whether the list has no contiguous rows, or lies in another order than the tables."""
    cdef const idx* strides = strides_of(grid, listed)
    cdef idx previous = 0
    cdef int loop
    for loop in range(grid.ndim):
        if strides[loop] and magnitude(strides[loop]) < previous:
            return True
        previous = magnitude(strides[loop]) or previous
    return form.row_items > 1 and strides[0] != grid.item[listed]


cdef int fit_lookup(Picker picker, Grid* grid, Fitting* fitting) except -1:
    cdef Form form = form_of(grid, picker.table)
    cdef int listed = SOURCE if picker.table == TARGET else TARGET, loop, index_loops = 0
    cdef idx total = product(grid.count, grid.ndim), row = form.row_items * picker.list_item
    cdef idx budget = fitting.budget
    fitting.traffic = 2 * total * grid.item[listed]
    fitting.effort = <idx>min(2.0 * form.tables * form.indices * max(row, LEAST_ROW), MOST_EFFORT)
    fitting.scratch = min(<idx>CHUNK, form.indices * form.tables) * sizeof(idx)
    fitting.scratch *= 1 if picker.action == TAKE else 2
    fitting.wants_scratch = _list_is_awkward(grid, listed, form)
    if fitting.wants_scratch:
        budget = budget or max(1, COMPUTE_BYTES // grid.item[listed])
        for loop in range(grid.ndim):
            index_loops += (
                strides_of(grid, INDICES)[loop] and not strides_of(grid, picker.table)[loop]
            )
        # With two, a block that is wide along the outer one would change the order of a scatter.
        if index_loops <= 1 or picker.action == TAKE:
            grid.grain = 16
            grow(grid, strides_of(grid, listed), max(1, 2 * LINE // grid.item[listed]), budget)
    elif not budget:  # A scatter's threads each claim their share of one block.
        budget = total
        if picker.action == TAKE and fitting.effort > BLOCK_EFFORT:
            budget = ceil_div(total, min(fitting.effort // BLOCK_EFFORT, <idx>MOST_BLOCKS))
    elif picker.action == TAKE and form.row_items >= LENT_ITEMS:
        budget = min(budget, form.row_items)
    grid.grain = LINE
    # Elementwise indices: a strip of the table stays in the cache while its indices are followed.
    cdef bint has_strips = (
        grid.ndim > 1 and not fitting.wants_scratch and form.index_loop == 0
        and strides_of(grid, picker.table)[0] != 0
        and grid.count[0] * form.indices * picker.list_item > l2_bytes // 4
    )
    if has_strips:
        grid.extent[0] = min(
            grid.count[0], max(l2_bytes // 8 // picker.list_item // form.indices, 64)
        )
        if not fitting.budget:
            budget = max(budget if picker.action == TAKE else 0, grid.extent[0] * form.indices)
        grid.extent[0] = min(grid.extent[0], budget)
    elif form.index_loop == 0 and grid.ndim > 2 and not fitting.budget and picker.action == TAKE:
        budget = max(budget, grid.count[0] * form.indices)  # whole planes of elementwise indices
    for loop in range(has_strips, grid.ndim):
        if budget >= total:
            grid.extent[loop] = grid.count[loop]
        elif not widen(grid, loop, budget, NULL, NULL):
            break
    cut(grid, picker.action == TAKE)
    return 0


cdef idx prepare_lookup(Picker picker, const Grid* grid, Call* call) noexcept:
    """Decide what to prefetch, and return the effort that rows from far away add."""
    cdef Form form = form_of(grid, picker.table)
    cdef idx row = form.row_items * grid.item[picker.table]
    cdef idx table_bytes = call.axis_length * magnitude(call.axis_stride)
    # Out-of-order execution hides the L3's latency from narrow rows, but not the memory's.
    cdef idx near_bytes = prefetch_bytes // 2 if picker.action == TAKE else 2 * l2_bytes
    if table_bytes > (l2_bytes if row >= LINE else near_bytes):
        call.rows_ahead = min(max(IN_FLIGHT_BYTES // max(row, LINE), 8), 192)
        return 2 * form.tables * form.indices * max(LINE - max(row, LEAST_ROW), 0)
    if form.tables * table_bytes > l2_bytes and 1024 <= table_bytes <= LINE * form.indices:
        call.sweep = ceil_div(table_bytes, form.indices)
    return 0


cdef inline Loop _directed(const Visit* visit, idx count, idx table, idx listed) noexcept nogil:
    if visit.picker.table == SOURCE:
        return Loop(count, table, listed)
    return Loop(count, listed, table)


cdef void _pick_one_by_one(
    Visit* visit, char* rows, char* listed, const Lookup* lookup
) noexcept nogil:
    cdef const idx* chosen = <const idx*>lookup.indices
    cdef int ndim = visit.row_ndim + 1
    cdef Hints hints = Hints(False, 0, 0)
    cdef char* row
    cdef char* entry
    cdef idx i, position
    visit.row[visit.row_ndim] = lookup.outer
    for i in range(lookup.count):
        position = lookup.positions[i] if lookup.positions else i
        row = rows + chosen[i] * lookup.table_stride + position * lookup.table_step
        entry = listed + position * lookup.list_stride
        prefetch(rows + chosen[min(i + 4, lookup.count - 1)] * lookup.table_stride)
        if visit.picker.action == TAKE:
            move_loops(entry, row, visit.picker.list_item, visit.row, ndim, hints)
        elif visit.picker.action == PUT:
            move_loops(row, entry, visit.picker.list_item, visit.row, ndim, hints)
        else:
            add_loops(row, entry, visit.picker.action, visit.row, ndim, 0)


cdef void _clear_dropped(char* listed, const Lookup* lookup) noexcept nogil:
    """The resolved rows are in scratch, and are overwritten by the places of the dropped."""
    cdef idx* rows = <idx*>lookup.indices
    cdef idx size = lookup.row_bytes, dropped = 0, table, i
    cdef bint is_dropped
    for table in range(lookup.outer.count):
        if lookup.index_step or not table:
            rows, dropped = <idx*>(lookup.indices + table * lookup.index_step), 0
            for i in range(lookup.count):
                is_dropped = rows[i] < 0
                rows[dropped], dropped = i * lookup.list_stride, dropped + is_dropped
        for i in range(dropped):
            if size == 1:
                listed[rows[i]] = 0
            elif size == 4:
                memset(listed + rows[i], 0, 4)
            elif size == 8:
                memset(listed + rows[i], 0, 8)
            else:
                memset(listed + rows[i], 0, size)
        listed += lookup.outer.dst


cdef inline bint _pick(Visit* visit, char* rows, char* listed, Lookup* lookup) noexcept nogil:
    """Tell whether every index was inside [0, length)."""
    if visit.one_by_one:
        _pick_one_by_one(visit, rows, listed, lookup)
        return True
    if visit.picker.action == CLEAR_DROPPED:
        _clear_dropped(listed, lookup)
        return True
    if visit.picker.action == KEEP_GREATER or visit.picker.action == KEEP_LESS:
        return lookup.count == leaves.scatter_extreme(
            rows, listed, visit.picker.scalar_type, visit.picker.action == KEEP_LESS, lookup
        )
    if visit.picker.action == PUT:
        return leaves.put(rows, listed, lookup) == lookup.count
    if visit.picker.action != TAKE:
        return leaves.scatter(rows, listed, visit.picker.action, lookup) == lookup.count
    lookup.stream = visit.stream and (lookup.row_bytes >= STREAMED_ROW or <idx>listed % 16 == 0)
    return leaves.take(listed, rows, lookup) == lookup.count


cdef void _visit(Visit* visit, char* rows, char* listed, const char* indices) noexcept nogil:
    """Do one loop over tables, with the block's indices for each."""
    cdef Lookup lookup = visit.lookup
    cdef Along tables = visit.tables
    cdef Call* call = visit.call
    cdef idx count = lookup.count, size = lookup.index_size, chunk = CHUNK, first = 0, at, taken
    cdef int index_type = (<Indices>visit.picker.indices).scalar_type
    cdef bint across = (
        tables.count > 1 and not visit.one_by_one and not tables.indices
        and 0 < magnitude(tables.listed) < magnitude(lookup.list_stride)
    )
    if (
        index_type == U8 and visit.picker.action == TAKE and lookup.length >= 256 and count >= 256
        and lookup.row_bytes == lookup.table_stride == lookup.list_stride and not lookup.table_step
        and lookup.row_bytes in (1, 2, 3, 4, 8)
    ):
        for first in range(tables.count):
            leaves.look_up_bytes(
                listed + first * tables.listed, rows + first * tables.table,
                indices + first * tables.indices, count, lookup.row_bytes,
            )
        return
    if (
        (index_type == I32 or index_type == I64) and not call.findings & (NEGATIVE | OUTSIDE)
        and not (visit.owner or visit.one_by_one or across)
        and visit.picker.action != CLEAR_DROPPED
    ):
        lookup.indices = indices
        if lookup.ahead:
            lookup.available = call.index_count - (indices - call.data[INDICES]) // size
        # A gather has not surveyed its indices, and starts again if it meets an unusual one.
        if _pick(visit, rows, listed, &lookup) or visit.picker.action != TAKE:
            return

    # A gather reads some row for a dropped index, and clears it later.
    cdef int mode = (<Indices>visit.picker.indices).mode
    mode = CLIP if mode == DROP and visit.picker.action == TAKE else mode
    cdef idx group = 1  # tables that are done together, for each chunk of indices
    if tables.indices:
        if tables.indices == count * size and not (visit.owner or visit.one_by_one):
            group = max(1, CHUNK // count)
    elif across:
        chunk, group = ACROSS_CHUNK, tables.count
    elif visit.one_by_one:
        group = max(1, PASS_BYTES // max(magnitude(tables.table), magnitude(tables.listed), 1))
    elif count <= chunk:
        group = tables.count
    else:
        group = max(1, GROUP_BYTES // max(magnitude(tables.table), 1))
    lookup.indices, lookup.index_size = <const char*>visit.scratch, sizeof(idx)
    lookup.index_step = count * sizeof(idx) if tables.indices else 0
    lookup.positions = visit.scratch + min(count, chunk) if visit.owner else NULL
    while first < tables.count:
        lookup.outer.count, at = min(group, tables.count - first), 0
        while at < count:
            taken = min(chunk, count - at)
            if not leaves.resolve(
                visit.scratch, indices + first * tables.indices + at * size, index_type,
                taken * (lookup.outer.count if tables.indices else 1), lookup.length, mode,
            ):
                call.failed = True
            lookup.count = taken
            if visit.owner:
                lookup.count = leaves.select(
                    visit.scratch, <idx*>lookup.positions, taken, visit.owner[0]
                )
            lookup.available = lookup.count
            _pick(
                visit, rows + first * tables.table + at * lookup.table_step,
                listed + first * tables.listed + at * lookup.list_stride, &lookup,
            )
            at += taken
        first += lookup.outer.count


cdef inline void _remove(Along* loops, int* ndim, int loop) noexcept nogil:
    ndim[0] -= 1
    for loop in range(loop, ndim[0]):
        loops[loop] = loops[loop + 1]


cdef void _sweep_strips(Lookup* lookup, const Block* block, int table, idx step) noexcept nogil:
    """Elementwise indices keep to a strip of the table. Prefetch the next, `step` on if not 0."""
    cdef const idx* strides = strides_of(block.grid, table)
    cdef int ndim = block.grid.ndim
    if lookup.length * lookup.count * lookup.table_step <= l2_bytes // 2:
        lookup.ahead, lookup.sweep = 0, lookup.table_step
        lookup.sweep_step = lookup.table_stride
        lookup.sweep_from = step or (
            dot(block.following, strides, ndim) - dot(block.start, strides, ndim)
        )


cdef void look_up(
    Picker picker, Block* block, View listed, const Owner* owner, bint stream
) noexcept nogil:
    """Take, put or add the rows of one block. An `owner` touches only its own rows."""
    cdef Call* call = block.call
    cdef idx item = (
        picker.list_item if picker.action == CLEAR_DROPPED else block.grid.item[picker.table]
    )
    cdef idx index_size = size_of((<Indices>picker.indices).scalar_type)
    cdef View views[3]
    views[0], views[1] = array_view(block, picker.table, call.data[picker.table]), listed
    views[2] = array_view(block, INDICES, call.data[INDICES])
    if picker.action == CLEAR_DROPPED:  # The table is not touched, so it must not split the rows.
        views[0] = listed
    cdef Along loops[MAX_LOOPS]
    cdef int ndim = tabulate(<idx*>loops, block, views, 3), inner = 0, k
    cdef Along row = Along(1, item, picker.list_item, 0), chosen = Along(1, 0, 0, index_size)
    cdef idx pieces = 1, sharing = 1
    cdef Visit visit
    if (
        ndim and loops[0].table == item and loops[0].listed == picker.list_item
        and not loops[0].indices
    ):
        row = loops[0]
        _remove(loops, &ndim, 0)
    while inner < ndim and not loops[inner].indices:
        pieces, inner = pieces * loops[inner].count, inner + 1
    if inner < ndim and loops[inner].indices == index_size:
        chosen = loops[inner]
        _remove(loops, &ndim, inner)
    for k in range(inner, ndim):
        sharing *= 1 if loops[k].indices else loops[k].count

    visit.picker, visit.call, visit.owner, visit.scratch = picker, call, owner, <idx*>block.scratch
    visit.one_by_one = picker.action >= PUT and (
        pieces >= MANY_PIECES
        or (chosen.count < FEW_INDICES and row.count * item < LINE and sharing >= MANY_PIECES)
    )
    if visit.one_by_one:
        visit.row[0], visit.row_ndim = (
            _directed(&visit, row.count, item, picker.list_item), inner + 1
        )
        for k in range(inner):
            visit.row[k + 1] = _directed(&visit, loops[0].count, loops[0].table, loops[0].listed)
            _remove(loops, &ndim, 0)
    for k in range(1, ndim):  # Of loops over tables alone, the leaf should get a long one.
        if loops[0].count >= MANY_PIECES or loops[0].indices or not loops[0].table:
            break
        if loops[k].count > loops[0].count and loops[k].table and not loops[k].indices:
            loops[0], loops[k] = loops[k], loops[0]
    visit.tables = loops[0] if ndim else Along(1, 0, 0, 0)
    visit.lookup = one_table(
        NULL, index_size, chosen.count, call.axis_length, call.axis_stride, row.count * item
    )
    visit.lookup.index_step, visit.lookup.table_step = visit.tables.indices, chosen.table
    visit.lookup.list_stride, visit.lookup.ahead = chosen.listed, call.rows_ahead
    visit.lookup.outer = _directed(
        &visit, visit.tables.count, visit.tables.table, visit.tables.listed
    )
    visit.lookup.sweep, visit.lookup.sweep_from = call.sweep, visit.tables.table
    if chosen.table > 0 and not visit.tables.table and visit.tables.count >= call.axis_length // 2:
        _sweep_strips(&visit.lookup, block, picker.table, loops[1].table if ndim > 1 else 0)
    visit.stream = stream and (
        row.count * item >= STREAMED_ROW
        or (
            chosen.listed == row.count * item and chosen.listed % 16 == 0
            and visit.tables.listed in (0, chosen.count * chosen.listed)
        )
    )
    cdef Walk walk
    start_walk(&walk, loops + 1, ndim - 1, 3)
    while True:
        _visit(
            &visit, views[0].data + walk.offset[0], listed.data + walk.offset[1],
            views[2].data + walk.offset[2],
        )
        if not step_walk(&walk, 3):
            break


@cython.final
cdef class IndexedReader(Reader):
    """Reads the rows of the SOURCE that the indices choose."""

    cdef Indices indices
    cdef Picker picker

    def __init__(self, Indices indices, idx item):
        self.indices, self.keeps_order = indices, True
        self.picker = Picker(TAKE, SOURCE, <void*>indices, item, 0)
        self.fills_late = indices.mode == DROP

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        return fit_lookup(self.picker, grid, fitting)

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        demand.traffic += prepare_lookup(self.picker, grid, call)

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        look_up(self.picker, block, result, NULL, stream)

    cdef bint lend(self, Block* block, Inside* inside) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef idx row
        cdef int loop
        for loop in range(grid.ndim):
            if self.fills_late or (strides_of(grid, INDICES)[loop] and block.extent[loop] > 1):
                return False
            inside.skipped[loop], inside.extent[loop] = 0, block.extent[loop]
            inside.stride[loop] = strides_of(grid, SOURCE)[loop]
        self.indices.resolve(
            block.call, &row, block.call.data[INDICES] + offset_of(block, INDICES), 1
        )
        inside.data = (
            block.call.data[SOURCE] + offset_of(block, SOURCE) + row * block.call.axis_stride
        )
        return grid.ndim > 0

    cdef void fill(self, Block* block, View result) noexcept nogil:
        cdef Picker clearer = Picker(
            CLEAR_DROPPED, SOURCE, self.picker.indices, block.grid.item[TARGET], 0
        )
        look_up(clearer, block, result, NULL, False)
