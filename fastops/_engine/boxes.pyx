"""Reads boxes from a bordered array: one for a pad, one for each origin for patches.

Each loop of the grid is an axis of the box, except for the one that steps through the origins.
If the source lies across the target's rows, as a transposed view does, the loops follow the source:
a block is read into scratch, and a planned mover turns it.
"""

cimport cython

from fastops._engine.blocks cimport (
    EXTRA, INDICES, SOURCE, TARGET, Block, Grid, View, cut, dense_view, distance_to_next, grow,
    loop_along, offset_of, product, seek_block, enter_block, stride_in, strides_of,
)
from fastops._engine.border cimport (
    Box, BoxAxis, RowPattern, find_inside, plan_cell, plan_row_table, plan_rows, read_box,
    row_pattern,
)
from fastops._engine.bordered cimport BorderReader
from fastops._engine.mover cimport STREAMED_ROW
from fastops._engine.patches cimport WholePatch, copy_whole, plan_whole
from fastops._engine.stages cimport Fitting, Inside
from fastops._engine.strided cimport run_of
from fastops._runtime.sizes cimport LINE, idx, magnitude
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop, stream_bytes

cdef enum:
    BLOCK_BYTES = 65536  # spreads the cost of walking the regions; the borders find it in L2
    STAGED_BYTES = 8192  # rows too short to stream go through scratch; small, so phases overlap
    TURNED_BYTES = 16384  # of a block that a mover turns: with its source and target it fits L1
    NEAR_STRIDE = 16  # bytes up to which a table gathers a row from the source
    CELL_REPEATS = 16  # fewer do not repay a table
    CELLS_AHEAD = 8  # passes of a table by which it prefetches

cdef double STAGED_FROM = 1.5  # times the size from which streaming pays if it needs no extra pass


cdef bint crosses_rows(const Loop* loops, int ndim) noexcept nogil:
    """Tell whether the target's rows take far steps in the source, which has nearer ones."""
    cdef idx nearest = 0
    cdef int along_rows = -1, k
    for k in range(ndim):
        if loops[k].count == 1:
            continue
        if along_rows < 0 or magnitude(loops[k].dst) < magnitude(loops[along_rows].dst):
            along_rows = k
        if loops[k].src and not 0 < nearest < magnitude(loops[k].src):
            nearest = magnitude(loops[k].src)
    return 0 < nearest <= NEAR_STRIDE < magnitude(loops[along_rows].src)


cdef bint _follows_source(const Grid* grid) noexcept nogil:
    cdef const idx* target = strides_of(grid, TARGET)
    cdef int loop
    for loop in range(1, grid.ndim):
        if magnitude(target[loop]) < magnitude(target[0]):
            return True
    return False


cdef idx _target_run(const Grid* grid) noexcept nogil:
    return run_of(grid, TARGET, grid.item[TARGET]) * grid.item[TARGET]


