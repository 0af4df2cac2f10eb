# Leaves that scale and shift contiguous items.


cdef inline vec _scaled(
    const char* src, const Affine* factors, vec scale, vec shift, idx at, int items,
    int scalar_type, int reads, int writes,
) noexcept nogil:
    cdef vec value = load(src + at * size_of(reads), items * size_of(reads))
    if reads != scalar_type:
        value = widen(value, reads)
    if factors.scale_varies:
        scale = load(factors.scale + at * size_of(scalar_type), items * size_of(scalar_type))
    if factors.shift_varies:
        shift = load(factors.shift + at * size_of(scalar_type), items * size_of(scalar_type))
    value = add(multiply(value, scale, scalar_type), shift, scalar_type)
    return value if writes == scalar_type else narrow(value, writes)


cdef inline void _scale_row(
    char* dst, const char* src, idx count, Affine factors, int scalar_type, int reads, int writes,
    bint streaming,
) noexcept nogil:
    """A ragged last vector overlaps its neighbour. It is made first, as `dst` may be an input."""
    cdef vec scale = splat(factors.scale, size_of(scalar_type))
    cdef vec shift = splat(factors.shift, size_of(scalar_type))
    cdef int items = WIDTH // size_of(scalar_type), size = size_of(writes)
    cdef idx at = 0
    if count < items:
        for at in range(count):
            store(
                dst + at * size,
                _scaled(src, &factors, scale, shift, at, 1, scalar_type, reads, writes), size,
            )
        return
    cdef vec last = _scaled(
        src, &factors, scale, shift, count - items, items, scalar_type, reads, writes
    )
    while at + items <= count:
        prefetch(src + at * size_of(reads) + factors.ahead)
        _put(
            dst + at * size,
            _scaled(src, &factors, scale, shift, at, items, scalar_type, reads, writes),
            items * size, streaming and items * size >= 16,
        )
        at += items
    if at < count:
        store(dst + (count - items) * size, last, items * size)


cdef inline void _scale_from(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming, int reads
) noexcept nogil:
    if factors.writes == F16:
        _scale_row(dst, src, count, factors[0], F32, reads, F16, streaming)
    elif factors.writes == BF16:
        _scale_row(dst, src, count, factors[0], F32, reads, BF16, streaming)
    else:
        _scale_row(dst, src, count, factors[0], F32, reads, F32, streaming)


cdef void affine(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming
) noexcept nogil:
    if factors.scalar_type == F64:
        _scale_row(dst, src, count, factors[0], F64, F64, F64, streaming)
    elif factors.reads == I16:
        _scale_row(dst, src, count, factors[0], F32, I16, F32, streaming)
    elif factors.reads == F16:
        _scale_row(dst, src, count, factors[0], F32, F16, F32, streaming)
    elif factors.reads == U8:
        _scale_from(dst, src, count, factors, streaming, U8)
    else:
        _scale_from(dst, src, count, factors, streaming, F32)
