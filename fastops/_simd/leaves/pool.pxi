# Leaves of the reductions by window.
#
# `combine_taps` works on four vectors at a time, so that the loop over the taps is shared and
# their chains of arithmetic overlap. A cursor deals out the vectors, row after row, so short rows
# fill the four as well as long ones.

from fastops._simd.extremes cimport (
    MAX, MEAN, MIN, anywhere, beats, choose, either_nan, extreme, extreme_number, greater, mask,
)
from fastops._simd.pooling cimport Contest, Taps

cdef extern from "lanes.h" nogil:
    vec every_other "fo_every_other"(vec a, vec b, int size)
    vec swap_pairs "fo_swap_pairs"(vec a, int size)
    int first_unset "fo_first_unset"(mask where, int size)

ctypedef struct Cursor:
    const char* src  # of the row
    char* dst
    idx at  # in the target's row
    idx row_bytes
    idx last  # where its last vector begins
    idx rows_left  # after this one
    idx planes_left
    const Loop* loops  # over rows, and over planes


cdef inline vec _splat_integer(idx value, int size) noexcept nogil:
    cdef i32 narrow_value = <i32>value
    cdef i64 wide_value = value
    return splat(<char*>&narrow_value, 4) if size == 4 else splat(<char*>&wide_value, 8)


cdef inline bint _end_row(Cursor* cursor) noexcept nogil:
    """Go to the next row if this one is done. After the last, stay on its last vector."""
    cdef const Loop* loops = cursor.loops
    if cursor.at < cursor.row_bytes:
        return False
    if cursor.rows_left:
        cursor.at, cursor.rows_left = 0, cursor.rows_left - 1
        cursor.src += loops[0].src
        cursor.dst += loops[0].dst
    elif cursor.planes_left:
        cursor.at, cursor.rows_left = 0, loops[0].count - 1
        cursor.planes_left -= 1
        cursor.src += loops[1].src - cursor.rows_left * loops[0].src
        cursor.dst += loops[1].dst - cursor.rows_left * loops[0].dst
    else:
        return True
    return False


cdef inline bint _deal(Cursor* cursor, const char** src, char** dst, int step) noexcept nogil:
    """Give the places of the next vector; tell whether it is the last."""
    cdef idx at = min(cursor.at, cursor.last)
    src[0], dst[0] = cursor.src + step * at, cursor.dst + at
    cursor.at += WIDTH
    return _end_row(cursor)


cdef inline bint _deal_four(
    Cursor* cursor, const char** src, char** dst, bint halves, int size
) noexcept nogil:
    """With `halves`, two vectors of the source make each of `dst[0]` and `dst[2]`."""
    cdef bint done
    cdef int k
    if halves:
        _deal(cursor, src, dst, 2)
        done = _deal(cursor, src + 2, dst + 2, 2)
        src[1], src[3] = src[0] + WIDTH - size, src[2] + WIDTH - size
        dst[1], dst[3] = dst[0], dst[2]
        return done
    if cursor.at + 4 * WIDTH <= cursor.row_bytes:
        for k in range(4):
            src[k], dst[k] = cursor.src + cursor.at + k * WIDTH, cursor.dst + cursor.at + k * WIDTH
        cursor.at += 4 * WIDTH
        return _end_row(cursor)
    _deal(cursor, src, dst, 1)
    _deal(cursor, src + 1, dst + 1, 1)
    _deal(cursor, src + 2, dst + 2, 1)
    return _deal(cursor, src + 3, dst + 3, 1)


cdef inline void _store_four(
    char** dst, idx offset, vec* values, bint halves, int size, const vec* divisor, int scalar_type
) noexcept nogil:
    cdef int k
    if halves:
        for k in range(0, 4, 2):
            values[k] = every_other(values[k], values[k + 1], size)
            values[k] = divide(values[k], divisor[0], scalar_type) if divisor else values[k]
            store(dst[k] + offset, values[k], WIDTH)
    else:
        for k in range(4):
            values[k] = divide(values[k], divisor[0], scalar_type) if divisor else values[k]
            store(dst[k] + offset, values[k], WIDTH)


