from fastops._engine.loops cimport dot
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS

# What each operand of a call is for. The number is both its place in `Call.data` and its track
# in a grid. From EXTRA on, operands are the arrays of a list, and tracks are a stage's own.
cdef enum:
    TARGET
    SOURCE
    SCALE
    SHIFT
    FILL
    INDICES
    OFFSETS
    POSITIONS  # a second result, of int64, which a reader writes beside its block
    EXTRA

cdef enum:
    MAX_VARIANTS = 16  # block shapes of one grid that get movers of their own
    UNPLANNED = -1  # the variant of any other shape

# What differs between two calls of one plan.
ctypedef struct Call:
    char** data  # each operand's address
    bint stream  # the call is far larger than the cache, so it should write past it
    bint prefetch  # it is large enough for its operands to come from memory
    bint in_place  # the target lies among the inputs, so its lines are cached already
    bint failed  # a stage has met a bad index
    char* reserve  # scratch for one thread, should a launch get no other
    idx index_count
    idx offset_count
    idx longest_bag
    char* partials  # borrowed memory, in which a stage has done some work ahead of the blocks
    idx axis_length  # of the axis that the indices pick from
    idx axis_stride
    int findings  # of the check of the indices
    bint by_owner  # threads may each own some of the indexed rows, and get equal work
    idx rows_ahead  # as `Lookup.ahead`
    idx sweep  # as `Lookup.sweep`
    int band_column  # of the origins: the axis that the threads of an overlap-add divide
    idx band_begin  # and the part of it that the patches cover
    idx band_end

# A nest of loops, cut into blocks. Loop 0 is the innermost. A track is anything that advances
# by a stride along each loop: the offset in an array, or a coordinate.
ctypedef struct Grid:
    int ndim
    int tracks
    idx capacity  # the distance between the columns `count`, `valid` and each track's strides
    idx* count
    idx* valid  # if not 0, the steps from this one on are padding lanes, only in the target
    idx* origin  # of each track
    idx* extent  # of a block along each loop
    idx* last_extent  # of the last block along each loop
    idx* cut_loops  # those that have several blocks, in the order in which they advance
    int cuts
    idx blocks
    double launch_items  # of all the pieces that run with it, itself too; 0 if not known
    idx grain  # items that make whole vectors in every array
    bint has_lanes
    const idx* item  # bytes, for each track that is an array
    idx* staged  # for each track: whether its blocks pass through scratch
    void** movers  # for each track: the BlockMover that takes them there, or NULL

# One block, as a thread works on it.
ctypedef struct Block:
    Call* call
    const Grid* grid
    idx part  # this thread's, of `parts`
    idx parts
    idx claimed[2]  # for a stage to note its share once for each piece; at first -1
    char* scratch  # for whichever stage is running
    int variant  # which shape it has: a bit for each loop along which it is an odd last block
    idx items
    const char* upcoming  # where the next block's source starts, if the reader knows
    idx start[MAX_LOOPS]
    idx extent[MAX_LOOPS]
    idx dense[MAX_LOOPS]  # strides, in items, of a copy without gaps
    idx following[MAX_LOOPS]  # the next block's start

# Where a block's items are: in an array, or dense in scratch.
ctypedef struct View:
    char* data
    const idx* strides
    idx unit  # bytes in which the strides are given

# Tells whether a block of the grid's present extents is small enough for a stage.
ctypedef bint (*Fits)(const Grid* grid, void* stage) noexcept nogil

cdef bint widen(Grid* grid, int loop, idx budget, Fits fits, void* stage) noexcept nogil
cdef void grow(Grid* grid, const idx* stride, idx run, idx budget) noexcept nogil
cdef void cut(Grid* grid, bint stretch) noexcept nogil
cdef void order_cuts(Grid* grid, const idx* leading, const idx* otherwise) noexcept nogil
cdef int count_variants(const Grid* grid) noexcept nogil
cdef void variant_extents(const Grid* grid, int variant, idx* extent) noexcept nogil
cdef idx footprint(const Grid* grid, int track) noexcept nogil


