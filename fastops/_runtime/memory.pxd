cimport numpy as cnp

# Makes an uninitialised result. NumPy raises ValueError if there can be no such array.
cdef cnp.ndarray allocate(int ndim, const cnp.npy_intp* lengths, cnp.dtype dtype, bint fortran)

# Lends aligned memory for the length of a call; NULL if there is none, even with the cache emptied.
cdef char* borrow(size_t size) noexcept nogil
cdef void give_back(char* data) noexcept nogil