cdef void size_box_blocks(Grid* grid, const idx* source, bint streams, Fitting* fitting) noexcept:
    """Fit a grid of boxes. Unless the pipeline `streams` by itself, a large one is staged."""
    cdef const idx* target = strides_of(grid, TARGET)
    cdef idx item = grid.item[SOURCE], total = product(grid.count, grid.ndim)
    cdef idx budget = fitting.budget or max(1, BLOCK_BYTES // item)
    cdef bint turns = _follows_source(grid)
    cdef int loop
    fitting.traffic = <idx>min(<double>total * (item + grid.item[TARGET]), 1e18)
    fitting.effort = fitting.traffic
    fitting.wants_scratch = turns or (fitting.traffic > STAGED_FROM * stream_bytes and not streams)
    if turns:
        budget = min(budget, max(1, TURNED_BYTES // max(item, grid.item[TARGET])))
    elif fitting.wants_scratch and not fitting.budget:
        budget = max(1, STAGED_BYTES // item)
    for loop in range(grid.ndim):
        grid.extent[loop] = grid.count[loop] if total <= budget else 1
    if total > budget:
        grid.grain = max(1, LINE // item)
        grow(grid, target, max(1, 2 * LINE // item), budget)
        grow(grid, source, max(1, (4 if turns else 1) * LINE // item), budget)
        grow(grid, target, budget, budget)
    cut(grid, True)
    if fitting.wants_scratch and not turns:
        fitting.wants_scratch = _target_run(grid) >= min(
            <idx>STREAMED_ROW, product(grid.extent, grid.ndim) * grid.item[TARGET]
        )


def should_follow_source(counts, source_strides, target_strides, idx item):
    """Tell whether a `BoxReader` should get these loops in the source's order."""
    cdef Loop loops[MAX_LOOPS]
    cdef double size = item
    cdef int k
    for k in range(len(counts)):
        loops[k] = Loop(counts[k], source_strides[k], target_strides[k])
        size *= loops[k].count
    return size >= TABLE_WORTHY and crosses_rows(loops, len(counts))


@cython.final
cdef class BoxReader(BorderReader):
    cdef bint repeats_cell  # the table makes all but the outermost axis, several cells a pass

    def keep_order(self):
        self.keeps_order = True

    cdef void _describe(
        self, const Block* block, View result, Box* box, int* axis_of
    ) noexcept nogil:
        """Set a box's axes, but for the borders' origins; note each border's axis in `axis_of`."""
        cdef const Grid* grid = block.grid
        cdef BoxAxis* axis = box.axes
        cdef int loop, border
        for border in range(self.count):
            axis_of[border] = -1
        for loop in range(grid.ndim):
            if strides_of(grid, INDICES)[loop]:
                continue
            axis[0] = BoxAxis(
                block.extent[loop], strides_of(grid, SOURCE)[loop], 0, block.extent[loop],
                stride_in(result, loop),
            )
            border = self.border_along(grid, loop)
            if border >= 0:
                axis.length, axis.source_stride = (
                    self.borders[border].length, self.borders[border].stride
                )
                axis_of[border] = axis - box.axes
            axis += 1
        for border in range(self.count):
            if axis_of[border] < 0:  # The box is one item thick there, so there is no loop.
                axis[0] = BoxAxis(self.borders[border].length, self.borders[border].stride, 0, 1, 0)
                axis_of[border] = axis - box.axes
                axis += 1
        box.ndim = axis - box.axes

    cdef int _plan_table(self, Grid* grid, bint into_scratch, bint whole_cells) except -1:
        """Plan a table from the grid's first block: for its short rows, or for `whole_cells`."""
        cdef int axis_of[MAX_LOOPS]
        cdef int outer = grid.ndim - 1, uncut = 0, k
        cdef Block block
        cdef Box box
        block.grid = grid
        seek_block(&block, 0)
        enter_block(&block)
        box.mode, box.item = self.mode, grid.item[SOURCE]
        cdef View result = View(NULL, strides_of(grid, TARGET), 1)
        if into_scratch:
            result = dense_view(&block, NULL, box.item)
        self._describe(&block, result, &box, axis_of)
        for k in range(self.count):
            box.axes[axis_of[k]].origin = grid.origin[EXTRA + k]
        if whole_cells:
            self.cell = plan_cell(&box, outer, Loop(
                grid.count[outer], box.axes[outer].source_stride, box.axes[outer].target_stride
            ))
            self.repeats_cell = self.cell is not None
            self.cell_axes = outer if self.repeats_cell else 0
        else:
            while uncut < outer and grid.extent[uncut] == grid.count[uncut]:
                uncut += 1
            self.cell = plan_rows(&box, uncut, &self.cell_axes)
        return 0

    cdef bint _try_cells(self, Grid* grid, idx budget, bint into_scratch) except -1:
        """Use a table if the padded part is a small cell that repeats: 7x7 planes, RGB to RGBA."""
        cdef int outer = grid.ndim - 1, loop
        if (
            outer < 1 or grid.count[outer] < CELL_REPEATS or self.border_along(grid, outer) >= 0
            or product(grid.count, outer) > budget
        ):
            return False
        for loop in range(self.count):
            if loop_along(grid, EXTRA + loop) < 0:
                return False
        for loop in range(grid.ndim):
            grid.extent[loop] = grid.count[loop]
        cut(grid, False)
        self._plan_table(grid, into_scratch, True)
        if not self.repeats_cell:
            for loop in range(grid.ndim):
                grid.extent[loop] = 1
            return False
        cdef idx per_pass = self.cell.cells
        # Four passes or more, so that a remainder of less than one joins the block before it.
        grid.extent[outer] = (
            per_pass * max(4, budget // product(grid.count, outer) // per_pass // 4 * 4)
        )
        grid.extent[outer] = min(grid.extent[outer], grid.count[outer])
        cut(grid, True)
        return True

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef const idx* target = strides_of(grid, TARGET)
        cdef idx item = grid.item[SOURCE], total = product(grid.count, grid.ndim)
        cdef idx budget = fitting.budget or max(1, BLOCK_BYTES // item)
        cdef idx source[MAX_LOOPS]
        cdef bint has_origins = False
        cdef int loop, border
        for border in range(self.count):
            has_origins |= self.borders[border].column >= 0
        cdef bint plans = fitting.may_plan and not has_origins and total * item >= TABLE_WORTHY
        fitting.traffic = <idx>min(<double>total * (item + grid.item[TARGET]), 1e18)
        fitting.effort = fitting.traffic
        if plans and not self.keeps_order and self._try_cells(grid, budget, fitting.budget):
            fitting.nbytes = len(self.cell.storage)
            return 0

        for loop in range(grid.ndim):
            border = self.border_along(grid, loop)
            source[loop] = (
                self.borders[border].stride if border >= 0 else strides_of(grid, SOURCE)[loop]
            )
        # The rows of a large pad can only be streamed if they are long, or are first put together.
        loop = 1 if grid.ndim and self.border_along(grid, 0) >= 0 else 2
        cdef bint streams = has_origins or grid.ndim <= 1 or (
            not self.fills_late if fitting.budget
            else magnitude(target[min(loop, grid.ndim - 1)]) >= STREAMED_ROW
        )
        size_box_blocks(grid, source, streams, fitting)
        if plans:
            self._plan_table(grid, fitting.budget or fitting.wants_scratch, False)
            fitting.nbytes = 0 if self.cell is None else len(self.cell.storage)
        if fitting.may_plan and total * item >= TABLE_WORTHY and self.cell is None and grid.ndim:
            fitting.nbytes = self._plan_row_table(grid, source)
        return 0

    cdef idx _plan_row_table(self, const Grid* grid, const idx* source) except -1:
        """Plan a table if the source's rows have short strides; return its bytes."""
        cdef idx item = grid.item[SOURCE]
        cdef Loop outer = Loop(1, 0, 0)
        if grid.ndim > 1:
            outer = Loop(grid.extent[1], source[1], grid.extent[0] * item)
        cdef RowPattern pattern = row_pattern(item, Loop(grid.extent[0], source[0], item), outer)
        if not pattern.stride:
            return 0
        self.rows = plan_row_table(pattern)
        return 0 if self.rows.shuffle is None else len(self.rows.shuffle.storage)

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef const char* source = block.call.data[SOURCE] + offset_of(block, SOURCE)
        cdef int along_patches = loop_along(grid, INDICES), border
        cdef Hints hints = Hints(stream, distance_to_next(block, SOURCE), 0)
        cdef idx patches = 1, patch_step = 0, target_step = 0, inside = 0, patch
        cdef int axis_of[MAX_LOOPS]
        cdef Box box
        self.start_box(block, &box)
        self._describe(block, result, &box, axis_of)
        for border in range(self.count if block.call.prefetch else 0):
            hints.src_ahead += distance_to_next(block, EXTRA + border) * self.borders[border].stride
            inside += offset_of(block, EXTRA + border) * self.borders[border].stride
        if result.strides != block.dense:
            hints.dst_ahead = distance_to_next(block, TARGET)
        elif along_patches < 0 and block.call.prefetch:
            block.upcoming = <const char*>(<size_t>source + inside + hints.src_ahead)
            hints.src_ahead = 0 if grid.staged[TARGET] else hints.src_ahead
        if self.repeats_cell:
            self._aim_cells(block, &box, &hints)
        else:
            hints.stream &= not box.cell_axes
        if along_patches >= 0:
            patches, patch_step = (
                block.extent[along_patches], strides_of(grid, INDICES)[along_patches]
            )
            target_step = stride_in(result, along_patches)
        cdef WholePatch whole
        cdef bint has_whole = patches > 1 and plan_whole(&whole, &box, hints)
        for patch in range(patches):
            for border in range(self.count):
                box.axes[axis_of[border]].origin = self.coordinate(
                    block, border, patch * patch_step
                )
            if has_whole and copy_whole(result.data + patch * target_step, source, &box, &whole):
                continue
            read_box(result.data + patch * target_step, source, &box, hints)

    cdef bint lend(self, Block* block, Inside* inside) noexcept nogil:
        cdef int axis_of[MAX_LOOPS]
        cdef int border
        cdef Box box
        if self.cell is not None or loop_along(block.grid, INDICES) >= 0:
            return False
        box.mode = self.mode
        self._describe(block, dense_view(block, NULL, 0), &box, axis_of)
        for border in range(self.count):
            box.axes[axis_of[border]].origin = self.coordinate(block, border, 0)
        return find_inside(block.call.data[SOURCE] + offset_of(block, SOURCE), &box, inside)

    cdef void _aim_cells(self, const Block* block, Box* box, Hints* hints) noexcept nogil:
        """Cells are made in the order of memory, so they can prefetch nearby, and stream."""
        cdef const BoxAxis* outer = box.axes + box.cell_axes
        cdef idx ahead = CELLS_AHEAD * self.cell.cells if block.call.prefetch else 0
        hints.stream &= outer.target_stride == block.items // outer.extent * box.item
        hints.src_ahead = ahead * outer.source_stride
        hints.dst_ahead = 0 if hints.stream else ahead * outer.target_stride
