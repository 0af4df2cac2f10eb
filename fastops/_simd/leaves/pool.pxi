# Leaves of the reductions by window.
#
# `combine_taps` makes one vector at a time, with its first few taps spelled out. It takes a max or
# min of floats as if there were no NaN, and takes it again where there was one.

from fastops._simd.extremes cimport (
    MAX, MEAN, MIN, anywhere, beats, choose, either_nan, extreme, extreme_number, greater, mask,
)
from fastops._simd.pooling cimport Contest, Taps

cdef extern from "lanes.h" nogil:
    vec every_other "fo_every_other"(vec a, vec b, int size)
    vec swap_pairs "fo_swap_pairs"(vec a, int size)
    int first_unset "fo_first_unset"(mask where, int size)

cdef enum:
    SPELLED_TAPS = 5

# A pass's arguments, with those that the inner loop needs in registers.
ctypedef struct Combining:
    char* dst
    const char* src
    const Loop* loops
    const Taps* taps
    int count
    idx offsets[SPELLED_TAPS]


cdef inline vec _splat_integer(idx value, int size) noexcept nogil:
    cdef i32 narrow_value = <i32>value
    cdef i64 wide_value = value
    return splat(<char*>&narrow_value, 4) if size == 4 else splat(<char*>&wide_value, 8)


cdef inline vec _combined_numbers(
    vec held, const char* src, int scalar_type, int kind, bint* has_nan
) noexcept nogil:
    cdef vec value = load(src, WIDTH)
    if kind < MAX:
        return add(held, value, scalar_type)
    if scalar_type >= F32:
        has_nan[0] |= anywhere(either_nan(value, value, scalar_type))
    return extreme_number(value, held, scalar_type, kind == MIN)


cdef inline vec _combine_values(
    const char* src, const Combining* job, int scalar_type, int kind, bint ignore_nan
) noexcept nogil:
    cdef vec held = load(src + job.offsets[0], WIDTH)
    cdef bint has_nan = ignore_nan
    cdef int tap
    if not ignore_nan:
        for tap in range(1, SPELLED_TAPS):
            if tap >= job.count:
                break
            held = _combined_numbers(held, src + job.offsets[tap], scalar_type, kind, &has_nan)
        else:
            for tap in range(SPELLED_TAPS, job.count):
                held = _combined_numbers(
                    held, src + job.taps.offsets[tap], scalar_type, kind, &has_nan
                )
    if has_nan:
        held = load(src + job.offsets[0], WIDTH)
        for tap in range(1, job.count):
            held = extreme(
                load(src + job.taps.offsets[tap], WIDTH), held, scalar_type, kind == MIN, ignore_nan
            )
    return held


cdef inline vec _combine_with_places(
    const char* src, const Taps* taps, vec* places, int scalar_type, int kind, bint ignore_nan
) noexcept nogil:
    cdef int size = size_of(scalar_type), integers = I32 if size == 4 else I64, tap
    cdef vec padding_below = _splat_integer(0 if taps.skips_padding else -1, size), value, place
    cdef vec held = load(src + taps.offsets[0], WIDTH)
    cdef mask wins
    places[0] = load(src + taps.offsets[0] + taps.to_positions, WIDTH)
    for tap in range(1, taps.count):
        value = load(src + taps.offsets[tap], WIDTH)
        place = load(src + taps.offsets[tap] + taps.to_positions, WIDTH)
        wins = beats(value, held, scalar_type, kind == MIN, ignore_nan)
        held = choose(wins, value, held, size)
        places[0] = choose(
            greater(padding_below, places[0], integers), place,
            choose(wins, place, places[0], size), size,
        )
    return held


cdef inline vec _combine_vector(
    const char* src, const Combining* job, vec* places, int scalar_type, int kind, bint ignore_nan
) noexcept nogil:
    if places:
        return _combine_with_places(src, job.taps, places, scalar_type, kind, ignore_nan)
    return _combine_values(src, job, scalar_type, kind, ignore_nan)


