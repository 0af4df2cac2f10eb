"""Reads and writes blocks of strided arrays, which is what a pipeline does by default.

A block whose rows are long and contiguous is used where it lies. Any other is staged: a mover
copies it to or from a dense block in scratch.
"""

cimport cython

from fastops._engine.blocks cimport (
    TARGET, UNPLANNED, array_view, count_variants, cut, dense_view, distance_to_next, grow,
    order_cuts, product, stride_in, strides_of, variant_extents,
)
from fastops._engine.loops cimport merge_table
from fastops._engine.mover cimport (
    Mover, clear_bytes, effort_of, move_loops, plan_mover,
)
from fastops._engine.stages cimport COMPUTE_BYTES, Fitting, Reader
from fastops._runtime.sizes cimport LINE
from fastops._simd.table cimport MAX_LOOPS, Loop, prefetch_bytes, stream_bytes

cdef extern from "Python.h":
    void* borrow_item "PyTuple_GET_ITEM"(void* items, idx at) nogil

cdef enum:
    MOVE_BYTES = 8192  # the next block is prefetched, and this is the best distance for that
    STRAIGHT_BYTES = 262144  # for a block that is contiguous in every array
    UNSHARED_BYTES = 131072  # Such an array is too small for threads, so it needs no cutting.
    CACHED_BYTES = 32768  # for a copy from the cache, which prefetches nothing
    WIDE_ITEM = 128  # bytes that such a copy reads well from anywhere
    MANY_SOURCES = 8  # more addends than this pass over a block several times


@cython.final
cdef class BlockMover:
    def __repr__(self):
        return repr(self.movers[0])


cdef inline idx _steps(
    const Grid* grid, const idx* extent, int loop, bint skips_lanes
) noexcept nogil:
    return grid.valid[loop] if skips_lanes and grid.valid[loop] else extent[loop]


cdef BlockMover plan_block_mover(
    const Grid* grid, const idx* target_strides, const idx* source_strides, idx item,
    bint skips_lanes,
):
    """Plan the copy of a grid's blocks. Strides of NULL stand for a dense block."""
    cdef BlockMover planned = BlockMover.__new__(BlockMover)
    cdef idx total = product(grid.count, grid.ndim) * item, dense, served, lanes
    cdef idx extent[MAX_LOOPS]
    cdef Loop loops[MAX_LOOPS]
    cdef list movers = []
    cdef Mover mover
    cdef int variant, loop
    for variant in range(count_variants(grid)):
        variant_extents(grid, variant, extent)
        dense = served = item
        for loop in range(grid.ndim):
            loops[loop] = Loop(
                _steps(grid, extent, loop, skips_lanes),
                source_strides[loop] if source_strides else dense,
                target_strides[loop] if target_strides else dense,
            )
            dense *= extent[loop]
            served *= grid.count[loop] if extent[loop] == grid.extent[loop] else extent[loop]
        lanes = extent[0] - loops[0].count if grid.ndim and loops[0].dst == item else 0
        mover = plan_mover(loops, grid.ndim, item, served, True, lanes * item)
        planned.scratch = max(planned.scratch, mover.scratch)
        planned.nbytes += mover.nbytes
        movers.append(mover)
    planned.movers, planned.effort = tuple(movers), effort_of(movers[0], total)
    return planned


cdef void move_block(
    const Block* block, void* planned, View target, View source, idx item, bint skips_lanes,
    Hints hints,
) noexcept nogil:
    """Copy a block, with a BlockMover if one is `planned` for these strides and this shape."""
    cdef Loop loops[MAX_LOOPS]
    cdef int loop
    if planned and block.variant != UNPLANNED:
        (<Mover>borrow_item(<void*>(<BlockMover>planned).movers, block.variant)).run(
            target.data, source.data, hints, block.scratch
        )
        return
    for loop in range(block.grid.ndim):
        loops[loop] = Loop(
            _steps(block.grid, block.extent, loop, skips_lanes), stride_in(source, loop),
            stride_in(target, loop),
        )
    move_loops(target.data, source.data, item, loops, block.grid.ndim, hints)


cdef void clear_block(const Block* block, View target, idx item, bint stream) noexcept nogil:
    cdef Loop loops[MAX_LOOPS]
    cdef long long zero = 0
    cdef int loop
    loops[0] = Loop(item, 0, 1)
    for loop in range(block.grid.ndim):
        loops[loop + 1] = Loop(block.extent[loop], 0, stride_in(target, loop))
    cdef int ndim = merge_table(<idx*>loops, <idx*>loops, block.grid.ndim + 1, 2, 3, 1)
    if ndim == 1 and loops[0].dst == 1:
        clear_bytes(target.data, loops[0].count, stream)
    else:
        move_loops(target.data, <char*>&zero, 1, loops, ndim, Hints(False, 0, 0))


cdef View fetch(const Block* block, int track, char* data, char* buffer) noexcept nogil:
    """Return an input's block: where it lies, or dense in `buffer` with zeros for its lanes."""
    cdef const Grid* grid = block.grid
    cdef View array = array_view(block, track, data)
    if not grid.staged[track]:
        return array
    cdef View dense = dense_view(block, buffer, grid.item[track])
    if grid.has_lanes:
        clear_bytes(buffer, block.items * grid.item[track], False)
    move_block(
        block, grid.movers[track], dense, array, grid.item[track], True,
        Hints(False, distance_to_next(block, track), 0),
    )
    return dense


