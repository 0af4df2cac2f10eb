cimport cython

from fastops._engine.blocks cimport EXTRA, Block, Grid, View, strides_of
from fastops._engine.border cimport Box
from fastops._engine.stages cimport Reader
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS

cdef enum:
    # Track EXTRA has this stride plus the axis's number along each loop. That names the loops
    # after they are sorted, and as no such stride is a multiple of another, they never merge.
    AXIS_NAMES = 2 * MAX_LOOPS
    MOST_ZIPPED = 4  # columns that the zipping leaf takes
    TILE_ROW = 16  # bytes that the transposing leaf needs in a row of the result
    LONG_COLUMN = 64  # items, from which interleaving repays its set-up

cdef enum:  # how a call's members lie in the result
    BOXES
    RUNS  # each is a contiguous run of it, or of each of its periods, and each block is one too
    COLUMNS  # each gives one item to every row, and all have the same strides

# Where a member lies along one axis of the result.
ctypedef struct Reach:
    idx place  # of its first item; negative if it is cropped
    idx length
    idx stride

# One array of the list. A `Reach` for each axis follows it.
ctypedef struct Member:
    const char* data
    void* promoter  # the Converter to the common dtype, or NULL
    void* rows  # a RowTable, or NULL
    idx run_start  # for RUNS: in items, from the start of a period
    idx run_items

# The SOURCE operand of a call.
ctypedef struct Members:
    char* first
    idx size  # bytes from one to the next
    idx count
    int form
    idx period  # items of the result, after which the first member comes again

# A block's way through the members that reach into it.
ctypedef struct Visit:
    const Members* members
    idx next
    int joined  # which of the box's axes the members follow one another along
    idx end  # of the block, along that axis
    idx skipped  # steps along that axis from the block's start to the box's
    int axis[MAX_LOOPS]  # of the result, for each of the box's
    idx start[MAX_LOOPS]  # of the block


@cython.final
cdef class JoinReader(Reader):
    cdef int axes
    cdef int axis
    cdef int mode
    cdef bint pads
    cdef bint promotes
    cdef bytes zero
    cdef const char* zero_item

    cdef void _start(self, const Block* block, View result, Visit* visit, Box* box) noexcept nogil
    cdef const Member* _next(self, Visit* visit, Box* box) noexcept nogil
    cdef void _read_boxes(
        self, Block* block, View result, const char* fill, bint stream
    ) noexcept nogil


cdef inline Member* member_at(const Members* members, idx number) noexcept nogil:
    return <Member*>(members.first + number * members.size)


cdef inline Reach* reaches(const Member* member) noexcept nogil:
    return <Reach*>(member + 1)


cdef inline int axis_of(const Grid* grid, int loop) noexcept nogil:
    return strides_of(grid, EXTRA)[loop] - AXIS_NAMES
