# Leaves that keep a running weighted mean, in float32 or float64.
#
# A value x of weight w joins a mean m of total weight t. The new mean lies between the two:
#
#     m + (x - m) * w / (t + w),   which is also   x - (x - m) * t / (t + w).
#
# Either form gives exactly m if x equals m. But a long step loses digits: from an m of 1e10
# that has next to no weight, it would miss an x of 1 altogether. So the step starts at the
# heavier of the two, and goes half way at most. One number, the factor, holds both choices:
# its size is the share of the lighter one, and its sign bit says to start at x.
#
# `weigh` makes the factors, `repeat_items` lines them up with interleaved channels, and `blend`
# takes the steps. Factors are dense, row after row. Offsets and sizes count bytes of the mean's
# type.

cdef enum:  # what a pass over rows does
    WEIGH  # dst holds totals, and src weights
    WEIGH_ONES  # the same, but every weight is 1
    BLEND  # dst holds means, and src values

ctypedef struct BlendRow:
    char* dst
    const char* src
    char* factors
    idx src_ahead
    idx dst_ahead


cdef inline vec _constant(f64 value, int scalar_type) noexcept nogil:
    cdef f32 single = <f32>value
    return splat(<char*>&value, 8) if scalar_type == F64 else splat(<char*>&single, 4)


cdef inline vec _negated(vec a, int scalar_type) noexcept nogil:
    return subtract(_constant(-0.0, scalar_type), a, scalar_type)


cdef inline vec _not_finite(vec a, int scalar_type) noexcept nogil:
    """Set the sign bit of infinities and NaNs alone: adding 1 to their exponent carries into it."""
    cdef u64 exponent = 0x7ff0000000000000ULL if scalar_type == F64 else 0x7f8000007f800000ULL
    cdef u64 one = 0x0010000000000000ULL if scalar_type == F64 else 0x0080000000800000ULL
    return add(keep(a, splat(<char*>&exponent, 8)), splat(<char*>&one, 8), U64)


cdef inline vec _mixed(vec mean, vec value, vec factor, int scalar_type) noexcept nogil:
    """The new mean, without the difference, which is of no use if it is not finite.

    A side whose share is 0 takes no part, whatever it holds.
    """
    cdef vec heavy = by_sign(factor, value, mean, scalar_type)
    cdef vec light = by_sign(factor, mean, value, scalar_type)
    cdef vec share = by_sign(factor, _negated(factor, scalar_type), factor, scalar_type)
    cdef vec rest = subtract(_constant(1, scalar_type), share, scalar_type)
    cdef vec both = add(
        multiply(heavy, rest, scalar_type), multiply(light, share, scalar_type), scalar_type
    )
    return by_sign(
        subtract(_constant(0, scalar_type), share, scalar_type), both, heavy, scalar_type
    )


