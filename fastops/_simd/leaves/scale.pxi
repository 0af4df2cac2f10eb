# Leaves that scale and shift contiguous items.


cdef inline vec _widened(const char* src, int items, int reads, int scalar_type) noexcept nogil:
    cdef vec value = load(src, items * size_of(reads))
    return value if reads == scalar_type else widen(value, reads)


cdef inline vec _scaled(
    vec value, const Affine* factors, vec scale, vec shift, idx at, int items, int scalar_type,
    int writes,
) noexcept nogil:
    if factors.scale_varies:
        scale = load(factors.scale + at * size_of(scalar_type), items * size_of(scalar_type))
    if factors.shift_varies:
        shift = load(factors.shift + at * size_of(scalar_type), items * size_of(scalar_type))
    value = add(multiply(value, scale, scalar_type), shift, scalar_type)
    return value if writes == scalar_type else narrow(value, writes)


cdef inline void _prefetch_both(
    char* dst, const char* src, const Affine* factors, bint streaming
) noexcept nogil:
    if factors.ahead | factors.dst_ahead:
        prefetch(src + factors.ahead)
        if not streaming:
            prefetch(dst + factors.dst_ahead)


cdef inline void _scale_row(
    char* dst, const char* src, idx count, const Affine* factors, int scalar_type, int reads,
    int writes, bint streaming,
) noexcept nogil:
    """A ragged last vector overlaps its neighbour. It is made first, as `dst` may be an input."""
    cdef vec scale = splat(factors.scale, size_of(scalar_type))
    cdef vec shift = splat(factors.shift, size_of(scalar_type))
    cdef int items = WIDTH // size_of(scalar_type), size = size_of(writes)
    cdef idx at = 0, step = size_of(reads)
    cdef vec value
    if count < items or (reads == U8 and factors.step > 1):
        step = factors.step if reads == U8 else step
        for at in range(count):
            value = _widened(src + at * step, 1, reads, scalar_type)
            value = _scaled(value, factors, scale, shift, at, 1, scalar_type, writes)
            store(dst + at * size, value, size)
        return
    cdef vec last = _widened(src + (count - items) * step, items, reads, scalar_type)
    last = _scaled(last, factors, scale, shift, count - items, items, scalar_type, writes)
    while at + items <= count:
        _prefetch_both(dst + at * size, src + at * step, factors, streaming)
        value = _widened(src + at * step, items, reads, scalar_type)
        value = _scaled(value, factors, scale, shift, at, items, scalar_type, writes)
        _put(dst + at * size, value, items * size, streaming and items * size >= 16)
        at += items
    if at < count:
        store(dst + (count - items) * size, last, items * size)


cdef inline void _scale_rows(
    char* dst, const char* src, idx count, Affine factors, int scalar_type, int reads, int writes,
    bint streaming,
) noexcept nogil:
    cdef idx _row
    for _row in range(factors.rows.count):
        _scale_row(dst, src, count, &factors, scalar_type, reads, writes, streaming)
        dst, src = dst + factors.rows.dst, src + factors.rows.src
        factors.scale += factors.rows.scale
        factors.shift += factors.rows.shift


cdef inline vec _spreading(idx step, idx first) noexcept nogil:
    """Make the control that picks every `step`-th byte into the low byte of a float32."""
    cdef u32 control[16]
    cdef u32 unpicked = (PICKED ^ 0x80) * 0x01010100U
    cdef int i
    for i in range(WIDTH // 4):
        control[i] = unpicked | <u8>(PICKED + <u32>first + i % (WINDOW // 4) * <u32>step)
    return load(<char*>control, WIDTH)


cdef inline void _scale_spread(
    char* dst, const char* src, idx count, Affine factors, int writes, bint streaming
) noexcept nogil:
    """Scale uint8s that lie a few bytes apart, such as one colour of pixels.

    A window holds more bytes than its items span. So that it stays in the row, it begins with
    them in the first half of the row, and ends with them in the second.
    """
    cdef idx step = factors.step, slack = WINDOW - 1 - (WINDOW // 4 - 1) * step, at, _row
    cdef int items = WIDTH // 4, size = size_of(writes), part
    cdef idx middle = count // (2 * items) * items, whole = count - count % items, end
    cdef f32 offset = 8388608.0  # A byte in its low bits adds just its own value to it.
    cdef vec base = splat(<char*>&offset, 4), value, scale, shift, control
    cdef vec forwards = _spreading(step, 0), backwards = _spreading(step, slack)
    cdef const char* window
    for _row in range(factors.rows.count):
        scale, shift = splat(factors.scale, 4), splat(factors.shift, 4)
        for part in range(3):  # The two halves, and a ragged last vector.
            at = 0 if not part else middle if part == 1 else count - items
            end = middle if not part else whole if part == 1 else at + count - whole
            control = backwards if part else forwards
            window = src + at * step - (slack if part else 0)
            while at < end:
                _prefetch_both(dst + at * size, window, &factors, streaming)
                value = load(window, WINDOW)
                if WIDTH > WINDOW:
                    value = insert(value, window + WINDOW // 4 * step, 1)
                value = subtract(pick(base, value, control), base, F32)
                value = _scaled(value, &factors, scale, shift, at, items, F32, writes)
                _put(dst + at * size, value, items * size, streaming and items * size >= 16)
                at, window = at + items, window + items * step
        dst, src = dst + factors.rows.dst, src + factors.rows.src
        factors.scale += factors.rows.scale
        factors.shift += factors.rows.shift


cdef inline void _scale_into(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming, int reads,
    int writes,
) noexcept nogil:
    if reads == U8 and can_pick() and factors.step > 1 and count >= WIDTH:
        _scale_spread(dst, src, count, factors[0], writes, streaming)
    else:
        _scale_rows(dst, src, count, factors[0], F32, reads, writes, streaming)


cdef inline void _scale_from(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming, int reads
) noexcept nogil:
    if factors.writes == F16:
        _scale_into(dst, src, count, factors, streaming, reads, F16)
    elif factors.writes == BF16:
        _scale_into(dst, src, count, factors, streaming, reads, BF16)
    else:
        _scale_into(dst, src, count, factors, streaming, reads, F32)


cdef void affine(
    char* dst, const char* src, idx count, const Affine* factors, bint streaming
) noexcept nogil:
    if factors.scalar_type == F64:
        _scale_rows(dst, src, count, factors[0], F64, F64, F64, streaming)
    elif factors.reads == I16:
        _scale_rows(dst, src, count, factors[0], F32, I16, F32, streaming)
    elif factors.reads == F16:
        _scale_rows(dst, src, count, factors[0], F32, F16, F32, streaming)
    elif factors.reads == U8:
        _scale_from(dst, src, count, factors, streaming, U8)
    else:
        _scale_from(dst, src, count, factors, streaming, F32)
