"""Reads a list of arrays as one: side by side along an axis, and padded along the others.

The grid covers the result, so threads get equal shares however unequal the arrays are. For each
block, the reader finds the members of the list that reach into it, and reads a box from each.
Two forms need no boxes: members that are plain runs of the result are copied as bytes, and
columns are interleaved in registers, so that each line of the result is written once.
"""

cimport cython
from libc.string cimport memcpy

from fastops._engine.blocks cimport (
    FILL, SOURCE, TARGET, array_view, cut, dense_view, distance_to_next, grow, largest_extent,
    offset_of, stride_in, widen,
)
from fastops._engine.border cimport BoxAxis, fill_outside, find_inside, read_box, repeat_fill
from fastops._engine.boxes cimport size_box_blocks
from fastops._engine.convert cimport Converter
from fastops._engine.loops cimport Walk, merge_loops, start_walk, step_walk
from fastops._engine.mover cimport STREAMED_ROW, move_bytes, move_loops
from fastops._engine.stages cimport COMPUTE_BYTES, Fitting, Inside
from fastops._runtime.sizes cimport LINE, ceil_div, round_up
from fastops._simd.table cimport ANY_SOURCES, LONG_SOURCES, Hints, Loop, Tile, leaves
from fastops._simd.vector cimport size_of

cdef enum:
    WIDEST_CAST = 8  # bytes of an item that is promoted
    COLUMN_BYTES = 131072  # of a block of columns: it stays in L2, and has long runs of each
    BLOCK_COLUMNS = 64  # so that each has a long run in a block, which may stretch to 9/4 of this
    MANY_COLUMNS = 32  # more streams defeat the prefetcher, so they go in groups that fill a line
    COLUMN_AHEAD = 128  # bytes to prefetch in each column; more would crowd its cache set
    ROWS_AHEAD = 32  # of the result
    MANY_TURNS = 32  # through the members in one block, from which each is one strided copy
    SHORT_RUN = 512  # bytes, below which one fill of the block beats one for each gap


cdef inline idx _search(const Members* members, const idx* starts, idx at) noexcept nogil:
    """Find the last member that starts at or before `at`; `starts` is the first one's field."""
    cdef idx low = 0, high = members.count, middle
    while at and high - low > 1:
        middle = (low + high) // 2
        if (<const idx*>(<const char*>starts + middle * members.size))[0] <= at:
            low = middle
        else:
            high = middle
    return low


cdef inline void _repeat(char* dst, const char* fill, idx item, idx count) noexcept nogil:
    cdef Loop loop = Loop(count, 0, item)
    if count > 0:
        repeat_fill(dst, fill, item, &loop, 1)


