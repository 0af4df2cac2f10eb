cimport cython

from fastops._engine.blocks cimport Block, Grid, View
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport Hints


# Movers between two sets of strides, one for each variant of a grid's blocks.
@cython.final
cdef class BlockMover:
    cdef tuple movers
    cdef idx effort
    cdef idx scratch
    cdef idx nbytes


cdef BlockMover plan_block_mover(
    const Grid* grid, const idx* target_strides, const idx* source_strides, idx item,
    bint skips_lanes,
)
cdef void move_block(
    const Block* block, void* planned, View target, View source, idx item, bint skips_lanes,
    Hints hints,
) noexcept nogil
cdef void clear_block(const Block* block, View target, idx item, bint stream) noexcept nogil
cdef View fetch(const Block* block, int track, char* data, char* buffer) noexcept nogil
cdef int tabulate(idx* table, const Block* block, const View* views, int count) noexcept nogil
cdef idx run_of(const Grid* grid, int track, idx step) noexcept nogil
cdef void size_strided_blocks(Grid* grid, const int* tracks, int count, idx widest, idx sources)
