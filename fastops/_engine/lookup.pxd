from fastops._engine.blocks cimport Block, Call, Grid, View
from fastops._engine.stages cimport Fitting
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport Owner

cdef enum:  # what to do with the chosen rows; any other value is a scalar type to add to them
    TAKE = -1
    PUT = -2
    CLEAR_DROPPED = -3  # write zeros to the list where an index is dropped
    KEEP_GREATER = -4
    KEEP_LESS = -5

# How a grid falls into tables, indices and rows.
ctypedef struct Form:
    idx row_items  # behind one index in one table
    idx indices  # for each table
    idx tables
    int index_loop  # the innermost along which the indices move, or the number of loops

# A way to reach the rows of one operand, the table, by index. The other is the list.
ctypedef struct Picker:
    int action
    int table  # SOURCE or TARGET
    void* indices
    idx list_item
    int scalar_type  # for KEEP_GREATER and KEEP_LESS

cdef Form form_of(const Grid* grid, int table) noexcept nogil
cdef int fit_lookup(Picker picker, Grid* grid, Fitting* fitting) except -1
cdef idx prepare_lookup(Picker picker, const Grid* grid, Call* call) noexcept
cdef void look_up(
    Picker picker, Block* block, View listed, const Owner* owner, bint stream
) noexcept nogil
