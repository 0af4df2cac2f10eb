from fastops._engine.blocks cimport Block, Grid, View
from fastops._engine.border cimport Box, RowTable
from fastops._engine.shuffle cimport Shuffle
from fastops._engine.stages cimport Reader
from fastops._runtime.sizes cimport idx

# An axis of the source that is read through the border rule. Border k's coordinate is track
# EXTRA + k, and the SOURCE track stays still along the loops that move it.
ctypedef struct Border:
    idx length
    idx stride
    idx column  # of the origins that shift it, or -1
    idx fill_before  # offsets in the FILL operand
    idx fill_after


cdef class BorderReader(Reader):
    cdef int mode
    cdef int count
    cdef bytearray storage
    cdef Border* borders
    cdef bytes zero
    cdef const char* zero_item
    cdef Shuffle cell
    cdef int cell_axes
    cdef RowTable rows

    cdef int border_along(self, const Grid* grid, int loop) noexcept nogil
    cdef idx coordinate(self, const Block* block, int border, idx patch) noexcept nogil
    cdef void start_box(self, const Block* block, Box* box) noexcept nogil
    cdef void _fill_border(self, Block* block, int border, View result) noexcept nogil