cdef inline idx* strides_of(const Grid* grid, int track) noexcept nogil:
    return grid.count + (2 + track) * grid.capacity


cdef inline int loop_along(const Grid* grid, int track) noexcept nogil:
    """Find the innermost loop along which a track moves, or -1."""
    cdef int loop
    for loop in range(grid.ndim):
        if strides_of(grid, track)[loop]:
            return loop
    return -1


cdef inline idx product(const idx* counts, int ndim) noexcept nogil:
    cdef idx total = 1
    cdef int loop
    for loop in range(ndim):
        total *= counts[loop]
    return total


cdef inline idx largest_extent(const Grid* grid, int loop) noexcept nogil:
    return max(grid.extent[loop], grid.last_extent[loop])


cdef inline idx offset_of(const Block* block, int track) noexcept nogil:
    cdef const Grid* grid = block.grid
    return grid.origin[track] + dot(block.start, strides_of(grid, track), grid.ndim)


cdef inline idx distance_to_next(const Block* block, int track) noexcept nogil:
    """How far a track moves to the next block, or 0 if the call is too small to prefetch."""
    if not block.call.prefetch:
        return 0
    cdef const idx* stride = strides_of(block.grid, track)
    return dot(block.following, stride, block.grid.ndim) - dot(block.start, stride, block.grid.ndim)


cdef inline View array_view(const Block* block, int track, char* data) noexcept nogil:
    return View(data + offset_of(block, track), strides_of(block.grid, track), 1)


cdef inline View dense_view(const Block* block, char* buffer, idx item) noexcept nogil:
    return View(buffer, &block.dense[0], item)


cdef inline idx stride_in(View view, int loop) noexcept nogil:
    return view.strides[loop] * view.unit


cdef inline void seek_block(Block* block, idx number) noexcept nogil:
    """Make block `number` of the grid the following one."""
    cdef const Grid* grid = block.grid
    cdef idx across, loop
    cdef int k
    for k in range(grid.ndim):
        block.following[k] = 0
    for k in range(grid.cuts):
        loop = grid.cut_loops[k]
        across = (grid.count[loop] - grid.last_extent[loop]) // grid.extent[loop] + 1
        block.following[loop] = number % across * grid.extent[loop]
        number //= across


cdef inline void measure_block(Block* block) noexcept nogil:
    cdef int loop
    block.items = 1
    for loop in range(block.grid.ndim):
        block.dense[loop] = block.items
        block.items *= block.extent[loop]


cdef inline void enter_block(Block* block) noexcept nogil:
    """Move on to the following block."""
    cdef const Grid* grid = block.grid
    cdef bint carry = True, is_last
    cdef idx variant = 0, bit = 1, loop
    cdef int k
    for k in range(grid.ndim):
        block.start[k], block.extent[k] = block.following[k], grid.extent[k]
    for k in range(grid.cuts):
        loop = grid.cut_loops[k]
        is_last = block.start[loop] + grid.last_extent[loop] == grid.count[loop]
        if grid.last_extent[loop] != grid.extent[loop]:
            if is_last:
                block.extent[loop], variant = grid.last_extent[loop], variant | bit
            bit *= 2
        if carry:
            block.following[loop] = 0 if is_last else block.start[loop] + grid.extent[loop]
            carry = is_last
    block.variant = variant if variant < MAX_VARIANTS else UNPLANNED
    measure_block(block)


cdef inline bint clip_block(Block* block, int loop, idx begin, idx end) noexcept nogil:
    """Keep only the steps [begin, end) of one loop; tell whether any of the block is left."""
    begin = max(begin, block.start[loop])
    end = min(end, block.start[loop] + block.extent[loop])
    if begin < end and end - begin < block.extent[loop]:
        block.start[loop], block.extent[loop], block.variant = begin, end - begin, UNPLANNED
        measure_block(block)
    return begin < end
