cimport numpy as cnp


cdef class InLayout:
    cdef readonly cnp.ndarray _data
    cdef readonly object _layout
    cdef readonly str _tag
    cdef readonly tuple _shape
