"""Copies one cache-sized block between two sets of strides, on one thread.

`plan_mover` sorts and merges the loops, fuses what is contiguous on both sides into one wide
item, and takes the cheapest of four ways:

items    one item at a time; always possible, and best for wide items
tile     register transposition, if the two sides have different contiguous runs
shuffle  a table of permutes, if each target vector draws on a few source windows
planes   for odd items such as RGB pixels: shuffle them apart, transpose, shuffle them together

`move_loops` is the first of these without a plan, for boxes that differ from call to call.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from fastops._engine.loops cimport Walk, merge_loops, sort_by_stride, start_walk, step_walk
from fastops._engine.shuffle cimport TABLE_BYTES, cells_per_pass, plan_shuffle
from fastops._simd.table cimport (
    ANY_SOURCES, ANY_TARGETS, LONG_SOURCES, MAX_LOOPS, PACKED_SOURCES, StridedLeaf, leaves,
)
from fastops._simd.vector cimport LINE, ceil_div, magnitude, round_up, size_of

cdef enum:
    ITEMS
    TILE
    SHUFFLE
    PLANES

cdef enum:
    PLANES_BYTES = 32768  # the largest block that is split into planes
    MOVER_BYTES = 512  # about what a mover's objects take, with its share of a piece's
    PLANNED_BYTES = 4096  # a smaller copy is over before a table is built

cdef char[LINE] ZEROS


cdef int fuse_loops(Loop* fused, const Loop* loops, int ndim, idx* item) noexcept nogil:
    cdef int loop
    ndim = merge_loops(fused, loops, ndim)
    if ndim and fused[0].src == item[0] and fused[0].dst == item[0]:
        item[0] *= fused[0].count
        ndim -= 1
        for loop in range(max(ndim, 2)):
            fused[loop] = fused[loop + 1]
        fused[max(ndim, 2)] = Loop(1, 0, 0)
    return ndim


cdef inline void _run_leaf(
    StridedLeaf leaf, char* dst, const char* src, idx item, const Loop* loops, int ndim,
    const Hints* hints,
) noexcept nogil:
    """Give a leaf the three innermost loops, at each step of the others."""
    cdef Walk walk
    start_walk(&walk, loops + 3, ndim - 3, 2)
    while True:
        leaf(dst + walk.offset[1], src + walk.offset[0], item, loops, hints)
        if not step_walk(&walk, 2):
            break


cdef void move_loops(
    char* dst, const char* src, idx item, const Loop* loops, int ndim, Hints hints
) noexcept nogil:
    cdef Loop fused[MAX_LOOPS]
    ndim = fuse_loops(fused, loops, ndim, &item)
    hints.stream &= item >= STREAMED_ROW
    _run_leaf(leaves.move, dst, src, item, fused, ndim, &hints)


cdef void add_loops(
    char* dst, const char* src, int scalar_type, const Loop* loops, int ndim, idx ahead
) noexcept nogil:
    """Add items of `scalar_type` to those of their sum's type, in the order of the loops.

    With `ahead`, prefetch the source about that many bytes of reading on.
    """
    cdef Loop joined[MAX_LOOPS]
    cdef Hints hints
    ndim = merge_loops(joined, loops, ndim)
    hints.src_ahead, hints.dst_ahead = ahead, 0
    if ahead and joined[1].count > 1:
        hints.src_ahead = ceil_div(ahead, joined[0].count * size_of(scalar_type)) * joined[1].src
    _run_leaf(leaves.accumulate, dst, src, scalar_type, joined, ndim, &hints)


cdef void move_bytes(
    char* dst, const char* src, idx size, bint streaming, const char* upcoming
) noexcept nogil:
    """Copy from scratch. While it streams, it can prefetch as many bytes from `upcoming`."""
    cdef Loop loops[3]
    cdef Hints hints = Hints(streaming and (size >= 512 or (<idx>dst | size) % LINE == 0), 0, 0)
    hints.src_ahead = upcoming - src if upcoming else 0
    loops[0] = loops[1] = loops[2] = Loop(1, 0, 0)
    leaves.move(dst, src, size, loops, &hints)


cdef void clear_bytes(char* dst, idx size, bint streaming) noexcept nogil:
    cdef Loop loops[3]
    cdef Hints hints = Hints(streaming and size >= STREAMED_ROW, 0, 0)
    loops[0] = Loop(size, 0, 1)
    loops[1] = loops[2] = Loop(1, 0, 0)
    leaves.move(dst, ZEROS, 1, loops, &hints)


cdef void _list_offsets(idx* offsets, const Loop* loops, int ndim, bint of_src) noexcept nogil:
    cdef idx listed = 1, step, at
    cdef int loop
    offsets[0] = 0
    for loop in range(ndim):
        for step in range(1, loops[loop].count):
            for at in range(listed):
                offsets[step * listed + at] = offsets[at] + step * (
                    loops[loop].src if of_src else loops[loop].dst
                )
        listed *= loops[loop].count


cdef double _items_cost(idx item, const Loop* loops) noexcept nogil:
    """Estimate the cycles a byte of the items leaf."""
    cdef idx piece = 1, count = loops[0].count
    while 2 * piece <= min(item, leaves.width):
        piece *= 2
    if piece == item and item <= 8 and loops[0].dst == item and count * item >= 2 * leaves.width:
        if loops[0].src == -item or (loops[0].src == 0 and count * item >= 2 * LINE):
            return 1.5 / leaves.width
    if count < 4 and item < 16:
        count = max(count, loops[1].count)
    return (ceil_div(item, piece) + 4.0 / count) / item


cdef bint _adjacent(const Loop* group, int ndim, idx stride, idx row_bytes) noexcept nogil:
    """Tell whether short rows follow each other without gaps, a whole vector at a time."""
    return (
        stride == row_bytes and row_bytes in (16, 32)
        and (ndim == 1 or group[0].count * row_bytes % leaves.width == 0)
    )


cdef double _tile_cost(const Tile* tile) noexcept nogil:
    """Estimate the cycles a byte, with the overlap of ragged tiles."""
    cdef idx src_row = tile.columns * tile.item, dst_row = tile.rows * tile.item
    cdef idx read = 16, written = 16 * tile.lanes
    cdef double rounds = (
        4 if tile.item == 1 else 3 if tile.item == 2 else 2 if tile.item == 4 else 1
    )
    cdef double cost = 0.7 / 16 + (0.5 + 0.3 * rounds) / written
    if tile.form == ANY_TARGETS:
        cost, read = 1.0 / 16 + (0.5 + 0.3 * rounds) / leaves.width, leaves.width
    elif tile.form != ANY_SOURCES:
        cost, read = (2 + 0.3 * rounds) / leaves.width, leaves.width
    if tile.form == PACKED_SOURCES:
        read, written = written, read
    return cost * round_up(src_row, read) / src_row * round_up(dst_row, written) / dst_row


cdef Tile _choose_tile(
    idx item, idx rows, idx columns, bint src_adjacent, bint dst_adjacent
) noexcept nogil:
    cdef idx width = leaves.width, src_row = columns * item, dst_row = rows * item
    cdef int lanes = min(width // 16, 4 if dst_row >= 64 else 2 if dst_row >= 32 else 1)
    cdef Tile tile = Tile(item, ANY_SOURCES, lanes, rows, columns, NULL, NULL, 0), mirrored = tile
    mirrored.form, mirrored.lanes = ANY_TARGETS, 1
    if src_row >= width and (dst_row >= width or (dst_adjacent and 16 * dst_row >= width * item)):
        tile.form = LONG_SOURCES if width > 16 else ANY_SOURCES
    elif dst_row >= width and src_adjacent and 16 * src_row >= width * item:
        tile.form, tile.lanes = PACKED_SOURCES, src_row // 16
    elif dst_row < 16 or (src_row >= width and _tile_cost(&mirrored) < _tile_cost(&tile)):
        return mirrored
    return tile


cdef idx _count_spare(
    const Tile* tile, const Loop* down, int n_down, const Loop* across, int n_across, idx room
) noexcept nogil:
    """Count the narrow rows that have no 16 bytes of their own; -1 if no tile can move them."""
    cdef idx src_row = tile.columns * tile.item, dst_row = tile.rows * tile.item, spare = 0
    cdef int loop
    if src_row < 16:  # Only the last are at the end of the array, if the rows ascend closely.
        if dst_row < 16 or not src_row <= down[0].src <= LINE:
            return -1
        for loop in range(1, n_down):
            if not 0 <= down[loop].src - down[loop - 1].src * down[loop - 1].count <= LINE:
                return -1
        spare = ceil_div(16 - src_row, down[0].src)
        return spare if (tile.rows - spare) * tile.item >= 16 * tile.lanes else -1
    if dst_row < 16:
        if room < 16 and (n_across > 1 or across[0].dst != dst_row):
            return -1
        spare = 0 if room >= 16 else ceil_div(16 - dst_row, dst_row)
        return spare if (tile.columns - spare) * tile.item >= leaves.width else -1
    return 0


@cython.final
cdef class Mover:
    cdef double _plan_tile(self, double cost_to_beat, idx lanes_bytes) except -1:
        """Gather the loops that are contiguous in the target, and those in the source."""
        cdef idx item = self.item, rows = 1, columns = 1
        cdef Loop rest[MAX_LOOPS]
        cdef Loop down[MAX_LOOPS]
        cdef Loop across[MAX_LOOPS]
        cdef int left = self.ndim, n_down = 0, n_across = 0, loop, next_row, next_column
        cdef idx src_offset = 0, dst_offset = 0
        if item > 8 or item & (item - 1):
            return cost_to_beat
        memcpy(rest, self.loops, left * sizeof(Loop))
        while True:
            next_row = next_column = -1
            for loop in range(left):
                if rest[loop].dst == rows * item:
                    next_row = loop
                if magnitude(rest[loop].src) == columns * item:
                    next_column = loop
            if next_row >= 0 and (rows <= columns or next_column < 0):
                loop = next_row
                down[n_down] = rest[loop]
                n_down, rows = n_down + 1, rows * rest[loop].count
            elif next_column >= 0:
                loop = next_column
                if rest[loop].src < 0:
                    src_offset += (rest[loop].count - 1) * rest[loop].src
                    dst_offset += (rest[loop].count - 1) * rest[loop].dst
                    rest[loop] = Loop(rest[loop].count, -rest[loop].src, -rest[loop].dst)
                across[n_across] = rest[loop]
                n_across, columns = n_across + 1, columns * rest[loop].count
            else:
                break
            left -= 1
            for loop in range(loop, left):
                rest[loop] = rest[loop + 1]
        if rows == 1 or columns == 1:
            return cost_to_beat

        cdef Tile tile = _choose_tile(
            item, rows, columns, _adjacent(down, n_down, down[0].src, columns * item),
            _adjacent(across, n_across, across[0].dst, rows * item),
        )
        tile.spare = _count_spare(
            &tile, down, n_down, across, n_across, rows * item + lanes_bytes * (n_down == 1)
        )
        cdef double cost = _tile_cost(&tile)
        if tile.spare < 0 or cost >= cost_to_beat:
            return cost_to_beat
        cdef bytearray storage = bytearray((rows + columns) * sizeof(idx))
        cdef idx* offsets = <idx*><char*>storage
        _list_offsets(offsets, down, n_down, True)
        _list_offsets(offsets + rows, across, n_across, False)
        self.tile_rows = storage
        self.tile, self.cost = tile, cost
        self.tile.src_rows, self.tile.dst_rows = offsets, offsets + rows
        self.leaf, self.ndim = TILE, max(left, 1)
        memcpy(self.loops, rest, left * sizeof(Loop))
        self.src_offset, self.dst_offset = src_offset, dst_offset
        if not left:
            self.loops[0] = Loop(1, 0, 0)
        # The processor combines the stores of only a few unfinished lines at a time.
        if tile.form == ANY_TARGETS or tile.spare:
            self.writes_whole_lines = False
        elif rows * item >= LINE:
            self.writes_whole_lines &= (
                rows * item % LINE == 0 and (leaves.width == LINE or item >= 4)
            )
        else:
            self.writes_whole_lines &= (
                rows * item in (16, 32) and across[0].dst == rows * item
                and across[0].count * item % 16 == 0
            )
        return cost

    cdef int _plan_shuffle(self, const Loop* loops, int ndim, double cost_to_beat) except -1:
        """Take inner loops into the cell until the next one repeats it with little waste."""
        cdef idx item = self.item, items = 1, cells
        cdef int inner = 0, loop
        cdef Loop repeat = loops[0]
        if item >= max(leaves.width, 32) or repeat.dst != item:
            return 0
        while repeat.dst == items * item and items * item * repeat.count <= TABLE_BYTES:
            cells = cells_per_pass(items * item)
            if repeat.count >= (4 if repeat.count % cells == 0 else 12) * cells:
                break
            items *= repeat.count
            inner += 1
            repeat = loops[inner] if inner < ndim else Loop(1, 0, 0)
        cdef bytearray storage = bytearray(items * sizeof(idx))
        cdef idx* cell = <idx*><char*>storage
        _list_offsets(cell, loops, inner, True)
        self.shuffle = plan_shuffle(cell, items, item, repeat, cost_to_beat)
        if self.shuffle is None:
            return 0
        self.cost = self.shuffle.cost
        self.leaf, self.ndim = SHUFFLE, max(ndim - inner, 2)
        self.src_offset = self.dst_offset = 0
        self.loops[0] = repeat
        for loop in range(1, self.ndim):
            self.loops[loop] = loops[inner + loop] if inner + loop < ndim else Loop(1, 0, 0)
        self.writes_whole_lines = self.shuffle.whole_vectors and _fills_lines(loops, ndim, item)
        for loop in range(1, self.ndim):
            self.writes_whole_lines &= self.loops[loop].dst % leaves.width == 0
        return 0

    cdef int _plan_planes(self, idx total_bytes) except -1:
        cdef idx unit = self.item & -self.item, parts = self.item // unit, size = unit
        cdef Loop steps[3][MAX_LOOPS]
        cdef idx strides[MAX_LOOPS]
        cdef int order[MAX_LOOPS]
        cdef int n = self.ndim, loop
        for loop in range(n):
            strides[loop] = self.loops[loop].src
            steps[2][loop] = Loop(self.loops[loop].count, size, self.loops[loop].dst)
            size *= self.loops[loop].count
        cdef idx plane = round_up(size, LINE) + 5 * LINE  # so that no two share cache sets
        if plane * parts > PLANES_BYTES:
            return 0
        sort_by_stride(order, strides, n)
        size = unit
        for loop in order[:n]:
            steps[0][loop] = Loop(self.loops[loop].count, strides[loop], size)
            steps[1][loop] = Loop(self.loops[loop].count, size, steps[2][loop].src)
            size *= self.loops[loop].count
        steps[0][n], steps[1][n] = Loop(parts, unit, plane), Loop(parts, plane, plane)
        steps[2][n] = Loop(parts, plane, unit)
        movers = [plan_mover(steps[loop], n + 1, unit, total_bytes, False) for loop in range(3)]
        cdef double cost = sum([(<Mover>mover).cost for mover in movers])
        if cost < self.cost:
            self.split, self.turn, self.merge = movers
            self.leaf, self.cost, self.scratch = PLANES, cost, 2 * plane * parts
            self.writes_whole_lines = self.merge.writes_whole_lines
            self.nbytes += self.split.nbytes + self.turn.nbytes + self.merge.nbytes
        return 0

    cdef void _run_planes(
        self, char* dst, const char* src, const Hints* hints, char* planes
    ) noexcept nogil:
        cdef char* turned = planes + self.scratch // 2
        self.split.run(planes, src, Hints(False, hints.src_ahead, 0), NULL)
        self.turn.run(turned, planes, Hints(False, 0, 0), NULL)
        self.merge.run(dst, turned, Hints(hints.stream, 0, hints.dst_ahead), NULL)

    cdef void run(self, char* dst, const char* src, Hints hints, char* scratch) noexcept nogil:
        cdef Walk walk
        if self.leaf != ITEMS or self.item < STREAMED_ROW:
            hints.stream &= self.writes_whole_lines and <idx>dst % LINE == 0
        dst, src = dst + self.dst_offset, src + self.src_offset
        if self.leaf == ITEMS:
            _run_leaf(leaves.move, dst, src, self.item, self.loops, self.ndim, &hints)
        elif self.leaf == PLANES:
            self._run_planes(dst, src, &hints, scratch)
        elif self.leaf == SHUFFLE:
            self.shuffle.run(dst, src, self.loops, self.ndim, ZEROS, &hints)
        else:
            start_walk(&walk, self.loops + 1, self.ndim - 1, 2)
            while True:
                leaves.transpose(
                    dst + walk.offset[1], src + walk.offset[0], &self.tile, self.loops, &hints
                )
                if not step_walk(&walk, 2):
                    break

    def __dealloc__(self):
        PyMem_Free(self.loops)

    def __repr__(self):
        if self.leaf == PLANES:
            return f"<planes {self.split}, {self.turn}, {self.merge}>"
        loops = [tuple(self.loops[loop].values()) for loop in range(self.ndim)]
        leaf = "items"
        if self.leaf == TILE:
            leaf = f"tile {self.tile.rows}x{self.tile.columns} of form {self.tile.form}"
        elif self.leaf == SHUFFLE:
            leaf = f"shuffle of {self.shuffle.cells} cells in {self.shuffle.program.count} steps"
        lines = ", whole lines" if self.writes_whole_lines else ""
        return f"<{leaf}, {self.item} bytes each, loops {loops}{lines}>"


cdef bint _fills_lines(const Loop* loops, int ndim, idx item) noexcept nogil:
    """Tell whether the target's contiguous runs are whole cache lines."""
    cdef idx run = item
    cdef int loop
    for loop in range(ndim):
        if loops[loop].dst == run:
            run *= loops[loop].count
        elif loops[loop].dst % LINE:
            return False
    return run % LINE == 0


