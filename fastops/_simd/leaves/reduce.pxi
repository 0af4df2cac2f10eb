# Leaves that reduce rows by index: bags of rows to one row each, and scatters of max and min.
#
# A bag's running result is a tile of up to eight pieces, which stay in registers while its rows
# pass. A piece that would overhang the row is pulled back to end with it: it then repeats some
# columns of its neighbour, with the same result. Offsets and sizes count bytes of the result.

from fastops._simd.extremes cimport MAX, MIN, SUM, extreme
from fastops._simd.table cimport Bags

cdef enum:
    TILE = 8
    SCALARS_AHEAD = 2048  # bytes to prefetch
    SCALAR_LANES = 16  # a fixed number, so that the order is the same on every instruction set


cdef inline int _result_type(int reduction, int scalar_type) noexcept nogil:
    return F32 if reduction == SUM and size_of(scalar_type) < 4 else scalar_type


cdef inline vec _term(const char* row, idx at, int size, int scalar_type, int wide) noexcept nogil:
    if scalar_type == wide:
        return load(row + at, size)
    if size_of(scalar_type) == 2:
        return widen(load(row + (at >> 1), size // 2), scalar_type)
    cdef vec items = load(row + (at >> 2), size // 4)
    cdef unsigned char sign = 128
    cdef float bias = 128
    if scalar_type == U8:
        return widen(items, U8)
    return subtract(widen(add(items, splat(<char*>&sign, 1), U8), U8), splat(<char*>&bias, 4), F32)


cdef inline void _prefetch_indices(const char* upcoming, idx begin, idx end) noexcept nogil:
    """Three lines cover most bags, with no loop to mispredict."""
    prefetch(upcoming + 8 * begin)
    prefetch(upcoming + 4 * (begin + end))
    prefetch(upcoming + 8 * end - LINE)


cdef inline void _reduce_tile(
    char* dst, Bags job, idx first, idx last, int size, int pieces, int scalar_type,
    int reduction, bint ignore_nan,
) noexcept nogil:
    """Reduce `pieces` pieces from `first` on, of which none starts after `last`."""
    cdef int wide = _result_type(reduction, scalar_type), k
    cdef int narrowing = size_of(wide) // size_of(scalar_type)
    cdef const char* table = job.table + first // narrowing
    cdef const char* row
    cdef idx bag, i = 0, end
    cdef idx places[TILE]
    cdef vec totals[TILE]
    cdef vec term, weight
    for k in range(pieces):
        places[k] = k * size if 2 * k < pieces else min(k * size, last - first)
    dst += first
    for bag in range(job.count):
        end = job.ends[bag]
        _prefetch_indices(job.upcoming, i, end)
        for k in range(pieces):
            totals[k] = _zero(U8, False)
            if reduction != SUM and i < end:
                totals[k] = load(table + job.rows[i] * job.row_stride + places[k], size)
        while i < end:
            if job.ahead | job.onward:
                row = table + job.onward + job.rows[i + job.ahead] * job.row_stride
                for k in range((pieces * size // narrowing + LINE - 1) // LINE):
                    prefetch(row + places[k * LINE * narrowing // size] // narrowing)
                if size > size_of(wide):
                    prefetch(row + (places[pieces - 1] + size) // narrowing - 1)
            row = table + job.rows[i] * job.row_stride
            if reduction == SUM and wide >= F32:
                weight = splat(job.weights + i * job.weight_stride, size_of(wide))
            for k in range(pieces):
                term = _term(row, places[k], size, scalar_type, wide)
                if reduction != SUM:
                    totals[k] = extreme(term, totals[k], wide, reduction == MIN, ignore_nan)
                else:
                    totals[k] = add(
                        totals[k], multiply(term, weight, wide) if wide >= F32 else term, wide
                    )
            i += 1
        for k in range(pieces):
            store(dst + places[k], totals[k], size)
        dst += job.result_stride


cdef inline Real _combined(Real total, Real term, int reduction) noexcept nogil:
    if reduction == SUM:
        return total + term
    cdef bint keeps = term <= total if reduction == MAX else term >= total
    return total if keeps | (total != total) else term


cdef inline Real _scalar(
    const Real* table, Bags job, idx i, int reduction, bint listed, bint weighted
) noexcept nogil:
    cdef Real term = (
        (<const Real*>(<const char*>table + job.rows[i] * job.row_stride))[0]
        if listed else table[i]
    )
    if listed and job.ahead:
        prefetch(<const char*>table + job.rows[i + job.ahead] * job.row_stride)
    if reduction == SUM and weighted:
        term *= (<const Real*>(job.weights + i * job.weight_stride))[0]
    return term


cdef inline idx _fill_lanes(
    Real* lanes, Real start, const Real* table, Bags job, idx begin, idx end, int reduction,
    bint weighted,
) noexcept nogil:
    """Take whole rounds of the lanes; return where they end. A NaN makes a max or min take none."""
    cdef int scalar_type = F32 if Real is f32 else F64, items = WIDTH // sizeof(Real), k
    cdef idx i = begin
    cdef bint has_nan = False
    cdef vec held[TILE]
    cdef vec term
    for k in range(SCALAR_LANES // items):
        held[k] = splat(<char*>&start, sizeof(Real))
    while i + SCALAR_LANES <= end:
        for k in range(SCALAR_LANES // items):
            prefetch(<const char*>(table + i) + SCALARS_AHEAD)
            term = load(<const char*>(table + i), WIDTH)
            if weighted:
                term = multiply(term, load(job.weights + i * sizeof(Real), WIDTH), scalar_type)
            if reduction == SUM:
                held[k] = add(held[k], term, scalar_type)
            else:
                has_nan |= anywhere(either_nan(term, term, scalar_type))
                held[k] = extreme_number(term, held[k], scalar_type, reduction == MIN)
            i += items
    for k in range(SCALAR_LANES // items):
        store(
            <char*>(lanes + k * items), splat(<char*>&start, sizeof(Real)) if has_nan else held[k],
            WIDTH,
        )
    return begin if has_nan else i


cdef inline void _reduce_scalars(
    char* dst, const Real* table, Bags job, int reduction, bint listed, bint weighted
) noexcept nogil:
    cdef Real lanes[SCALAR_LANES]
    cdef Real total
    cdef idx bag, i = 0, end
    cdef int k
    for bag in range(job.count):
        end, total = job.ends[bag], 0
        if listed:
            _prefetch_indices(job.upcoming, i, end)
        if reduction != SUM and i < end:
            total = _scalar(table, job, i, reduction, listed, False)
        if not listed and end - i >= 2 * SCALAR_LANES:
            i = _fill_lanes(lanes, total, table, job, i, end, reduction, weighted)
            for k in range(SCALAR_LANES // 4):
                total = _combined(total, _combined(
                    _combined(lanes[k], lanes[k + 4], reduction),
                    _combined(lanes[k + 8], lanes[k + 12], reduction), reduction,
                ), reduction)
        while i < end:
            total = _combined(total, _scalar(table, job, i, reduction, listed, weighted), reduction)
            i += 1
        (<Real*>(dst + bag * job.result_stride))[0] = total


cdef inline void _by_listing(
    char* dst, const Real* table, const Bags* job, int reduction
) noexcept nogil:
    cdef bint weighted = reduction == SUM and job.weight_stride
    if job.rows and weighted:
        _reduce_scalars(dst, table, job[0], reduction, True, True)
    elif job.rows:
        _reduce_scalars(dst, table, job[0], reduction, True, False)
    elif weighted:
        _reduce_scalars(dst, table, job[0], reduction, False, True)
    else:
        _reduce_scalars(dst, table, job[0], reduction, False, False)


cdef inline void _reduce_rows(
    char* dst, const Bags* job, int scalar_type, int reduction, bint ignore_nan
) noexcept nogil:
    """Cover the rows with tiles. The rarer reductions get one piece at a time, to build sooner."""
    cdef int wide = _result_type(reduction, scalar_type), item = size_of(wide)
    cdef bint tiled = wide >= F32 and not ignore_nan
    cdef idx width = job.items * item, at = 0, left, rest
    if tiled and scalar_type == F32 and job.items == 1:
        _by_listing(dst, <const f32*>job.table, job, reduction)
        return
    if tiled and scalar_type == F64 and job.items == 1:
        _by_listing(dst, <const f64*>job.table, job, reduction)
        return
    while at < width:
        left = width - at
        rest = (left + WIDTH - 1) // WIDTH
        if tiled and reduction == SUM and rest in (5, 6, 9, 10):
            _reduce_tile(dst, job[0], at, width - WIDTH, WIDTH, 6, scalar_type, reduction, False)
            at += 6 * WIDTH
        elif tiled and reduction == SUM and rest == 3:
            _reduce_tile(dst, job[0], at, width - WIDTH, WIDTH, 3, scalar_type, reduction, False)
            at = width
        elif tiled and left > 4 * WIDTH:
            _reduce_tile(dst, job[0], at, width - WIDTH, WIDTH, 8, scalar_type, reduction, False)
            at += 8 * WIDTH
        elif tiled and left > 2 * WIDTH:
            _reduce_tile(dst, job[0], at, width - WIDTH, WIDTH, 4, scalar_type, reduction, False)
            at += 4 * WIDTH
        elif tiled and left > WIDTH:
            _reduce_tile(dst, job[0], at, width - WIDTH, WIDTH, 2, scalar_type, reduction, False)
            at += 2 * WIDTH
        elif width >= WIDTH:
            at = min(at, width - WIDTH)
            _reduce_tile(dst, job[0], at, at, WIDTH, 1, scalar_type, reduction, ignore_nan)
            at += WIDTH
        elif tiled and WIDTH > 32 and width >= 32:
            _reduce_tile(dst, job[0], 0, width - 32, 32, 2, scalar_type, reduction, False)
            at = width
        elif tiled and WIDTH > 16 and width >= 16:
            _reduce_tile(dst, job[0], 0, width - 16, 16, 2, scalar_type, reduction, False)
            at = width
        elif tiled and item == 4 and width >= 8:
            _reduce_tile(dst, job[0], 0, width - 8, 8, 2, scalar_type, reduction, False)
            at = width
        else:
            _reduce_tile(dst, job[0], at, at, item, 1, scalar_type, reduction, ignore_nan)
            at += item


cdef inline idx _scatter_extreme(
    char* dst, const char* src, Lookup job, int scalar_type, bint least
) noexcept nogil:
    cdef int item = size_of(scalar_type)
    cdef idx table, i, row, position, at, last = job.row_bytes - WIDTH
    cdef char* to
    cdef const char* values
    for table in range(job.outer.count):
        for i in range(job.count):
            if job.ahead and i + job.ahead < job.available:
                row = read_index(job.indices + (i + job.ahead) * job.index_size, job.index_size)
                _prefetch_item(dst, row, job.table_stride, job.row_bytes, 1, MANY)
            row = read_index(job.indices + i * job.index_size, job.index_size)
            if <size_t>row >= <size_t>job.length:
                return i
            position, at = job.positions[i] if job.positions else i, 0
            to = dst + row * job.table_stride + position * job.table_step
            values = src + position * job.list_stride
            while at < job.row_bytes:  # To take a value twice does no harm.
                if last >= 0:
                    at = min(at, last)
                    _challenge(to + at, values + at, WIDTH, scalar_type, least)
                    at += WIDTH
                elif WIDTH > 16 and job.row_bytes >= 16:
                    at = min(at, job.row_bytes - 16)
                    _challenge(to + at, values + at, 16, scalar_type, least)
                    at += 16
                else:
                    _challenge(to + at, values + at, item, scalar_type, least)
                    at += item
        dst, src = dst + job.outer.dst, src + job.outer.src
        job.indices, job.available = job.indices + job.index_step, job.count
    return job.count


cdef inline void _challenge(
    char* dst, const char* src, int size, int scalar_type, bint least
) noexcept nogil:
    store(dst, extreme(load(src, size), load(dst, size), scalar_type, least, False), size)


cdef inline idx _extreme_of(
    char* dst, const char* src, const void* job, int scalar_type, bint least
) noexcept nogil:
    """Scatter `src`, or if there is none, reduce bags."""
    cdef const Bags* bags = <const Bags*>job
    if src:
        return _scatter_extreme(dst, src, (<const Lookup*>job)[0], scalar_type, least)
    if scalar_type >= F32 and bags.ignore_nan:
        _reduce_rows(dst, bags, scalar_type, MIN if least else MAX, True)
    else:
        _reduce_rows(dst, bags, scalar_type, MIN if least else MAX, False)
    return 0


cdef inline idx _extreme_by_type(
    char* dst, const char* src, const void* job, int scalar_type, bint least
) noexcept nogil:
    if scalar_type == F32:
        return _extreme_of(dst, src, job, F32, least)
    if scalar_type == F64:
        return _extreme_of(dst, src, job, F64, least)
    if scalar_type == I8:
        return _extreme_of(dst, src, job, I8, least)
    if scalar_type == I16:
        return _extreme_of(dst, src, job, I16, least)
    if scalar_type == U16:
        return _extreme_of(dst, src, job, U16, least)
    if scalar_type == I32:
        return _extreme_of(dst, src, job, I32, least)
    if scalar_type == U32:
        return _extreme_of(dst, src, job, U32, least)
    if scalar_type == I64:
        return _extreme_of(dst, src, job, I64, least)
    if scalar_type == U64:
        return _extreme_of(dst, src, job, U64, least)
    return _extreme_of(dst, src, job, U8, least)


cdef idx scatter_extreme(
    char* dst, const char* src, int scalar_type, bint least, const Lookup* job
) noexcept nogil:
    """Keep the greater, or `least`, value in the chosen rows; return as `scatter` does."""
    if least:
        return _extreme_by_type(dst, src, job, scalar_type, True)
    return _extreme_by_type(dst, src, job, scalar_type, False)


cdef void reduce_bags(char* dst, const Bags* job) noexcept nogil:
    if job.reduction != SUM:
        scatter_extreme(dst, NULL, job.scalar_type, job.reduction == MIN, <const Lookup*>job)
    elif job.scalar_type == F32:
        _reduce_rows(dst, job, F32, SUM, False)
    elif job.scalar_type == F64:
        _reduce_rows(dst, job, F64, SUM, False)
    elif job.scalar_type == F16:
        _reduce_rows(dst, job, F16, SUM, False)
    elif job.scalar_type == BF16:
        _reduce_rows(dst, job, BF16, SUM, False)
    elif job.scalar_type == I8:
        _reduce_rows(dst, job, I8, SUM, False)
    elif job.scalar_type == U8:
        _reduce_rows(dst, job, U8, SUM, False)
    else:
        _reduce_rows(dst, job, U64, SUM, False)


cdef inline void _divide_bags(Real* dst, Bags job) noexcept nogil:
    cdef idx bag, k, begin = 0
    cdef Real count
    for bag in range(job.count):
        count, begin = <Real>max(job.ends[bag] - begin, 1), job.ends[bag]
        for k in range(job.items):
            dst[k] /= count
        dst = <Real*>(<char*>dst + job.result_stride)


cdef void divide_bags(char* dst, const Bags* job) noexcept nogil:
    """Turn the sums that `reduce_bags` has written into means."""
    if job.scalar_type == F64:
        _divide_bags(<f64*>dst, job[0])
    else:
        _divide_bags(<f32*>dst, job[0])


cdef inline void _locate(
    i64* places, const Unsigned* extremes, Bags job, const idx* labels, idx place_stride
) noexcept nogil:
    cdef const Unsigned* row
    cdef idx bag, i = 0, k
    cdef i64 label
    for bag in range(job.count):
        while i < job.ends[bag]:
            row, label = <const Unsigned*>(job.table + job.rows[i] * job.row_stride), labels[i]
            for k in range(job.items):
                places[k] = label if (row[k] == extremes[k]) & (places[k] < 0) else places[k]
            i += 1
        places = <i64*>(<char*>places + place_stride)
        extremes = <const Unsigned*>(<const char*>extremes + job.result_stride)


cdef void locate(
    char* places, const char* extremes, const Bags* job, const idx* labels, idx place_stride
) noexcept nogil:
    """Give each int64 place that is still -1 the label of the first row with the extreme's bits."""
    cdef int size = size_of(job.scalar_type)
    if size == 1:
        _locate(<i64*>places, <const u8*>extremes, job[0], labels, place_stride)
    elif size == 2:
        _locate(<i64*>places, <const u16*>extremes, job[0], labels, place_stride)
    elif size == 4:
        _locate(<i64*>places, <const u32*>extremes, job[0], labels, place_stride)
    else:
        _locate(<i64*>places, <const u64*>extremes, job[0], labels, place_stride)
