"""The integer type of sizes and offsets, and arithmetic on it."""

ctypedef Py_ssize_t idx

cdef enum:
    LINE = 64  # bytes in a cache line, and the alignment of results and scratch


cdef inline idx ceil_div(idx a, idx b) noexcept nogil:
    """Round a / b up, for b > 0 and a of either sign."""
    return (a - 1) // b + 1 if a > 0 else a // b


cdef inline idx round_up(idx a, idx b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline idx magnitude(idx a) noexcept nogil:
    return -a if a < 0 else a
