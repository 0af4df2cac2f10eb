"""Reads where the extreme along an axis is: argmax and argmin.

The grid's loops are the result's, in the source's order of memory. Long contiguous rows along the
axis are searched one by one. Otherwise a block's items each hold a contest, side by side in
vectors, and the slices along the axis enter it a few at a time. They are used where they lie if
they are contiguous, and else are first moved, and perhaps transposed and widened, into scratch.
"""

cimport cython

from fastops._engine.blocks cimport (
    SOURCE, TARGET, Block, Grid, View, count_variants, cut, dense_view, distance_to_next, footprint,
    largest_extent, offset_of, product, stride_in, strides_of, variant_extents, widen,
)
from fastops._engine.convert cimport Stored, as_stored, load_items
from fastops._engine.loops cimport Walk, merge_loops, start_walk, step_walk
from fastops._engine.mover cimport Mover, plan_mover
from fastops._engine.stages cimport Fitting, Reader
from fastops._engine.strided cimport BlockMover, move_block, plan_block_mover
from fastops._runtime.sizes cimport LINE, idx, magnitude, round_up
from fastops._simd.pooling cimport Contest
from fastops._simd.table cimport MAX_LOOPS, NEAREST, Hints, Loop, leaves
from fastops._simd.vector cimport size_of

cdef enum:
    SEARCHED_BYTES = 65536  # of the rows of one block
    SLICE_BYTES = 16384  # of each slice in a block: long runs read fastest, and L1 holds the state
    LEAST_SLICE = 256  # bytes: four vectors
    SLICES = 8  # that are read at once where they lie; the processor follows few more streams
    TILE_BYTES = 16384  # of the slices that are moved to scratch at once
    LEAST_BLOCKS = 8  # so that threads can share a result of few items