cdef inline void _combine_rows(
    Cursor cursor, const Taps* taps, int scalar_type, int kind, bint ignore_nan, bint positions
) noexcept nogil:
    cdef int size = size_of(scalar_type), count = taps.count, tap, k
    cdef int integers = I32 if size == 4 else I64
    cdef bint halves = taps.halves, done = False
    cdef bint divides = kind < MAX and scalar_type >= F32 and taps.kind == MEAN
    cdef idx twin = taps.to_positions, offset
    cdef f32 single = <f32>taps.divisor
    cdef vec divisor = splat(<char*>&single, 4) if size == 4 else splat(<char*>&taps.divisor, 8)
    cdef vec padding_below = _splat_integer(0 if taps.skips_padding else -1, size), value, place
    cdef const char* src[4]
    cdef char* dst[4]
    cdef vec held[4]
    cdef vec places[4]
    cdef mask wins
    while not done:
        done = _deal_four(&cursor, src, dst, halves, size)
        for k in range(4):
            held[k] = load(src[k] + taps.offsets[0], WIDTH)
            if positions:
                places[k] = load(src[k] + taps.offsets[0] + twin, WIDTH)
        for tap in range(1, count):
            offset = taps.offsets[tap]
            for k in range(4):
                value = load(src[k] + offset, WIDTH)
                if kind < MAX:
                    held[k] = add(held[k], value, scalar_type)
                elif not positions:
                    held[k] = extreme(value, held[k], scalar_type, kind == MIN, ignore_nan)
                else:
                    place = load(src[k] + offset + twin, WIDTH)
                    wins = beats(value, held[k], scalar_type, kind == MIN, ignore_nan)
                    held[k] = choose(wins, value, held[k], size)
                    places[k] = choose(
                        greater(padding_below, places[k], integers), place,
                        choose(wins, place, places[k], size), size,
                    )
        if divides:
            _store_four(dst, 0, held, halves, size, &divisor, scalar_type)
        else:
            _store_four(dst, 0, held, halves, size, NULL, scalar_type)
        if positions:
            _store_four(dst, twin, places, halves, size, NULL, scalar_type)


cdef inline void _combine_extremes(
    Cursor cursor, const Taps* taps, int scalar_type, int kind
) noexcept nogil:
    """Positions come only with types of 4 or 8 bytes."""
    cdef bint ignore_nan = scalar_type >= F32 and taps.ignore_nan
    if size_of(scalar_type) >= 4 and taps.to_positions:
        if ignore_nan:
            _combine_rows(cursor, taps, scalar_type, kind, True, True)
        else:
            _combine_rows(cursor, taps, scalar_type, kind, False, True)
    elif ignore_nan:
        _combine_rows(cursor, taps, scalar_type, kind, True, False)
    else:
        _combine_rows(cursor, taps, scalar_type, kind, False, False)


cdef inline void _combine_as(Cursor cursor, const Taps* taps, int scalar_type) noexcept nogil:
    if taps.kind == MAX:
        _combine_extremes(cursor, taps, scalar_type, MAX)
    elif taps.kind == MIN:
        _combine_extremes(cursor, taps, scalar_type, MIN)
    elif scalar_type >= F32 or scalar_type == U64:
        _combine_rows(cursor, taps, scalar_type, MEAN, False, False)


cdef void combine_taps(
    char* dst, const char* src, const Taps* taps, const Loop* loops
) noexcept nogil:
    """Run a pass over two loops of rows. Integers are added as uint64."""
    cdef Cursor cursor = Cursor(
        src, dst, 0, taps.row_bytes, max(taps.row_bytes - WIDTH, 0), loops[0].count - 1,
        loops[1].count - 1, loops,
    )
    if taps.scalar_type == F32:
        _combine_as(cursor, taps, F32)
    elif taps.scalar_type == F64:
        _combine_as(cursor, taps, F64)
    elif taps.scalar_type == U8:
        _combine_as(cursor, taps, U8)
    elif taps.scalar_type == I8:
        _combine_as(cursor, taps, I8)
    elif taps.scalar_type == U16:
        _combine_as(cursor, taps, U16)
    elif taps.scalar_type == I16:
        _combine_as(cursor, taps, I16)
    elif taps.scalar_type == U32:
        _combine_as(cursor, taps, U32)
    elif taps.scalar_type == I32:
        _combine_as(cursor, taps, I32)
    elif taps.scalar_type == U64 or taps.kind < MAX:
        _combine_as(cursor, taps, U64)
    else:
        _combine_as(cursor, taps, I64)


