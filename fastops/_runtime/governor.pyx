cdef class Governor:
    cdef bint admit(self, double time, unsigned long caller) noexcept nogil:
        return True

    cdef void record(self, double start, double end, double busy) noexcept nogil:
        pass
