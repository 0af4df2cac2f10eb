"""Lays out tiles, and takes weighted patches into a canvas of running means.

The canvas has a mean for each element, and a total weight for each position, that is, each
point of the windowed axes. All other axes are channels.

Each thread owns a band of positions, and takes in its part of every patch in order. It cuts
that part into pieces, a few rows each. For a piece it updates the totals once, which gives one
factor a position (see leaves/blend.pxi), and then moves each channel's means by those factors.
Channels that follow the last windowed axis are interleaved with the positions. They count as
part of a row, and each factor is repeated to match.
"""

cimport numpy as cnp

from fastops._engine.loops cimport merge_loops
from fastops._engine.mover cimport move_loops
from fastops._simd.table cimport MAX_LOOPS, NEAREST, Hints, Loop, l2_bytes, leaves
from fastops._simd.vector cimport (
    BF16, F16, F32, LINE, U8, idx, round_up, size_of, u16,
)
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    PIECE = 8192  # bytes of means; with their factors and values, they fit the first-level cache
    PREFETCHED_PIECE = 2048  # Memory serves the arrays sooner if they take shorter turns.
    LONG_BAND = 64  # positions; an axis this long gives every thread a band

cdef enum:  # the buffers in scratch, each the size of a piece
    FACTORS
    REPEATED  # the factors, once for each interleaved channel
    GATHERED  # values that were strided or byte-swapped
    CONVERTED  # values in the type of the means
    BUFFERS

# A windowed axis, with its stride in each array.
ctypedef struct Axis:
    idx length  # in the canvas
    idx extent  # in the patch, or in the part of it that is at hand
    int column  # of the origins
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

ctypedef struct Job:
    Place start
    int scalar_type
    int patch_type
    int reads  # the type in which the leaf gets the values
    bint swapped
    idx patch_stride
    idx count
    const idx* origins
    int columns
    Axis axes[MAX_LOOPS]  # innermost first
    Loop channels[MAX_LOOPS + 3]  # innermost first, from the patch to the means
    int channel_axes
    int interleaved  # how many of them are part of a row
    idx step  # how much of the last of those a piece holds
    idx lanes  # and so, how many items a position has in a row
    bint dense  # a row of a patch is contiguous
    idx positions  # the most in a piece
    idx buffer  # bytes in each buffer
    bint prefetching
    int cut  # the axis that the bands divide
    Span covered  # of that axis

# Rows of `run` positions each.
ctypedef struct Piece:
    idx run
    idx rows
    const Axis* down  # the axis from one row to the next
    Axis ahead  # its strides lead to the next piece, to prefetch; all 0 for none
    char* factors
    char* scratch

cdef Axis NO_AXIS = Axis(1, 1, 0, 0, 0, 0, 0)


cdef inline Axis _offsets(const Axis* axis, idx steps, const Axis* other) noexcept nogil:
    """The distance in each array of `steps` along one axis, and one step along another."""
    return Axis(
        1, 1, 0, steps * axis.means + other.means, steps * axis.totals + other.totals,
        steps * axis.values + other.values, steps * axis.weights + other.weights,
    )


cdef inline Place _moved(Place place, const Axis* axis, idx steps) noexcept nogil:
    place.means += steps * axis.means
    place.totals += steps * axis.totals
    place.values += steps * axis.values
    if place.weights:
        place.weights += steps * axis.weights
    return place


cdef void _gather(
    const Job* job, const Piece* piece, char* dst, const char* values, idx step
) noexcept nogil:
    """Copy a piece's values to dense rows, with `step` of the last interleaved axis."""
    cdef Loop loops[MAX_LOOPS + 2]
    cdef idx size = size_of(job.patch_type), stride = size
    cdef int k, last = job.interleaved
    for k in range(last):
        loops[k] = job.channels[k]
    if last:
        loops[last - 1].count = step
    loops[last] = Loop(piece.run, job.axes[0].values, 0)
    loops[last + 1] = Loop(piece.rows, piece.down.values, 0)
    for k in range(last + 2):
        loops[k].dst = stride
        stride *= loops[k].count
    if loops[0].src != size and loops[0].count < piece.run:  # The longer loop goes inside.
        loops[0], loops[last] = loops[last], loops[0]
    move_loops(dst, values, size, loops, last + 2, Hints(False, 0, 0))


