"""Cuts a grid into cache-sized blocks.

A block starts as one item. Whoever reads or writes it widens it along the loops that matter to
them, and `cut` then fixes the blocks. The last block along a loop may be shorter or longer than
the others, so one grid has a few variants of the block's shape.
"""

from fastops._engine.loops cimport sort_by_stride
from fastops._runtime.sizes cimport ceil_div, magnitude


cdef idx _even_extent(idx count, idx wanted, idx grain) noexcept nogil:
    """Choose an extent near `wanted`: if it can be, whole vectors that divide `count`."""
    if count <= wanted + wanted // 2:
        return count
    while grain > wanted or not grain:
        grain = max(grain // 4, 1)
    cdef idx extent = wanted // grain * grain
    cdef int _attempt
    for _attempt in range(8):
        if count % extent == 0:
            return extent
        if extent - grain <= wanted - wanted // (2 if grain > 1 else 4):
            break
        extent -= grain
    return ceil_div(ceil_div(count, ceil_div(count, wanted)), grain) * grain


cdef bint _widen_to(Grid* grid, int loop, idx wanted) noexcept nogil:
    if wanted > grid.extent[loop]:
        grid.extent[loop] = max(
            grid.extent[loop], _even_extent(grid.count[loop], wanted, grid.grain)
        )
    return grid.extent[loop] == grid.count[loop]


cdef inline idx _room(const Grid* grid, int loop, idx budget) noexcept nogil:
    """The extent along one loop at which the block has `budget` items."""
    return budget // (product(grid.extent, grid.ndim) // grid.extent[loop])


cdef bint widen(Grid* grid, int loop, idx budget, Fits fits, void* stage) noexcept nogil:
    """Take as much of a loop as keeps the block near `budget` items and, if given, `fits`.

    Tells whether that is all of the loop.
    """
    cdef idx least = grid.extent[loop], high = min(grid.count[loop], _room(grid, loop, budget))
    cdef idx low = least if fits else high
    while low < high:
        grid.extent[loop] = (low + high + 1) // 2
        if fits(grid, stage):
            low = grid.extent[loop]
        else:
            high = grid.extent[loop] - 1
    grid.extent[loop] = least
    return _widen_to(grid, loop, low)


cdef void grow(Grid* grid, const idx* stride, idx run, idx budget) noexcept nogil:
    """Enlarge the block until it has `run` neighbouring items of an array with these strides.

    The block stays near `budget` items or below.
    """
    cdef int order[MAX_LOOPS]
    cdef idx have = 1
    cdef int loop
    sort_by_stride(order, stride, grid.ndim)
    for loop in order[:grid.ndim]:
        if stride[loop] == 0:
            continue
        if not _widen_to(grid, loop, min(ceil_div(run, have), _room(grid, loop, budget))):
            return
        have *= grid.count[loop]
        if have >= run:
            return


cdef void cut(Grid* grid, bint stretch) noexcept nogil:
    """Fix the blocks. With `stretch`, a small remainder of a loop joins the block before it."""
    cdef idx across, rest
    cdef int loop
    grid.cuts, grid.blocks = 0, 1
    for loop in range(grid.ndim):
        grid.last_extent[loop] = grid.extent[loop]
        if grid.extent[loop] == grid.count[loop]:
            continue
        across, rest = grid.count[loop] // grid.extent[loop], grid.count[loop] % grid.extent[loop]
        if stretch and 2 * rest < grid.extent[loop]:
            grid.last_extent[loop] += rest
        elif rest:
            grid.last_extent[loop], across = rest, across + 1
        if across == 1:
            grid.extent[loop] = grid.count[loop]
        else:
            grid.cut_loops[grid.cuts] = loop
            grid.cuts, grid.blocks = grid.cuts + 1, grid.blocks * across


cdef void order_cuts(Grid* grid, const idx* leading, const idx* otherwise) noexcept nogil:
    """Advance first along the loop that moves least in one array, or where it is still, another."""
    cdef idx distance[MAX_LOOPS]
    cdef idx loops[MAX_LOOPS]
    cdef int order[MAX_LOOPS]
    cdef idx loop
    cdef int k
    for k in range(grid.cuts):
        loop = loops[k] = grid.cut_loops[k]
        distance[k] = (leading[loop] or otherwise[loop]) * grid.extent[loop]
    sort_by_stride(order, distance, grid.cuts)
    for k in range(grid.cuts):
        grid.cut_loops[k] = loops[order[k]]


cdef int count_variants(const Grid* grid) noexcept nogil:
    cdef int variants = 1, loop
    for loop in range(grid.ndim):
        if grid.last_extent[loop] != grid.extent[loop] and variants < MAX_VARIANTS:
            variants *= 2
    return variants


cdef void variant_extents(const Grid* grid, int variant, idx* extent) noexcept nogil:
    cdef idx loop
    cdef int k
    for k in range(grid.ndim):
        extent[k] = grid.extent[k]
    for k in range(grid.cuts):
        loop = grid.cut_loops[k]
        if grid.last_extent[loop] != grid.extent[loop]:
            if variant & 1:
                extent[loop] = grid.last_extent[loop]
            variant >>= 1


cdef idx footprint(const Grid* grid, int track) noexcept nogil:
    """Count the bytes of an array that the grid touches; overlapping windows share theirs."""
    cdef idx span = grid.item[track]
    cdef int loop
    for loop in range(grid.ndim):
        span += (grid.count[loop] - 1) * magnitude(strides_of(grid, track)[loop])
    return <idx>min(<double>grid.item[track] * product(grid.count, grid.ndim), <double>span)
