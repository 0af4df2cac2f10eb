cimport cython


@cython.final
cdef class Governor:
    cdef readonly double pause  # seconds that the latest contention cost the team
    cdef double resume_at
    cdef double last_call  # when any call last asked
    cdef double last_team  # when the team last finished
    cdef double debt
    cdef long long calls  # parallel ones since the last pause
    cdef bint cold
    cdef readonly unsigned long owner

    cdef void forget(self) noexcept nogil
    cdef bint is_paused(self, double time) noexcept nogil
    cdef bint admit(self, double time, unsigned long leader, double work) noexcept nogil
    cdef void record(self, double start, double end, double serial, long preempted) noexcept nogil
    cdef void collide(self, double time) noexcept nogil


@cython.final
cdef class Threshold:
    cdef unsigned long leader  # of the team that is measured,
    cdef int seats  # and its size
    cdef double cost  # seconds to start and join it
    cdef double measured_at
    cdef double least_cost  # among the `samples` since then
    cdef int samples

    cdef void forget(self) noexcept nogil
    cdef double extra_bytes(self, double time, unsigned long leader, int seats) noexcept nogil
    cdef void record(
        self, double time, unsigned long leader, int seats, double elapsed, double share
    ) noexcept nogil
