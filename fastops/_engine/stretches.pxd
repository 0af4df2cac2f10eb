from fastops._engine.blocks cimport OFFSETS, Block, Call, Grid, loop_along
from fastops._engine.listing cimport RUN
from fastops._runtime.sizes cimport idx

cdef enum:
    FAN_BITS = 4
    FAN = 1 << FAN_BITS
    STRETCH = RUN * FAN

# `call.partials` has one of these for each STRETCH positions, and then their partial results.
ctypedef struct Stretch:
    idx begin  # of the full stretch of a bag that starts among those positions, or -1
    idx kept  # of its rows
    idx earlier  # how many full stretches start before those positions

cdef idx mark_stretches(Call* call, idx bags) noexcept nogil
cdef bint claim_bags(Block* block) noexcept nogil


cdef inline idx count_bags(const Grid* grid) noexcept nogil:
    cdef int loop = loop_along(grid, OFFSETS)
    return grid.count[loop] if loop >= 0 else 1


cdef inline idx count_slots(const Call* call) noexcept nogil:
    return call.index_count // STRETCH + 1
