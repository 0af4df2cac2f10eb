"""Cuts a nest of loops into blocks, and steps through them. Loop 0 is the innermost."""

from fastops._kernels.table cimport MAX_LOOPS, Loop
from fastops._kernels.vector cimport ceil_div, idx, magnitude

ctypedef struct Grid:
    int ndim
    idx grain  # items that make whole vectors in every array
    idx count[MAX_LOOPS]  # steps of each loop
    idx extent[MAX_LOOPS]  # of which a block takes this many


cdef inline idx blocks_in(const Grid* grid) noexcept nogil:
    cdef idx total = 1
    cdef int loop
    for loop in range(grid.ndim):
        total *= ceil_div(grid.count[loop], grid.extent[loop])
    return total


cdef inline idx block_items(const Grid* grid) noexcept nogil:
    cdef idx total = 1
    cdef int loop
    for loop in range(grid.ndim):
        total *= grid.extent[loop]
    return total


cdef inline void seek(const Grid* grid, idx* start, idx block) noexcept nogil:
    """Find where block number `block` starts in each loop."""
    cdef idx across
    cdef int loop
    for loop in range(grid.ndim):
        start[loop] = 0
        if block and grid.extent[loop] < grid.count[loop]:
            across = ceil_div(grid.count[loop], grid.extent[loop])
            start[loop] = block % across * grid.extent[loop]
            block //= across


cdef inline void advance(const Grid* grid, idx* start) noexcept nogil:
    cdef int loop
    for loop in range(grid.ndim):
        start[loop] += grid.extent[loop]
        if start[loop] < grid.count[loop]:
            return
        start[loop] = 0


cdef inline idx dot(const idx* start, const idx* stride, int ndim) noexcept nogil:
    cdef idx total = 0
    cdef int loop
    for loop in range(ndim):
        total += start[loop] * stride[loop]
    return total


cdef inline void sort_by_stride(int* order, const idx* stride, int ndim) noexcept nogil:
    """List the loops from the shortest stride to the longest; ties keep their order."""
    cdef int loop, at
    for loop in range(ndim):
        at = loop
        while at and magnitude(stride[order[at - 1]]) > magnitude(stride[loop]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = loop


cdef inline idx even_cut(idx count, idx wanted, idx grain) noexcept nogil:
    """Choose an extent near `wanted`: whole vectors if it can be, and leaving no sliver."""
    if count <= wanted + wanted // 2:
        return count
    while grain > wanted or not grain:
        grain = max(grain // 4, 1)
    cdef idx extent = wanted // grain * grain
    cdef int _attempt
    for _attempt in range(8):
        if count % extent == 0:
            return extent
        if extent - grain <= wanted // 2:
            break
        extent -= grain
    return ceil_div(ceil_div(count, ceil_div(count, wanted)), grain) * grain


cdef inline void grow(Grid* grid, const idx* stride, idx run, idx budget) noexcept nogil:
    """Enlarge the block until it has `run` neighbouring items of an array with these strides.

    The block stays near `budget` items or below.
    """
    cdef int order[MAX_LOOPS]
    cdef idx have = 1, others, wanted
    cdef int at, loop
    sort_by_stride(order, stride, grid.ndim)
    for at in range(grid.ndim):
        loop = order[at]
        if stride[loop] == 0:
            continue
        others = block_items(grid) // grid.extent[loop]
        wanted = min(ceil_div(run, have), budget // others)
        if wanted > grid.extent[loop]:
            grid.extent[loop] = max(
                grid.extent[loop], even_cut(grid.count[loop], wanted, grid.grain)
            )
        have *= grid.count[loop]
        if have >= run or grid.extent[loop] < grid.count[loop]:
            return


cdef inline int join_loops(Loop* joined, const Loop* loops, int ndim) noexcept nogil:
    """Drop loops of one step and merge neighbours that continue each other; keep the order.

    Returns how many are left, and pads them to three with loops of one step.
    """
    cdef int loop, left = 0
    cdef Loop* last
    for loop in range(ndim):
        if loops[loop].count == 1:
            continue
        last = joined + max(left - 1, 0)
        if (
            left
            and loops[loop].src == last.src * last.count
            and loops[loop].dst == last.dst * last.count
        ):
            last.count *= loops[loop].count
        else:
            joined[left] = loops[loop]
            left += 1
    for loop in range(left, 3):
        joined[loop] = Loop(1, 0, 0)
    return left