@cython.final
cdef class RowSearcher(Reader):
    cdef Contest contest

    def __init__(self, int scalar_type, bint least, idx length):
        self.contest.scalar_type, self.contest.least, self.keeps_order = scalar_type, least, True
        self.contest.row_bytes = length * size_of(scalar_type)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef int loop
        for loop in range(grid.ndim):
            if not widen(grid, loop, max(SEARCHED_BYTES // self.contest.row_bytes, 1), NULL, NULL):
                break
        cut(grid, True)
        fitting.traffic = product(grid.count, grid.ndim) * self.contest.row_bytes
        fitting.effort = 2 * fitting.traffic
        return 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const char* source = block.call.data[SOURCE] + offset_of(block, SOURCE)
        cdef Contest contest = self.contest
        cdef Loop loops[MAX_LOOPS]
        cdef Walk walk
        cdef int k
        for k in range(block.grid.ndim):
            loops[k] = Loop(
                block.extent[k], strides_of(block.grid, SOURCE)[k], stride_in(result, k)
            )
        start_walk(&walk, loops + 1, merge_loops(loops, loops, block.grid.ndim) - 1, 2)
        contest.rows, contest.row_stride = loops[0].count, loops[0].src
        while True:
            leaves.search_rows(
                result.data + walk.offset[1], source + walk.offset[0], &contest, loops[0].dst
            )
            if not step_walk(&walk, 2):
                break


@cython.final
cdef class ContestReader(Reader):
    cdef Stored source
    cdef int scalar_type
    cdef bint least
    cdef idx length
    cdef idx stride
    cdef idx slices  # that enter at once
    cdef bint staged
    cdef Mover stager  # for a usual block
    cdef Mover last_stager  # and for one at the end of the loop that is cut
    cdef BlockMover mover
    cdef idx state_bytes
    cdef idx tile_bytes

    def __init__(self, source, int scalar_type, bint least, idx length, idx stride):
        """Items compete as `scalar_type`, and the winners are signed integers as wide."""
        self.source, self.scalar_type, self.least = as_stored(source), scalar_type, least
        self.length, self.stride, self.keeps_order = length, stride, True

    cdef Mover _plan_stager(self, const Grid* grid, int variant):
        cdef idx item = size_of(self.source.scalar_type), size = item
        cdef idx extent[MAX_LOOPS]
        cdef Loop loops[MAX_LOOPS]
        cdef int k
        variant_extents(grid, variant, extent)
        for k in range(grid.ndim):
            loops[k] = Loop(extent[k], strides_of(grid, SOURCE)[k], size)
            size *= extent[k]
        loops[grid.ndim] = Loop(self.slices, self.stride, size)
        size *= self.length * (1 if variant else grid.blocks)
        return plan_mover(loops, grid.ndim + 1, item, size, False)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx item = size_of(self.scalar_type), total = product(grid.count, grid.ndim), items = 1
        cdef idx size = min(<idx>SLICE_BYTES, total * item // LEAST_BLOCKS)
        cdef int loop
        self.staged = (
            self.source.scalar_type != self.scalar_type or self.source.swapped or not grid.ndim
            or strides_of(grid, SOURCE)[0] != item or grid.count[0] * item < LINE
        )
        if self.staged:
            size = min(size, TILE_BYTES // min(self.length, <idx>SLICES))
        if grid.ndim and magnitude(self.stride) < magnitude(strides_of(grid, SOURCE)[0]):
            size = TILE_BYTES // self.length
        grid.grain = 4 * LINE // item
        for loop in range(grid.ndim if self.staged else 1):
            if not widen(grid, loop, max(size, <idx>LEAST_SLICE) // item, NULL, NULL):
                break
        cut(grid, True)
        for loop in range(grid.ndim):
            items *= largest_extent(grid, loop)
        self.state_bytes = round_up(items * item, LINE) + LINE
        self.slices = 2 * TILE_BYTES // (items * item)
        self.slices = min(self.length, max(self.slices, <idx>SLICES))
        self.mover = plan_block_mover(
            grid, NULL if fitting.budget else strides_of(grid, TARGET), NULL, item, False
        )
        fitting.nbytes = self.mover.nbytes
        if self.staged:
            self.stager = self._plan_stager(grid, 0)
            self.last_stager = self._plan_stager(grid, count_variants(grid) - 1)
            self.tile_bytes = self.slices * self.state_bytes
            fitting.nbytes += self.stager.nbytes + self.last_stager.nbytes
        fitting.scratch = 2 * self.state_bytes + 3 * self.tile_bytes
        fitting.traffic = footprint(grid, TARGET) + total * self.length * grid.item[SOURCE]
        fitting.effort = (2 + self.staged) * total * self.length * item
        return 0

    cdef const char* _stage(
        self, const Block* block, const char* slices, idx ahead
    ) noexcept nogil:
        cdef char* tile = block.scratch + 2 * self.state_bytes
        (<Mover>(<void*>self.last_stager if block.variant else <void*>self.stager)).run(
            tile, slices, Hints(False, ahead, 0), NULL
        )
        return load_items(
            tile + self.tile_bytes, tile + 2 * self.tile_bytes, tile, self.source, self.scalar_type,
            self.slices * block.items, NEAREST,
        )

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const char* source = block.call.data[SOURCE] + offset_of(block, SOURCE)
        cdef idx item = size_of(self.scalar_type), done = 0, ahead
        cdef Contest contest = Contest(
            self.scalar_type, self.least, block.scratch, block.scratch + self.state_bytes,
            block.items * item, 0, self.slices, block.items * item if self.staged else self.stride,
        )
        while done < self.length:
            if self.staged:  # The last tile overlaps the one before it.
                contest.first = min(done, self.length - self.slices)
                ahead = distance_to_next(block, SOURCE) - contest.first * self.stride
                if done + self.slices < self.length:
                    ahead = self.slices * self.stride
                leaves.hold_contest(
                    self._stage(
                        block, source + contest.first * self.stride, ahead * block.call.prefetch
                    ),
                    &contest,
                )
            else:
                contest.first, contest.rows = done, min(self.slices, self.length - done)
                leaves.hold_contest(source + done * self.stride, &contest)
            done += self.slices
        move_block(
            block, <void*>self.mover, result, dense_view(block, contest.winners, item), item, False,
            Hints(False, 0, 0),
        )
