# Leaves that check, normalise and filter indices.

from fastops._simd.table cimport DROP, GROUPS, SPLAT

cdef enum:
    CHECK = -1  # in place of a mode: only survey


cdef inline idx _signed(Integer index) noexcept nogil:
    """Widen an index; a uint64 too large for that stays too large for any axis."""
    if Integer is u64:
        index = min(index, <u64>(~0ULL >> 1))
    return <idx>index


cdef int _survey(const Integer* indices, idx count, idx length) noexcept nogil:
    cdef Integer least = indices[0], most = indices[0], descends = 0
    cdef idx i
    for i in range(1, count):
        least = min(least, indices[i])
        most = max(most, indices[i])
        descends |= indices[i] < indices[i - 1]
    return (
        NEGATIVE * (_signed(least) < 0)
        + OUTSIDE * (_signed(least) < -length or _signed(most) >= length)
        + DESCENDS * descends
    )


cdef bint _resolve(
    idx* rows, const Integer* indices, idx count, idx length, int mode
) noexcept nogil:
    cdef idx i, row, shift = 0 if mode == CLIP else length
    cdef size_t worst = 0
    cdef idx largest = -1
    if mode == DROP or mode == GROUPS:
        for i in range(count):
            row = _signed(indices[i])
            largest = max(largest, row)
            rows[i] = row if <size_t>row < <size_t>length else -1
        return mode == DROP or largest < length
    for i in range(count):
        row = _signed(indices[i])
        row += shift if row < 0 else 0
        worst = max(worst, <size_t>row)
        rows[i] = min(max(row, 0), length - 1)
    if worst < <size_t>length or mode == RAISE or mode == CLIP:
        return worst < <size_t>length or mode == CLIP
    for i in range(count):
        if Integer is u64:
            row = <idx>(indices[i] % <u64>length)
        else:
            row = <idx>indices[i] % length
        rows[i] = row + length if row < 0 else row
    return True


cdef inline int _scan(
    idx* rows, const Integer* indices, idx count, idx length, int mode
) noexcept nogil:
    if mode == CHECK:
        return _survey(indices, count, length)
    return _resolve(rows, indices, count, length, mode)


cdef int _by_index_type(
    idx* rows, const char* indices, int scalar_type, idx count, idx length, int mode
) noexcept nogil:
    if scalar_type == I8:
        return _scan(rows, <const i8*>indices, count, length, mode)
    if scalar_type == U8:
        return _scan(rows, <const u8*>indices, count, length, mode)
    if scalar_type == I16:
        return _scan(rows, <const i16*>indices, count, length, mode)
    if scalar_type == U16:
        return _scan(rows, <const u16*>indices, count, length, mode)
    if scalar_type == I32:
        return _scan(rows, <const i32*>indices, count, length, mode)
    if scalar_type == U32:
        return _scan(rows, <const u32*>indices, count, length, mode)
    if scalar_type == I64:
        return _scan(rows, <const i64*>indices, count, length, mode)
    return _scan(rows, <const u64*>indices, count, length, mode)


cdef int survey(const char* indices, int scalar_type, idx count, idx length) noexcept nogil:
    """Tell what is to be found among one or more indices."""
    return _by_index_type(NULL, indices, scalar_type, count, length, CHECK)


cdef bint resolve(
    idx* rows, const char* indices, int scalar_type, idx count, idx length, int mode
) noexcept nogil:
    """Turn indices into rows in [0, length), or -1 if the mode drops; tell if all were good."""
    return _by_index_type(rows, indices, scalar_type, count, length, mode)


cdef idx longest_step(idx* ends, const char* offsets, idx count, idx begin) noexcept nogil:
    """Copy int64 offsets, less `begin`, to `ends`; return their longest step up from 0.

    It is negative if any step goes down.
    """
    cdef size_t longest, steps = 0
    cdef idx i
    for i in range(count):
        ends[i] = (<const i64*>offsets)[i] - begin
    longest = steps = ends[0]
    for i in range(1, count):
        longest, steps = max(longest, <size_t>(ends[i] - ends[i - 1])), steps | ends[i]
    return -1 if <idx>steps < 0 else <idx>longest


