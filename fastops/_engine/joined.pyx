"""Reads a list of arrays as one: side by side along an axis, and padded along the others.

The plan knows only the arrays' dtypes and rank. For each call, a `Joiner` checks their lengths,
notes where each member of the list lies in the result, and fits one piece to the whole result. So
threads get equal shares, however unequal the arrays are. For each block, the `JoinReader` finds
the members that reach into it, and reads a box from each.

If the members lie across the result's rows, as stacked columns do, the loops follow the members
instead. A block is then put together in scratch, and a planned mover interleaves it.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcmp, memcpy

from fastops._engine.blocks cimport (
    EXTRA, FILL, SOURCE, TARGET, Block, Call, Grid, View, array_view, largest_extent, product,
    stride_in, strides_of,
)
from fastops._engine.border cimport (
    CONSTANT, Box, BoxAxis, RowPattern, RowTable, fill_outside, plan_row_table, read_box,
    row_pattern,
)
from fastops._engine.boxes cimport TABLE_WORTHY, crosses_rows, size_box_blocks
from fastops._engine.convert cimport Converter
from fastops._engine.driver cimport run_pieces
from fastops._engine.mover cimport STREAMED_ROW, move_loops
from fastops._engine.piece cimport Piece
from fastops._engine.plan cimport Sizer
from fastops._engine.signature cimport Signature
from fastops._engine.stages cimport COMPUTE_BYTES, Fitting, Reader
from fastops._runtime.sizes cimport LINE, idx, magnitude, round_up
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop
from fastops._simd.vector cimport size_of

cnp.import_array()

cdef enum:
    # Track EXTRA has this stride plus the axis's number along each loop. That names the loops
    # after they are sorted, and as no such stride is a multiple of another, they never merge.
    AXIS_NAMES = 2 * MAX_LOOPS
    NEARBY_WORDS = 256  # of members, without a malloc
    WIDEST_CAST = 8  # bytes of an item that is promoted
    NARROW_RUN = 8  # bytes of a member in each row of the result, up to which interleaving wins
    LONG_COLUMN = 64  # rows, from which it does
    MOST_ROW_TABLES = 8  # of one call; each is compared with every strided member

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

# The SOURCE operand of a call.
ctypedef struct Members:
    char* first
    idx size  # bytes from one to the next
    idx count

# A block's way through the members that reach into it.
ctypedef struct Visit:
    const Members* members
    idx next
    int joined  # which of the box's axes the members follow one another along
    idx end  # of the block, along that axis
    idx skipped  # steps along that axis from the block's start to the box's
    int axis[MAX_LOOPS]  # of the result, for each of the box's
    idx start[MAX_LOOPS]  # of the block


cdef inline Member* _member(const Members* members, idx number) noexcept nogil:
    return <Member*>(members.first + number * members.size)


cdef inline Reach* _reaches(const Member* member) noexcept nogil:
    return <Reach*>(member + 1)


cdef inline int _axis_of(const Grid* grid, int loop) noexcept nogil:
    return strides_of(grid, EXTRA)[loop] - AXIS_NAMES


@cython.final
cdef class JoinReader(Reader):
    cdef int axes
    cdef int axis
    cdef int mode
    cdef bint pads
    cdef bint promotes
    cdef bytes zero
    cdef const char* zero_item

    def __init__(
        self, int axes, int axis, int mode, idx item, bint pads, bint promotes, bint fills_late
    ):
        """The members follow one another along `axis`, which is one of the piece's `axes` loops."""
        self.axes, self.axis, self.mode = axes, axis, mode
        self.pads, self.promotes, self.fills_late = pads, promotes, fills_late
        self.zero = bytes(item)
        self.zero_item = self.zero

    def names(self):
        """Return the strides of the reader's one track."""
        return tuple(range(AXIS_NAMES, AXIS_NAMES + self.axes))

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef const idx* source = strides_of(grid, SOURCE)
        cdef idx run = grid.item[SOURCE], items = 1
        cdef int loop = 0
        while loop < grid.ndim and source[loop] == run:
            run, loop = run * grid.count[loop], loop + 1
        cdef bint streams = not self.fills_late and (
            fitting.budget or (run >= STREAMED_ROW and not self.pads)
        )
        if self.promotes and not fitting.budget:
            fitting.budget = COMPUTE_BYTES // WIDEST_CAST
        size_box_blocks(grid, source, streams, fitting)
        if self.promotes:  # two blocks, and a Converter's two buffers
            for loop in range(grid.ndim):
                items *= largest_extent(grid, loop)
            fitting.scratch = 4 * round_up(items * WIDEST_CAST, LINE)
        return 0

    cdef inline void _start(
        self, const Block* block, View result, Visit* visit, Box* box
    ) noexcept nogil:
        """Set what the boxes of all members share, and find the block's first member."""
        cdef const Grid* grid = block.grid
        cdef bint has_loop[MAX_LOOPS]
        cdef int k, axis
        for axis in range(self.axes):
            has_loop[axis] = False
        for k in range(grid.ndim):
            visit.axis[k], visit.start[k] = _axis_of(grid, k), block.start[k]
            box.axes[k].extent, box.axes[k].target_stride = block.extent[k], stride_in(result, k)
            has_loop[visit.axis[k]] = True
        k = grid.ndim
        for axis in range(self.axes):
            if not has_loop[axis]:  # The result is one item thick there.
                visit.axis[k], visit.start[k], box.axes[k] = axis, 0, BoxAxis(0, 0, 0, 1, 0)
                k += 1
        box.ndim, box.mode, box.cell_axes, visit.joined = self.axes, self.mode, 0, 0
        while visit.axis[visit.joined] != self.axis:
            visit.joined += 1
        visit.members = <const Members*>block.call.data[SOURCE]
        cdef idx first = visit.start[visit.joined], low = 0, high = visit.members.count, middle
        while first and high - low > 1:
            middle = (low + high) // 2
            if _reaches(_member(visit.members, middle))[self.axis].place <= first:
                low = middle
            else:
                high = middle
        visit.next, visit.end = low, first + box.axes[visit.joined].extent

    cdef inline const Member* _next(self, Visit* visit, Box* box) noexcept nogil:
        """Aim the box at the block's part of its next member; return that, or NULL."""
        cdef BoxAxis* joined = box.axes + visit.joined
        cdef const Member* member
        cdef const Reach* reach
        cdef int k
        while visit.next < visit.members.count:
            member, visit.next = _member(visit.members, visit.next), visit.next + 1
            if _reaches(member)[self.axis].place >= visit.end:
                break
            for k in range(box.ndim):
                reach = _reaches(member) + visit.axis[k]
                box.axes[k].length, box.axes[k].source_stride = reach.length, reach.stride
                box.axes[k].origin = visit.start[k] - reach.place
            visit.skipped = max(-joined.origin, 0)
            joined.origin += visit.skipped
            joined.extent = min(
                joined.length - joined.origin,
                visit.end - visit.start[visit.joined] - visit.skipped,
            )
            if joined.extent > 0:
                return member
        return NULL

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef const Member* member
        cdef char* dst
        cdef Visit visit
        cdef Box box
        self._start(block, result, &visit, &box)
        box.item = block.grid.item[SOURCE]
        box.fill = self.zero_item if self.fills_late else block.call.data[FILL]
        while True:
            member = self._next(&visit, &box)
            if not member:
                break
            dst = result.data + visit.skipped * box.axes[visit.joined].target_stride
            box.rows = member.rows
            if member.promoter:
                _read_promoted(dst, member.data, &box, <Converter>member.promoter, block.scratch)
            else:
                read_box(dst, member.data, &box, Hints(stream, 0, 0))

    cdef void fill(self, Block* block, View result) noexcept nogil:
        cdef View fills = array_view(block, FILL, block.call.data[FILL])
        cdef const BoxAxis* joined
        cdef Visit visit
        cdef Box box
        cdef int k
        self._start(block, result, &visit, &box)
        box.item, joined = block.grid.item[TARGET], box.axes + visit.joined
        while self._next(&visit, &box):
            for k in range(box.ndim):
                box.axes[k].source_stride = stride_in(fills, k) if k < block.grid.ndim else 0
            fill_outside(
                result.data + visit.skipped * joined.target_stride,
                fills.data + visit.skipped * joined.source_stride, &box,
            )


