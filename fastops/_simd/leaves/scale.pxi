# Leaves that scale and shift contiguous items.


cdef inline void _scale_items(
    char* dst, const char* src, const Affine* factors, vec scale, vec shift, idx at, int items,
    int scalar_type, int reads, int writes, bint streaming,
) noexcept nogil:
    cdef vec value = load(src + at * size_of(reads), items * size_of(reads))
    if reads == scalar_type and factors.ahead:
        prefetch(src + at * size_of(reads) + factors.ahead)
    if reads != scalar_type:
        value = widen(value, reads)
    if factors.scale_varies:
        scale = load(factors.scale + at * size_of(scalar_type), items * size_of(scalar_type))
    if factors.shift_varies:
        shift = load(factors.shift + at * size_of(scalar_type), items * size_of(scalar_type))
    value = add(multiply(value, scale, scalar_type), shift, scalar_type)
    if writes != scalar_type:
        value = narrow(value, writes)
    _put(
        dst + at * size_of(writes), value, items * size_of(writes),
        streaming and items * size_of(writes) >= 16,
    )


cdef inline void _scale_row(
    char* dst, const char* src, idx count, Affine factors, int scalar_type, int reads, int writes,
    bint streaming,
) noexcept nogil:
    cdef vec scale = splat(factors.scale, size_of(scalar_type))
    cdef vec shift = splat(factors.shift, size_of(scalar_type))
    cdef int items = WIDTH // size_of(scalar_type)
    cdef idx at = 0
    while at + items <= count:
        _scale_items(
            dst, src, &factors, scale, shift, at, items, scalar_type, reads, writes, streaming
        )
        at += items
    while at < count:
        _scale_items(dst, src, &factors, scale, shift, at, 1, scalar_type, reads, writes, False)
        at += 1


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
    elif factors.reads == U8:
        _scale_from(dst, src, count, factors, streaming, U8)
    else:
        _scale_from(dst, src, count, factors, streaming, F32)
