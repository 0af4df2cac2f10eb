"""Plans how a nest of loops over several arrays is cut into cache-sized blocks.

A loop is `(count, valid, strides)`, with one stride per array and the target's first. Steps
from `valid` on are padding lanes, which exist only in the target. Every block of a `Nest` has
the same shape; what is left over along a loop becomes a nest of its own.

A copy hands each block to one `Mover`. Arithmetic works on rows that are contiguous in every
array, and an array that has no such rows goes through a dense block in scratch.
"""

cimport cython

from fastops._kernels.grid cimport block_items, blocks_in, grow, sort_by_stride
from fastops._kernels.mover cimport plan_mover
from fastops._kernels.table cimport Loop, stream_bytes
from fastops._kernels.vector cimport LINE, magnitude

cdef enum:
    MOVE_BYTES = 8192  # the next block is prefetched, and this is the best distance for that
    COMPUTE_BYTES = 32768  # spreads the cost of fetching each operand
    STRAIGHT_BYTES = 262144  # for a block that no array revisits
    ROW_ITEMS = 64  # for shorter rows, a pass through scratch costs less than the calls


@cython.final
cdef class Operand:
    pass


@cython.final
cdef class Nest:
    def __repr__(self):
        grid = [(self.grid.count[i], self.grid.extent[i]) for i in range(self.grid.ndim)]
        if self.mover is not None:
            return f"<{self.blocks} blocks {grid}: {self.mover}>"
        movers = [(<Operand>operand).mover for operand in self.operands]
        return f"<{self.blocks} blocks {grid}: {self.row_count}x{self.row_items}, {movers}>"


cdef list _simplify(list offsets, loops, int leader):
    """Drop single steps, run forwards through the target, sort as one array lies, and merge."""
    cdef list forward = [], merged = []
    cdef Py_ssize_t k
    for count, valid, strides in loops:
        if count > 1:
            if strides[0] < 0 and valid == count:
                for k in range(len(offsets)):
                    offsets[k] += (count - 1) * strides[k]
                strides = tuple([-stride for stride in strides])
            forward.append((not strides[leader], abs(strides[leader]), strides, count, valid))
    forward.sort()
    for _, _, strides, count, valid in forward:
        if merged and valid == count:
            inner_count, inner_valid, inner = merged[len(merged) - 1]
            if inner_valid == inner_count and strides == tuple([s * inner_count for s in inner]):
                merged[len(merged) - 1] = (count * inner_count, count * inner_count, inner)
                continue
        merged.append((count, valid, strides))
    return merged


