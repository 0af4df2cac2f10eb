"""The overlap-add writer: takes weighted patches into a canvas of running means.

The canvas has a mean for each element, and a total weight for each position, that is, each
point of the windowed axes. All other axes are channels. The grid's loops are the axes of a batch,
and the EXTRA tracks are the coordinates within a patch, one for each column of the origins.

Each thread claims a band of positions, and takes in its part of every patch in order. It cuts
that part into strips, a few rows each. For a strip it updates the totals once, which gives one
factor a position (see leaves/blend.pxi), and then moves each channel's means by those factors.
Channels that follow the last windowed axis are interleaved with the positions. They count as
part of a row, and each factor is repeated to match.
"""

cimport cython

from fastops._engine.blocks cimport (
    EXTRA, FILL, INDICES, OFFSETS, SOURCE, TARGET, Block, Call, Grid, View, clip_block, cut,
    loop_along, offset_of, product, stride_in, strides_of, widen,
)
from fastops._engine.loops cimport Walk, merge_table, start_walk, step_walk
from fastops._engine.mover cimport move_loops
from fastops._engine.stages cimport COMPUTE_BYTES, Fitting, Writer
from fastops._engine.strided cimport run_of
from fastops._runtime.sizes cimport LINE, idx, round_up
from fastops._runtime.team cimport Demand, Span, share
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop, l2_bytes, leaves
from fastops._simd.vector cimport read_index, size_of

cdef enum:  # A blend has no fills or offsets, so its own operands take their places.
    WEIGHTS = FILL
    TOTALS = OFFSETS

OPERANDS = {"weights": WEIGHTS, "totals": TOTALS}

cdef enum:
    STRIP = 8192  # bytes of means; with their factors and values, they fit the first-level cache
    PREFETCHED_STRIP = 2048  # Memory serves the arrays sooner if they take shorter turns.
    LONG_BAND = 64  # positions; an axis this long gives every thread a band
    ARRAYS = 4  # in a `Stride`

cdef idx FARTHEST = <idx>1 << 60  # an origin that has passed its check is nearer

# A windowed axis, with the canvas's strides.
ctypedef struct Axis:
    idx length
    idx extent  # of a patch
    idx means
    idx totals

# A loop over positions, as a row of a table.
ctypedef struct Stride:
    idx count
    idx means
    idx totals
    idx values
    idx weights

# One position, in each array.
ctypedef struct Place:
    char* means
    char* totals
    const char* values
    const char* weights  # NULL if all are 1

# What all strips of a block have in common.
ctypedef struct Job:
    int scalar_type
    int reads  # the type of the values
    idx lanes  # interleaved items at each position
    idx repeats  # how many of those a strip holds
    idx positions  # the most in a strip
    bint prefetching
    bint commits  # no later block has other channels of these positions, so the totals may move
    char* factors
    char* repeated  # the factors, once for each lane
    char* spare  # for totals that must not move yet
    int channel_loops
    Loop channels[MAX_LOOPS]  # those that are not interleaved, from the values to the means

cdef Stride STILL = Stride(1, 0, 0, 0, 0)


cdef inline Place _moved(Place place, const Stride* loop, idx steps) noexcept nogil:
    place.means += steps * loop.means
    place.totals += steps * loop.totals
    place.values += steps * loop.values
    if place.weights:
        place.weights += steps * loop.weights
    return place


cdef inline void _weigh_strip(
    const Job* job, Place place, idx run, const Stride* rows, const Stride* ahead
) noexcept nogil:
    cdef Loop loop = Loop(rows.count, rows.totals, run * size_of(job.scalar_type))
    cdef Hints hints = Hints(False, ahead.weights, ahead.totals)
    if job.commits:
        loop.dst = rows.totals
    else:
        move_loops(job.spare, place.totals, loop.dst, &loop, 1, Hints(False, 0, 0))
        place.totals = job.spare
    loop.src = rows.weights
    leaves.weigh(place.totals, place.weights, job.factors, job.scalar_type, run, &loop, &hints)
    if job.lanes > 1:
        leaves.repeat(job.repeated, job.factors, job.scalar_type, run * rows.count, job.repeats)


