from fastops._runtime.sizes cimport idx

# Does share `part` of `parts` of a call. `scratch` is aligned, and this thread's alone.
ctypedef void (*Work)(void* call, idx part, idx parts, char* scratch) noexcept nogil

ctypedef struct Span:
    idx begin
    idx end

ctypedef struct Demand:
    idx traffic  # the bytes that a plain copy of about the same duration would read and write
    idx scratch  # bytes for each thread
    idx units  # the most parts that the work splits into
    bint costly_parts  # each part repeats some work, so there should be one a thread

# `reserve`, unless NULL, is scratch enough for one thread, so that the launch cannot fail.
cdef int launch_or(Work work, void* call, Demand demand, char* reserve) except -1


cdef inline int launch(Work work, void* call, Demand demand) except -1:
    return launch_or(work, call, demand, NULL)


cdef inline Span share(idx total, idx part, idx parts) noexcept nogil:
    """Deal `total` units into `parts` runs that differ by one unit at most."""
    cdef idx each = total // parts, extra = total % parts
    cdef idx begin = part * each + min(part, extra)
    return Span(begin, begin + each + (part < extra))
