# The leaf that slides a long window across rows, at a cost that does not grow with its length.
#
# This is van Herk's method. Cut into segments of the window's length, every window is the end of
# one segment and the start of the next. A sweep backwards leaves the ends in the target, and a
# sweep forwards joins the starts to them. Each strip of a few vectors takes both in turn.

from fastops._simd.extremes cimport MAX, MEAN, MIN, anywhere, either_nan, extreme, extreme_number
from fastops._simd.pooling cimport Taps

cdef enum:
    STRIP = 4  # vectors; one that would overhang the row is pulled back to end with it


cdef inline vec _joined(
    vec earlier, vec later, int scalar_type, int kind, bint careful, bint ignore_nan
) noexcept nogil:
    if kind < MAX:
        return add(earlier, later, scalar_type)
    if careful:
        return extreme(later, earlier, scalar_type, kind == MIN, ignore_nan)
    return extreme_number(later, earlier, scalar_type, kind == MIN)


cdef inline bint _scan_strip(
    char* dst, const char* src, const Taps* taps, Loop rows, idx start, int scalar_type, int kind,
    bint careful,
) noexcept nogil:
    """Make the windows that begin in the segment at `src`. Unless `careful`, fail at a NaN."""
    cdef bint divides = kind < MAX and scalar_type >= F32 and taps.kind == MEAN
    cdef bint watches = kind >= MAX and scalar_type >= F32 and not careful
    cdef bint ignore_nan = careful and taps.ignore_nan
    cdef idx length = taps.scanned, row
    cdef vec divisor = _constant(taps.divisor, scalar_type), value
    cdef idx places[STRIP]
    cdef vec terms[STRIP]
    cdef vec held[STRIP]
    cdef vec whole[STRIP]
    cdef int k
    for k in range(STRIP):
        places[k] = min(start + k * WIDTH, taps.row_bytes - WIDTH)
        held[k] = load(src + (length - 1) * rows.src + places[k], WIDTH)
    if watches and _any_nan(held, scalar_type):
        return False
    for row in range(length - 1, 0, -1):
        for k in range(STRIP):
            if row < rows.count:
                store(dst + row * rows.dst + places[k], held[k], WIDTH)
            terms[k] = load(src + (row - 1) * rows.src + places[k], WIDTH)
            held[k] = _joined(terms[k], held[k], scalar_type, kind, careful, ignore_nan)
        if watches and _any_nan(terms, scalar_type):
            return False
    for k in range(STRIP):
        whole[k] = held[k]
    for row in range(rows.count):
        if row:
            for k in range(STRIP):
                value = terms[k] = load(src + (length - 1 + row) * rows.src + places[k], WIDTH)
                if row > 1:
                    value = _joined(held[k], value, scalar_type, kind, careful, ignore_nan)
                held[k], whole[k] = value, load(dst + row * rows.dst + places[k], WIDTH)
                whole[k] = _joined(whole[k], value, scalar_type, kind, careful, ignore_nan)
            if watches and _any_nan(terms, scalar_type):
                return False
        for k in range(STRIP):
            value = divide(whole[k], divisor, scalar_type) if divides else whole[k]
            store(dst + row * rows.dst + places[k], value, WIDTH)
    return True


cdef inline bint _any_nan(const vec* strip, int scalar_type) noexcept nogil:
    return (
        anywhere(either_nan(strip[0], strip[1], scalar_type))
        | anywhere(either_nan(strip[2], strip[3], scalar_type))
    )


cdef inline void _scan_rows(Combining job, int scalar_type, int kind) noexcept nogil:
    """The first of the two loops runs along the window. Rows are at least a vector long."""
    cdef Loop rows = job.loops[0], planes = job.loops[1], segment = rows
    cdef idx length = job.taps.scanned, plane, first, start
    cdef const char* src
    cdef char* dst
    for plane in range(planes.count):
        first = 0
        while first < rows.count:
            dst = job.dst + plane * planes.dst + first * rows.dst
            src = job.src + plane * planes.src + first * rows.src
            segment.count, start = min(length, rows.count - first), 0
            while start < job.taps.row_bytes:
                if not _scan_strip(dst, src, job.taps, segment, start, scalar_type, kind, False):
                    _scan_strip(dst, src, job.taps, segment, start, scalar_type, kind, True)
                start += STRIP * WIDTH
            first += length
