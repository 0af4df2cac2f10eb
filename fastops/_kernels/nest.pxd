cimport cython

from fastops._kernels.grid cimport Grid
from fastops._kernels.mover cimport Mover
from fastops._kernels.table cimport MAX_LOOPS
from fastops._kernels.vector cimport idx

cdef enum:  # what a transfer does with its sources
    MOVE  # copies one
    CONVERT  # changes its type
    AFFINE  # multiplies it by a second and adds a third
    SUM  # adds up any number
    CLEAR  # ignores them and writes zeros


# How one array lies in a nest.
@cython.final
cdef class Operand:
    cdef idx item
    cdef idx offset
    cdef idx stride[MAX_LOOPS]  # along the grid's loops
    cdef Mover mover  # between the array and a dense block in scratch; None if used in place
    cdef idx* rows  # where each row of a block starts, in the array or in scratch
    cdef object storage


@cython.final
cdef class Nest:
    cdef int operation
    cdef Grid grid
    cdef idx blocks
    cdef tuple operands  # the target, then each form of source
    cdef Mover mover  # MOVE and CLEAR: the whole job
    cdef bint ragged  # a block has padding lanes, which get zeros
    cdef idx row_items
    cdef idx row_count
    cdef bint per_item  # the factors vary along a row

cdef list plan_nests(int operation, offsets, loops, items, idx sources, int leader)
