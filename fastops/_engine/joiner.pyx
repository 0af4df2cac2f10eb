"""Sizes each call of a join, whose plan knows only the dtypes and the rank of its arrays.

A `Joiner` checks the lengths, notes where each member of the list lies in the result, and fits one
piece to the whole result. If the members lie across the result's rows, and the reader cannot
interleave them itself, the loops follow the members instead. A block is then put together in
scratch, and a planned mover turns it.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcmp, memcpy

from fastops._engine.blocks cimport EXTRA, SOURCE, TARGET, Call, Grid, product, strides_of
from fastops._engine.border cimport CONSTANT, RowPattern, RowTable, plan_row_table, row_pattern
from fastops._engine.boxes cimport TABLE_WORTHY, crosses_rows
from fastops._engine.convert cimport Converter
from fastops._engine.driver cimport run_pieces
from fastops._engine.joined cimport (
    BOXES, COLUMNS, LONG_COLUMN, MOST_ZIPPED, RUNS, TILE_ROW, JoinReader, Member, Members, Reach,
    axis_of, member_at, reaches,
)
from fastops._engine.piece cimport Piece
from fastops._engine.plan cimport Sizer
from fastops._engine.signature cimport Signature
from fastops._engine.strided cimport run_of
from fastops._runtime.sizes cimport idx, magnitude
from fastops._simd.table cimport MAX_LOOPS, Loop
from fastops._simd.vector cimport size_of

cnp.import_array()

cdef enum:
    NEARBY_WORDS = 256  # of members, without a malloc
    NARROW_RUN = 8  # bytes of a member in each row of the result, up to which turning wins
    LONG_RUN = 48  # bytes, from which a library copy for each beats a strided move of them all
    FEW_PERIODS = 8  # or so many short ones
    MOST_ROW_TABLES = 8  # of one call; each is compared with every strided member
    COLUMNS_WORTHY = 1024  # bytes of result, from which it pays to look for columns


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
        """Note where each member lies, and whether all could be RUNS; return the largest."""
        cdef int joined = self.reader.axis, axis, own
        cdef idx place = 0, most = -1, number, items
        cdef const Member* largest = NULL
        cdef Member* member
        cdef Reach* reach
        cdef void* array
        cdef bint pads = self.reader.pads and self.ndim > 1, splits = self.reader.axes > self.ndim
        # The items in a step along the joined axis, and along the first that is padded.
        cdef idx slot = product(<idx*>shape + joined + 1, self.ndim - joined - 1) << splits
        cdef idx row = slot // shape[1] if pads else 0
        members.period = slot * shape[joined]
        cdef bint are_runs = self.reader.mode == CONSTANT and not self.reader.promotes and (
            members.period * self.piece.grid.item[SOURCE] >= LONG_RUN * members.count
            or product(<idx*>shape, joined) <= FEW_PERIODS
        )
        for number in range(members.count):
            member, array, items = member_at(members, number), signature.arrays[EXTRA + number], 1
            member.data, member.rows = signature.data[EXTRA + number], NULL
            member.promoter = self._promoter(<cnp.ndarray>array) if self.reader.promotes else NULL
            reach = reaches(member)
            reach[joined] = Reach(0, 1, 0)
            for own in range(self.ndim - self.stacks):
                axis = own + (self.stacks and own >= joined)
                reach[axis].length = cnp.PyArray_DIM(<cnp.ndarray>array, own)
                reach[axis].stride = cnp.PyArray_STRIDE(<cnp.ndarray>array, own)
                reach[axis].place = (
                    (shape[axis] - reach[axis].length) * self.halves_before[axis] // 2
                )
                items *= reach[axis].length
                if pads and reach[axis].length != shape[axis]:
                    are_runs &= axis == 1 and reach[axis].length < shape[axis]
            if splits:
                reach[self.ndim] = Reach(0, 2, self.piece.grid.item[SOURCE])
            reach[joined].place, place = place, place + reach[joined].length
            member.run_start = reach[joined].place * slot + (reach[1].place * row if pads else 0)
            member.run_items = reach[1].length * row if pads else reach[joined].length * slot
            are_runs &= cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)
            if items > most:
                largest, most = member, items
        members.form = RUNS if are_runs else BOXES
        return largest

    cdef bint _are_columns(self, const Members* members, cnp.ndarray target) noexcept:
        """Tell whether the reader can interleave the members, along the target's last axis."""
        cdef int last = self.ndim - 1, axis, inner = last - 1
        cdef const Reach* first = reaches(member_at(members, 0))
        cdef const Reach* own
        cdef idx item = self.piece.grid.item[SOURCE], number
        if (
            self.reader.axis != last or self.reader.axes != self.ndim or not last
            or self.reader.pads or self.reader.promotes or item not in (1, 2, 4, 8)
            or members.count < 2 or MOST_ZIPPED < members.count < TILE_ROW // item
            or cnp.PyArray_STRIDE(target, last) != cnp.PyArray_ITEMSIZE(target)
        ):
            return False
        while inner and first[inner].length == 1:
            inner -= 1
        for number in range(members.count):
            own = reaches(member_at(members, number))
            for axis in range(last):
                if own[axis].stride != first[axis].stride and own[axis].length > 1:
                    return False
            if own[last].length != 1:
                return False
        return first[inner].stride == item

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

    cdef Piece _fit(
        self, cnp.ndarray target, const Members* members, const Member* typical, bint is_large
    ):
        """Fit the piece to a call, unless the latest call had the same loops."""
        cdef int axes = self.reader.axes, axis, k
        cdef bint follows_source = False
        cdef Loop loops[MAX_LOOPS]
        loops[0] = Loop(2, self.piece.grid.item[SOURCE], self.piece.grid.item[TARGET])
        for axis in range(self.ndim):
            loops[axes - 1 - axis] = Loop(
                cnp.PyArray_DIM(target, axis), reaches(typical)[axis].stride if is_large else 0,
                cnp.PyArray_STRIDE(target, axis),
            )
        if members.form == COLUMNS:
            loops[0].src = 0
        elif is_large:
            follows_source = self._choose_order(loops, members.count)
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
            signature.operands - EXTRA, BOXES, 0,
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
            if members.form == BOXES and size >= COLUMNS_WORTHY:
                members.form = COLUMNS if self._are_columns(&members, target) else BOXES
            piece = self._fit(target, &members, largest, size >= TABLE_WORTHY)
            if members.form == RUNS and not _blocks_are_runs(&piece.grid, target):
                members.form = BOXES
            if members.form == BOXES and size >= TABLE_WORTHY:
                _tables = _plan_row_tables(&piece.grid, &members)
            call.data[SOURCE], pieces = <char*>&members, <void*>piece
            return run_pieces(&pieces, 1, call)
        finally:
            if members.first != <char*>&nearby[0]:
                PyMem_Free(members.first)


cdef inline bint _blocks_are_runs(const Grid* grid, cnp.ndarray target) noexcept:
    return cnp.PyArray_IS_C_CONTIGUOUS(target) and (
        run_of(grid, TARGET, grid.item[TARGET]) == product(grid.extent, grid.ndim)
    )


cdef list _plan_row_tables(const Grid* grid, const Members* members):
    """Give members with short strides a table, one for each pattern; return the tables."""
    cdef list tables = []
    cdef RowPattern pattern
    cdef Member* member
    cdef Reach inner, outer = Reach(0, 1, 0)
    cdef idx number, item
    for number in range(members.count if grid.ndim else 0):
        member, item = member_at(members, number), grid.item[SOURCE]
        if member.promoter:
            item = size_of((<Converter>member.promoter).source.scalar_type)
        inner = reaches(member)[axis_of(grid, 0)]
        if grid.ndim > 1:
            outer = reaches(member)[axis_of(grid, 1)]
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
