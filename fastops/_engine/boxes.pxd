from fastops._engine.blocks cimport Grid
from fastops._engine.stages cimport Fitting
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport Loop

cdef enum:
    TABLE_WORTHY = 32768  # bytes of result that repay building a table

cdef bint crosses_rows(const Loop* loops, int ndim) noexcept nogil
cdef void size_box_blocks(Grid* grid, const idx* source, bint streams, Fitting* fitting) noexcept