cdef idx number_bags(
    int* numbers, const char* ends, idx bags, idx first, idx count
) noexcept nogil:
    """Give `count` positions from `first` on the numbers of their bags; return the last.

    `ends` are the int64 offsets at which the `bags` end. SPLAT more `numbers` are overwritten.
    """
    cdef idx at = 0, end, k
    cdef int number = 0
    while True:
        end = min(read_index(ends + 8 * <idx>number, 8) - first, count)
        end = count if number == bags - 1 else end
        while True:
            for k in range(SPLAT):
                numbers[at + k] = number
            at += SPLAT
            if at >= end:
                break
        if end == count:
            return number
        at, number = max(end, 0), number + 1


cdef idx select(idx* rows, idx* positions, idx count, Owner owner) noexcept nogil:
    """Keep the rows that are `owner`'s, note where each stood, and return how many."""
    cdef idx marks[STAGE]
    cdef idx numbers[STAGE]
    cdef idx first = 0, kept = 0, i, at
    while WIDTH == 64 and first + STAGE <= count:
        for i in range(STAGE):
            marks[i], numbers[i] = owns(owner, rows[first + i]), first + i
        for i in range(STAGE * 8 // WIDTH):
            at = i * (WIDTH // 8)
            compress(<char*>(positions + kept), <char*>(numbers + at), <char*>(marks + at))
            kept += compress(<char*>(rows + kept), <char*>(rows + first + at), <char*>(marks + at))
        first += STAGE
    for i in range(first, count):
        at = rows[i]
        rows[kept], positions[kept] = at, i
        kept += owns(owner, at)
    return kept


cdef inline void _look_up(
    char* dst, const char* table, const u8* indices, idx count, int size
) noexcept nogil:
    """Entries of three bytes lie four apart in `table`, and move as four but for the last."""
    cdef int moved = size + (size == 3), k
    cdef idx i = 0
    cdef u64 eight
    while i + 8 < count:
        eight = (<const u64*>(indices + i))[0]
        for k in range(8):
            memcpy(dst + (i + k) * size, table + (<const u8*>&eight)[k] * moved, moved)
        i += 8
    for i in range(i, count):
        memcpy(dst + i * size, table + indices[i] * moved, size)


cdef void look_up_bytes(
    char* dst, const char* table, const char* indices, idx count, idx size
) noexcept nogil:
    """Take entries of 1, 2, 3, 4 or 8 bytes from a contiguous table of 256, by uint8 indices."""
    cdef char spaced[4 * 256]
    cdef vec quarters[4]
    cdef vec steps[4]
    cdef vec chosen, found
    cdef idx at = 0
    cdef int k
    cdef u8 step
    if size == 1:
        for k in range(4 if WINDOW == 64 else 0):
            step = <u8>(PICKED - 64 * k)  # which marks an index as picked from this quarter on
            quarters[k], steps[k] = load(table + 64 * k, WIDTH), splat(<char*>&step, 1)
        while WINDOW == 64 and at + WIDTH <= count:
            found = chosen = load(indices + at, WIDTH)
            for k in range(3):
                found = pick(found, quarters[k], add(chosen, steps[k], U8))
            store(
                dst + at, pick(found, quarters[3], keep(add(chosen, steps[3], U8), chosen)), WIDTH
            )
            at += WIDTH
        _look_up(dst + at, table, <const u8*>indices + at, count - at, 1)
    elif size == 2:
        _look_up(dst, table, <const u8*>indices, count, 2)
    elif size == 3:
        for k in range(256):
            memcpy(spaced + 4 * k, table + 3 * k, 3)
        _look_up(dst, spaced, <const u8*>indices, count, 3)
    elif size == 4:
        _look_up(dst, table, <const u8*>indices, count, 4)
    else:
        _look_up(dst, table, <const u8*>indices, count, 8)