cdef inline void _add_strip(
    const Job* job, Place place, idx run, const Stride* rows, const Stride* ahead
) noexcept nogil:
    """Add `rows` of `run` positions each. The strides of `ahead` lead to the next strip."""
    cdef Loop loop = Loop(rows.count, rows.values, rows.means)
    cdef Hints hints = Hints(False, ahead.values, ahead.means)
    cdef char* factors = job.repeated if job.lanes > 1 else job.factors
    cdef idx lane
    cdef Walk channel
    _weigh_strip(job, place, run, rows, ahead)
    start_walk(&channel, job.channels, job.channel_loops, 2)
    while True:
        lane = 0
        while lane < job.lanes:  # Only a strip of one position takes several turns.
            leaves.blend(
                place.means + channel.offset[1] + lane * size_of(job.scalar_type),
                place.values + channel.offset[0] + lane * size_of(job.reads), factors,
                job.scalar_type, job.reads, run * min(job.repeats, job.lanes - lane), &loop, &hints,
            )
            lane += job.repeats
        if not step_walk(&channel, 2):
            break


cdef inline void _add_plane(const Job* job, Place place, const Stride* box) noexcept nogil:
    """Cut the two innermost loops of a box into strips."""
    cdef idx run = min(box[0].count, job.positions), row = 0, at, steps
    cdef idx height = box[1].count if run * box[1].count <= job.positions else job.positions // run
    cdef Stride rows = box[1], ahead = STILL
    cdef const Stride* across
    while row < box[1].count:
        rows.count = min(height, box[1].count - row)
        if job.prefetching:  # After the last strip comes the first row of the next plane.
            steps, across = height, &STILL
            if row + height >= box[1].count:
                steps, across = -row, box + 2
            ahead = Stride(
                1, steps * rows.means + across.means, steps * rows.totals + across.totals,
                steps * rows.values + across.values, steps * rows.weights + across.weights,
            )
        at = 0
        while at < box[0].count:
            _add_strip(
                job, _moved(_moved(place, box + 1, row), box, at), min(run, box[0].count - at),
                &rows, &ahead,
            )
            at += run
        row += height


cdef inline void _add_box(const Job* job, Place place, Stride* box, int ndim) noexcept nogil:
    """Add a box of positions. Its table has a spare row before it, and three after it."""
    cdef idx size = size_of(job.scalar_type)
    cdef Stride offsets
    cdef Walk plane
    ndim = merge_table(<idx*>box, <idx*>box, ndim, ARRAYS, 1 + ARRAYS, 1)
    box[ndim] = box[ndim + 1] = box[ndim + 2] = STILL
    if (
        box.means != job.lanes * size or box.values != job.lanes * size_of(job.reads)
        or box.totals != size or (place.weights and box.weights != size)
    ):  # The leaves need contiguous rows, so each row is one position.
        box, ndim = box - 1, ndim + 1
        box[0] = STILL
    start_walk(&plane, box + 2, ndim - 2, ARRAYS)
    while True:
        offsets = Stride(1, plane.offset[0], plane.offset[1], plane.offset[2], plane.offset[3])
        _add_plane(job, _moved(place, &offsets, 1), box)
        if not step_walk(&plane, ARRAYS):
            break


cdef inline idx _read_origin(const char* origins, int column) noexcept nogil:
    """Another thread may have changed the origin since its check."""
    cdef idx origin = read_index(origins + column * sizeof(idx), sizeof(idx))
    return min(max(origin, -FARTHEST), FARTHEST)


cdef inline Span _own_band(const Block* block) noexcept nogil:
    cdef const Call* call = block.call
    cdef Span span = share(call.band_end - call.band_begin, block.part, block.parts)
    return Span(call.band_begin + span.begin, call.band_begin + span.end)