cdef inline void _combine_rows(
    Combining job, int scalar_type, int kind, bint ignore_nan, bint positions
) noexcept nogil:
    """With `halves`, two vectors of the source make each of the target."""
    cdef const Taps* taps = job.taps
    cdef int size = size_of(scalar_type)
    cdef bint divides = kind < MAX and scalar_type >= F32 and taps.kind == MEAN
    cdef bint halves = taps.halves
    cdef idx last = max(taps.row_bytes - WIDTH, 0), twin = taps.to_positions, plane, _row, at
    cdef Loop rows = job.loops[0]
    cdef vec divisor = _constant(taps.divisor, scalar_type), value
    cdef vec places[2]
    cdef const char* src
    cdef char* dst
    for plane in range(job.loops[1].count):
        src, dst = job.src + plane * job.loops[1].src, job.dst + plane * job.loops[1].dst
        for _row in range(rows.count):
            at = 0
            while True:
                value = _combine_vector(
                    src + (at << halves), &job, &places[0] if positions else NULL, scalar_type,
                    kind, ignore_nan,
                )
                if halves:
                    value = every_other(value, _combine_vector(
                        src + 2 * at + WIDTH - size, &job, &places[1] if positions else NULL,
                        scalar_type, kind, ignore_nan,
                    ), size)
                    if positions:
                        places[0] = every_other(places[0], places[1], size)
                store(dst + at, divide(value, divisor, scalar_type) if divides else value, WIDTH)
                if positions:
                    store(dst + at + twin, places[0], WIDTH)
                if at == last:
                    break
                at = min(at + WIDTH, last)
            src, dst = src + rows.src, dst + rows.dst


cdef inline void _combine_extremes(Combining job, int scalar_type, int kind) noexcept nogil:
    """Positions come only with types of 4 or 8 bytes."""
    cdef bint ignore_nan = scalar_type >= F32 and job.taps.ignore_nan
    if job.taps.scanned:
        _scan_rows(job, scalar_type, kind)
    elif size_of(scalar_type) >= 4 and job.taps.to_positions:
        if ignore_nan:
            _combine_rows(job, scalar_type, kind, True, True)
        else:
            _combine_rows(job, scalar_type, kind, False, True)
    elif ignore_nan:
        _combine_rows(job, scalar_type, kind, True, False)
    else:
        _combine_rows(job, scalar_type, kind, False, False)


cdef inline void _combine_as(Combining job, int scalar_type) noexcept nogil:
    if job.taps.kind == MAX:
        _combine_extremes(job, scalar_type, MAX)
    elif job.taps.kind == MIN:
        _combine_extremes(job, scalar_type, MIN)
    elif scalar_type >= F32 or scalar_type == U64:
        if job.taps.scanned:
            _scan_rows(job, scalar_type, MEAN)
        else:
            _combine_rows(job, scalar_type, MEAN, False, False)


cdef void combine_taps(
    char* dst, const char* src, const Taps* taps, const Loop* loops
) noexcept nogil:
    """Run a pass over two loops of rows. Integers are added as uint64."""
    cdef Combining job
    job.dst, job.src, job.loops, job.taps, job.count = dst, src, loops, taps, taps.count
    memcpy(job.offsets, taps.offsets, sizeof(job.offsets))
    if taps.scalar_type == F32:
        _combine_as(job, F32)
    elif taps.scalar_type == F64:
        _combine_as(job, F64)
    elif taps.scalar_type == U8:
        _combine_as(job, U8)
    elif taps.scalar_type == I8:
        _combine_as(job, I8)
    elif taps.scalar_type == U16:
        _combine_as(job, U16)
    elif taps.scalar_type == I16:
        _combine_as(job, I16)
    elif taps.scalar_type == U32:
        _combine_as(job, U32)
    elif taps.scalar_type == I32:
        _combine_as(job, I32)
    elif taps.scalar_type == U64 or taps.kind < MAX:
        _combine_as(job, U64)
    else:
        _combine_as(job, I64)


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
