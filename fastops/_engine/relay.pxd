cimport cython

from fastops._engine.blocks cimport Block, Grid
from fastops._engine.mover cimport Mover
from fastops._engine.stages cimport Reader
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS, Handover

# One loop of the grid, within a block.
ctypedef struct Leg:
    idx extent  # of a step
    idx staged  # the stride in scratch
    idx kept  # and among the kept line ends

# Where a step begins in the grid, and where its block does.
ctypedef struct Cursor:
    const idx* start
    idx at[MAX_LOOPS]


@cython.final
cdef class Relay(Reader):
    cdef Mover mover
    cdef bytearray storage
    cdef Leg* legs
    cdef int along  # the last of the loops that make a row
    cdef bytearray run_storage
    cdef Handover handover  # with the runs of a step's source
    cdef idx staged_at
    cdef idx kept_at

    cdef void _size_steps(self, Grid* grid) noexcept
    cdef int _list_runs(self, const Grid* grid) except -1
    cdef bint _advance(self, const Block* block, Cursor* place) noexcept nogil
    cdef const char* _source_of(self, const Block* block, const idx* place) noexcept nogil
    cdef void _hand_over(
        self, const Block* block, const idx* place, char* dst, Handover* handover
    ) noexcept nogil


cdef bint pays_to_relay(const Grid* grid, bint is_aligned) noexcept