cdef bint _choose_block(Nest nest, list loops, int arrays, idx widest, idx sources) except -1:
    """Give the block whole cache lines of each array, then longer and longer runs.

    Tell whether blocks should follow the source. That suits memory's prefetchers, but it has
    threads write to the same target rows, which must be long for that not to hurt.
    """
    cdef Grid* grid = &nest.grid
    cdef Operand target = nest.operands[0], operand
    cdef idx budget = MOVE_BYTES if nest.operation == MOVE else COMPUTE_BYTES, total = 1
    cdef idx target_run = 2 * LINE, source_run = 16 * LINE
    cdef bint straight = sources <= 8
    cdef int loop
    for loop in range(grid.ndim):
        total *= grid.count[loop]
    cdef bint far = 2 * total * widest > stream_bytes
    if widest <= 3 or not far:
        budget, target_run = max(budget, 2 * MOVE_BYTES), 4 * LINE
    elif grid.count[0] * target.item < 8 * LINE:
        target_run = 4 * LINE
    budget = max(1, budget // (widest if straight else 4 * widest))
    for loop in range(grid.ndim - 1, -1, -1):
        nest.ragged |= loops[loop][0] != loops[loop][1]
        grid.extent[loop] = grid.count[loop] if nest.ragged else 1
    if grid.ndim and not (<Operand>nest.operands[1]).stride[0]:  # It repeats along target rows.
        grow(grid, target.stride, grid.count[0], budget)
    for operand in nest.operands[:arrays]:
        grow(grid, operand.stride, LINE // min(operand.item & -operand.item, LINE), budget)
    grow(grid, target.stride, max(1, target_run // target.item), budget)
    for operand in nest.operands[1:arrays]:
        grow(grid, operand.stride, max(1, source_run // operand.item), budget)
    grow(grid, target.stride, budget, budget)
    for operand in nest.operands[:arrays]:
        straight &= _contiguous_items(nest, operand, operand.item) == block_items(grid)
    if straight:
        budget = max(1, min(STRAIGHT_BYTES, max(COMPUTE_BYTES, total * widest // 256)) // widest)
        grow(grid, target.stride, budget, budget)
    return far and (grid.extent[0] == grid.count[0] or grid.count[0] * target.item >= 16 * LINE)


cdef idx _contiguous_items(Nest nest, Operand operand, idx step) noexcept:
    """Count the first items of a block that lie `step` bytes apart in the array."""
    cdef idx items = 1
    cdef int loop
    for loop in range(nest.grid.ndim):
        if nest.grid.extent[loop] > 1 and operand.stride[loop] != items * step:
            break
        items *= nest.grid.extent[loop]
    return items


cdef Mover _block_mover(Nest nest, list loops, const idx* dst, const idx* src, idx item):
    cdef Loop block[MAX_LOOPS]
    cdef int loop
    for loop in range(nest.grid.ndim):
        block[loop] = Loop(min(nest.grid.extent[loop], <idx>loops[loop][1]), src[loop], dst[loop])
    return plan_mover(block, nest.grid.ndim, item, nest.blocks * block_items(&nest.grid) * item)


cdef void _plan_rows(Nest nest, list loops, int arrays):
    """Choose the rows, and for each array either their offsets or a mover to scratch."""
    cdef idx total = block_items(&nest.grid), items, listed, step, at
    cdef idx dense[MAX_LOOPS]
    cdef const idx* stride
    cdef Operand operand
    cdef int loop, k
    nest.row_items = total
    for k, operand in enumerate(nest.operands):
        items = _contiguous_items(nest, operand, operand.item)
        if k >= arrays:
            items = max(items, _contiguous_items(nest, operand, 0))
        if items >= ROW_ITEMS:
            nest.row_items = min(nest.row_items, items)
    nest.row_count = total // nest.row_items
    nest.per_item = nest.ragged
    for operand in nest.operands[arrays:]:
        nest.per_item |= _contiguous_items(nest, operand, 0) < nest.row_items

    for k, operand in enumerate(nest.operands):
        stride = operand.stride
        step = operand.item if k < arrays or nest.per_item else 0
        if (k and nest.ragged) or _contiguous_items(nest, operand, step) < nest.row_items:
            for loop in range(nest.grid.ndim):
                dense[loop] = dense[loop - 1] * nest.grid.extent[loop - 1] if loop else step
            if k:
                operand.mover = _block_mover(nest, loops, dense, stride, operand.item)
            else:
                whole = [(count, count) for count, _, _ in loops]
                operand.mover = _block_mover(nest, whole, stride, dense, operand.item)
            stride = dense
        operand.storage = bytearray(nest.row_count * sizeof(idx))
        operand.rows = <idx*><char*>operand.storage
        items = listed = 1
        for loop in range(nest.grid.ndim):
            items *= nest.grid.extent[loop]
            if items > nest.row_items:
                for at in range(listed, listed * nest.grid.extent[loop]):
                    operand.rows[at] = operand.rows[at - listed] + stride[loop]
                listed *= nest.grid.extent[loop]


cdef void _order_blocks(Nest nest) noexcept:
    """Step first along the loop that goes on reading nearest."""
    cdef Operand target = nest.operands[0], source = nest.operands[1], operand
    cdef Grid before = nest.grid
    cdef idx distance[MAX_LOOPS]
    cdef int order[MAX_LOOPS]
    cdef int loop
    for loop in range(before.ndim):
        distance[loop] = magnitude(source.stride[loop]) * before.extent[loop]
        if not distance[loop]:
            distance[loop] = magnitude(target.stride[loop]) * before.extent[loop]
    sort_by_stride(order, distance, before.ndim)
    for loop in range(before.ndim):
        nest.grid.count[loop] = before.count[order[loop]]
        nest.grid.extent[loop] = before.extent[order[loop]]
    for operand in nest.operands:
        distance = operand.stride
        for loop in range(before.ndim):
            operand.stride[loop] = distance[order[loop]]


cdef list plan_nests(int operation, offsets, loops, items, idx sources, int leader):
    """Plan one piece of a transfer. `items` has each array's item size.

    Rows follow the target, or with `leader` 1 the first source, unless there are padding lanes.
    """
    offsets = list(offsets)
    if leader and any([valid < count for count, valid, _ in loops]):
        leader = 0
    if any([not valid for _, valid, _ in loops]):
        loops = [(count, count, (strides[0], 0)) for count, _, strides in loops]
        loops.append((items[0], items[0], (1, 0)))
        operation, offsets, items = CLEAR, [offsets[0], 0], (1, 1)
    cdef list simple = _simplify(offsets, loops, leader), nests = [], operands = []
    cdef int arrays = len(items) if operation == SUM else 2, loop, k
    cdef Nest nest = Nest.__new__(Nest)
    cdef Operand operand, source
    cdef idx count, whole
    nest.operation = operation
    nest.grid.ndim = len(simple)
    for k in range(len(items)):
        operand = Operand.__new__(Operand)
        operand.item, operand.offset = items[k], offsets[k]
        for loop in range(nest.grid.ndim):
            nest.grid.count[loop] = simple[loop][0]
            operand.stride[loop] = simple[loop][2][k]
        operands.append(operand)
    nest.operands = tuple(operands)
    nest.grid.grain = max(16, LINE // min([item & -item for item in items[:arrays]]))
    cdef bint by_source = _choose_block(nest, simple, arrays, max(items), sources)

    for loop in range(nest.grid.ndim):
        count, strides = nest.grid.count[loop], simple[loop][2]
        whole = count - count % nest.grid.extent[loop]
        if whole < count:
            simple[loop] = (count - whole, count - whole, strides)
            rest = [offsets[k] + whole * strides[k] for k in range(len(items))]
            nests += plan_nests(operation, rest, simple, items, sources, leader)
            simple[loop] = (whole, whole, strides)
            nest.grid.count[loop] = whole
    nest.blocks = blocks_in(&nest.grid)
    if operation == MOVE or operation == CLEAR:
        operand, source = operands
        nest.mover = _block_mover(nest, simple, operand.stride, source.stride, operand.item)
    else:
        _plan_rows(nest, simple, arrays)
    if by_source:
        _order_blocks(nest)
    return [nest, *nests]