cdef int tabulate(idx* table, const Block* block, const View* views, int count) noexcept nogil:
    """Write the merged loops of a block in several views as a table; return their number.

    If there are none, the table still has a first row, of one step.
    """
    cdef int ndim = block.grid.ndim, loop, k
    for k in range(count + 1):
        table[k] = not k
    for loop in range(ndim):
        table[loop * (count + 1)] = block.extent[loop]
        for k in range(count):
            table[loop * (count + 1) + 1 + k] = stride_in(views[k], loop)
    return merge_table(table, table, ndim, count, count + 1, 1)


cdef idx run_of(const Grid* grid, int track, idx step) noexcept nogil:
    """Count the first items of a block that lie `step` bytes apart in an array."""
    cdef idx items = 1
    cdef int loop
    for loop in range(grid.ndim):
        if grid.extent[loop] > 1 and strides_of(grid, track)[loop] != items * step:
            break
        items *= grid.extent[loop]
    return items


cdef void _lengthen_cached(Grid* grid, const idx* source, idx total) noexcept:
    """A copy within the cache does best to write long runs, and with wide items, only one."""
    cdef idx item = grid.item[TARGET], budget = min(CACHED_BYTES // item, total // 64)
    cdef idx fused = item * grid.count[0] if source[0] == item else item
    cdef int loop
    if fused < 8 and fused & (fused - 1):  # The mover may need the block in L1, as planes.
        return
    if fused >= WIDE_ITEM and source[0] == item and not grid.has_lanes:
        budget = max(budget, product(grid.extent, grid.ndim))
        for loop in range(1, grid.ndim):
            grid.extent[loop] = 1
    grow(grid, strides_of(grid, TARGET), budget, budget)


cdef void size_strided_blocks(Grid* grid, const int* tracks, int count, idx widest, idx sources):
    """Give the block whole cache lines of each array, then longer and longer runs.

    `tracks` are the target's and then the inputs'. `sources` is 0 for a plain copy.
    """
    cdef const idx* target = strides_of(grid, TARGET)
    cdef const idx* source = strides_of(grid, tracks[1])
    cdef idx total = product(grid.count, grid.ndim), item = grid.item[TARGET]
    cdef idx budget = COMPUTE_BYTES if sources else MOVE_BYTES
    cdef idx target_run = 2 * LINE, source_run = 16 * LINE, finest = LINE
    cdef bint beyond_cache = 2 * max(<double>total, grid.launch_items) * widest > stream_bytes
    cdef bint straight = sources <= MANY_SOURCES, inside_lanes = False
    cdef int loop, track
    if widest <= 3 or not beyond_cache:
        budget, target_run = max(budget, 2 * MOVE_BYTES), 4 * LINE
    elif grid.ndim and grid.count[0] * item < 8 * LINE:
        target_run = 4 * LINE
    budget = max(1, budget // (widest if straight else 4 * widest))
    for loop in range(grid.ndim - 1, -1, -1):
        inside_lanes |= grid.valid[loop] != 0
        if inside_lanes or total <= budget:
            grid.extent[loop] = grid.count[loop]
    if total <= budget:
        cut(grid, True)
        return

    for track in tracks[:count]:
        finest = min(finest, grid.item[track] & -grid.item[track])
    grid.grain = max(16, LINE // finest)
    if not source[0]:  # The source repeats along the target's rows.
        grow(grid, target, grid.count[0], budget)
    for track in tracks[:count]:
        finest = min(<idx>LINE, grid.item[track] & -grid.item[track])
        grow(grid, strides_of(grid, track), LINE // finest, budget)
    grow(grid, target, max(1, target_run // item), budget)
    for track in tracks[1:count]:
        grow(grid, strides_of(grid, track), max(1, source_run // grid.item[track]), budget)
    grow(grid, target, budget, budget)
    for track in tracks[:count]:
        straight &= run_of(grid, track, grid.item[track]) == product(grid.extent, grid.ndim)
    if straight:
        budget = min(<idx>STRAIGHT_BYTES, max(<idx>COMPUTE_BYTES, total // 256 * widest))
        budget = UNSHARED_BYTES if total * widest <= UNSHARED_BYTES else budget
        grow(grid, target, max(1, budget // widest), max(1, budget // widest))
    elif not sources and 2 * max(<double>total, grid.launch_items) * item <= prefetch_bytes:
        _lengthen_cached(grid, source, total)
    cut(grid, True)
    # Following the source suits memory's prefetchers, but then threads write to the same rows
    # of the target, which must be long for that not to hurt.
    if beyond_cache and (grid.extent[0] == grid.count[0] or grid.count[0] * item >= 16 * LINE):
        order_cuts(grid, source, target)


@cython.final
cdef class Zeros(Reader):
    """Reads zero bytes."""

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx total = product(grid.count, grid.ndim) * grid.item[TARGET]
        cdef idx budget = min(<idx>STRAIGHT_BYTES, max(<idx>COMPUTE_BYTES, total // 256))
        budget = max(1, budget // grid.item[TARGET])
        grid.grain = LINE
        grow(grid, strides_of(grid, TARGET), budget, budget)
        cut(grid, True)
        fitting.traffic = fitting.effort = total
        return 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        clear_block(block, result, block.grid.item[TARGET], stream)
