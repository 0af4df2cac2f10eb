"""A plan is all that a call does once its arguments are known to be good: allocate, check, launch.

A plan with free lengths serves every call whose arrays agree with one another as its first call's
did. Its `axes` number the lengths, as the letters of an einsum do. The loops of its last piece have
the first numbers, and take their counts and strides from each call's arrays.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcmp, memcpy, memset

from fastops._engine.blocks cimport INDICES, OFFSETS, POSITIONS, TARGET, product, strides_of
from fastops._engine.driver cimport run_pieces
from fastops._engine.signature cimport as_tuple, items_of
from fastops._engine.stages cimport Check
from fastops._engine.inlayout cimport InLayout
from fastops._runtime.memory cimport allocate, borrow, give_back
from fastops._simd.table cimport MAX_LOOPS

cnp.import_array()

cdef cnp.dtype INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)


cdef class Sizer:
    """Finds the shape, and fits the piece, for each call of a plan whose operands are `unsized`."""

    cdef bint measure(self, const Signature* signature, idx* shape) noexcept:
        """Find the result's shape; tell whether the plan can serve the call."""
        return False

    cdef int launch(self, const Signature* signature, Call* call) except -1:
        raise NotImplementedError


@cython.final
cdef class Plan:
    def __init__(
        self, launches, tuple result=None, tuple wrapping=None, finish=None, *, checks=(),
        dict constants=None, single_numbers=(), Indices indices=None, refuse=None, dict axes=None,
        dict fixed=None, bint positions=False, Sizer sizer=None, tuple cast=None,
    ):
        """Each of `launches` lists pieces that write different elements of the target.

        checks: run first. If one fails, or a stage meets a bad index, `refuse` gets the call's
            arguments, and raises.
        result: the (shape, dtype, Fortran order) to allocate; None to write the target given.
        constants: arrays that stand in for operands.
        cast: (operand, scalar, function), if that operand's constant is `function(scalar)` and
            nothing else depends on the scalar. The plan then serves others, which it casts first.
        single_numbers: the operands that are floats, and are wanted as float32.
        axes, fixed: for each operand, the number of each axis's length, or None if it is 1; and
            the lengths that are not free.
        sizer: stands in for the launches and the result's lengths. A call that it turns down
            goes to `refuse`, which raises, or else returns the result.
        wrapping: the (class, layout, tag, shape) of a blocked result.
        finish: gets the result and the call's `out`, after the last launch.
        positions: also allocate POSITIONS, in the target's shape and C order, and return both.
        """
        cdef list fitted = []
        cdef Piece piece
        cdef int operand, k
        self.checks, self.indices, self.refuse = tuple(checks), indices, refuse
        self.sizer = sizer
        self.wrapping, self.finish, self.free = wrapping, finish, axes is not None
        self.has_positions = positions
        if positions and self.free:
            axes = axes | {POSITIONS: axes[TARGET]}
        for pieces in launches:
            if not self.free or pieces is not launches[len(launches) - 1]:
                items = sum([product(piece.grid.count, piece.grid.ndim) for piece in pieces])
                pieces = [piece.planned(items, result is not None) for piece in pieces]
            for piece in pieces:
                self.nbytes += piece.nbytes
            if pieces:
                fitted.append(tuple(pieces))
        self.launches = tuple(fitted)
        if constants:
            self.constants = list(constants.values())
            for operand, array in constants.items():
                self.constant_data[operand] = cnp.PyArray_BYTES(<cnp.ndarray?>array)
                self.nbytes += cnp.PyArray_NBYTES(array)
        if cast is not None:
            self.cast_operand, scalar, self.cast = cast
            self.latest_cast = [(scalar, constants[self.cast_operand])]
        for operand in single_numbers:
            self.single_numbers |= 1 << operand

        shape, links = (), []
        if result is not None:
            shape, self.dtype, self.fortran = result
            self.allocates, self.ndim = True, len(shape)
        if self.free:
            links = [
                (operand, axis, length)
                for operand, numbers in axes.items()
                for axis, length in enumerate(numbers) if length is not None
            ]
            self.length_count = 1 + max([length for _, _, length in links], default=-1)
            self.latest = [None]
        self.link_count = len(links)
        self.shape = <idx*>PyMem_Calloc(
            1, (self.ndim + self.length_count) * sizeof(idx) + len(links) * sizeof(Link)
        )
        if not self.shape:
            raise MemoryError("no memory for a plan")
        self.fixed_lengths = self.shape + self.ndim
        self.links = <Link*>(self.fixed_lengths + self.length_count)
        for k in range(self.ndim):
            self.shape[k] = shape[k]
        for k in range(self.link_count):
            self.links[k].operand, self.links[k].axis, self.links[k].length = links[k]
        if self.free and fixed:
            for k, length in fixed.items():
                self.fixed_lengths[k] = length

    def __dealloc__(self):
        PyMem_Free(self.shape)

    def __repr__(self):
        lines = [repr(check) for check in self.checks]
        lines += [repr(piece) for pieces in self.launches for piece in pieces]
        lines += [] if self.sizer is None else [repr(self.sizer)]
        return "\n".join(lines) or "nothing to do"

    cdef bint bind(self, const Signature* signature, idx* lengths) noexcept:
        """Find the free lengths of a call; tell whether its arrays agree on them."""
        cdef Link link
        cdef idx length
        cdef int k
        for k in range(self.length_count):
            lengths[k] = self.fixed_lengths[k]
        for link in self.links[:self.link_count]:
            if signature.arrays[link.operand]:  # Offsets have an entry more than there are bags.
                length = cnp.PyArray_DIM(<cnp.ndarray>signature.arrays[link.operand], link.axis)
                length -= link.operand == OFFSETS
                if lengths[link.length] and lengths[link.length] != length:
                    return False
                lengths[link.length] = length
        return True

    cdef cnp.ndarray _cast_scalar(self, scalar):
        """Return the array for a call's scalar; raise if its dtype cannot hold it."""
        latest, array = <tuple>self.latest_cast[0]
        if scalar is not latest and scalar != latest:
            array = self.cast(scalar)
            self.latest_cast[0] = (scalar, array)
        return array

    cdef Piece _fit_free_piece(self, const Signature* signature, const idx* lengths):
        """Fit the last piece to a call's lengths, unless the latest call had the same."""
        cdef Piece piece = self.latest[0]
        cdef size_t size = self.length_count * sizeof(idx)
        cdef Link link
        cdef int loop
        if piece is not None and not memcmp(piece.lengths, lengths, size):
            return piece
        piece = (<Piece>(<tuple>self.launches[len(self.launches) - 1])[0]).copy(self.length_count)
        memcpy(piece.lengths, lengths, size)
        for link in self.links[:self.link_count]:
            loop = piece.grid.ndim - 1 - link.length
            if loop >= 0:
                piece.grid.count[loop] = lengths[link.length]
                strides_of(&piece.grid, link.operand)[loop] = cnp.PyArray_STRIDE(
                    <cnp.ndarray>signature.arrays[link.operand], link.axis
                )
        piece.fit(False)
        self.latest[0] = piece
        return piece

    cdef int _launch_all(
        self, const Signature* signature, const idx* lengths, Call* call
    ) except -1:
        cdef idx count = len(self.launches), scratch = 0, k
        cdef Piece free_piece = self._fit_free_piece(signature, lengths) if self.free else None
        cdef void* free_pieces = <void*>free_piece
        cdef void** launches = items_of(self.launches)
        cdef Piece piece
        if count > 1 and not self.allocates:  # Once `out` is written to, nothing may fail.
            for pieces in self.launches:
                for piece in <tuple>pieces:
                    scratch = max(scratch, piece.scratch, free_piece.scratch if self.free else 0)
            call.reserve = borrow(scratch + 1)
            if not call.reserve:
                raise MemoryError(f"no memory for {scratch} bytes of scratch")
        for k in range(count - self.free):
            run_pieces(items_of(<tuple>launches[k]), len(<tuple>launches[k]), call)
        if self.free:
            run_pieces(&free_pieces, 1, call)
        if call.reserve:
            give_back(call.reserve)
        return 0

    cdef object run(self, Signature* signature, const idx* lengths, void** arguments, int count):
        """Run a call whose first argument is its `out`; return the result, if that is new."""
        cdef idx shape[MAX_LOOPS]
        cdef cnp.ndarray result = None, positions = None, scalar = None, target
        cdef InLayout blocked
        cdef Link link
        cdef Call call
        cdef int k
        memset(&call, 0, sizeof(Call))
        call.data, call.in_place = signature.data, signature.in_place and not self.allocates
        if self.sizer is not None and not self.sizer.measure(signature, shape):
            return self.refuse(*as_tuple(arguments, count))
        if signature.free_scalar:
            scalar = self._cast_scalar(<object>signature.free_scalar)
        if self.allocates:
            for k in range(self.ndim if self.sizer is None else 0):
                shape[k] = self.shape[k]
            for link in self.links[:self.link_count]:
                if link.operand == TARGET:
                    shape[link.axis] = lengths[link.length]
            result = allocate(self.ndim, <cnp.npy_intp*>shape, self.dtype, self.fortran)
            signature.arrays[TARGET], call.data[TARGET] = <void*>result, cnp.PyArray_BYTES(result)
        if self.has_positions:
            target = <cnp.ndarray>signature.arrays[TARGET]
            positions = allocate(cnp.PyArray_NDIM(target), cnp.PyArray_DIMS(target), INT64, False)
            signature.arrays[POSITIONS] = <void*>positions
            call.data[POSITIONS] = cnp.PyArray_BYTES(positions)
        for k in range(EXTRA if self.constants is not None or self.single_numbers else 0):
            if self.constant_data[k]:
                call.data[k] = self.constant_data[k]
            elif self.single_numbers >> k & 1:
                signature.singles[k] = <float>signature.numbers[k]
                call.data[k] = <char*>(signature.singles + k)
        if scalar is not None:
            call.data[self.cast_operand] = cnp.PyArray_BYTES(scalar)
        if signature.arrays[INDICES]:
            call.index_count = cnp.PyArray_SIZE(<cnp.ndarray>signature.arrays[INDICES])
        if signature.arrays[OFFSETS]:
            call.offset_count = cnp.PyArray_SIZE(<cnp.ndarray>signature.arrays[OFFSETS])
        if self.indices is not None:
            self.indices.bind(&call, signature.arrays)

        for check in self.checks:
            call.failed = call.failed or not (<Check>check).passes(&call)
        if self.sizer is not None:
            self.sizer.launch(signature, &call)
        elif not call.failed:
            self._launch_all(signature, lengths, &call)
        if call.failed:
            self.refuse(*as_tuple(arguments, count))
        if self.finish is not None:
            finished = self.finish(result, <object>arguments[0])
            return (finished, positions) if self.has_positions else finished
        if self.has_positions:
            return result, positions
        if self.wrapping is None or result is None:
            return result
        blocked = InLayout.__new__(self.wrapping[0])
        blocked._data, blocked._layout = result, self.wrapping[1]
        blocked._tag, blocked._shape = self.wrapping[2], self.wrapping[3]
        return blocked


def strides_of_new(tuple shape, idx item, bint fortran):
    """Return the strides of a result that a plan will allocate."""
    cdef list strides = [0] * len(shape)
    cdef int k, axis
    for k in range(len(shape)):
        axis = k if fortran else len(shape) - 1 - k
        strides[axis] = item
        item *= <idx>shape[axis]
    return tuple(strides)
