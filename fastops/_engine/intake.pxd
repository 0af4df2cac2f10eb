cimport cython

from fastops._engine.blocks cimport Call
from fastops._runtime.sizes cimport idx


@cython.final
cdef class Indices:
    cdef int scalar_type
    cdef int mode
    cdef int table  # the operand that they pick from
    cdef int axis

    cdef void bind(self, Call* call, void** arrays) noexcept
    cdef void resolve(self, Call* call, idx* rows, const char* indices, idx count) noexcept nogil
    cdef idx row_at(self, Call* call, idx position) noexcept nogil
