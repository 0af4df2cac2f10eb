cdef class Governor:
    cdef bint admit(self, double time, unsigned long caller) noexcept nogil
    cdef void record(self, double start, double end, double busy) noexcept nogil