cdef inline void _blend_rows(
    const Job* job, const Piece* piece, char* means, const char* values, idx step, idx items
) noexcept nogil:
    """Blend rows of `items`, after bringing the values into a form that the leaf reads."""
    cdef Loop rows = Loop(piece.rows, piece.down.values, piece.down.means)
    cdef Hints hints = Hints(False, piece.ahead.values, piece.ahead.means)
    cdef char* gathered = piece.scratch + GATHERED * job.buffer
    cdef char* converted = piece.scratch + CONVERTED * job.buffer
    cdef idx own = size_of(job.patch_type), size = size_of(job.scalar_type), row
    if not job.dense or job.swapped:
        _gather(job, piece, converted if job.swapped else gathered, values, step)
        if job.swapped:
            leaves.swap_bytes(gathered, converted, rows.count * items, own)
        values, rows.src, hints.src_ahead = gathered, items * own, 0
    if job.reads != job.patch_type:
        if rows.src == items * own:
            leaves.cast(
                converted, job.scalar_type, values, job.patch_type, rows.count * items, NEAREST
            )
        else:
            for row in range(rows.count):
                leaves.cast(
                    converted + row * items * size, job.scalar_type, values + row * rows.src,
                    job.patch_type, items, NEAREST,
                )
        values, rows.src, hints.src_ahead = converted, items * size, 0
    leaves.blend(means, values, piece.factors, job.scalar_type, job.reads, items, &rows, &hints)


cdef void _blend_channels(
    const Job* job, const Piece* piece, char* means, const char* values, int axes
) noexcept nogil:
    """Blend a piece into every channel of the `axes` innermost channel axes."""
    cdef Loop outer = job.channels[axes - 1] if axes else Loop(1, 0, 0)
    cdef idx at = 0, step
    if axes > job.interleaved:
        for at in range(outer.count):
            _blend_channels(job, piece, means + at * outer.dst, values + at * outer.src, axes - 1)
    elif outer.count == job.step:
        _blend_rows(job, piece, means, values, job.step, piece.run * job.lanes)
    else:  # The piece is one position, whose channels take several turns.
        while at < outer.count:
            step = min(job.step, outer.count - at)
            _blend_rows(
                job, piece, means + at * outer.dst, values + at * outer.src, step,
                job.lanes // job.step * step,
            )
            at += step


cdef inline void _add_piece(const Job* job, Piece* piece, Place place) noexcept nogil:
    cdef Loop rows = Loop(piece.rows, piece.down.weights, piece.down.totals)
    cdef Hints hints = Hints(False, piece.ahead.weights, piece.ahead.totals)
    cdef char* factors = piece.scratch + FACTORS * job.buffer
    leaves.weigh(place.totals, place.weights, factors, job.scalar_type, piece.run, &rows, &hints)
    piece.factors = factors
    if job.lanes > 1:
        piece.factors = piece.scratch + REPEATED * job.buffer
        leaves.repeat(piece.factors, factors, job.scalar_type, piece.run * piece.rows, job.lanes)
    _blend_channels(job, piece, place.means, place.values, job.channel_axes)


cdef inline void _add_plane(
    const Job* job, Place place, const Axis* box, char* scratch
) noexcept nogil:
    """Cut the two innermost axes of a box into pieces."""
    cdef idx row = 0, at
    cdef idx run = min(box[0].extent, job.positions), rows = job.positions // run
    cdef Piece piece
    piece.down, piece.ahead, piece.scratch = box + 1, NO_AXIS, scratch
    while row < box[1].extent:
        piece.rows = min(rows, box[1].extent - row)
        if job.prefetching and row + rows < box[1].extent:
            piece.ahead = _offsets(box + 1, rows, &NO_AXIS)
        elif job.prefetching:  # back to the first row, in the next plane
            piece.ahead = _offsets(box + 1, -row, box + 2)
        at = 0
        while at < box[0].extent:
            piece.run = min(run, box[0].extent - at)
            _add_piece(job, &piece, _moved(_moved(place, box + 1, row), box, at))
            at += run
        row += rows


cdef void _add_planes(
    const Job* job, Place place, const Axis* box, int ndim, char* scratch
) noexcept nogil:
    cdef idx at
    for at in range(box[ndim - 1].extent):
        if ndim > 3:
            _add_planes(job, _moved(place, box + ndim - 1, at), box, ndim - 1, scratch)
        else:
            _add_plane(job, _moved(place, box + 2, at), box, scratch)


cdef inline bint _continues(const Axis* inner, const Axis* outer) noexcept nogil:
    return (
        outer.means == inner.means * inner.extent
        and outer.totals == inner.totals * inner.extent
        and outer.values == inner.values * inner.extent
        and outer.weights == inner.weights * inner.extent
    )


