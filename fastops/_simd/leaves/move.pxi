# Leaves that move whole items: strided loops, fills, and rows chosen by index.
#
# An item of any width moves as pieces of `size` bytes, a power of two. The last piece is
# pulled back to end with the item, so nothing outside an item is read or written.

cdef enum:  # how many pieces an item takes
    ONE
    TWO
    MANY
    STREAMED

cdef enum:  # how a leaf treats the cache
    PLAIN
    PREFETCHING
    STREAMING  # and prefetching the source

cdef enum:  # which loop visits the items
    STRIDED
    INDEXED  # reads the chosen rows
    INTO_INDEXED  # writes them

cdef enum:
    LONG_ROW = 512  # from here, aligning the stores repays its extra piece
    LIBRARY_ROW = 16384  # from here the C library's string moves are a fifth faster
    STREAM_AHEAD = 2048  # bytes, in a streamed row whose caller names nothing to prefetch
    PREFETCH_LIMIT = 512  # of a longer row, the hardware prefetches the rest


cdef inline void _put(char* dst, vec v, int size, bint streaming) noexcept nogil:
    if streaming:
        stream(dst, v, size)
    else:
        store(dst, v, size)


cdef inline void _prefetch_row(const char* row, idx width) noexcept nogil:
    cdef idx at = 0
    while at < min(width, <idx>PREFETCH_LIMIT):
        prefetch(row + at)
        at += LINE


cdef inline void _prefetch_end(const char* end) noexcept nogil:
    """A streamed row's ends take ordinary stores, and one that misses holds up all behind it."""
    if <size_t>end % LINE:
        prefetch(end)


