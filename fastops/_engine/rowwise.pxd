from fastops._engine.folding cimport Folding, Summing
from fastops._runtime.sizes cimport idx
from fastops._runtime.team cimport Span


cdef bint suits_rows(Folding reader, const Summing* job) noexcept nogil
cdef void sum_by_rows(Folding reader, const Summing* job, Span positions, idx ahead) noexcept nogil
