# Leaves that scale and shift contiguous items.


cdef inline void _scale_items(
    char* dst, const char* src, const Affine* factors, vec scale, vec shift, idx at, int items,
    int kind, int reads, int writes, bint per_item, bint streaming,
) noexcept nogil:
    cdef vec value = load(src + at * size_of(reads), items * size_of(reads))
    if reads == kind and factors.ahead:
        prefetch(src + at * size_of(reads) + factors.ahead)
    if reads != kind:
        value = widen(value, reads)
    if per_item:
        scale = load(factors.scale + at * size_of(kind), items * size_of(kind))
        shift = load(factors.shift + at * size_of(kind), items * size_of(kind))
    value = add(multiply(value, scale, kind), shift, kind)
    if writes != kind:
        value = narrow(value, writes)
    _put(
        dst + at * size_of(writes), value, items * size_of(writes),
        streaming and items * size_of(writes) >= 16,
    )


cdef inline void _scale_row(
    char* dst, const char* src, idx count, Affine factors, int kind, int reads, int writes,
    bint per_item, bint streaming,
) noexcept nogil:
    cdef vec scale = splat(factors.scale, size_of(kind))
    cdef vec shift = splat(factors.shift, size_of(kind))
    cdef int items = WIDTH // size_of(kind)
    cdef idx at = 0
    while at + items <= count:
        _scale_items(
            dst, src, &factors, scale, shift, at, items, kind, reads, writes, per_item, streaming
        )
        at += items
    while at < count:
        _scale_items(dst, src, &factors, scale, shift, at, 1, kind, reads, writes, per_item, False)
        at += 1


cdef inline void _scale_from(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming, int reads
) noexcept nogil:
    if factors.writes == F16:
        _scale_row(dst, src, count, factors[0], F32, reads, F16, factors.per_item, streaming)
    elif factors.writes == BF16:
        _scale_row(dst, src, count, factors[0], F32, reads, BF16, factors.per_item, streaming)
    else:
        _scale_row(dst, src, count, factors[0], F32, reads, F32, factors.per_item, streaming)


cdef void affine(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming
) noexcept nogil:
    if factors.kind == F64:
        _scale_row(dst, src, count, factors[0], F64, F64, F64, factors.per_item, streaming)
    elif factors.reads == U8:
        _scale_from(dst, src, count, factors, streaming, U8)
    else:
        _scale_from(dst, src, count, factors, streaming, F32)
