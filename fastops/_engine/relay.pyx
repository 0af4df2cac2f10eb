"""Copies beyond the cache, where a mover cannot write whole lines of the target by itself.

An ordinary store first fetches its line, and holds up every store behind it. So a block is taken
in steps that fit L1: a mover rearranges each into scratch, and its rows are streamed out from
there. Where a row ends within a line, that end is kept until the step that continues it. The mover
prefetches the next step's source and the streaming the one after, so memory is never idle.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy

from fastops._engine.blocks cimport (
    SOURCE, TARGET, View, cut, grow, largest_extent, product, strides_of, widen,
)
from fastops._engine.loops cimport Walk, sort_by_stride, start_walk, step_walk
from fastops._engine.mover cimport clear_bytes, effort_of, plan_mover
from fastops._engine.stages cimport Fitting
from fastops._engine.strided cimport BlockMover
from fastops._runtime.sizes cimport LINE, ceil_div, magnitude, round_up
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop, RelayRows, leaves, stream_bytes

cdef enum:
    LEAST_ROW = 256  # bytes of contiguous target; also the item that streams well by itself
    FEW_STREAMS = 32  # rows of the source that a streaming mover can follow at full speed
    RUN_BYTES = 2 * LINE  # that a step takes of each array before anything else
    LEAST_STEP = 4096  # bytes that spread the cost of setting a step up
    MOST_STEP = 24576  # bytes that still fit L1, if that keeps rows whole
    KEPT_ROWS = 256  # of a block, so that it reads long runs of the source
    BLOCKS = 128  # that threads can share evenly,
    LEAST_BLOCK = 1 << 19  # unless they would have fewer bytes, and so too many ends of rows


cdef idx _row_bytes(const Grid* grid) noexcept:
    cdef idx run = grid.item[TARGET]
    cdef int loop
    for loop in range(grid.ndim):
        if strides_of(grid, TARGET)[loop] != run:
            break
        run *= grid.count[loop]
    return run


cdef bint pays_to_relay(const Grid* grid, bint is_aligned) noexcept:
    """Judge a plain copy that has its movers, into a target that `is_aligned` or may not be."""
    cdef idx item = grid.item[TARGET]
    if 2 * grid.launch_items * item <= stream_bytes or not item < LEAST_ROW <= _row_bytes(grid):
        return False
    cdef Mover mover = (<BlockMover>grid.movers[TARGET]).movers[0]
    cdef idx rows = mover.tile.rows  # 0 if it moves whole items
    return not (
        is_aligned and mover.writes_whole_lines and not grid.has_lanes and mover.shuffle is None
        and (not rows or LINE // item <= rows <= FEW_STREAMS)
    )


cdef inline void _begin(Cursor* place, const idx* start, int ndim) noexcept nogil:
    place.start = start
    memcpy(place.at, start, ndim * sizeof(idx))


@cython.final
cdef class Relay(Reader):
    def __repr__(self):
        return f"relayed by {self.mover}"

    cdef void _size_steps(self, Grid* grid) noexcept:
        cdef const idx* target = strides_of(grid, TARGET)
        cdef const idx* source = strides_of(grid, SOURCE)
        cdef idx item = grid.item[TARGET], most = MOST_STEP // item
        cdef bint inside_lanes = False
        cdef int loop
        for loop in range(grid.ndim - 1, -1, -1):
            inside_lanes |= grid.valid[loop] != 0
            grid.extent[loop] = grid.count[loop] if inside_lanes else 1
        grid.grain = max(16, LINE // min(<idx>LINE, item & -item))
        grow(grid, target, ceil_div(RUN_BYTES, item), PY_SSIZE_T_MAX)
        grow(grid, source, ceil_div(RUN_BYTES, item), most)
        if grid.count[0] * product(grid.extent + 1, grid.ndim - 1) <= most:
            grid.extent[0] = grid.count[0]
        grow(grid, source, most, LEAST_STEP // item)
        grow(grid, target, most, LEAST_STEP // item)

    cdef int _list_runs(self, const Grid* grid) except -1:
        cdef const idx* source = strides_of(grid, SOURCE)
        cdef Loop loops[MAX_LOOPS]
        cdef int order[MAX_LOOPS]
        cdef int ndim = 0, loop
        cdef idx lowest = 0, run = grid.item[SOURCE], count = 1, steps, k
        cdef Walk walk
        sort_by_stride(order, source, grid.ndim)
        for loop in order[:grid.ndim]:
            steps = grid.valid[loop] or grid.extent[loop]
            if magnitude(source[loop]) < run + LINE:
                run += (steps - 1) * magnitude(source[loop])
                lowest += (steps - 1) * min(source[loop], 0)
            else:
                loops[ndim], ndim, count = Loop(steps, source[loop], 0), ndim + 1, count * steps
        self.run_storage = bytearray(count * sizeof(idx))
        cdef idx* runs = <idx*><char*>self.run_storage
        start_walk(&walk, loops, ndim, 2)
        for k in range(count):
            runs[k] = lowest + walk.offset[0]
            step_walk(&walk, 2)
        self.handover.run, self.handover.end, self.handover.run_bytes = runs, runs + count, run
        return 0

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef const idx* target = strides_of(grid, TARGET)
        cdef const idx* source = strides_of(grid, SOURCE)
        cdef idx item = grid.item[TARGET], size = item, kept = LINE
        cdef idx total = product(grid.count, grid.ndim) * item
        cdef Loop loops[MAX_LOOPS]
        cdef int loop
        self._size_steps(grid)
        self._list_runs(grid)
        self.storage = bytearray(grid.ndim * sizeof(Leg))
        self.legs = <Leg*><char*>self.storage
        while (
            self.along + 1 < grid.ndim and grid.extent[self.along] == grid.count[self.along]
            and target[self.along + 1] == target[self.along] * grid.count[self.along]
        ):
            self.along += 1
        for loop in range(grid.ndim):
            self.legs[loop] = Leg(grid.extent[loop], size, 0)
            loops[loop] = Loop(grid.valid[loop] or grid.extent[loop], source[loop], size)
            size *= grid.extent[loop]
            if loop == self.along:  # A line for the kept end; an odd number spreads cache sets.
                size = (round_up(size, LINE) + LINE) | LINE
        self.mover = plan_mover(
            loops, grid.ndim, item, total, True, (grid.extent[0] - loops[0].count) * item
        )
        cdef idx rows = product(grid.extent + self.along + 1, grid.ndim - self.along - 1)
        cdef idx most = max(total // BLOCKS, <idx>LEAST_BLOCK) // item
        cdef idx budget = min(product(grid.extent, grid.ndim) * max(KEPT_ROWS // rows, 1), most)
        grow(grid, source, budget, budget)
        widen(grid, self.along, most, NULL, NULL)
        cut(grid, True)
        for loop in range(self.along + 1, grid.ndim):
            self.legs[loop].kept, kept = kept, kept * largest_extent(grid, loop)
        if self.along + 1 < grid.ndim:  # About where the rows of the next step lie.
            self.handover.dst_ahead = self.legs[self.along + 1].extent * target[self.along + 1]
        self.staged_at = round_up(self.mover.scratch, LINE) + LINE
        self.kept_at = self.staged_at + size
        fitting.traffic, fitting.effort = 2 * total, effort_of(self.mover, total)
        fitting.scratch = self.kept_at + kept
        fitting.nbytes = self.mover.nbytes + len(self.storage) + len(self.run_storage)
        return 0

    cdef bint _advance(self, const Block* block, Cursor* place) noexcept nogil:
        """Go across the rows, then along them, then to the next block; tell if it was not that."""
        cdef int k, loop
        for k in range(self.along + 1, block.grid.ndim + 1):
            loop = k if k < block.grid.ndim else self.along
            place.at[loop] += self.legs[loop].extent
            if place.at[loop] < place.start[loop] + block.extent[loop]:
                return True
            place.at[loop] = place.start[loop]
        _begin(place, block.following, block.grid.ndim)
        return False

    cdef const char* _source_of(self, const Block* block, const idx* place) noexcept nogil:
        """A step that would overhang the grid is pulled back, so one mover serves all."""
        cdef const Grid* grid = block.grid
        cdef const char* source = block.call.data[SOURCE] + grid.origin[SOURCE]
        cdef int loop
        for loop in range(self.along, grid.ndim):
            source += strides_of(grid, SOURCE)[loop] * min(
                place[loop], grid.count[loop] - self.legs[loop].extent
            )
        return source

    cdef void _hand_over(
        self, const Block* block, const idx* place, char* dst, Handover* handover
    ) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef char* staged = block.scratch + self.staged_at
        cdef char* kept = block.scratch + self.kept_at
        cdef RelayRows rows[MAX_LOOPS]
        cdef int ndim = 0, loop
        cdef idx left, steps
        cdef Leg leg
        cdef Walk walk
        rows[0] = RelayRows(1, 0, 0, 0)
        for loop in range(self.along, grid.ndim):
            leg, left = self.legs[loop], block.start[loop] + block.extent[loop] - place[loop]
            staged += max(place[loop] + leg.extent - grid.count[loop], 0) * leg.staged
            dst += (place[loop] - block.start[loop]) * strides_of(grid, TARGET)[loop]
            kept += (place[loop] - block.start[loop]) * leg.kept
            steps = min(leg.extent, left)
            if loop == self.along:
                handover.width, handover.goes_on = steps * leg.staged, steps < left
                handover.resumes = place[loop] > block.start[loop]
            elif steps > 1:
                rows[ndim] = RelayRows(steps, strides_of(grid, TARGET)[loop], leg.staged, leg.kept)
                ndim += 1
        start_walk(&walk, rows + 1, ndim - 1, 3)
        while True:
            leaves.relay(
                dst + walk.offset[0], staged + walk.offset[1], kept + walk.offset[2], rows, handover
            )
            if not step_walk(&walk, 3):
                break

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef char* staged = block.scratch + self.staged_at
        cdef const char* sources[3]  # of this step, and the next two
        cdef Handover handover
        cdef Cursor place, ahead
        cdef int k
        if grid.has_lanes:
            clear_bytes(staged, self.kept_at - self.staged_at, False)
        _begin(&place, block.start, grid.ndim)
        _begin(&ahead, block.start, grid.ndim)
        for k in range(1, 3):
            sources[k] = self._source_of(block, ahead.at)
            self._advance(block, &ahead)
        while True:
            sources[0], sources[1] = sources[1], sources[2]
            sources[2] = self._source_of(block, ahead.at)
            self._advance(block, &ahead)
            self.mover.run(
                staged, sources[0], Hints(False, sources[1] - sources[0], 0), block.scratch
            )
            handover = self.handover
            handover.source, handover.stream = <size_t>sources[2], stream
            self._hand_over(block, place.at, result.data, &handover)
            if not self._advance(block, &place):
                break