cdef void _read_runs(
    const Block* block, const Members* members, char* dst, const char* fill, bint stream
) noexcept nogil:
    """Copy the members' runs, and fill the gaps between them unless `fill` is NULL."""
    cdef idx item = block.grid.item[SOURCE], items = block.items, done = 0, first, last
    cdef idx begin = offset_of(block, TARGET) // block.grid.item[TARGET]
    cdef idx turn = begin // members.period
    cdef const Member* member
    cdef const char* src
    begin -= turn * members.period
    cdef idx number = _search(members, &member_at(members, 0).run_start, begin)
    if fill and members.period * item < SHORT_RUN * members.count:
        _repeat(dst, fill, item, items)
        fill = NULL
    cdef Loop turns = Loop(items // members.period, 0, members.period * item)
    if not (fill or begin or items % members.period) and turns.count >= MANY_TURNS:
        for number in range(members.count):
            member = member_at(members, number)
            turns.src = member.run_items * item
            if turns.src:
                move_loops(
                    dst + member.run_start * item, member.data + turn * turns.src, turns.src,
                    &turns, 1, Hints(False, 0, 0),
                )
        return
    while True:
        member = member_at(members, number)
        first = max(member.run_start - begin, 0)
        last = min(member.run_start + member.run_items - begin, items)
        if first >= items:
            break
        if first < last:
            if fill:
                _repeat(dst + done * item, fill, item, first - done)
            src = member.data + (turn * member.run_items + begin + first - member.run_start) * item
            if stream and (last - first) * item >= STREAMED_ROW:
                move_bytes(dst + first * item, src, (last - first) * item, True, NULL)
            else:
                memcpy(dst + first * item, src, (last - first) * item)
            done = last
        number += 1
        if number == members.count:
            number, turn, begin = 0, turn + 1, begin - members.period
    if fill:
        _repeat(dst + done * item, fill, item, items - done)


cdef void _turn_columns(
    char* dst, const char* src, const idx* columns, idx count, Loop down, Hints hints
) noexcept nogil:
    """Transpose `count` columns, a stretch at a time."""
    cdef idx row = count * down.src, at = 0, k
    cdef idx dst_rows[LONG_COLUMN]
    cdef Loop once = Loop(1, 0, 0)
    for k in range(LONG_COLUMN):
        dst_rows[k] = k * down.dst
    cdef Tile tile = Tile(
        down.src, LONG_SOURCES if TILE_ROW < leaves.width <= row else ANY_SOURCES,
        min(leaves.width // TILE_ROW, 4 if row >= 64 else 2 if row >= 32 else 1), count,
        LONG_COLUMN, columns, &dst_rows[0], 0,
    )
    cdef idx skew = <idx>(<size_t>src % LINE) // down.src
    while at < down.count:
        # Stretches start on a line of the source, and are shortened or overlap to fit.
        tile.columns = min(<idx>LONG_COLUMN, round_up(down.count - at, LINE // down.src))
        at = min(at, down.count - tile.columns)
        leaves.transpose(dst + at * down.dst, src + at * down.src, &tile, &once, &hints)
        at, skew = at + tile.columns - skew, 0


cdef bint _read_columns(const Block* block, const Members* members, View result) noexcept nogil:
    """Interleave a block whose first loop steps through the members, if a leaf suits its shape."""
    cdef const Grid* grid = block.grid
    cdef const Member* first = member_at(members, block.start[0])
    cdef idx item = grid.item[SOURCE], count = block.extent[0], stride, at, k
    cdef const char* src = first.data
    cdef idx columns[3 * BLOCK_COLUMNS]
    cdef Loop loops[MAX_LOOPS]
    cdef Walk walk
    for k in range(1, grid.ndim):
        stride = reaches(first)[axis_of(grid, k)].stride
        loops[k - 1] = Loop(block.extent[k], stride, stride_in(result, k))
        src += block.start[k] * stride
    cdef int ndim = merge_loops(loops, loops, grid.ndim - 1)
    cdef bint zips = 1 < count <= MOST_ZIPPED and loops[0].dst == count * item
    if loops[0].src != item or stride_in(result, 0) != item or not (
        zips or (
            TILE_ROW <= count * item and count <= 3 * BLOCK_COLUMNS
            and loops[0].count >= LONG_COLUMN
        )
    ):
        return False
    cdef Hints hints = Hints(False, 0, 0)
    cdef idx group = count
    if block.call.prefetch:
        hints = Hints(False, COLUMN_AHEAD, ROWS_AHEAD * loops[0].dst)
        group = min(count, LINE // item) if count > MANY_COLUMNS else count
    for k in range(count):
        columns[k] = <size_t>member_at(members, block.start[0] + k).data - <size_t>first.data
    start_walk(&walk, loops + 1, ndim - 1, 2)
    while True:
        if zips:
            leaves.zip_rows(
                result.data + walk.offset[1], src + walk.offset[0], columns, count, loops[0].count,
                item,
            )
        else:
            for k in range(ceil_div(count, group)):
                at = min(k * group, count - group)
                _turn_columns(
                    result.data + walk.offset[1] + at * item, src + walk.offset[0], columns + at,
                    group, loops[0], hints,
                )
        if not step_walk(&walk, 2):
            return True


@cython.final
cdef class JoinReader(Reader):
    def __init__(
        self, int axes, int axis, int mode, idx item, bint pads, bint promotes, bint fills_late
    ):
        """The members follow one another along `axis`, which is one of the piece's `axes` loops."""
        self.axes, self.axis, self.mode = axes, axis, mode
        self.pads, self.promotes, self.fills_late = pads, promotes, fills_late
        self.zero = bytes(item)
        self.zero_item = self.zero

    def names(self):
        """Return the strides of the reader's one track."""
        return tuple(range(AXIS_NAMES, AXIS_NAMES + self.axes))

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef const idx* source = strides_of(grid, SOURCE)
        cdef idx item = grid.item[SOURCE], run = item, items = 1
        cdef int loop = 0
        if self.promotes and not fitting.budget:
            fitting.budget = COMPUTE_BYTES // WIDEST_CAST
        while loop < grid.ndim and source[loop] == run:
            run, loop = run * grid.count[loop], loop + 1
        cdef bint streams = not self.fills_late and (
            fitting.budget or (run >= STREAMED_ROW and not self.pads)
        )
        cdef idx budget = fitting.budget or max(1, COLUMN_BYTES // item)
        cdef bint has_columns = (
            grid.ndim > 1 and axis_of(grid, 0) == self.axis and not source[0] and source[1] == item
        )
        size_box_blocks(grid, source, streams or has_columns, fitting)
        if has_columns and not fitting.wants_scratch:
            for loop in range(grid.ndim):
                grid.extent[loop] = 1
            widen(grid, 0, BLOCK_COLUMNS, NULL, NULL)
            grid.grain = LONG_COLUMN
            grow(grid, source, budget, budget)
            cut(grid, True)
        if self.promotes:  # two blocks, and a Converter's two buffers
            for loop in range(grid.ndim):
                items *= largest_extent(grid, loop)
            fitting.scratch = 4 * round_up(items * WIDEST_CAST, LINE)
        return 0

    cdef void _start(self, const Block* block, View result, Visit* visit, Box* box) noexcept nogil:
        """Set what the boxes of all members share, and find the block's first member."""
        cdef const Grid* grid = block.grid
        cdef bint has_loop[MAX_LOOPS]
        cdef int k, axis
        for axis in range(self.axes):
            has_loop[axis] = False
        for k in range(grid.ndim):
            visit.axis[k], visit.start[k] = axis_of(grid, k), block.start[k]
            box.axes[k].extent, box.axes[k].target_stride = block.extent[k], stride_in(result, k)
            has_loop[visit.axis[k]] = True
        k = grid.ndim
        for axis in range(self.axes):
            if not has_loop[axis]:  # The result is one item thick there.
                visit.axis[k], visit.start[k], box.axes[k] = axis, 0, BoxAxis(0, 0, 0, 1, 0)
                k += 1
        box.ndim, box.mode, box.cell_axes, visit.joined = self.axes, self.mode, 0, 0
        while visit.axis[visit.joined] != self.axis:
            visit.joined += 1
        visit.members = <const Members*>block.call.data[SOURCE]
        cdef idx first = visit.start[visit.joined]
        visit.next = _search(
            visit.members, &reaches(member_at(visit.members, 0))[self.axis].place, first
        )
        visit.end = first + box.axes[visit.joined].extent

    cdef const Member* _next(self, Visit* visit, Box* box) noexcept nogil:
        """Aim the box at the block's part of its next member; return that, or NULL."""
        cdef BoxAxis* joined = box.axes + visit.joined
        cdef const Member* member
        cdef const Reach* reach
        cdef int k
        while visit.next < visit.members.count:
            member, visit.next = member_at(visit.members, visit.next), visit.next + 1
            if reaches(member)[self.axis].place >= visit.end:
                break
            for k in range(box.ndim):
                reach = reaches(member) + visit.axis[k]
                box.axes[k].length, box.axes[k].source_stride = reach.length, reach.stride
                box.axes[k].origin = visit.start[k] - reach.place
            visit.skipped = max(-joined.origin, 0)
            joined.origin += visit.skipped
            joined.extent = min(
                joined.length - joined.origin,
                visit.end - visit.start[visit.joined] - visit.skipped,
            )
            if joined.extent > 0:
                return member
        return NULL

    cdef void _read_boxes(
        self, Block* block, View result, const char* fill, bint stream
    ) noexcept nogil:
        cdef Hints hints = Hints(stream, 0, 0)
        cdef const Member* member
        cdef char* dst
        cdef Visit visit
        cdef Box box
        cdef int k
        self._start(block, result, &visit, &box)
        box.item, box.fill = block.grid.item[SOURCE], fill
        if result.strides != block.dense:
            hints.dst_ahead = distance_to_next(block, TARGET)
        while True:
            member = self._next(&visit, &box)
            if not member:
                break
            dst = result.data + visit.skipped * box.axes[visit.joined].target_stride
            box.rows, hints.src_ahead = member.rows, 0
            for k in range(block.grid.ndim if block.call.prefetch else 0):
                hints.src_ahead += (block.following[k] - block.start[k]) * box.axes[k].source_stride
            if member.promoter:
                _read_promoted(dst, member.data, &box, <Converter>member.promoter, block.scratch)
            else:
                read_box(dst, member.data, &box, hints)
            hints.dst_ahead = 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Members* members = <const Members*>block.call.data[SOURCE]
        cdef const char* fill = self.zero_item if self.fills_late else block.call.data[FILL]
        if members.form == RUNS:
            _read_runs(block, members, result.data, fill if self.pads else NULL, stream)
        elif members.form == BOXES or not _read_columns(block, members, result):
            self._read_boxes(block, result, fill, stream)

    cdef bint lend(self, Block* block, Inside* inside) noexcept nogil:
        cdef Visit visit
        cdef Box box
        self._start(block, dense_view(block, NULL, 0), &visit, &box)
        cdef idx steps = box.axes[visit.joined].extent
        cdef const Member* member = self._next(&visit, &box)
        if not member or member.promoter or box.axes[visit.joined].extent < steps:
            return False
        return find_inside(member.data, &box, inside)

    cdef void fill(self, Block* block, View result) noexcept nogil:
        cdef View fills = array_view(block, FILL, block.call.data[FILL])
        cdef const BoxAxis* joined
        cdef Visit visit
        cdef Box box
        cdef int k
        self._start(block, result, &visit, &box)
        box.item, joined = block.grid.item[TARGET], box.axes + visit.joined
        while self._next(&visit, &box):
            for k in range(box.ndim):
                box.axes[k].source_stride = stride_in(fills, k) if k < block.grid.ndim else 0
            fill_outside(
                result.data + visit.skipped * joined.target_stride,
                fills.data + visit.skipped * joined.source_stride, &box,
            )


cdef void _read_promoted(
    char* dst, const char* src, Box* box, Converter promoter, char* scratch
) noexcept nogil:
    """Read a box into scratch in its own dtype, cast it there, and move it to its place."""
    cdef idx item = box.item, items = 1
    cdef Loop loops[MAX_LOOPS]
    cdef int k
    box.item = size_of(promoter.source.scalar_type)
    for k in range(box.ndim):
        loops[k] = Loop(box.axes[k].extent, items * item, box.axes[k].target_stride)
        box.axes[k].target_stride = items * box.item
        items *= box.axes[k].extent
    cdef idx size = round_up(items * WIDEST_CAST, LINE)
    read_box(scratch, src, box, Hints(False, 0, 0))
    promoter.convert_row(
        scratch + size, scratch, items, promoter.factors(0, 0), scratch + 2 * size, False
    )
    move_loops(dst, scratch + size, item, loops, box.ndim, Hints(False, 0, 0))
    box.item = item
    for k in range(box.ndim):
        box.axes[k].target_stride = loops[k].dst
