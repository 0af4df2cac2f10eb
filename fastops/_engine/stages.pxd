from fastops._engine.blocks cimport Block, Call, Grid, View
from fastops._runtime.sizes cimport idx
from fastops._runtime.team cimport Demand
from fastops._simd.table cimport MAX_LOOPS

cdef enum:
    COMPUTE_BYTES = 32768  # of a block that is converted or added: it spreads the cost of a fetch

cdef extern from *:
    const double MOST_EFFORT "1e18"  # Efforts stop here, so that adding a few cannot overflow.

# What the pipeline tells a reader or writer about a grid, and what it learns from them.
ctypedef struct Fitting:
    idx budget  # the most items that a block should have; 0 if it is not held in scratch
    bint may_plan  # the grid will serve many calls, so the stage may build tables for it

    idx traffic  # bytes that the stage reads and writes
    idx effort  # the traffic of a plain copy that takes as long
    idx scratch  # bytes
    bint wants_scratch  # it should exchange its blocks through scratch, not with the array itself
    idx nbytes  # that its tables take

# The part of a block that is no fill, where it lies in the source.
ctypedef struct Inside:
    const char* data  # NULL if there is none
    idx stride[MAX_LOOPS]
    idx skipped[MAX_LOOPS]  # steps of the block before it
    idx extent[MAX_LOOPS]


cdef class Access:
    cdef bint claims  # every thread visits every block, and `claim` says what is its own
    cdef bint keeps_order  # the loops must stay in the order given

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1
    cdef void prepare(self, const Grid* grid, Call* call, Demand* demand) noexcept
    cdef int precede(self, const Grid* grid, Call* call) except -1
    cdef bint claim(self, Block* block) noexcept nogil


cdef class Reader(Access):
    cdef bint fills_late  # `fill` must follow the conversion

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil
    cdef bint lend(self, Block* block, Inside* inside) noexcept nogil
    cdef void fill(self, Block* block, View result) noexcept nogil


cdef class Writer(Access):
    cdef void write(self, Block* block, View values) noexcept nogil


cdef class Check:
    cdef bint passes(self, Call* call) except -1