cdef inline bint _is_channel(const Grid* grid, int loop) noexcept nogil:
    return not strides_of(grid, TOTALS)[loop] and not strides_of(grid, INDICES)[loop]


cdef inline idx _buffer_bytes(const Grid* grid) noexcept nogil:
    cdef idx items = min(product(grid.count, grid.ndim), <idx>STRIP // grid.item[TARGET])
    return round_up(items * grid.item[TARGET], LINE) + LINE  # `repeat` overshoots


@cython.final
cdef class OverlapWriter(Writer):
    """The TARGET holds the means. The totals and the weights are contiguous, and of its type."""

    cdef bytearray storage
    cdef Axis* axes
    cdef int columns
    cdef int scalar_type
    cdef int reads
    cdef bint weighted
    cdef idx canvas_bytes

    def __init__(self, axes, int scalar_type, int reads, bint weighted, idx canvas_bytes):
        """`axes` has the fields of an `Axis` for each column. `reads` is the type of the values."""
        cdef int column
        self.columns, self.storage = len(axes), bytearray(len(axes) * sizeof(Axis))
        self.axes = <Axis*><char*>self.storage
        for column, (length, extent, means, totals) in enumerate(axes):
            self.axes[column] = Axis(length, extent, means, totals)
        self.scalar_type, self.reads, self.weighted = scalar_type, reads, weighted
        self.canvas_bytes, self.keeps_order, self.claims = canvas_bytes, True, True

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        """Values that the leaves can read where they lie are all one block."""
        cdef idx total = product(grid.count, grid.ndim), positions = total, row = 1
        cdef idx budget = fitting.budget or COMPUTE_BYTES // grid.item[TARGET]
        cdef int row_loops = 0, loop
        cdef bint whole = True
        for loop in range(grid.ndim):
            grid.extent[loop] = grid.count[loop]
            positions //= grid.count[loop] if _is_channel(grid, loop) else 1
            if row_loops == loop and strides_of(grid, TARGET)[loop] == row * grid.item[TARGET]:
                if not loop or _is_channel(grid, loop - 1):
                    row, row_loops = row * grid.count[loop], loop + 1
        fitting.wants_scratch = not fitting.budget and run_of(grid, SOURCE, grid.item[SOURCE]) < row
        if fitting.budget or fitting.wants_scratch:
            for loop in range(grid.ndim):
                grid.extent[loop] = 1
            # Rows first, and then the channels, which share their factors. Patches must go in one
            # after the other, so a block has several only if it has the whole of each.
            for loop in range(grid.ndim):
                if whole and (loop < row_loops or _is_channel(grid, loop)):
                    whole = widen(grid, loop, budget, NULL, NULL)
            for loop in range(grid.ndim):
                whole = whole and widen(grid, loop, budget, NULL, NULL)
        cut(grid, False)
        fitting.traffic = <idx>min(3.0 * grid.item[TARGET] * (<double>total + positions), 1e18)
        fitting.effort, fitting.scratch = fitting.traffic, 3 * _buffer_bytes(grid)
        return 0

    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept:
        """Divide the outermost axis of which the batch covers enough, else the most covered."""
        cdef idx low, high, patch, origin
        cdef int column
        for column in range(self.columns):
            low, high = FARTHEST, -FARTHEST
            for patch in range(call.index_count // self.columns):
                origin = _read_origin(
                    call.data[INDICES] + patch * self.columns * sizeof(idx), column
                )
                low, high = min(low, origin), max(high, origin + self.axes[column].extent)
            low, high = max(low, 0), min(high, self.axes[column].length)
            if high - low > call.band_end - call.band_begin:
                call.band_column, call.band_begin, call.band_end = column, low, high
            if high - low >= LONG_BAND:
                break
        demand.units, demand.costly_parts = max(call.band_end - call.band_begin, 1), True

    cdef bint claim(self, Block* block) noexcept nogil:
        """Clip a block of one patch, so that only this thread's part is staged and converted."""
        cdef int patches = loop_along(block.grid, INDICES), column = block.call.band_column
        cdef int loop = loop_along(block.grid, EXTRA + column)
        if loop < 0 or (patches >= 0 and block.extent[patches] > 1):
            return True
        cdef idx origin = _read_origin(block.call.data[INDICES] + offset_of(block, INDICES), column)
        cdef Span band = _own_band(block)
        return clip_block(block, loop, band.begin - origin, band.end - origin)

    cdef void _start_job(self, Job* job, const Block* block, View values) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef idx size = size_of(self.scalar_type), buffer = _buffer_bytes(grid)
        cdef Loop channel
        cdef int loop
        job.scalar_type, job.reads = self.scalar_type, self.reads
        job.lanes, job.channel_loops, job.commits = 1, 0, True
        for loop in range(grid.ndim):
            if not _is_channel(grid, loop):
                continue
            job.commits &= block.start[loop] + block.extent[loop] == grid.count[loop]
            channel = Loop(
                block.extent[loop], stride_in(values, loop), strides_of(grid, TARGET)[loop]
            )
            if channel.dst == job.lanes * size and channel.src == job.lanes * size_of(self.reads):
                job.lanes *= channel.count
            else:
                job.channels[job.channel_loops] = channel
                job.channel_loops += 1
        job.prefetching = self.canvas_bytes > 4 * l2_bytes
        cdef idx room = (PREFETCHED_STRIP if job.prefetching else STRIP) // size
        job.repeats = min(job.lanes, room)
        job.positions = room // job.repeats
        job.factors, job.repeated = block.scratch, block.scratch + buffer
        job.spare = block.scratch + 2 * buffer

    cdef void write(self, Block* block, View values) noexcept nogil:
        cdef const Grid* grid = block.grid
        cdef char** data = block.call.data
        cdef const char* origins = data[INDICES] + offset_of(block, INDICES)
        cdef int patches = loop_along(grid, INDICES), column, loop
        cdef Span band = _own_band(block), inside
        cdef Stride whole[MAX_LOOPS]  # the block's loop for each column
        cdef idx starts[MAX_LOOPS]
        cdef Stride table[MAX_LOOPS + 4]
        cdef Stride* clipped
        cdef idx patch, origin, first
        cdef Place place
        cdef Job job
        self._start_job(&job, block, values)
        for column in range(self.columns):
            whole[column] = Stride(1, self.axes[column].means, self.axes[column].totals, 0, 0)
            starts[column] = offset_of(block, EXTRA + column)
            loop = loop_along(grid, EXTRA + column)
            if loop >= 0:
                whole[column].count = block.extent[loop]
                whole[column].values = stride_in(values, loop)
                whole[column].weights = strides_of(grid, WEIGHTS)[loop]
        cdef Place corner = Place(
            data[TARGET] + offset_of(block, TARGET), data[TOTALS] + offset_of(block, TOTALS),
            values.data, NULL,
        )
        if self.weighted:
            corner.weights = data[WEIGHTS] + offset_of(block, WEIGHTS)
        for patch in range(block.extent[patches] if patches >= 0 else 1):
            place = corner
            place.values += patch * stride_in(values, patches) if patch else 0
            for column in range(self.columns):
                inside = Span(0, self.axes[column].length)
                if column == block.call.band_column:
                    inside = band
                origin = _read_origin(origins + patch * self.columns * sizeof(idx), column)
                clipped = table + self.columns - column
                clipped[0] = whole[column]
                first = max(inside.begin - origin - starts[column], 0)
                clipped.count = min(inside.end - origin - starts[column], clipped.count) - first
                if clipped.count <= 0:
                    break
                place.means += (origin + first) * clipped.means
                place.totals += (origin + first) * clipped.totals
                place.values += first * clipped.values
                if place.weights:
                    place.weights += first * clipped.weights
            else:
                _add_box(&job, place, table + 1, self.columns)