cdef inline void _blend_vector(
    BlendRow row, idx at, int size, int scalar_type, int reads
) noexcept nogil:
    cdef int narrower = size_of(scalar_type) // size_of(reads)
    cdef const char* src = row.src + <size_t>at // narrower
    cdef vec mean = load(row.dst + at, size), factor = load(row.factors + at, size)
    cdef vec value = load(src, size // narrower)
    if size == WIDTH and row.dst_ahead:
        prefetch(src + row.src_ahead)
        prefetch(row.dst + at + row.dst_ahead)
    if reads != scalar_type:
        value = widen(value, reads)
    cdef vec gap = subtract(value, mean, scalar_type), unusable = _not_finite(gap, scalar_type)
    cdef vec moved = add(
        by_sign(factor, value, mean, scalar_type), multiply(gap, factor, scalar_type), scalar_type
    )
    if any_sign(unusable, scalar_type):
        moved = by_sign(unusable, _mixed(mean, value, factor, scalar_type), moved, scalar_type)
    store(row.dst + at, moved, size)


cdef inline void _weigh_vector(
    BlendRow row, idx at, int size, int scalar_type, bint ones
) noexcept nogil:
    cdef vec weight = _constant(1, scalar_type) if ones else load(row.src + at, size)
    cdef vec before = load(row.dst + at, size), after = add(before, weight, scalar_type)
    cdef vec lighter = by_sign(
        subtract(before, weight, scalar_type), _negated(before, scalar_type), weight, scalar_type
    )
    if size == WIDTH and row.dst_ahead:
        prefetch(row.src + at + row.src_ahead)
        prefetch(row.dst + at + row.dst_ahead)
    store(row.dst + at, after, size)
    store(row.factors + at, divide(lighter, after, scalar_type), size)


cdef inline idx _pass_vector(
    int operation, BlendRow row, idx at, int size, int scalar_type, int reads
) noexcept nogil:
    if operation == BLEND:
        _blend_vector(row, at, size, scalar_type, reads)
    else:
        _weigh_vector(row, at, size, scalar_type, operation == WEIGH_ONES)
    return at + size


cdef inline void _pass_rows(
    int operation, char* dst, const char* src, char* factors, idx items, const Loop* rows,
    const Hints* hints, int scalar_type, int reads,
) noexcept nogil:
    """Lay whole vectors over each row, then ever smaller pieces over its tail."""
    cdef BlendRow row = BlendRow(dst, src, factors, hints.src_ahead, hints.dst_ahead)
    cdef idx width = items * size_of(scalar_type), at, _
    cdef idx dst_stride = rows.dst, src_stride = rows.src
    for _ in range(rows.count):
        at = 0
        while at + WIDTH <= width:
            at = _pass_vector(operation, row, at, WIDTH, scalar_type, reads)
        if WIDTH > 32 and width & 32:
            at = _pass_vector(operation, row, at, 32, scalar_type, reads)
        if at < width:
            if WIDTH > 16 and width & 16:
                at = _pass_vector(operation, row, at, 16, scalar_type, reads)
            if width & 8:
                at = _pass_vector(operation, row, at, 8, scalar_type, reads)
            if scalar_type == F32 and width & 4:
                _pass_vector(operation, row, at, 4, scalar_type, reads)
        row.dst += dst_stride
        row.src += src_stride
        row.factors += width


cdef void weigh(
    char* totals, const char* weights, char* factors, int scalar_type, idx items, const Loop* rows,
    const Hints* hints,
) noexcept nogil:
    """Add rows of weights (NULL for ones) to their totals, and write the factors."""
    if scalar_type == F32 and weights:
        _pass_rows(WEIGH, totals, weights, factors, items, rows, hints, F32, F32)
    elif scalar_type == F32:
        _pass_rows(WEIGH_ONES, totals, totals, factors, items, rows, hints, F32, F32)
    elif weights:
        _pass_rows(WEIGH, totals, weights, factors, items, rows, hints, F64, F64)
    else:
        _pass_rows(WEIGH_ONES, totals, totals, factors, items, rows, hints, F64, F64)


cdef void blend(
    char* means, const char* values, char* factors, int scalar_type, int reads, idx items,
    const Loop* rows, const Hints* hints,
) noexcept nogil:
    """Take rows of values into their means. float32 means also take uint8 and 16-bit floats."""
    if scalar_type == F64:
        _pass_rows(BLEND, means, values, factors, items, rows, hints, F64, F64)
    elif reads == U8:
        _pass_rows(BLEND, means, values, factors, items, rows, hints, F32, U8)
    elif reads == F16:
        _pass_rows(BLEND, means, values, factors, items, rows, hints, F32, F16)
    elif reads == BF16:
        _pass_rows(BLEND, means, values, factors, items, rows, hints, F32, BF16)
    else:
        _pass_rows(BLEND, means, values, factors, items, rows, hints, F32, F32)


cdef inline void _repeat_few(Real* dst, const Real* src, idx count, int times) noexcept nogil:
    """With a constant `times`, the compiler turns this into shuffles."""
    cdef Real item
    cdef idx i, j
    for i in range(count):
        item = src[i]
        for j in range(times):
            dst[i * times + j] = item


cdef inline void _repeat(Real* dst, const Real* src, idx count, idx times) noexcept nogil:
    cdef vec copies
    cdef idx i, at
    if times == 2:
        _repeat_few(dst, src, count, 2)
    elif times == 3:
        _repeat_few(dst, src, count, 3)
    elif times == 4:
        _repeat_few(dst, src, count, 4)
    else:
        for i in range(count):
            copies, at = splat(<const char*>(src + i), sizeof(Real)), 0
            while at < times:
                store(<char*>(dst + i * times + at), copies, WIDTH)
                at += WIDTH // sizeof(Real)


cdef void repeat_items(
    char* dst, const char* src, int scalar_type, idx count, idx times
) noexcept nogil:
    """Write each item `times` times in a row, and up to a vector of junk after the last."""
    if scalar_type == F32:
        _repeat(<f32*>dst, <const f32*>src, count, times)
    else:
        _repeat(<f64*>dst, <const f64*>src, count, times)
