# Leaves that multiply and add. Integers are added as unsigned, so they wrap.
#
# Every leaf is one operation on a piece of a row. `_cover` lays whole vectors over the row,
# then ever smaller pieces over its tail. Offsets and sizes count bytes of the sum's type,
# which is twice the source's for 16-bit floats.

cdef enum:  # operations on a piece
    ADD  # dst += src
    TOTAL  # dst = the sum of many sources

cdef enum:  # the leaves, which share their choice of a scalar type
    ACCUMULATE_LEAF
    SCATTER_LEAF
    SUM_LEAF

ctypedef struct Row:
    char* dst
    const char* src
    const Sum* terms
    idx src_ahead
    idx dst_ahead


cdef inline vec _load_wide(const char* src, idx at, int size, int scalar_type) noexcept nogil:
    if scalar_type == sum_type(scalar_type):
        return load(src + at, size)
    return widen(load(src + (at >> 1), size // 2), scalar_type)


cdef inline void _add_terms(
    vec* totals, const Sum* terms, idx at, int size, int pieces, int scalar_type, bint scaled
) noexcept nogil:
    cdef int wide = sum_type(scalar_type), halved = scalar_type != wide, i
    cdef const char** ahead = terms.sources + terms.ahead
    cdef const char* source
    cdef vec term
    cdef idx j
    for j in range(terms.count):
        source = terms.sources[j] + (at >> halved)
        if wide >= F32 and terms.ahead:
            for i in range(((pieces * size >> halved) + LINE - 1) // LINE):
                prefetch(ahead[j] + (at >> halved) + i * LINE)
            prefetch(ahead[j] + ((at + pieces * size) >> halved) - 1)
        for i in range(pieces):
            term = _load_wide(source, i * size, size, scalar_type)
            if scaled:
                term = multiply(term, splat(terms.scales + j * size_of(wide), size_of(wide)), wide)
            totals[i] = add(totals[i], term, wide)


cdef inline void _sum_pieces(
    Row row, vec start, idx at, int size, int pieces, int scalar_type, bint streaming
) noexcept nogil:
    """Add every source over neighbouring pieces, which stay in registers meanwhile."""
    cdef const Sum* terms = row.terms
    cdef int wide = sum_type(scalar_type)
    cdef vec totals[8]
    cdef int i
    for i in range(pieces):
        totals[i] = load(terms.partial + at + i * size, size) if terms.partial else start
    if wide >= F32 and terms.scales:
        _add_terms(totals, terms, at, size, pieces, scalar_type, True)
    else:
        _add_terms(totals, terms, at, size, pieces, scalar_type, False)
    for i in range(pieces):
        if scalar_type == wide or terms.unfinished:
            _put(row.dst + at + i * size, totals[i], size, streaming and size >= 16)
        else:
            _put(
                row.dst + ((at + i * size) >> 1), narrow(totals[i], scalar_type), size // 2,
                streaming and size >= 32,
            )


cdef inline void _apply(
    int operation, Row row, vec start, idx at, int size, int pieces, int scalar_type,
    bint streaming,
) noexcept nogil:
    cdef vec value
    if operation == TOTAL:
        _sum_pieces(row, start, at, size, pieces, scalar_type, streaming)
        return
    if size == WIDTH and row.src_ahead:
        prefetch(row.src + (at >> (scalar_type != sum_type(scalar_type))) + row.src_ahead)
        prefetch(row.dst + at + row.dst_ahead)
    value = _load_wide(row.src, at, size, scalar_type)
    store(row.dst + at, add(load(row.dst + at, size), value, sum_type(scalar_type)), size)


cdef inline idx _tail(
    int operation, Row row, vec start, idx at, idx width, int size, int scalar_type
) noexcept nogil:
    if size_of(sum_type(scalar_type)) <= size < WIDTH and width & size:
        _apply(operation, row, start, at, size, 1, scalar_type, False)
        return at + size
    return at


cdef inline idx _sum_pair(Row row, vec start, idx width, int scalar_type) noexcept nogil:
    """Add the whole vectors of just two plain sources, and return the bytes that are done.

    In the caches, reading both in step is quicker than reading several vectors of each in turn.
    """
    cdef const Sum* terms = row.terms
    if terms.count != 2 or terms.scales or terms.partial or terms.ahead:
        return 0
    cdef const char* first = terms.sources[0]
    cdef const char* second = terms.sources[1]
    cdef idx at = 0
    cdef vec total
    while at + WIDTH <= width:
        total = add(start, load(first + at, WIDTH), scalar_type)
        store(row.dst + at, add(total, load(second + at, WIDTH), scalar_type), WIDTH)
        at += WIDTH
    return at


cdef inline void _cover(
    int operation, Row row, vec start, idx width, int scalar_type, bint streaming
) noexcept nogil:
    cdef idx at = 0
    if operation == TOTAL and scalar_type == sum_type(scalar_type) and not streaming:
        at = _sum_pair(row, start, width, scalar_type)
    while operation == TOTAL and scalar_type >= F16 and at + 8 * WIDTH <= width:
        _apply(operation, row, start, at, WIDTH, 8, scalar_type, streaming)
        at += 8 * WIDTH
    while operation == TOTAL and at + 4 * WIDTH <= width:
        _apply(operation, row, start, at, WIDTH, 4, scalar_type, streaming)
        at += 4 * WIDTH
    if operation == TOTAL and at + 2 * WIDTH <= width:
        _apply(operation, row, start, at, WIDTH, 2, scalar_type, streaming)
        at += 2 * WIDTH
    while at + WIDTH <= width:
        _apply(operation, row, start, at, WIDTH, 1, scalar_type, streaming)
        at += WIDTH
    if at < width:
        at = _tail(operation, row, start, at, width, 32, scalar_type)
        at = _tail(operation, row, start, at, width, 16, scalar_type)
        if at < width:
            at = _tail(operation, row, start, at, width, 8, scalar_type)
            at = _tail(operation, row, start, at, width, 4, scalar_type)
            at = _tail(operation, row, start, at, width, 2, scalar_type)
            _tail(operation, row, start, at, width, 1, scalar_type)


cdef inline vec _zero(int scalar_type, bint negative) noexcept nogil:
    cdef u64 bits = 0
    if negative and scalar_type >= F32:
        bits = 1ULL << 63 if scalar_type == F64 else 0x8000000080000000ULL
    return splat(<char*>&bits, 8)


cdef inline void _add_row(
    char* dst, const char* src, idx width, int scalar_type, int single, Hints hints
) noexcept nogil:
    """`single` is the width if that is a constant and one piece, else 0."""
    cdef Row row = Row(dst, src, NULL, hints.src_ahead, hints.dst_ahead)
    cdef vec unused = _zero(U8, False)
    cdef idx i
    if scalar_type == F64_INTO_F32:
        for i in range((single or width) // 4):
            (<f32*>dst)[i] = <f32>((<f32*>dst)[i] + (<const f64*>src)[i])
    elif scalar_type == F32 and single == 4:
        (<f32*>dst)[0] += (<const f32*>src)[0]
    elif scalar_type == F64 and single == 8:
        (<f64*>dst)[0] += (<const f64*>src)[0]
    elif scalar_type == U8 and single == 1:
        (<u8*>dst)[0] += (<const u8*>src)[0]
    elif scalar_type == U32 and single == 4:
        (<u32*>dst)[0] += (<const u32*>src)[0]
    elif scalar_type == U64 and single == 8:
        (<u64*>dst)[0] += (<const u64*>src)[0]
    elif single:
        _apply(ADD, row, unused, 0, single, 1, scalar_type, False)
    else:
        _cover(ADD, row, unused, width, scalar_type, False)


cdef inline void _accumulate(
    char* dst, const char* src, const Loop* loops, Hints hints, int scalar_type
) noexcept nogil:
    cdef Loop inner = loops[0], middle = loops[1], outer = loops[2]
    cdef idx item = size_of(sum_type(scalar_type))
    cdef bint dense = inner.src == size_of(scalar_type) and inner.dst == item
    cdef idx i, j, k
    cdef char* to
    cdef const char* source
    for k in range(outer.count):
        to, source = dst + k * outer.dst, src + k * outer.src
        if dense:
            for j in range(middle.count):
                _add_row(
                    to + j * middle.dst, source + j * middle.src, inner.count * item, scalar_type,
                    0, hints
                )
            continue
        for j in range(middle.count):
            for i in range(inner.count):
                _add_row(
                    to + i * inner.dst, source + i * inner.src, item, scalar_type, item,
                    Hints(False, 0, 0)
                )
            to += middle.dst
            source += middle.src


cdef inline idx _scatter(
    char* dst, const char* src, Lookup job, int scalar_type, int single, int index_size
) noexcept nogil:
    cdef idx i, table, row, position, step
    cdef char* rows
    cdef const char* values
    cdef const char* swept
    for table in range(job.outer.count):
        rows = dst + table * job.outer.dst
        values = src + table * job.outer.src
        swept, i = rows + job.sweep_from + table * job.sweep_step, 0
        while single and not job.ahead and not job.positions and i + 8 <= job.count:
            if job.sweep:
                _prefetch_row(swept + i * job.sweep, 8 * job.sweep)
            for step in range(8):
                row = read_index(job.indices + (i + step) * index_size, index_size)
                if <size_t>row >= <size_t>job.length:
                    return i + step
                _add_row(
                    rows + row * job.table_stride + (i + step) * job.table_step,
                    values + (i + step) * job.list_stride,
                    job.row_bytes, scalar_type, single, Hints(False, 0, 0),
                )
            i += 8
        while i < job.count:
            if job.sweep:
                prefetch(swept + i * job.sweep)
            if job.ahead and i + job.ahead < job.available:
                row = read_index(job.indices + (i + job.ahead) * index_size, index_size)
                _prefetch_item(
                    rows + (i + job.ahead) * job.table_step, row, job.table_stride, job.row_bytes,
                    1, ONE if single else MANY,
                )
                if not single and job.positions:
                    row = job.positions[i + job.ahead]
                    _prefetch_item(values, row, job.list_stride, job.row_bytes, 1, MANY)
            row = read_index(job.indices + i * index_size, index_size)
            if <size_t>row >= <size_t>job.length:
                return i
            position = job.positions[i] if job.positions else i
            _add_row(
                rows + row * job.table_stride + position * job.table_step,
                values + position * job.list_stride,
                job.row_bytes, scalar_type, single, Hints(False, 0, 0),
            )
            i += 1
        job.indices += job.index_step
        job.available = job.count
    return job.count


cdef inline idx _scatter_narrow(
    char* dst, const char* src, const Lookup* lookup, int scalar_type, int width
) noexcept nogil:
    cdef Lookup job = lookup[0]
    if job.table_step == job.list_stride == width and job.index_size == 8:
        job.table_step = job.list_stride = width  # elementwise
        return _scatter(dst, src, job, scalar_type, width, 8)
    if job.table_stride != width or job.list_stride != width or job.table_step:
        return _scatter(dst, src, job, scalar_type, width, job.index_size)
    job.table_stride = job.list_stride = width  # now constants, which the addressing absorbs
    job.table_step = 0
    if job.index_size == 4:
        return _scatter(dst, src, job, scalar_type, width, 4)
    return _scatter(dst, src, job, scalar_type, width, 8)


cdef inline idx _with_type(
    int leaf, char* dst, const char* src, const void* job, const Hints* hints, int scalar_type
) noexcept nogil:
    cdef const Sum* terms = <const Sum*>job
    cdef const Lookup* lookup = <const Lookup*>job
    cdef Sum local
    cdef vec start
    cdef int item = size_of(sum_type(scalar_type))
    if leaf == ACCUMULATE_LEAF:
        _accumulate(dst, src, <const Loop*>job, hints[0], scalar_type)
    elif leaf == SCATTER_LEAF:
        if lookup.row_bytes == item:
            return _scatter_narrow(dst, src, lookup, scalar_type, item)
        if lookup.row_bytes == 8 and scalar_type == F32:
            return _scatter_narrow(dst, src, lookup, scalar_type, 8)
        if lookup.row_bytes == 16 and (scalar_type == F32 or scalar_type == F64):
            return _scatter_narrow(dst, src, lookup, scalar_type, 16)
        return _scatter(dst, src, lookup[0], scalar_type, 0, lookup.index_size)
    elif scalar_type != F64_INTO_F32:
        local = terms[0]
        start = _zero(sum_type(scalar_type), True)
        _cover(
            TOTAL, Row(dst, NULL, &local, 0, 0), start,
            local.items * size_of(sum_type(scalar_type)), scalar_type, local.stream,
        )
    return 0


cdef inline idx _by_type(
    int leaf, char* dst, const char* src, const void* job, const Hints* hints, int scalar_type
) noexcept nogil:
    if scalar_type == F32:
        return _with_type(leaf, dst, src, job, hints, F32)
    if scalar_type == F64:
        return _with_type(leaf, dst, src, job, hints, F64)
    if scalar_type == F16:
        return _with_type(leaf, dst, src, job, hints, F16)
    if scalar_type == BF16:
        return _with_type(leaf, dst, src, job, hints, BF16)
    if scalar_type == F64_INTO_F32:
        return _with_type(leaf, dst, src, job, hints, F64_INTO_F32)
    if size_of(scalar_type) == 1:
        return _with_type(leaf, dst, src, job, hints, U8)
    if size_of(scalar_type) == 2:
        return _with_type(leaf, dst, src, job, hints, U16)
    if size_of(scalar_type) == 4:
        return _with_type(leaf, dst, src, job, hints, U32)
    return _with_type(leaf, dst, src, job, hints, U64)


cdef void accumulate(
    char* dst, const char* src, idx scalar_type, const Loop* three, const Hints* hints
) noexcept nogil:
    """Add items of `scalar_type` to items of its sum's type, over three loops, innermost first."""
    _by_type(ACCUMULATE_LEAF, dst, src, three, hints, scalar_type)


cdef idx scatter(char* dst, const char* src, int scalar_type, const Lookup* job) noexcept nogil:
    """Add to the chosen rows, in order; return how many came before an index outside."""
    return _by_type(SCATTER_LEAF, dst, src, job, NULL, scalar_type)


cdef void sum_sources(char* dst, const Sum* terms) noexcept nogil:
    if terms.scalar_type == U8 and terms.scales:
        sum_scaled_bytes(dst, terms)
    else:
        _by_type(SUM_LEAF, dst, NULL, terms, NULL, terms.scalar_type)
