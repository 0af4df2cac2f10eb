"""Merges and walks nests of loops. Loop 0 is the innermost.

A nest is a table with a row for each loop: its count, then its stride in each array. An array
of `Loop` is such a table, for two arrays.
"""

from fastops._runtime.sizes cimport idx, magnitude
from fastops._simd.table cimport MAX_LOOPS, Loop

cdef enum:
    MAX_ARRAYS = 10  # in one walk: a group of eight addends, their partial sum and the target

# A place in a nest, and its offset in each array.
ctypedef struct Walk:
    const idx* table
    int ndim
    idx position[MAX_LOOPS]
    idx offset[MAX_ARRAYS]


cdef inline int merge_table(
    idx* merged, const idx* table, int ndim, int arrays, idx row_step, idx column_step
) noexcept nogil:
    """Drop loops of one step, and merge each loop that continues the one before it in all arrays.

    The order of visits stays the same. `merged` may be `table`. Returns the number of loops left.
    """
    cdef const idx* row
    cdef idx* last = merged
    cdef int loop, column, left = 0
    for loop in range(ndim):
        row = table + loop * row_step
        if row[0] == 1:
            continue
        column = 1
        while (
            left and column <= arrays
            and row[column * column_step] == last[column * column_step] * last[0]
        ):
            column += 1
        if column > arrays:
            last[0] *= row[0]
            continue
        left, last = left + 1, merged + left * row_step
        for column in range(arrays + 1):
            last[column * column_step] = row[column * column_step]
    return left


cdef inline int merge_loops(Loop* merged, const Loop* loops, int ndim) noexcept nogil:
    """Merge the loops of a copy, and add loops of one step up to the three that a leaf takes."""
    cdef int loop
    ndim = merge_table(<idx*>merged, <const idx*>loops, ndim, 2, 3, 1)
    for loop in range(ndim, 3):
        merged[loop] = Loop(1, 0, 0)
    return ndim


cdef inline void start_walk(Walk* walk, const void* table, int ndim, int arrays) noexcept nogil:
    """Go to the first place in a nest. A nest of no loops, or fewer, has one place."""
    cdef int k
    walk.table, walk.ndim = <const idx*>table, ndim
    for k in range(ndim):
        walk.position[k] = 0
    for k in range(arrays):
        walk.offset[k] = 0


cdef inline bint step_walk(Walk* walk, int arrays) noexcept nogil:
    """Go to the next place; return False after the last."""
    cdef const idx* row = walk.table
    cdef int loop, k
    for loop in range(walk.ndim):
        walk.position[loop] += 1
        if walk.position[loop] < row[0]:
            for k in range(arrays):
                walk.offset[k] += row[1 + k]
            return True
        walk.position[loop] = 0
        for k in range(arrays):
            walk.offset[k] -= (row[0] - 1) * row[1 + k]
        row += 1 + arrays
    return False


cdef inline void sort_by_stride(int* order, const idx* stride, int ndim) noexcept nogil:
    """List the loops from the shortest stride to the longest; ties keep their order."""
    cdef int loop, at
    for loop in range(ndim):
        at = loop
        while at and magnitude(stride[order[at - 1]]) > magnitude(stride[loop]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = loop


cdef inline idx dot(const idx* position, const idx* stride, int ndim) noexcept nogil:
    cdef idx total = 0
    cdef int loop
    for loop in range(ndim):
        total += position[loop] * stride[loop]
    return total
