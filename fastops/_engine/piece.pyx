"""A pipeline is a choice of stages; a piece is a nest of loops that goes through one.

Fitting a piece merges its loops, cuts them into blocks, decides which arrays are staged through
scratch, and lays that scratch out. A piece with fixed lengths is fitted once, and gets planned
movers. One with free lengths is copied and fitted on each call, which takes little time.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcpy

from fastops._engine.blocks cimport (
    EXTRA, INDICES, OFFSETS, POSITIONS, SCALE, SHIFT, SOURCE, TARGET, footprint, largest_extent,
    product, strides_of,
)
from fastops._engine.loops cimport merge_table, sort_by_stride
from fastops._engine.relay cimport Relay, pays_to_relay
from fastops._engine.stages cimport COMPUTE_BYTES, MOST_EFFORT, Fitting
from fastops._engine.strided cimport BlockMover, plan_block_mover, run_of, size_strided_blocks
from fastops._runtime.sizes cimport LINE, round_up
from fastops._simd.table cimport MAX_LOOPS
from fastops._simd.vector cimport size_of

TRACKS = {
    "target": TARGET, "source": SOURCE, "scale": SCALE, "shift": SHIFT, "fill": FILL,
    "indices": INDICES, "offsets": OFFSETS, "positions": POSITIONS, "extra": EXTRA,
}

cdef enum:
    ROW_ITEMS = 64  # for shorter rows, a pass through scratch costs less than the calls
    WORTH_REPLANNING = 1 << 21  # effort that repays trying a second order of the loops
    PINNED = 1 << 30  # more than any number of lanes


@cython.final
cdef class Pipeline:
    def __init__(
        self, idx target_item, idx source_item, *, Reader reader=None, Converter converter=None,
        Summer combiner=None, Writer writer=None, extra_items=(),
    ):
        """Give the bytes of an item of the target, of the source, and of each extra track."""
        cdef int track
        self.reader, self.converter, self.combiner, self.writer = (
            reader, converter, combiner, writer
        )
        self.access = writer if reader is None else reader
        self.tracks = EXTRA + len(extra_items)
        self.storage = bytearray(self.tracks * (sizeof(idx) + sizeof(int)))
        self.item = <idx*><char*>self.storage
        self.strided = <int*>(self.item + self.tracks)
        self.item[TARGET] = self.item[FILL] = self.written_item = target_item
        self.item[SOURCE] = self.read_item = source_item
        self.widest_item = max(target_item, source_item)
        for track in range(EXTRA, self.tracks):
            self.item[track] = extra_items[track - EXTRA]
            self.widest_item = max(self.widest_item, self.item[track])
        strided = [TARGET] if writer is None else []
        if combiner is not None:
            strided += range(EXTRA, self.tracks)
        elif reader is None:
            strided.append(SOURCE)
        if converter is not None:
            self.read_item = size_of(converter.source.scalar_type)
            self.written_item = size_of(converter.target.scalar_type)
            self.widest_item = max(self.widest_item, self.read_item, self.written_item)
            if converter.scales:
                self.item[SCALE] = self.item[SHIFT] = size_of(converter.compute_type)
                self.widest_item = max(self.widest_item, self.item[SCALE])
                strided += [SCALE, SHIFT]
        for track in strided:
            self.strided[self.strided_count] = track
            self.strided_count += 1

    def __repr__(self):
        stages = [self.reader, self.converter, self.combiner, self.writer]
        return " -> ".join([repr(stage) for stage in stages if stage is not None]) or "copy"


@cython.final
@cython.no_gc
cdef class Piece:
    def __init__(self, Pipeline pipeline, counts, dict strides, dict offsets=None, valid=None):
        """The loops come outermost first. A track that is not named stays still, at 0.

        `valid` gives, for each loop, the number of steps that are not padding lanes.
        """
        cdef int ndim = len(counts), loop, track
        self._allocate(pipeline, ndim, 0)
        for loop in range(ndim):
            self.grid.count[ndim - 1 - loop] = counts[loop]
            if valid is not None and valid[loop] != counts[loop]:
                self.grid.valid[ndim - 1 - loop], self.grid.has_lanes = valid[loop], True
        for track, steps in strides.items():
            assert 0 <= track < self.grid.tracks
            for loop in range(ndim):
                strides_of(&self.grid, track)[ndim - 1 - loop] = steps[loop]
        if offsets is not None:
            for track, offset in offsets.items():
                self.grid.origin[track] = offset

    def __dealloc__(self):
        PyMem_Free(self.grid.count)

    def __repr__(self):
        cdef Grid* grid = &self.grid
        if not grid.blocks:
            return f"{self.pipeline}, fitted on each call"
        loops = [(grid.count[loop], grid.extent[loop]) for loop in range(grid.ndim)]
        names = {track: name for name, track in TRACKS.items()}
        movers = [
            f"; {names.get(track, 'addend')} by {<object>grid.movers[track]}"
            for track in range(grid.tracks) if grid.movers[track]
        ]
        order = ", which follows the source" * self.follows_source
        return f"{self.pipeline}: {grid.blocks} blocks of {loops}{order}{''.join(movers)}"

    cdef int _allocate(self, Pipeline pipeline, int ndim, int lengths) except -1:
        cdef Grid* grid = &self.grid
        cdef int tracks = pipeline.tracks
        self.pipeline, self.words = pipeline, (tracks + 5) * ndim + 3 * tracks
        grid.count = <idx*>PyMem_Calloc(self.words + lengths, sizeof(idx))
        if not grid.count:
            raise MemoryError("no memory for a plan")
        self.lengths = grid.count + self.words
        grid.ndim, grid.capacity, grid.tracks, grid.item = ndim, ndim, tracks, pipeline.item
        grid.valid, grid.extent = grid.count + ndim, strides_of(grid, tracks)
        grid.last_extent, grid.cut_loops = grid.extent + ndim, grid.extent + 2 * ndim
        grid.origin = grid.extent + 3 * ndim
        grid.staged, grid.movers = grid.origin + tracks, <void**>(grid.origin + 2 * tracks)
        return 0

    cdef Piece copy(self, int lengths):
        """Copy a piece that has not been fitted, with room for so many `lengths`."""
        cdef Piece piece = Piece.__new__(Piece)
        piece._allocate(self.pipeline, self.grid.ndim, lengths)
        memcpy(piece.grid.count, self.grid.count, self.words * sizeof(idx))
        piece.grid.has_lanes, piece.grid.launch_items = self.grid.has_lanes, self.grid.launch_items
        return piece

    cdef void _simplify(self, int leader) noexcept:
        """Sort the loops as one array lies, if the stages allow that, and merge them."""
        cdef Grid* grid = &self.grid
        cdef idx column[MAX_LOOPS]
        cdef int order[MAX_LOOPS]
        cdef idx* strides
        cdef int loop, track
        # A loop with padding lanes must not merge, and with this in its column it cannot.
        for loop in range(grid.ndim if grid.has_lanes else 0):
            grid.valid[loop] += PINNED if grid.valid[loop] else 0
        grid.ndim = merge_table(
            grid.count, grid.count, grid.ndim, 1 + grid.tracks, 1, grid.capacity
        )
        if self.pipeline.access is None:  # Then run forwards through the target.
            for loop in range(grid.ndim):
                if strides_of(grid, TARGET)[loop] < 0 and not grid.valid[loop]:
                    for track in range(grid.tracks):
                        strides = strides_of(grid, track)
                        grid.origin[track] += (grid.count[loop] - 1) * strides[loop]
                        strides[loop] = -strides[loop]
        if grid.ndim > 1 and (self.pipeline.access is None or not self.pipeline.access.keeps_order):
            for loop in range(grid.ndim):
                column[loop] = strides_of(grid, leader)[loop] or <idx>MOST_EFFORT
            sort_by_stride(order, column, grid.ndim)
            for track in range(-2, grid.tracks):  # with the counts and the valid steps
                strides = strides_of(grid, track)
                memcpy(column, strides, grid.ndim * sizeof(idx))
                for loop in range(grid.ndim):
                    strides[loop] = column[order[loop]]
            grid.ndim = merge_table(
                grid.count, grid.count, grid.ndim, 1 + grid.tracks, 1, grid.capacity
            )
        for loop in range(grid.ndim):
            grid.valid[loop] &= PINNED - 1
            grid.extent[loop] = 1
        grid.grain = 1

    cdef void _choose_staging(self) noexcept:
        """Arithmetic needs rows that are contiguous in every array. Stage those that have none."""
        cdef Grid* grid = &self.grid
        cdef idx row = product(grid.extent, grid.ndim), run
        cdef int track
        for track in self.pipeline.strided[:self.pipeline.strided_count]:
            run = run_of(grid, track, grid.item[track])
            if track == SCALE or track == SHIFT:  # One factor may serve a whole row.
                run = max(run, run_of(grid, track, 0))
            elif track == SOURCE and run == 1 and grid.ndim and self.pipeline.converter is not None:
                if self.pipeline.converter.reads_rows(strides_of(grid, track)[0], grid.extent[0]):
                    run = run_of(grid, track, strides_of(grid, track)[0])
            grid.staged[track] = run
            row = min(row, run) if run >= ROW_ITEMS else row
        for track in self.pipeline.strided[:self.pipeline.strided_count]:
            grid.staged[track] = grid.staged[track] < row or (
                grid.has_lanes and (track == SOURCE or track >= EXTRA)
            )

    cdef int _plan_movers(self) except -1:
        """Plan the copies to and from scratch, or the one copy that a plain move is."""
        cdef Grid* grid = &self.grid
        cdef Pipeline pipeline = self.pipeline
        cdef const idx* strides
        cdef BlockMover mover
        cdef int track
        self.movers = []
        for track in pipeline.strided[:pipeline.strided_count]:
            strides = strides_of(grid, track)
            if grid.staged[track] and track == TARGET:
                mover = plan_block_mover(grid, strides, NULL, grid.item[track], False)
            elif grid.staged[track]:
                mover = plan_block_mover(grid, NULL, strides, grid.item[track], True)
            elif track == TARGET and _only_copies(pipeline):
                mover = plan_block_mover(
                    grid, strides, strides_of(grid, SOURCE), grid.item[track], True
                )
            else:
                continue
            self.movers.append(mover)
            grid.movers[track] = <void*>mover
            if track != SCALE and track != SHIFT:  # Those are seldom fetched twice.
                self.effort = <idx>min(<double>self.effort + mover.effort, MOST_EFFORT)
            self.scratch = max(self.scratch, mover.scratch)
            self.nbytes += mover.nbytes
        return 0

    cdef void _lay_out_scratch(self, idx stage_scratch) noexcept:
        cdef Grid* grid = &self.grid
        cdef idx items = 1
        cdef bint addends_staged = False, converts = self.pipeline.converter is not None
        cdef int loop, track
        for loop in range(grid.ndim):
            items *= largest_extent(grid, loop)
        cdef idx item = self.pipeline.widest_item
        if self.pipeline.combiner is not None:
            item = max(item, size_of(self.pipeline.combiner.compute_type))
        # The extra line keeps equal offsets of two buffers in different cache sets.
        self.buffer_bytes = round_up(items * item, LINE) + LINE
        for track in range(FILL):
            self.buffer_at[track] = self.stage_at
            if (
                grid.staged[track]
                or (converts and track == SOURCE and self.pipeline.reader is not None)
                or (converts and track == TARGET and self.pipeline.writer is not None)
            ):
                self.stage_at += self.buffer_bytes
        if self.pipeline.combiner is not None:  # Its buffers begin where the SOURCE's would.
            for track in range(EXTRA, grid.tracks):
                addends_staged |= grid.staged[track]
            self.stage_at += self.buffer_bytes * self.pipeline.combiner.buffers(addends_staged)
        if converts:
            stage_scratch = max(stage_scratch, self.pipeline.converter.scratch_for(items))
        self.scratch = self.stage_at + max(self.scratch, stage_scratch)

    cdef int fit(self, bint may_plan, int leader=TARGET) except -1:
        cdef Grid* grid = &self.grid
        cdef Pipeline pipeline = self.pipeline
        cdef bint computes = pipeline.converter is not None or pipeline.combiner is not None
        cdef idx sources = 1 if pipeline.combiner is None else pipeline.combiner.count
        cdef Fitting fitting = Fitting(0, may_plan, 0, 0, 0, False, 0)
        self._simplify(leader)
        if pipeline.access is None:
            size_strided_blocks(
                grid, pipeline.strided, 2 if pipeline.combiner is None else pipeline.strided_count,
                pipeline.widest_item, sources if computes else 0,
            )
            fitting.traffic = (
                footprint(grid, TARGET) + sources * footprint(grid, pipeline.strided[1])
            )
        else:
            fitting.budget = COMPUTE_BYTES // pipeline.widest_item if computes else 0
            pipeline.access.fit(grid, &fitting)
        self.traffic, self.effort = fitting.traffic, fitting.effort
        if computes:
            self._choose_staging()
            self.effort = <idx>min(
                self.effort
                + <double>product(grid.count, grid.ndim) * (sources + 1) * pipeline.widest_item,
                MOST_EFFORT,
            )
        if fitting.wants_scratch:
            grid.staged[pipeline.strided[0]] = True
        if may_plan:
            self._plan_movers()
            self.nbytes += fitting.nbytes + self.words * sizeof(idx)
        self._lay_out_scratch(fitting.scratch)
        return 0

    cdef Piece _relayed(self):
        cdef Piece piece = Piece.__new__(Piece)
        cdef Grid* grid = &self.grid
        cdef int track
        cdef idx item = grid.item[TARGET]
        piece._allocate(Pipeline(item, item, reader=Relay()), grid.ndim, 0)
        for track in range(-2, grid.tracks):  # with the counts and the valid steps
            memcpy(strides_of(&piece.grid, track), strides_of(grid, track), grid.ndim * sizeof(idx))
        memcpy(piece.grid.origin, grid.origin, grid.tracks * sizeof(idx))
        piece.grid.has_lanes = grid.has_lanes
        piece.fit(True)
        return piece

    cdef Piece planned(self, double launch_items, bint is_new):
        """Fit a piece for good, and return it or a better version. A new target is aligned."""
        cdef Pipeline pipeline = self.pipeline
        cdef Piece other = None
        self.grid.launch_items = launch_items
        if (
            pipeline.converter is not None and pipeline.access is None
            and pipeline.read_item > pipeline.written_item and not self.grid.has_lanes
        ):  # It may be cheaper to convert first, and rearrange the smaller items afterwards.
            other = self.copy(0)
        self.fit(True)
        if _only_copies(pipeline) and pays_to_relay(&self.grid, is_new):
            return self._relayed()
        if other is None or self.effort <= WORTH_REPLANNING:
            return self
        other.fit(True, SOURCE)
        other.follows_source = True
        return other if other.effort < self.effort else self


cdef inline bint _only_copies(Pipeline pipeline) noexcept:
    return pipeline.access is None and pipeline.converter is None and pipeline.combiner is None