cdef void _read_promoted(
    char* dst, const char* src, Box* box, Converter promoter, char* scratch
) noexcept nogil:
    """Read a box into scratch in its own dtype, cast it there, and move it to its place."""
    cdef idx item = box.item, items = 1
    cdef Loop loops[MAX_LOOPS]
    cdef int k
    box.item = size_of(promoter.source.scalar_type)
    for k in range(box.ndim):
        loops[k] = Loop(box.axes[k].extent, items * item, box.axes[k].target_stride)
        box.axes[k].target_stride = items * box.item
        items *= box.axes[k].extent
    cdef idx size = round_up(items * WIDEST_CAST, LINE)
    read_box(scratch, src, box, Hints(False, 0, 0))
    promoter.convert_row(
        scratch + size, scratch, items, promoter.factors(0, 0), scratch + 2 * size, False
    )
    move_loops(dst, scratch + size, item, loops, box.ndim, Hints(False, 0, 0))
    box.item = item
    for k in range(box.ndim):
        box.axes[k].target_stride = loops[k].dst


@cython.final
cdef class Joiner(Sizer):
    cdef Piece piece
    cdef JoinReader reader
    cdef object latest  # a list of the piece last fitted; `object` as threads share it (see cache)
    cdef list promotions
    cdef bint stacks
    cdef bint crops
    cdef int ndim  # of the result; the piece has one more loop if it splits complex numbers
    cdef idx wanted[MAX_LOOPS]
    cdef idx required[MAX_LOOPS]
    cdef idx halves_before[MAX_LOOPS]

    def __init__(self, Piece piece, bint stacks, bint crops, list axes, list promotions):
        """`piece` has a `JoinReader`, and a loop for each axis. If it `stacks`, one axis is new.

        axes: for each, the length to pad to, or -1; the length that a factor or fill has, or -1;
            and how many halves of the padding go before a member.
        promotions: each dtype among the members, with its `Converter` to the common one, or None.
        """
        cdef int axis
        self.piece, self.reader, self.latest = piece, <JoinReader?>piece.pipeline.reader, [None]
        self.stacks, self.crops, self.promotions, self.ndim = stacks, crops, promotions, len(axes)
        for axis in range(self.ndim):
            self.wanted[axis], self.required[axis], self.halves_before[axis] = axes[axis]

    def __repr__(self):
        return repr(self.latest[0] or self.piece)

    cdef bint measure(self, const Signature* signature, idx* shape) noexcept:
        cdef int joined = self.reader.axis, axis, own
        cdef bint has_empty = False, is_empty = False
        cdef const cnp.npy_intp* lengths
        cdef idx operand
        for axis in range(self.ndim):
            shape[axis] = 0
        for operand in range(EXTRA, signature.operands):
            lengths = cnp.PyArray_DIMS(<cnp.ndarray>signature.arrays[operand])
            for own in range(self.ndim - self.stacks):
                axis = own + (self.stacks and own >= joined)
                has_empty |= not lengths[own]
                if axis == joined:
                    shape[axis] += lengths[own]
                    if shape[axis] < 0:  # The sum has overflowed.
                        return False
                elif self.reader.pads or operand == EXTRA:
                    shape[axis] = max(shape[axis], lengths[own])
                elif shape[axis] != lengths[own]:
                    return False
        if self.stacks:
            shape[joined] = signature.operands - EXTRA
        for axis in range(self.ndim):
            if self.wanted[axis] >= 0:
                if shape[axis] > self.wanted[axis] and not self.crops:
                    return False
                shape[axis] = self.wanted[axis]
            if self.required[axis] >= 0 and shape[axis] != self.required[axis]:
                return False
            if signature.arrays[TARGET]:
                if shape[axis] != cnp.PyArray_DIM(<cnp.ndarray>signature.arrays[TARGET], axis):
                    return False
            is_empty |= not shape[axis]
        if has_empty and self.reader.mode != CONSTANT and not is_empty:
            return False
        return not signature.in_place

    cdef void* _promoter(self, cnp.ndarray array) except? NULL:
        for dtype, promoter in self.promotions:
            if cnp.PyArray_EquivTypes(<cnp.dtype>cnp.PyArray_DESCR(array), dtype):
                return NULL if promoter is None else <void*>promoter
        raise ValueError("another thread has changed the dtype of one of the arrays")

    cdef const Member* _list(
        self, const Signature* signature, const cnp.npy_intp* shape, Members* members
    ) except NULL:
        """Note where each member lies; return the largest."""
        cdef int joined = self.reader.axis, axis, own
        cdef idx place = 0, most = -1, number, items
        cdef const Member* largest = NULL
        cdef Member* member
        cdef Reach* reach
        cdef void* array
        for number in range(members.count):
            member, array, items = _member(members, number), signature.arrays[EXTRA + number], 1
            member.data, member.rows = signature.data[EXTRA + number], NULL
            member.promoter = self._promoter(<cnp.ndarray>array) if self.reader.promotes else NULL
            reach = _reaches(member)
            reach[joined] = Reach(0, 1, 0)
            for own in range(self.ndim - self.stacks):
                axis = own + (self.stacks and own >= joined)
                reach[axis].length = cnp.PyArray_DIM(<cnp.ndarray>array, own)
                reach[axis].stride = cnp.PyArray_STRIDE(<cnp.ndarray>array, own)
                reach[axis].place = (
                    (shape[axis] - reach[axis].length) * self.halves_before[axis] // 2
                )
                items *= reach[axis].length
            if self.reader.axes > self.ndim:
                reach[self.ndim] = Reach(0, 2, self.piece.grid.item[SOURCE])
            reach[joined].place, place = place, place + reach[joined].length
            if items > most:
                largest, most = member, items
        return largest

    cdef bint _choose_order(self, Loop* loops, idx members) noexcept:
        """Tell whether the loops should follow the source, whose strides this may rearrange."""
        cdef int axes = self.reader.axes, k
        cdef Loop joined = loops[axes - 1 - self.reader.axis]
        cdef idx rows = 1
        if joined.count > 1 and joined.count * magnitude(joined.dst) <= NARROW_RUN * members:
            for k in range(axes):
                rows *= loops[k].count if magnitude(loops[k].dst) > magnitude(joined.dst) else 1
        if rows < LONG_COLUMN:
            return crosses_rows(loops, axes)
        for k in range(axes):  # A loop along which the source is still goes outermost.
            if magnitude(loops[k].dst) <= magnitude(joined.dst):
                loops[k].src = 0
        return True

    cdef Piece _fit(self, cnp.ndarray target, const Member* typical, idx members, bint is_large):
        """Fit the piece to a call, unless the latest call had the same loops."""
        cdef int axes = self.reader.axes, axis, k
        cdef Loop loops[MAX_LOOPS]
        loops[0] = Loop(2, self.piece.grid.item[SOURCE], self.piece.grid.item[TARGET])
        for axis in range(self.ndim):
            loops[axes - 1 - axis] = Loop(
                cnp.PyArray_DIM(target, axis), _reaches(typical)[axis].stride if is_large else 0,
                cnp.PyArray_STRIDE(target, axis),
            )
        cdef bint follows_source = is_large and self._choose_order(loops, members)
        cdef Piece piece = self.latest[0]
        if (
            piece is not None and piece.follows_source == follows_source
            and not memcmp(piece.lengths, loops, axes * sizeof(Loop))
        ):
            return piece
        piece = self.piece.copy(axes * sizeof(Loop) // sizeof(idx))
        memcpy(piece.lengths, loops, axes * sizeof(Loop))
        for k in range(axes):
            piece.grid.count[k] = loops[k].count
            strides_of(&piece.grid, SOURCE)[k] = loops[k].src
            strides_of(&piece.grid, TARGET)[k] = loops[k].dst
        piece.fit(is_large, SOURCE if follows_source else TARGET)
        piece.follows_source = follows_source
        self.latest[0] = piece
        return piece

    cdef int launch(self, const Signature* signature, Call* call) except -1:
        cdef cnp.ndarray target = <cnp.ndarray>signature.arrays[TARGET]
        cdef idx size = cnp.PyArray_ITEMSIZE(target) * product(
            <idx*>cnp.PyArray_DIMS(target), self.ndim
        )
        cdef idx nearby[NEARBY_WORDS]
        cdef Members members = Members(
            <char*>&nearby[0], sizeof(Member) + self.reader.axes * sizeof(Reach),
            signature.operands - EXTRA,
        )
        cdef const Member* largest
        cdef void* pieces
        cdef Piece piece
        if not size:
            return 0
        if members.count * members.size > <idx>sizeof(nearby):
            members.first = <char*>PyMem_Malloc(members.count * members.size)
            if not members.first:
                raise MemoryError(f"no memory to list {members.count} arrays")
        try:
            largest = self._list(signature, cnp.PyArray_DIMS(target), &members)
            piece = self._fit(target, largest, members.count, size >= TABLE_WORTHY)
            _tables = _plan_row_tables(&piece.grid, &members) if size >= TABLE_WORTHY else None
            call.data[SOURCE], pieces = <char*>&members, <void*>piece
            return run_pieces(&pieces, 1, call)
        finally:
            if members.first != <char*>&nearby[0]:
                PyMem_Free(members.first)


cdef list _plan_row_tables(const Grid* grid, const Members* members):
    """Give members with short strides a table, one for each pattern; return the tables."""
    cdef list tables = []
    cdef RowPattern pattern
    cdef Member* member
    cdef Reach inner, outer = Reach(0, 1, 0)
    cdef idx number, item
    for number in range(members.count if grid.ndim else 0):
        member, item = _member(members, number), grid.item[SOURCE]
        if member.promoter:
            item = size_of((<Converter>member.promoter).source.scalar_type)
        inner = _reaches(member)[_axis_of(grid, 0)]
        if grid.ndim > 1:
            outer = _reaches(member)[_axis_of(grid, 1)]
        pattern = row_pattern(
            item, Loop(inner.length, inner.stride, item),
            Loop(outer.length, outer.stride, grid.extent[0] * item),
        )
        if not pattern.stride:
            continue
        for table in tables:
            if not memcmp(&(<RowTable>table).pattern, &pattern, sizeof(RowPattern)):
                member.rows = <void*>table
        if not member.rows and len(tables) < MOST_ROW_TABLES:
            table = plan_row_table(pattern)
            tables.append(table)
            member.rows = <void*>table
    return tables


cdef object _as_integers(list values):
    """Return a list of Python integers as NumPy would, but far sooner; None for any other list."""
    cdef cnp.npy_intp count = len(values), at = 0
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, False)
    cdef int overflow = 0
    for value in values:
        if type(value) is not int or at == count or overflow:
            return None
        (<long long*>cnp.PyArray_DATA(array))[at] = PyLong_AsLongLongAndOverflow(value, &overflow)
        at += 1
    return array if 0 < at == count and not overflow else None


def take_in_each(arrays, intake):
    """Return the arrays as a tuple. `intake` gets those that need Python, with their position."""
    cdef list taken = []
    for x in arrays:
        array = None
        if cnp.PyArray_CheckExact(x) and cnp.PyArray_ISNUMBER(x):
            array = x
        elif type(x) is list:
            array = _as_integers(x)
        taken.append(intake(x, len(taken)) if array is None else array)
    return tuple(taken)