cdef void _add_patch(const Job* job, idx number, Span band, char* scratch) noexcept nogil:
    """Clip a patch to the canvas and the band, and add what is left."""
    cdef Place place = job.start
    cdef Axis box[MAX_LOOPS]
    cdef const Axis* axis
    cdef Span inside
    cdef idx origin, first, extent
    cdef int ndim = 0, k
    place.values += number * job.patch_stride
    box[1] = box[2] = NO_AXIS
    for k in range(job.columns):
        axis = job.axes + k
        origin = job.origins[number * job.columns + axis.column]
        inside = band if k == job.cut else Span(0, axis.length)
        first = max(origin, inside.begin)
        extent = min(origin + axis.extent, inside.end) - first
        if extent <= 0:
            return
        place.means += first * axis.means
        place.totals += first * axis.totals
        place.values += (first - origin) * axis.values
        if place.weights:
            place.weights += (first - origin) * axis.weights
        if ndim and _continues(box + ndim - 1, axis):
            box[ndim - 1].extent *= extent
        elif extent > 1 or not ndim:
            box[ndim] = axis[0]
            box[ndim].extent = extent
            ndim += 1
    if ndim > 2:
        _add_planes(job, place, box, ndim, scratch)
    else:
        _add_plane(job, place, box, scratch)


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Span band = share(job.covered.end - job.covered.begin, part, parts)
    cdef idx number
    band = Span(job.covered.begin + band.begin, job.covered.begin + band.end)
    for number in range(job.count):
        _add_patch(job, number, band, scratch)


cdef void _plan_bands(Job* job) noexcept:
    """Divide the outermost axis of which the batch covers enough, else the most covered."""
    cdef idx low, high, number, origin
    cdef int k
    job.cut, job.covered = 0, Span(0, 0)
    for k in range(job.columns - 1, -1, -1):
        low, high = job.axes[k].length, 0
        for number in range(job.count):
            origin = job.origins[number * job.columns + job.axes[k].column]
            low, high = min(low, origin), max(high, origin + job.axes[k].extent)
        low, high = max(low, 0), min(high, job.axes[k].length)
        if high - low > job.covered.end - job.covered.begin:
            job.cut, job.covered = k, Span(low, high)
        if high - low >= LONG_BAND:
            return


