# Leaves that check, normalise and filter indices.

cdef enum:
    CHECK = -1  # a mode beside RAISE, WRAP_AROUND and CLIP: only test the range


cdef inline idx _signed(Integer index) noexcept nogil:
    """Widen an index; a uint64 too large for that stays too large for any axis."""
    if Integer is u64:
        index = min(index, <u64>(~0ULL >> 1))
    return <idx>index


cdef bint _inside(const Integer* indices, idx count, idx low, idx high) noexcept nogil:
    cdef Integer least = indices[0], most = indices[0]
    cdef idx i
    for i in range(count):
        least = min(least, indices[i])
        most = max(most, indices[i])
    return low <= _signed(least) and _signed(most) < high


cdef bint _resolve(
    idx* rows, const Integer* indices, idx count, idx length, int mode
) noexcept nogil:
    cdef idx i, row, shift = 0 if mode == CLIP else length
    cdef size_t worst = 0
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


cdef inline bint _scan(
    idx* rows, const Integer* indices, idx count, idx low, idx high, int mode
) noexcept nogil:
    if mode == CHECK:
        return _inside(indices, count, low, high)
    return _resolve(rows, indices, count, high, mode)


cdef bint _by_index_kind(
    idx* rows, const char* indices, int kind, idx count, idx low, idx high, int mode
) noexcept nogil:
    if kind == I8:
        return _scan(rows, <const i8*>indices, count, low, high, mode)
    if kind == U8:
        return _scan(rows, <const u8*>indices, count, low, high, mode)
    if kind == I16:
        return _scan(rows, <const i16*>indices, count, low, high, mode)
    if kind == U16:
        return _scan(rows, <const u16*>indices, count, low, high, mode)
    if kind == I32:
        return _scan(rows, <const i32*>indices, count, low, high, mode)
    if kind == U32:
        return _scan(rows, <const u32*>indices, count, low, high, mode)
    if kind == I64:
        return _scan(rows, <const i64*>indices, count, low, high, mode)
    return _scan(rows, <const u64*>indices, count, low, high, mode)


cdef bint inside(const char* indices, int kind, idx count, idx low, idx high) noexcept nogil:
    """Tell whether all of one or more indices lie in [low, high)."""
    return _by_index_kind(NULL, indices, kind, count, low, high, CHECK)


cdef bint resolve(
    idx* rows, const char* indices, int kind, idx count, idx length, int mode
) noexcept nogil:
    """Turn indices into rows in [0, length), even bad ones; tell whether all were good."""
    return _by_index_kind(rows, indices, kind, count, 0, length, mode)


cdef idx select(idx* rows, idx* positions, idx count, Owner owner) noexcept nogil:
    """Keep the rows that are `owner`'s, note where each stood, and return how many."""
    cdef idx i, row, kept = 0
    for i in range(count):
        row = rows[i]
        rows[kept] = row
        positions[kept] = i
        kept += owns(owner, row)
    return kept
