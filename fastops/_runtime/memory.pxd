cimport numpy as cnp

# Makes an uninitialised result. NumPy raises ValueError if there can be no such array.
cdef cnp.ndarray allocate(int ndim, const cnp.npy_intp* lengths, cnp.dtype dtype, bint fortran)
