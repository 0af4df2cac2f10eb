# The leaf that sums overlapping windows in registers, four rows at a time.
#
# A term that a position lacks is masked to zero. That changes no bit, since the sum starts at +0.0.

from fastops._simd.table cimport MOST_SHIFTS, Overlap

cdef enum:
    EDGE_BYTES = 3 * LINE

cdef char _EDGE[EDGE_BYTES]  # zeros, ones and zeros, a line of each
memset(_EDGE + LINE, 0xff, LINE)


cdef inline vec _between(idx begin, idx end, int size) noexcept nogil:
    """Set the bytes from `begin` to `end`, which overlap [0, size)."""
    cdef const char* ones = <const char*>_EDGE + LINE
    return keep(load(ones - max(begin, 0), size), load(ones + LINE - min(end, size), size))


cdef vec _clipped_term(size_t src, const Overlap* job, idx size) noexcept nogil:
    """Read what there is of a vector that overhangs an end of the array."""
    cdef char bytes[WIDTH]
    cdef size_t begin = max(src, job.lowest), end = min(src + size, job.highest)
    memset(bytes, 0, WIDTH)
    memcpy(bytes + (begin - src), <const char*>begin, end - begin)
    return load(bytes, WIDTH)


cdef inline vec _window_term(
    size_t src, const Overlap* job, int size, int scalar_type, bint careful
) noexcept nogil:
    cdef int read = size * size_of(scalar_type) // size_of(sum_type(scalar_type))
    cdef vec term = _clipped_term(src, job, read) if careful else load(<const char*>src, read)
    return term if read == size else widen(term, scalar_type)


cdef inline void _overlap_column(
    char** dst, const size_t* src, const Overlap* job, idx at, idx done, int size, int scalar_type,
    bint careful,
) noexcept nogil:
    """Sum the vector at byte `at` of four rows; its first `done` bytes are summed already."""
    cdef int wide = sum_type(scalar_type), halved = scalar_type != wide, k
    cdef idx first = 0, end = job.shifts, begin = job.begin - at, tap, shift, offset
    cdef vec masks[MOST_SHIFTS]
    cdef vec totals[4]
    cdef vec term
    while first < end and begin + first * job.lag + job.length <= 0:
        first += 1
    while first < end and begin + (end - 1) * job.lag >= size:
        end -= 1
    cdef bint whole = not done and (
        begin + (end - 1) * job.lag <= 0 and begin + first * job.lag + job.length >= size
    )
    for shift in range(first, 0 if whole else end):
        offset = begin + shift * job.lag
        masks[shift] = _between(max(offset, done), offset + job.length, size)
    for k in range(4):
        totals[k] = load(dst[k] + at, size) if job.resumes else _zero(U8, False)
    for tap in range(job.taps):
        offset = job.offsets[tap] + first * job.shift_stride + (at >> halved)
        for shift in range(first, end):
            if job.ahead:
                for k in range(4):
                    prefetch(<const char*>(src[k] + offset + job.ahead))
            for k in range(4):
                term = _window_term(src[k] + offset, job, size, scalar_type, careful)
                totals[k] = add(totals[k], term if whole else keep(term, masks[shift]), wide)
            offset += job.shift_stride
    for k in range(4):
        store(dst[k] + at, totals[k], size)


cdef inline void _overlap_rows(
    char* dst, size_t src, Overlap job, const Loop* rows, int size, int scalar_type
) noexcept nogil:
    cdef idx row = 0, at, done, step
    cdef size_t sources[4]
    cdef char* targets[4]
    cdef int k
    cdef bint careful
    while row < rows.count:
        for k in range(4):  # Missing rows repeat the last.
            step = min(row + k, rows.count - 1)
            sources[k], targets[k] = src + step * rows.src, dst + step * rows.dst
        careful = (
            <idx>(min(sources[0], sources[3]) - job.lowest) + job.reach[0] < 0
            or <idx>(job.highest - max(sources[0], sources[3])) < job.reach[1]
        )
        at = 0
        while at < job.width:
            done = max(at + size - job.width, 0)
            at, done = at - done, done * job.resumes
            if careful:
                _overlap_column(targets, sources, &job, at, done, size, scalar_type, True)
            else:
                _overlap_column(targets, sources, &job, at, done, size, scalar_type, False)
            at += size
        row += 4


cdef void sum_overlaps(char* dst, size_t src, const Overlap* job, const Loop* rows) noexcept nogil:
    """Rows have 16 bytes or more if their terms are float32, and else a vector or more."""
    if job.scalar_type == F32 and WIDTH > 16 and job.width < WIDTH:
        _overlap_rows(dst, src, job[0], rows, 16, F32)
    elif job.scalar_type == F32:
        _overlap_rows(dst, src, job[0], rows, WIDTH, F32)
    elif job.scalar_type == F64:
        _overlap_rows(dst, src, job[0], rows, WIDTH, F64)
    else:
        _overlap_rows(dst, src, job[0], rows, WIDTH, F16)