cdef inline void _move_line(char* dst, const char* src, bint streaming) noexcept nogil:
    cdef int i
    for i in range(LINE // WIDTH):
        _put(dst + i * WIDTH, load(src + i * WIDTH, WIDTH), WIDTH, streaming)


cdef inline void _move_long(
    char* dst, const char* src, idx width, bint repeating, bint streaming, idx ahead
) noexcept nogil:
    """Move a line or more; if `repeating`, `src` is a pattern of two lines to repeat."""
    cdef idx at = -<size_t>dst % LINE
    cdef idx phase = LINE - 1 if repeating else -1
    if streaming:  # An ordinary store into a streamed line would fetch it.
        _prefetch_end(dst + width)
        move_in_line(dst, src, at)
    elif at:
        _move_line(dst, src, False)
    while at + LINE <= width:
        if streaming and not repeating:
            prefetch(src + at + ahead)
        _move_line(dst + at, src + (at & phase), streaming)
        at += LINE
    if streaming:
        move_in_line(dst + at, src + (at & phase), width - at)
    elif at < width:
        _move_line(dst + width - LINE, src + ((width - LINE) & phase), False)


cdef inline void _move_item(
    char* dst, const char* src, idx width, int size, int pieces, idx ahead
) noexcept nogil:
    cdef idx at
    if pieces == STREAMED and size > WIDTH:
        _move_long(dst, src, width, False, True, ahead)
    elif pieces == STREAMED:
        for at in range(<idx>(<size_t>width // size)):
            stream(dst + at * size, load(src + at * size, size), size)
    elif size > WIDTH and width >= LIBRARY_ROW:
        memcpy(dst, src, width)
    elif size > WIDTH:
        _move_long(dst, src, width, False, False, 0)
    else:
        store(dst, load(src, size), size)
        if pieces == MANY:
            at = size
            while at < width - size:
                store(dst + at, load(src + at, size), size)
                at += size
        if pieces != ONE:
            store(dst + width - size, load(src + width - size, size), size)


cdef inline void _move_strided(
    char* dst, const char* src, idx width, const Loop* loops, const Hints* hints,
    int size, int pieces,
) noexcept nogil:
    cdef Loop inner = loops[0], middle = loops[1], outer = loops[2]
    cdef idx src_ahead = hints.src_ahead, dst_ahead = hints.dst_ahead
    cdef idx i, j, k, step
    cdef char* to
    cdef const char* source
    for k in range(outer.count):
        to, source = dst + k * outer.dst, src + k * outer.src
        if 16 <= size < LINE and inner.count == 2 and (pieces == ONE or width == size):
            for j in range(middle.count):  # Two halves of a wider block.
                if src_ahead:
                    prefetch(source + src_ahead + (j & 1) * inner.src)
                _move_item(to, source, size, size, pieces, 0)
                _move_item(to + inner.dst, source + inner.src, size, size, pieces, 0)
                to, source = to + middle.dst, source + middle.src
            continue
        for j in range(middle.count):
            i = inner.count
            while pieces == ONE and size <= 8 and i >= 4:
                for step in range(4):
                    _move_item(to, source, width, size, ONE, 0)
                    to, source = to + inner.dst, source + inner.src
                i -= 4
            while i:
                if size >= 16 and src_ahead and not (pieces == STREAMED and size > WIDTH):
                    _prefetch_row(source + src_ahead, size if pieces == ONE else width)
                if size >= 16 and pieces != STREAMED and dst_ahead:
                    _prefetch_row(to + dst_ahead, size if pieces == ONE else width)
                if pieces == STREAMED and size > WIDTH and i > 1:
                    _prefetch_end(to + inner.dst)
                    _prefetch_end(to + inner.dst + width)
                _move_item(to, source, width, size, pieces, src_ahead or STREAM_AHEAD)
                to, source, i = to + inner.dst, source + inner.src, i - 1
            to += middle.dst - inner.count * inner.dst
            source += middle.src - inner.count * inner.src


cdef inline idx _move_indexed(
    char* dst, const char* src, Lookup job, int size, int pieces, int index_size
) noexcept nogil:
    cdef idx i, table, row, step
    cdef char* to
    cdef const char* rows
    cdef const char* swept
    for table in range(job.outer.count):
        to = dst + table * job.outer.dst
        rows = src + table * job.outer.src
        swept, i = rows + job.sweep_from + table * job.sweep_step, 0
        while pieces == ONE and size <= 16 and not job.ahead and i + 8 <= job.count:
            if job.sweep:
                _prefetch_row(swept + i * job.sweep, 8 * job.sweep)
            for step in range(8):
                row = read_index(job.indices + (i + step) * index_size, index_size)
                if <size_t>row >= <size_t>job.length:
                    return i
                _move_item(to, rows + row * job.table_stride, size, size, ONE, 0)
                to, rows = to + job.list_stride, rows + job.table_step
            i += 8
        while i < job.count:
            if job.sweep:
                prefetch(swept + i * job.sweep)
            if job.ahead and i + job.ahead < job.available:
                row = read_index(job.indices + (i + job.ahead) * index_size, index_size)
                _prefetch_item(
                    rows + job.ahead * job.table_step, row, job.table_stride, job.row_bytes, size,
                    pieces,
                )
            row = read_index(job.indices + i * index_size, index_size)
            if <size_t>row >= <size_t>job.length:
                return i
            _move_item(to, rows + row * job.table_stride, job.row_bytes, size, pieces, STREAM_AHEAD)
            to, rows, i = to + job.list_stride, rows + job.table_step, i + 1
        job.indices += job.index_step
        job.available = job.count
    return job.count


cdef inline idx _move_into_indexed(
    char* dst, const char* src, Lookup job, int size, int pieces
) noexcept nogil:
    cdef idx i, table, row, position
    cdef char* rows
    for table in range(job.outer.count):
        rows = dst + table * job.outer.dst
        for i in range(job.count):
            if job.ahead and i + job.ahead < job.available:
                row = read_index(job.indices + (i + job.ahead) * job.index_size, job.index_size)
                _prefetch_item(rows, row, job.table_stride, job.row_bytes, size, pieces)
            row = read_index(job.indices + i * job.index_size, job.index_size)
            if <size_t>row >= <size_t>job.length:
                return i
            position = job.positions[i] if job.positions else i
            _move_item(
                rows + row * job.table_stride + position * job.table_step,
                src + position * job.list_stride, job.row_bytes, size, pieces, 0,
            )
        src, job.indices, job.available = (
            src + job.outer.src, job.indices + job.index_step, job.count
        )
    return job.count


cdef inline void _prefetch_item(
    const char* rows, idx row, idx stride, idx width, int size, int pieces
) noexcept nogil:
    """Prefetch a row whose index is not checked yet: a prefetch cannot fault."""
    cdef const char* start = <const char*>(<size_t>rows + <size_t>row * <size_t>stride)
    if pieces == ONE:
        prefetch(start)
    else:
        _prefetch_row(start, width)
    if (pieces != ONE or size > 16) and width <= PREFETCH_LIMIT:
        prefetch(start + width - 1)


cdef inline idx _visit(
    char* dst, const char* src, idx width, const void* job, const Hints* hints,
    int visit, int size, int pieces,
) noexcept nogil:
    if visit == STRIDED:
        _move_strided(dst, src, width, <const Loop*>job, hints, size, pieces)
        return 0
    cdef Lookup lookup = (<const Lookup*>job)[0]
    if visit == INTO_INDEXED:
        return _move_into_indexed(dst, src, lookup, size, pieces)
    if pieces == ONE and size <= 8 and lookup.table_step == lookup.list_stride == size:
        lookup.table_step = lookup.list_stride = size  # elementwise
        if lookup.index_size == 8:
            return _move_indexed(dst, src, lookup, size, pieces, 8)
    if pieces == TWO and not (lookup.table_step or lookup.sweep):
        lookup.table_step = lookup.sweep = lookup.sweep_from = lookup.sweep_step = 0
        lookup.row_bytes = min(lookup.row_bytes, 2 * size)  # The compiler then needs no loops.
        return _move_indexed(dst, src, lookup, size, pieces, lookup.index_size)
    if (
        pieces != ONE or size > 8 or lookup.table_stride != size or lookup.list_stride != size
        or lookup.table_step
    ):
        return _move_indexed(dst, src, lookup, size, pieces, lookup.index_size)
    lookup.table_stride = lookup.list_stride = size  # now constants, which the addressing absorbs
    lookup.table_step = 0
    if lookup.index_size == 4:
        return _move_indexed(dst, src, lookup, size, pieces, 4)
    return _move_indexed(dst, src, lookup, size, pieces, 8)


cdef inline idx _by_size(
    char* dst, const char* src, idx width, const void* job, const Hints* hints, int visit, int size
) noexcept nogil:
    if width == size:
        return _visit(dst, src, width, job, hints, visit, size, ONE)
    return _visit(dst, src, width, job, hints, visit, size, TWO)


cdef inline idx _by_width(
    char* dst, const char* src, idx width, const void* job, const Hints* hints, int visit
) noexcept nogil:
    if hints.stream and width >= LONG_ROW:
        return _visit(dst, src, width, job, hints, visit, 2 * LINE, STREAMED)
    if hints.stream and (width | <idx>dst) % WIDTH == 0:
        return _visit(dst, src, width, job, hints, visit, WIDTH, STREAMED)
    if hints.stream and width % 16 == 0:
        return _visit(dst, src, width, job, hints, visit, 16, STREAMED)
    if width >= LONG_ROW:
        return _visit(dst, src, width, job, hints, visit, 2 * LINE, MANY)
    if width >= 2 * WIDTH:
        return _visit(dst, src, width, job, hints, visit, WIDTH, MANY)
    if WIDTH >= 64 and width >= 64:
        return _by_size(dst, src, width, job, hints, visit, 64)
    if WIDTH >= 32 and width >= 32:
        return _by_size(dst, src, width, job, hints, visit, 32)
    if width >= 16:
        return _by_size(dst, src, width, job, hints, visit, 16)
    if width >= 8:
        return _by_size(dst, src, width, job, hints, visit, 8)
    if width >= 4:
        return _by_size(dst, src, width, job, hints, visit, 4)
    if width >= 2:
        return _by_size(dst, src, width, job, hints, visit, 2)
    return _visit(dst, src, width, job, hints, visit, 1, ONE)


cdef void _fill_rows(
    char* dst, const char* src, idx size, const Loop* loops, bint streaming
) noexcept nogil:
    """Repeat one item along each row, of a line or more."""
    cdef char pattern[2 * LINE]
    cdef idx j, k, at
    cdef vec repeated
    for k in range(loops[2].count):
        for j in range(loops[1].count):
            if j == 0 or loops[1].src:
                repeated = splat(src + k * loops[2].src + j * loops[1].src, size)
                for at in range(2 * LINE // WIDTH):
                    store(pattern + at * WIDTH, repeated, WIDTH)
            _move_long(
                dst + k * loops[2].dst + j * loops[1].dst, pattern, size * loops[0].count, True,
                streaming, 0,
            )


cdef inline void _reverse(char* dst, const char* src, idx count, int size) noexcept nogil:
    cdef idx i
    for i in range(count):
        if size == 1:
            dst[i] = src[-i]
        elif size == 2:
            (<u16*>dst)[i] = (<const u16*>src)[-i]
        elif size == 4:
            (<u32*>dst)[i] = (<const u32*>src)[-i]
        else:
            (<u64*>dst)[i] = (<const u64*>src)[-i]


cdef void _reverse_rows(char* dst, const char* src, idx size, const Loop* loops) noexcept nogil:
    cdef idx j, k
    cdef char* to
    cdef const char* source
    for k in range(loops[2].count):
        for j in range(loops[1].count):
            to = dst + k * loops[2].dst + j * loops[1].dst
            source = src + k * loops[2].src + j * loops[1].src
            if size == 1:
                _reverse(to, source, loops[0].count, 1)
            elif size == 2:
                _reverse(to, source, loops[0].count, 2)
            elif size == 4:
                _reverse(to, source, loops[0].count, 4)
            else:
                _reverse(to, source, loops[0].count, 8)


cdef void move(
    char* dst, const char* src, idx width, const Loop* three, const Hints* hints
) noexcept nogil:
    """Move items of `width` bytes over three loops, innermost first."""
    cdef Loop loops[3]
    cdef char pattern[2 * LINE]
    cdef idx at, row = width * three[0].count
    cdef vec repeated
    cdef bint small = width == 1 or width == 2 or width == 4 or width == 8
    memcpy(loops, three, sizeof(loops))
    if small and loops[0].dst == width and loops[0].src == -width and row >= 2 * WIDTH:
        _reverse_rows(dst, src, width, loops)
        return
    if small and loops[0].dst == width and not loops[0].src and row >= 2 * LINE:
        _fill_rows(dst, src, width, loops, hints.stream and row >= LONG_ROW)
        return
    if small and loops[0].dst == width and not (loops[0].src or loops[1].src or loops[2].src):
        repeated = splat(src, width)
        for at in range(2 * LINE // WIDTH):
            store(pattern + at * WIDTH, repeated, WIDTH)
        src, width = pattern, row
        loops[0], loops[1], loops[2] = loops[1], loops[2], Loop(1, 0, 0)
    if loops[0].count < 4 and loops[1].count > loops[0].count and width < 16:
        loops[0], loops[1] = loops[1], loops[0]
    _by_width(dst, src, width, loops, hints, STRIDED)


cdef inline void _prefetch_next(Handover* job) noexcept nogil:
    if job.run < job.end:
        prefetch(<const char*>(job.source + job.run[0] + job.done))
        job.done += LINE
        if job.done >= job.run_bytes:
            prefetch(<const char*>(job.source + job.run[0] + job.run_bytes - 1))
            job.run, job.done = job.run + 1, 0


cdef void relay(
    char* dst, char* staged, char* kept, const RelayRows* loop, Handover* handover
) noexcept nogil:
    """Stream rows out of scratch, where each has a spare line before it."""
    cdef Handover job = handover[0]
    cdef RelayRows rows = loop[0]
    cdef idx row, at
    for row in range(rows.count if job.resumes else 0):
        _move_line(staged + row * rows.staged - LINE, kept + row * rows.kept, False)
    for row in range(rows.count):
        at = -<idx>(<size_t>dst % LINE)
        if at and not job.resumes:
            at = min(at + LINE, job.width)
            prefetch(<const char*>(<size_t>dst + job.dst_ahead))
            move_in_line(dst, staged, at)
        while at + LINE <= job.width:
            _prefetch_next(&job)
            _move_line(dst + at, staged + at, job.stream)
            at += LINE
        if job.goes_on:
            _move_line(kept + row * rows.kept, staged + job.width - LINE, False)
        elif at < job.width:
            prefetch(<const char*>(<size_t>dst + job.dst_ahead + job.width - 1))
            move_in_line(dst + at, staged + at, job.width - at)
        if (at < job.width) > job.resumes:
            _prefetch_next(&job)
        dst, staged = dst + rows.dst, staged + rows.staged
    handover.run, handover.done = job.run, job.done


cdef idx take(char* dst, const char* src, const Lookup* job) noexcept nogil:
    """Copy the chosen rows; return fewer than `job.count` at an index outside the table."""
    cdef Hints hints = Hints(job.stream, 0, 0)
    return _by_width(dst, src, job.row_bytes, job, &hints, INDEXED)


cdef idx put(char* dst, const char* src, const Lookup* job) noexcept nogil:
    """Overwrite the chosen rows, in order; return how many came before an index outside."""
    cdef Hints hints = Hints(False, 0, 0)
    return _by_width(dst, src, job.row_bytes, job, &hints, INTO_INDEXED)