cdef inline void _cross_as(
    char* dst, const char* row, idx row_bytes, const char* column, idx rows, int scalar_type
) noexcept nogil:
    cdef int size = size_of(scalar_type)
    cdef vec zero = _splat_integer(0, size), outside = _splat_integer(-1, size), factor, value
    cdef idx number, at
    for number in range(rows):
        factor, at = splat(column + number * size, size), 0
        while at < row_bytes:
            value = load(row + at, WIDTH)
            if scalar_type >= F32:
                value = multiply(value, factor, scalar_type)
            else:
                value = choose(
                    greater(zero, extreme_number(value, factor, scalar_type, True), scalar_type),
                    outside, add(value, factor, U32 if size == 4 else U64), size,
                )
            store(dst + number * row_bytes + at, value, WIDTH)
            at += WIDTH


cdef void cross(
    char* dst, const char* row, idx row_bytes, const char* column, idx rows, int scalar_type
) noexcept nogil:
    """Make the table of a row and a column, in scratch that has room for a vector more.

    Floats are counts, and multiply. Integers are positions, and add, unless either is -1.
    """
    if scalar_type == F32:
        _cross_as(dst, row, row_bytes, column, rows, F32)
    elif scalar_type == F64:
        _cross_as(dst, row, row_bytes, column, rows, F64)
    elif scalar_type == I32:
        _cross_as(dst, row, row_bytes, column, rows, I32)
    else:
        _cross_as(dst, row, row_bytes, column, rows, I64)


cdef inline void _count_numbers_as(
    char* values, char* counts, idx size, bint paired, int scalar_type
) noexcept nogil:
    cdef int item = size_of(scalar_type)
    cdef f32[2] singles = [-0.0, 1]
    cdef f64[2] doubles = [-0.0, 1]
    cdef char* constants = <char*>singles if item == 4 else <char*>doubles
    cdef vec nothing = splat(constants, item), one = splat(constants + item, item), value
    cdef mask missing
    cdef idx at = 0
    while at < size:
        value = load(values + at, WIDTH)
        missing = either_nan(value, swap_pairs(value, item) if paired else value, scalar_type)
        store(values + at, choose(missing, nothing, value, item), WIDTH)
        store(counts + at, choose(missing, nothing, one, item), WIDTH)
        at += WIDTH


cdef void count_numbers(
    char* values, char* counts, idx size, bint paired, int scalar_type
) noexcept nogil:
    """Replace each NaN by zero, and count 1 for any other value, up to a whole vector.

    Of `paired` values, the parts of a complex number, both are missing if either is.
    """
    if scalar_type == F32:
        _count_numbers_as(values, counts, size, paired, F32)
    else:
        _count_numbers_as(values, counts, size, paired, F64)


cdef inline void _divide_as(
    char* values, const char* counts, idx size, int scalar_type
) noexcept nogil:
    cdef idx at = 0
    while at < size:
        store(
            values + at, divide(load(values + at, WIDTH), load(counts + at, WIDTH), scalar_type),
            WIDTH,
        )
        at += WIDTH


cdef void divide_by_counts(
    char* values, const char* counts, idx size, int scalar_type
) noexcept nogil:
    """Divide in place, up to a whole vector; a count of 0 gives 0."""
    if scalar_type == F32:
        _divide_as(values, counts, size, F32)
    else:
        _divide_as(values, counts, size, F64)


cdef inline bint _any_missing(const Real* values, idx count, bint are_counts) noexcept nogil:
    cdef int found = 0
    cdef idx i
    for i in range(count):
        found |= (values[i] != values[i]) | (are_counts & (values[i] == 0))
    return found


cdef bint any_missing(
    const char* values, idx count, bint are_counts, int scalar_type
) noexcept nogil:
    """Tell whether any value is NaN, or any count 0."""
    if scalar_type == F32:
        return _any_missing(<const f32*>values, count, are_counts)
    return _any_missing(<const f64*>values, count, are_counts)


cdef bint are_positions(const char* positions, idx count, idx length) noexcept nogil:
    """Tell whether int64s are all from -1 to below `length`."""
    cdef u64 signs = 0, position
    cdef idx i
    for i in range(count):
        position = (<const u64*>positions)[i]
        signs |= (position + 1) | (length - 1 - position)
    return not signs >> 63
