from fastops._engine.blocks cimport Call
from fastops._runtime.sizes cimport idx


cdef int run_pieces(void** pieces, idx count, Call* call) except -1
