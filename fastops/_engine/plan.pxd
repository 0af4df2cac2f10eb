cimport cython
cimport numpy as cnp

from fastops._engine.blocks cimport EXTRA, Call
from fastops._engine.intake cimport Indices
from fastops._engine.piece cimport Piece
from fastops._engine.signature cimport Signature
from fastops._runtime.sizes cimport idx

# An axis of an operand has the length, and lends its stride to the loop, of this number.
ctypedef struct Link:
    int operand
    int axis
    int length


cdef class Sizer:
    cdef bint measure(self, const Signature* signature, idx* shape) noexcept
    cdef int launch(self, const Signature* signature, Call* call) except -1


@cython.final
cdef class Plan:
    cdef Sizer sizer
    cdef tuple checks
    cdef tuple launches  # each a tuple of pieces
    cdef Indices indices
    cdef object refuse
    cdef list constants
    cdef char* constant_data[EXTRA]
    cdef int single_numbers  # a bit for each operand that is a float, to be taken as float32
    cdef int cast_operand
    cdef object cast
    cdef object latest_cast  # a list of the latest (scalar, its array), which threads share

    cdef bint allocates
    cdef cnp.dtype dtype
    cdef bint fortran
    cdef bint has_positions
    cdef int ndim
    cdef idx* shape
    cdef tuple wrapping
    cdef object finish

    cdef bint free
    cdef int length_count
    cdef idx* fixed_lengths
    cdef int link_count
    cdef Link* links
    cdef object latest  # a list of the piece last fitted; `object` as threads share it (see cache)

    cdef readonly idx nbytes

    cdef bint bind(self, const Signature* signature, idx* lengths) noexcept
    cdef cnp.ndarray _cast_scalar(self, scalar)
    cdef Piece _fit_free_piece(self, const Signature* signature, const idx* lengths)
    cdef int _launch_all(self, const Signature* signature, const idx* lengths, Call* call) except -1
    cdef object run(self, Signature* signature, const idx* lengths, void** arguments, int count)
