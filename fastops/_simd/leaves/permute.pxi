# Leaves that rearrange items inside registers: tile transposition and shuffle tables.
#
# A tile is transposed on two levels. With n items to a 16-byte lane, log2(n) rounds of
# interleaving transpose the n-by-n square in each lane; whole lanes then change places, or
# are loaded into their places to begin with.

cdef enum:
    LANES = WIDTH // 16


cdef inline void _transpose_items(vec* rows, int size) noexcept nogil:
    cdef int n = 16 // size, level, i
    cdef vec mixed[16]
    for level in range(4):
        if size << level < 16:
            for i in range(n // 2):
                mixed[2 * i] = interleave(rows[i], rows[i + n // 2], size, False)
                mixed[2 * i + 1] = interleave(rows[i], rows[i + n // 2], size, True)
            for i in range(n):
                rows[i] = mixed[i]


cdef inline void _transpose_lanes(vec* rows) noexcept nogil:
    cdef int _level, i
    cdef vec mixed[4]
    for _level in range(LANES // 2):
        for i in range(LANES // 2):
            mixed[i] = alternate_lanes(rows[2 * i], rows[2 * i + 1], False)
            mixed[i + LANES // 2] = alternate_lanes(rows[2 * i], rows[2 * i + 1], True)
        for i in range(LANES):
            rows[i] = mixed[i]


cdef inline vec _fetch(const char* src, const Hints* hints, int mode) noexcept nogil:
    if mode != PLAIN:
        prefetch(src + hints.src_ahead)
    return load(src, WIDTH)


cdef inline void _emit(char* dst, vec v, int size, const Hints* hints, int mode) noexcept nogil:
    if mode == PREFETCHING:
        prefetch(dst + hints.dst_ahead)
    _put(dst, v, size, mode == STREAMING)


cdef inline void _long_sources(
    char* dst, const char* src, const idx* src_rows, const idx* dst_rows, const Hints* hints,
    int size, int lanes, int mode,
) noexcept nogil:
    """A vector from each of `lanes * n` source rows. Shorter target rows must be adjacent."""
    cdef int n = 16 // size, lane, i
    cdef vec rows[16]
    cdef vec turned[64]
    for lane in range(lanes):
        for i in range(n):
            rows[i] = _fetch(src + src_rows[lane * n + i], hints, mode)
        _transpose_items(rows, size)
        for i in range(n):
            turned[i * lanes + lane] = rows[i]
    for i in range(lanes * n // LANES):
        _transpose_lanes(turned + i * LANES)
    for lane in range(LANES):
        for i in range(lanes * n // LANES):
            _emit(
                dst + dst_rows[lane * n + i * LANES // lanes], turned[i * LANES + lane], WIDTH,
                hints, mode,
            )


cdef inline void _packed_sources(
    char* dst, const char* src, const idx* src_rows, const idx* dst_rows, const Hints* hints,
    int size, int lanes, int mode,
) noexcept nogil:
    """The mirror image: adjacent source rows of `lanes` lanes, to a vector of each target row."""
    cdef int n = 16 // size, lane, i
    cdef vec rows[16]
    cdef vec turned[32]
    for lane in range(LANES):
        for i in range(lanes * n // LANES):
            turned[i * LANES + lane] = _fetch(
                src + src_rows[lane * n + i * LANES // lanes], hints, mode
            )
    for i in range(lanes * n // LANES):
        _transpose_lanes(turned + i * LANES)
    for lane in range(lanes):
        for i in range(n):
            rows[i] = turned[i * lanes + lane]
        _transpose_items(rows, size)
        for i in range(n):
            _emit(dst + dst_rows[lane * n + i], rows[i], WIDTH, hints, mode)


cdef inline void _any_sources(
    char* dst, const char* src, const idx* src_rows, const idx* dst_rows, const Hints* hints,
    int size, int lanes, int mode, idx columns, int turn,
) noexcept nogil:
    """One lane from each of `lanes * n` source rows, to `lanes` lanes of n target rows.

    Tiles that lie side by side share lines of the source, and take a `turn` each to prefetch them.
    """
    cdef int n = 16 // size, lane, i
    cdef vec rows[16]
    for i in range(n):
        if mode != PLAIN:
            prefetch(src + src_rows[i * lanes + turn] + hints.src_ahead)
        rows[i] = load(src + src_rows[i], 16)
        for lane in range(1, lanes):
            rows[i] = insert(rows[i], src + src_rows[lane * n + i], lane)
    _transpose_items(rows, size)
    for i in range(n):
        if i < columns:
            _emit(dst + dst_rows[i], rows[i], 16 * lanes, hints, mode)


cdef inline void _any_targets(
    char* dst, const char* src, const idx* src_rows, const idx* dst_rows, const Hints* hints,
    int size, idx sources,
) noexcept nogil:
    """The mirror image: a vector from each of n source rows, to one lane of each target row."""
    cdef int n = 16 // size, lane, i
    cdef vec rows[16]
    for i in range(n):
        rows[i] = _fetch(src + src_rows[i], hints, PREFETCHING) if i < sources else _zero(U8, False)
    _transpose_items(rows, size)
    for lane in range(LANES):
        for i in range(n):
            extract(dst + dst_rows[lane * n + i], rows[i], lane)


cdef inline void _move_spare(
    char* dst, const char* src, const Tile* tile, int size, int form
) noexcept nogil:
    cdef idx row, column
    for column in range(tile.columns - tile.spare if form == ANY_TARGETS else 0, tile.columns):
        for row in range(0 if form == ANY_TARGETS else tile.rows - tile.spare, tile.rows):
            memcpy(
                dst + tile.dst_rows[column] + row * size, src + tile.src_rows[row] + column * size,
                size,
            )


cdef inline void _transpose_all(
    char* dst, const char* src, Tile tile, Loop outer, Hints hints,
    int size, int form, int lanes, int mode,
) noexcept nogil:
    """Cover the rows and columns with tiles; a ragged last one overlaps its neighbour."""
    cdef idx down = 16 // size * (LANES if form == PACKED_SOURCES else lanes)
    cdef idx across = 16 // size * (
        1 if form == ANY_SOURCES else lanes if form == PACKED_SOURCES else LANES
    )
    cdef idx last_row = max(tile.rows - down - tile.spare * (form == ANY_SOURCES), 0)
    cdef idx last_column = max(tile.columns - across - tile.spare * (form == ANY_TARGETS), 0)
    cdef idx row, column, _i
    cdef bint across_first = form != ANY_TARGETS and tile.columns <= tile.rows // 8
    cdef char* to
    cdef const char* source
    for _i in range(outer.count):
        row = column = 0
        while True:
            to, source = dst + row * size, src + column * size
            if form == LONG_SOURCES:
                _long_sources(
                    to, source, tile.src_rows + row, tile.dst_rows + column, &hints, size, lanes,
                    mode,
                )
            elif form == PACKED_SOURCES:
                _packed_sources(
                    to, source, tile.src_rows + row, tile.dst_rows + column, &hints, size, lanes,
                    mode,
                )
            elif form == ANY_SOURCES:
                _any_sources(
                    to, source, tile.src_rows + row, tile.dst_rows + column, &hints, size, lanes,
                    mode, tile.columns, <size_t>(column + across - 1) // across % lanes,
                )
            else:
                _any_targets(
                    to, source, tile.src_rows + row, tile.dst_rows + column, &hints, size,
                    tile.rows,
                )
            if row < last_row and not (across_first and column < last_column):
                row, column = min(row + down, last_row), 0 if across_first else column
            elif column < last_column:
                row, column = row if across_first else 0, min(column + across, last_column)
            else:
                break
        if (form == ANY_SOURCES or form == ANY_TARGETS) and tile.spare:
            _move_spare(dst, src, &tile, size, form)
        dst += outer.dst
        src += outer.src


cdef inline int _mode(const Hints* hints) noexcept nogil:
    return (
        STREAMING if hints.stream else PREFETCHING if hints.src_ahead or hints.dst_ahead else PLAIN
    )


cdef inline void _by_mode(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints,
    int size, int form, int lanes,
) noexcept nogil:
    if _mode(hints) == STREAMING:
        _transpose_all(dst, src, tile[0], outer[0], hints[0], size, form, lanes, STREAMING)
    elif _mode(hints) == PREFETCHING:
        _transpose_all(dst, src, tile[0], outer[0], hints[0], size, form, lanes, PREFETCHING)
    else:
        _transpose_all(dst, src, tile[0], outer[0], hints[0], size, form, lanes, PLAIN)


cdef inline void _by_lanes(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints,
    int size, int form,
) noexcept nogil:
    if LANES >= 4 and form != PACKED_SOURCES and tile.lanes == 4:
        _by_mode(dst, src, tile, outer, hints, size, form, 4)
    elif LANES >= (4 if form == PACKED_SOURCES else 2) and tile.lanes == 2:
        _by_mode(dst, src, tile, outer, hints, size, form, 2)
    elif form == ANY_SOURCES or 16 // size >= LANES:
        _by_mode(dst, src, tile, outer, hints, size, form, 1)


cdef inline void _by_form(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints, int size
) noexcept nogil:
    if tile.form == ANY_TARGETS:
        _transpose_all(dst, src, tile[0], outer[0], hints[0], size, ANY_TARGETS, 1, PREFETCHING)
    elif LANES > 1 and tile.form == LONG_SOURCES:
        _by_lanes(dst, src, tile, outer, hints, size, LONG_SOURCES)
    elif LANES > 1 and tile.form == PACKED_SOURCES:
        _by_lanes(dst, src, tile, outer, hints, size, PACKED_SOURCES)
    else:
        _by_lanes(dst, src, tile, outer, hints, size, ANY_SOURCES)


cdef void transpose(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints
) noexcept nogil:
    """Transpose items of 1, 2, 4 or 8 bytes."""
    if tile.item == 1:
        _by_form(dst, src, tile, outer, hints, 1)
    elif tile.item == 2:
        _by_form(dst, src, tile, outer, hints, 2)
    elif tile.item == 4:
        _by_form(dst, src, tile, outer, hints, 4)
    else:
        _by_form(dst, src, tile, outer, hints, 8)


cdef inline vec _window(const char* src, const Step* step) noexcept nogil:
    cdef vec first = load(src + step.window[0], WINDOW)
    return insert(first, src + step.window[1], 1) if WIDTH > WINDOW else first


cdef inline void _replay(
    char* dst, const char* src, Program program, Loop repeat, vec fill, Hints hints,
    int together, int mode,
) noexcept nogil:
    """Run the table for `together` repeats at once, which share each control vector."""
    cdef vec built[4]
    cdef vec control
    cdef const char* sources[4]
    cdef const Step* step = program.steps
    cdef const Step* end = step + program.count
    cdef const char* controls = program.controls
    cdef idx target
    cdef int i
    for i in range(together):
        sources[i] = src + i * repeat.src
    while step < end:
        control = load(controls, WIDTH)
        controls += WIDTH
        for i in range(together):
            built[i] = keep(fill, control)
            if mode != PLAIN:
                prefetch(sources[i] + step.window[0] + hints.src_ahead)
        target = -1
        while target < 0:
            control = load(controls, WIDTH)
            for i in range(together):
                built[i] = pick(built[i], _window(sources[i], step), control)
            target = step.target
            step += 1
            controls += WIDTH
        for i in range(together):
            _emit(dst + target, built[i], WIDTH, &hints, mode)
            target += repeat.dst


cdef inline void _replay_short(
    char* dst, const char* src, Program program, Loop repeat, vec fill, Hints hints,
    int vectors, int depth, int mode,
) noexcept nogil:
    """Run a table of a few target vectors of `depth` steps each, which stays in registers."""
    cdef const char* control = program.controls
    cdef vec starts[3]
    cdef vec controls[9]
    cdef Step steps[9]
    cdef vec built
    cdef idx _i
    cdef int vector, k
    for vector in range(vectors):
        starts[vector], control = keep(fill, load(control, WIDTH)), control + WIDTH
        for k in range(vector * depth, (vector + 1) * depth):
            controls[k], steps[k], control = load(control, WIDTH), program.steps[k], control + WIDTH
    for _i in range(repeat.count):
        for vector in range(vectors):
            built = starts[vector]
            for k in range(vector * depth, (vector + 1) * depth):
                if mode != PLAIN and (k % depth == 0 or WIDTH == LINE):
                    prefetch(src + steps[k].window[0] + hints.src_ahead)
                built = pick(built, _window(src, steps + k), controls[k])
            _emit(dst + vector * WIDTH, built, WIDTH, &hints, mode)
        dst += repeat.dst
        src += repeat.src


cdef inline bint _has_form(Program program, int vectors, int depth) noexcept nogil:
    cdef bint has_form = program.count == vectors * depth
    cdef int k
    for k in range(vectors * depth if has_form else 0):
        has_form &= program.steps[k].target == (k // depth * WIDTH if (k + 1) % depth == 0 else -1)
    return has_form


cdef inline void _replay_all(
    char* dst, const char* src, Program program, Loop repeat, vec fill, Hints hints, int mode
) noexcept nogil:
    if _has_form(program, 1, 2):
        _replay_short(dst, src, program, repeat, fill, hints, 1, 2, mode)
    elif _has_form(program, 1, 3):
        _replay_short(dst, src, program, repeat, fill, hints, 1, 3, mode)
    elif _has_form(program, 1, 4):
        _replay_short(dst, src, program, repeat, fill, hints, 1, 4, mode)
    elif _has_form(program, 3, 1):  # Pixels of three colours repeat after three vectors.
        _replay_short(dst, src, program, repeat, fill, hints, 3, 1, mode)
    elif _has_form(program, 3, 2):
        _replay_short(dst, src, program, repeat, fill, hints, 3, 2, mode)
    elif _has_form(program, 3, 3):
        _replay_short(dst, src, program, repeat, fill, hints, 3, 3, mode)
    else:
        _replay_long(dst, src, program, repeat, fill, hints, mode)


cdef inline void _replay_long(
    char* dst, const char* src, Program program, Loop repeat, vec fill, Hints hints, int mode
) noexcept nogil:
    # Each of four streams takes a quarter, in order, which the hardware prefetcher can follow.
    cdef idx quarter = repeat.count // 4, i
    cdef Loop apart = Loop(4, quarter * repeat.src, quarter * repeat.dst)
    for i in range(quarter):
        _replay(dst + i * repeat.dst, src + i * repeat.src, program, apart, fill, hints, 4, mode)
    dst, src = dst + 4 * apart.dst, src + 4 * apart.src
    if repeat.count & 2:
        _replay(dst, src, program, repeat, fill, hints, 2, mode)
        dst, src = dst + 2 * repeat.dst, src + 2 * repeat.src
    if repeat.count & 1:
        _replay(dst, src, program, repeat, fill, hints, 1, mode)


cdef void shuffle(
    char* dst, const char* src, const Program* program, const Loop* repeat, const char* fill,
    const Hints* hints,
) noexcept nogil:
    """Replay a shuffle table; bytes that no step picks come from the vector at `fill`."""
    cdef vec filled = load(fill, WIDTH)
    if _mode(hints) == STREAMING:
        _replay_all(dst, src, program[0], repeat[0], filled, hints[0], STREAMING)
    elif _mode(hints) == PREFETCHING:
        _replay_all(dst, src, program[0], repeat[0], filled, hints[0], PREFETCHING)
    else:
        _replay_all(dst, src, program[0], repeat[0], filled, hints[0], PLAIN)