cdef void _plan_pieces(Job* job, idx tile_positions) noexcept:
    """Take interleaved channels into a row while they fit, then as many positions as fit."""
    cdef idx size = size_of(job.scalar_type), own = size_of(job.patch_type)
    cdef idx room = (PREFETCHED_PIECE if job.prefetching else PIECE) // size
    cdef Loop channel
    cdef bint whole = True
    job.interleaved, job.step, job.lanes, job.dense = 0, 1, 1, True
    while whole and job.lanes * size < job.axes[0].means and job.interleaved < job.channel_axes:
        channel = job.channels[job.interleaved]
        job.dense &= channel.src == job.lanes * own
        job.step = min(channel.count, room // job.lanes)
        job.lanes *= job.step
        job.interleaved += 1
        whole = job.step == channel.count
    job.positions = min(room // job.lanes, tile_positions) if whole else 1
    job.dense &= job.positions == 1 or job.axes[0].values == job.lanes * own
    job.buffer = round_up(job.positions * job.lanes * size, LINE) + LINE  # `repeat` overshoots


def add(
    cnp.ndarray means, cnp.ndarray totals, int scalar_type, cnp.ndarray patches, int patch_type,
    cnp.ndarray weights, cnp.ndarray origins, tuple windowed,
):
    """Take in each patch at its row of `origins`. The call does all of it, or raises and does none.

    `patches` is any view that is not empty. The rest are C-contiguous. `totals` and `weights`
    (None for ones) have the `windowed` axes only, and the `scalar_type` of `means`.
    """
    cdef Job job
    cdef Loop channels[MAX_LOOPS]
    cdef int column = len(windowed), axis, k = 0
    cdef idx tile_positions = 1, stride = size_of(scalar_type), length
    job.start = Place(
        cnp.PyArray_BYTES(means), cnp.PyArray_BYTES(totals), cnp.PyArray_BYTES(patches), NULL
    )
    if weights is not None:
        job.start.weights = cnp.PyArray_BYTES(weights)
    job.scalar_type, job.patch_type, job.swapped = (
        scalar_type, patch_type, cnp.PyArray_ISBYTESWAPPED(patches)
    )
    job.reads = patch_type if scalar_type == F32 and patch_type in (U8, F16, BF16) else scalar_type
    job.count, job.patch_stride = cnp.PyArray_DIM(patches, 0), cnp.PyArray_STRIDE(patches, 0)
    job.origins, job.columns = <const idx*>cnp.PyArray_DATA(origins), column
    job.prefetching = cnp.PyArray_NBYTES(means) > 4 * l2_bytes
    for axis in range(cnp.PyArray_NDIM(means) - 1, -1, -1):
        length = cnp.PyArray_DIM(means, axis)
        if column and windowed[column - 1] == axis:
            column -= 1
            job.axes[job.columns - 1 - column] = Axis(
                length, cnp.PyArray_DIM(patches, axis + 1), column, stride,
                cnp.PyArray_STRIDE(totals, column), cnp.PyArray_STRIDE(patches, axis + 1),
                0 if weights is None else tile_positions * size_of(scalar_type),
            )
            tile_positions *= cnp.PyArray_DIM(patches, axis + 1)
        else:
            channels[k] = Loop(length, cnp.PyArray_STRIDE(patches, axis + 1), stride)
            k += 1
        stride *= length
    job.channel_axes = merge_loops(job.channels, channels, k)
    _plan_pieces(&job, tile_positions)
    _plan_bands(&job)
    cdef idx bands = job.covered.end - job.covered.begin
    cdef idx traffic = (
        3 * size_of(scalar_type) * (cnp.PyArray_SIZE(patches) + job.count * tile_positions)
    )
    if bands:
        launch(_work, &job, Demand(traffic, BUFFERS * job.buffer, bands, True))


# One axis of a coarse grid over the canvas, and the cells on it that a patch touches.
ctypedef struct Cells:
    idx length  # of the canvas
    idx extent  # of a patch
    int shift  # a cell is 2**shift long
    idx stride
    Span touched


cdef bint _count_patch(char* counts, const Cells* axes, int ndim, int limit) noexcept:
    """Count a patch in each cell that it touches; stop, and say so, at one that is full."""
    cdef idx cell
    for cell in range(axes.touched.begin, axes.touched.end):
        if ndim > 1:
            if _count_patch(counts + cell * axes.stride, axes + 1, ndim - 1, limit):
                return True
        elif (<u16*>counts)[cell] >= limit:
            return True
        else:
            (<u16*>counts)[cell] += 1
    return False


def count_overlaps(
    cnp.ndarray counts, tuple shifts, tuple lengths, cnp.ndarray origins, tuple size, int limit
):
    """Count patches of `size` in the uint16 cells that they touch; return how many had room.

    Along an axis, the canvas has `lengths[k]` positions, and a cell has `2**shifts[k]`.
    """
    cdef Cells axes[MAX_LOOPS]
    cdef const idx* origin = <const idx*>cnp.PyArray_DATA(origins)
    cdef int ndim = len(size), k
    cdef idx number, first, end
    for k in range(ndim):
        axes[k] = Cells(lengths[k], size[k], shifts[k], cnp.PyArray_STRIDE(counts, k), Span(0, 0))
    for number in range(cnp.PyArray_DIM(origins, 0)):
        for k in range(ndim):
            first, end = max(origin[k], 0), min(origin[k] + axes[k].extent, axes[k].length)
            axes[k].touched = Span(
                first >> axes[k].shift, ((end - 1) >> axes[k].shift) + 1 if first < end else 0
            )
        if _count_patch(cnp.PyArray_BYTES(counts), axes, ndim, limit):
            return number
        origin += ndim
    return cnp.PyArray_DIM(origins, 0)


def lay_out(cnp.ndarray origins, tuple counts, tuple strides, tuple lasts):
    """Fill dense `origins` with a row-major grid whose last origin on each axis is given."""
    cdef idx* values = <idx*>cnp.PyArray_DATA(origins)
    cdef idx columns = len(counts), repeat = 1, column, row, count, stride, last
    for column in range(columns - 1, -1, -1):
        count, stride, last = counts[column], strides[column], lasts[column]
        for row in range(cnp.PyArray_DIM(origins, 0)):
            values[row * columns + column] = min(row // repeat % count * stride, last)
        repeat *= count


def first_outside(cnp.ndarray origins, tuple lows, tuple highs):
    """Find the first row of dense `origins` that is not strictly between two rows, or -1."""
    cdef const idx* values = <const idx*>cnp.PyArray_DATA(origins)
    cdef idx columns = len(lows), rows = cnp.PyArray_DIM(origins, 0), column, row, low, high
    cdef idx first = rows
    for column in range(columns):
        low, high = lows[column], highs[column]
        for row in range(first):
            if not low < values[row * columns + column] < high:
                first = row
                break
    return first if first < rows else -1
