# Leaves of argmax and argmin: across rows, and along them.

cdef enum:
    STRETCH = 2048  # bytes of a row that share one look for a new extreme, and one search for it
    CONTEST_AHEAD = 1024  # bytes to prefetch in each row


cdef inline void _contest_as(
    const char* src, Contest contest, int scalar_type, bint least
) noexcept nogil:
    cdef int size = size_of(scalar_type), k
    cdef idx last = max(contest.row_bytes - WIDTH, 0), start = 0, _row
    cdef vec one = _splat_integer(1, size), number, value
    cdef const char* rows
    cdef idx at[4]
    cdef vec held[4]
    cdef vec winners[4]
    cdef mask wins
    while start < contest.row_bytes:
        rows, number = src, _splat_integer(contest.first, size)
        for k in range(4):
            at[k] = min(start + k * WIDTH, last)
            held[k] = load(contest.extremes + at[k] if contest.first else <char*>src + at[k], WIDTH)
            winners[k] = load(contest.winners + at[k], WIDTH) if contest.first else number
        for _row in range(contest.rows):
            for k in range(4):
                if k * WIDTH % LINE == 0:
                    prefetch(rows + at[k] + CONTEST_AHEAD)
                value = load(rows + at[k], WIDTH)
                wins = beats(value, held[k], scalar_type, least, False)
                held[k] = choose(wins, value, held[k], size)
                winners[k] = choose(wins, number, winners[k], size)
            rows, number = rows + contest.row_stride, add(number, one, U32 if size == 4 else U64)
        for k in range(4):
            store(contest.extremes + at[k], held[k], WIDTH)
            store(contest.winners + at[k], winners[k], WIDTH)
        start += 4 * WIDTH


cdef inline void _contest_either(
    const char* src, const Contest* contest, int scalar_type
) noexcept nogil:
    if contest.least:
        _contest_as(src, contest[0], scalar_type, True)
    else:
        _contest_as(src, contest[0], scalar_type, False)


cdef void hold_contest(const char* src, const Contest* contest) noexcept nogil:
    """The type has 4 or 8 bytes. A row that has competed before cannot win again."""
    if contest.scalar_type == F32:
        _contest_either(src, contest, F32)
    elif contest.scalar_type == F64:
        _contest_either(src, contest, F64)
    elif contest.scalar_type == I32:
        _contest_either(src, contest, I32)
    elif contest.scalar_type == U32:
        _contest_either(src, contest, U32)
    elif contest.scalar_type == I64:
        _contest_either(src, contest, I64)
    else:
        _contest_either(src, contest, U64)


cdef inline mask _beyond(vec a, vec b, int scalar_type, bint least) noexcept nogil:
    return greater(b, a, scalar_type) if least else greater(a, b, scalar_type)


cdef inline vec _extreme_everywhere(vec values, int scalar_type, bint least) noexcept nogil:
    cdef int level
    for level in range(6):
        if size_of(scalar_type) <= 32 >> level < WIDTH:
            values = extreme_number(swap_pairs(values, 32 >> level), values, scalar_type, least)
    return values


cdef idx _first_nan(const char* values, idx end, int size) noexcept nogil:
    cdef idx at = 0
    cdef double value
    while at + size < end:
        value = (<const f32*>(values + at))[0] if size == 4 else (<const f64*>(values + at))[0]
        if value != value:
            break
        at += size
    return at


cdef inline idx _search_row(
    const char* row, idx row_bytes, int scalar_type, bint least
) noexcept nogil:
    """Find the first stretch that holds the extreme, and then its offset within that."""
    cdef int size = size_of(scalar_type), found
    cdef idx last = row_bytes - WIDTH, start = 0, best_start = 0, at, end
    cdef vec best = splat(row, size), even, odd, first, second
    cdef bint has_nan
    while start < row_bytes:
        at, end, even, odd, has_nan = start, min(start + STRETCH, row_bytes), best, best, False
        while at < end:
            prefetch(row + at + STRETCH)
            first = load(row + min(at, last), WIDTH)
            second = load(row + min(at + WIDTH, last), WIDTH)
            even = extreme_number(first, even, scalar_type, least)
            odd = extreme_number(second, odd, scalar_type, least)
            if scalar_type >= F32:
                has_nan |= anywhere(either_nan(first, second, scalar_type))
            at += 2 * WIDTH
        if has_nan:
            return start + _first_nan(row + start, end - start, size)
        even = extreme_number(odd, even, scalar_type, least)
        if anywhere(_beyond(even, best, scalar_type, least)):
            best, best_start = _extreme_everywhere(even, scalar_type, least), start
        start = end
    while True:
        at = min(best_start, last)
        found = first_unset(_beyond(best, load(row + at, WIDTH), scalar_type, least), size)
        if found < WIDTH or at == last:
            return at + min(found, WIDTH - size)
        best_start += WIDTH


cdef inline void _search_as(
    char* dst, const char* src, const Contest* contest, idx dst_stride, int scalar_type
) noexcept nogil:
    cdef idx row, offset
    for row in range(contest.rows):
        if contest.least:
            offset = _search_row(src, contest.row_bytes, scalar_type, True)
        else:
            offset = _search_row(src, contest.row_bytes, scalar_type, False)
        (<i64*>(dst + row * dst_stride))[0] = <size_t>offset // size_of(scalar_type)
        src += contest.row_stride


cdef void search_rows(
    char* dst, const char* src, const Contest* contest, idx dst_stride
) noexcept nogil:
    """Write the int64 index of each row's first extreme. Rows are at least a vector long."""
    if contest.scalar_type == F32:
        _search_as(dst, src, contest, dst_stride, F32)
    elif contest.scalar_type == F64:
        _search_as(dst, src, contest, dst_stride, F64)
    elif contest.scalar_type == U8:
        _search_as(dst, src, contest, dst_stride, U8)
    elif contest.scalar_type == I8:
        _search_as(dst, src, contest, dst_stride, I8)
    elif contest.scalar_type == U16:
        _search_as(dst, src, contest, dst_stride, U16)
    elif contest.scalar_type == I16:
        _search_as(dst, src, contest, dst_stride, I16)
    elif contest.scalar_type == U32:
        _search_as(dst, src, contest, dst_stride, U32)
    elif contest.scalar_type == I32:
        _search_as(dst, src, contest, dst_stride, I32)
    elif contest.scalar_type == U64:
        _search_as(dst, src, contest, dst_stride, U64)
    else:
        _search_as(dst, src, contest, dst_stride, I64)