cdef Mover plan_mover(
    const Loop* loops, int ndim, idx item, idx total_bytes, bint in_planes=True, idx lanes_bytes=0
):
    """Plan a block's copy; `total_bytes`, over all blocks, says how much planning it repays.

    The mover may write zeros to the `lanes_bytes` that follow the first loop in the target.
    """
    cdef Mover mover = Mover.__new__(Mover)
    cdef Loop ordered[MAX_LOOPS]
    cdef idx strides[MAX_LOOPS]
    cdef int order[MAX_LOOPS]
    cdef int loop
    for loop in range(ndim):
        strides[loop] = loops[loop].dst
    sort_by_stride(order, strides, ndim)
    for loop in range(ndim):
        ordered[loop] = loops[order[loop]]
    ndim = fuse_loops(ordered, ordered, ndim, &item)
    if not ndim or ordered[0].count != loops[0].count or ordered[0].dst != loops[0].dst:
        lanes_bytes = 0
    cdef size_t size = max(ndim, 3) * sizeof(Loop)
    mover.loops = <Loop*>PyMem_Malloc(size)
    if not mover.loops:
        raise MemoryError("no memory for a plan")
    memcpy(mover.loops, ordered, size)
    mover.leaf, mover.ndim, mover.item = ITEMS, ndim, item
    mover.writes_whole_lines = _fills_lines(mover.loops, ndim, item)
    mover.cost = _items_cost(item, mover.loops) if ndim else 0
    if ndim and total_bytes >= PLANNED_BYTES:
        mover._plan_shuffle(ordered, ndim, mover._plan_tile(mover.cost, lanes_bytes))
    if (
        mover.leaf == ITEMS
        and in_planes
        and item in (3, 5, 6, 7)
        and ndim > 1
        and total_bytes >= 16 * PLANNED_BYTES
    ):
        mover._plan_planes(total_bytes)
    if mover.leaf == ITEMS:
        mover.writes_whole_lines &= item % LINE == 0 or (
            item % 16 == 0 and mover.loops[0].dst == item
        )
    mover.nbytes += MOVER_BYTES + size + len(mover.tile_rows or b"")
    if mover.shuffle is not None:
        mover.nbytes += len(mover.shuffle.storage)
    return mover
