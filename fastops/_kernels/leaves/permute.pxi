# Leaves that rearrange items inside registers: tile transposition and shuffle tables.


cdef inline void _transpose_tile(
    char* dst, const char* src, const idx* src_rows, const idx* dst_rows,
    int size, int lanes, bint streaming,
) noexcept nogil:
    """Turn 16 bytes from each of `lanes * n` source rows into `lanes * 16` of n target rows.

    The loads already put each row in its final lane, so the log2(n) rounds of interleaving
    never cross a lane, on any instruction set.
    """
    cdef int n = 16 // size
    cdef int i, lane, level
    cdef vec rows[16]
    cdef vec mixed[16]
    for i in range(n):
        rows[i] = load(src + src_rows[i], 16)
        for lane in range(1, lanes):
            rows[i] = insert(rows[i], src + src_rows[lane * n + i], lane)
    for level in range(4):
        if size << level < 16:
            for i in range(n // 2):
                mixed[2 * i] = interleave(rows[i], rows[i + n // 2], size, False)
                mixed[2 * i + 1] = interleave(rows[i], rows[i + n // 2], size, True)
            for i in range(n):
                rows[i] = mixed[i]
    for i in range(n):
        _put(dst + dst_rows[i], rows[i], 16 * lanes, streaming)


cdef inline void _transpose_all(
    char* dst, const char* src, const Tile* tile, const Hints* hints,
    int size, int lanes, bint streaming,
) noexcept nogil:
    """Cover the rows and columns with tiles; a ragged last one overlaps its neighbour."""
    cdef idx n = 16 // size
    cdef idx rows = tile.rows, columns = tile.columns
    cdef idx src_ahead = hints.src_ahead, dst_ahead = hints.dst_ahead
    cdef const idx* src_rows = tile.src_rows
    cdef const idx* dst_rows = tile.dst_rows
    cdef idx row, column = 0, i, turn = 0
    while True:
        row = 0
        while True:
            if src_ahead:
                # Four steps along a row share a line, so each asks for a quarter of the rows.
                for i in range(max(1, n * lanes // 4)):
                    prefetch(
                        src + src_ahead + column * size
                        + src_rows[row + (4 * i + turn) % (n * lanes)]
                    )
            if dst_ahead and not streaming:
                for i in range(n):
                    prefetch(dst + dst_ahead + dst_rows[column + i] + row * size)
            _transpose_tile(
                dst + row * size, src + column * size, src_rows + row, dst_rows + column,
                size, lanes, streaming,
            )
            if row + n * lanes == rows:
                break
            if lanes > 1 and rows - row <= n * (lanes + 1):
                _transpose_tile(
                    dst + rows * size - 16, src + column * size, src_rows + rows - n,
                    dst_rows + column, size, 1, False,
                )
                break
            row = min(row + n * lanes, rows - n * lanes)
        if column + n == columns:
            break
        column = min(column + n, columns - n)
        turn = (turn + 1) & 3


cdef inline void _transpose_lanes(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints,
    int size, int lanes,
) noexcept nogil:
    cdef idx i
    for i in range(outer.count):
        if hints.stream:
            _transpose_all(dst, src, tile, hints, size, lanes, True)
        else:
            _transpose_all(dst, src, tile, hints, size, lanes, False)
        dst += outer.dst
        src += outer.src


cdef inline void _transpose_size(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints, int size
) noexcept nogil:
    if WIDTH >= 64 and tile.rows * size >= 64:
        _transpose_lanes(dst, src, tile, outer, hints, size, 4)
    elif WIDTH >= 32 and tile.rows * size >= 32:
        _transpose_lanes(dst, src, tile, outer, hints, size, 2)
    else:
        _transpose_lanes(dst, src, tile, outer, hints, size, 1)


cdef void transpose(
    char* dst, const char* src, const Tile* tile, const Loop* outer, const Hints* hints
) noexcept nogil:
    """Transpose items of 1, 2, 4 or 8 bytes; rows on both sides hold 16 bytes or more."""
    if tile.item == 1:
        _transpose_size(dst, src, tile, outer, hints, 1)
    elif tile.item == 2:
        _transpose_size(dst, src, tile, outer, hints, 2)
    elif tile.item == 4:
        _transpose_size(dst, src, tile, outer, hints, 4)
    else:
        _transpose_size(dst, src, tile, outer, hints, 8)


cdef inline void _replay(
    char* dst, const char* src, const Program* program, Loop repeat, vec fill, Hints hints,
    int together,
) noexcept nogil:
    """Run the table for `together` repeats at once, which share each control vector."""
    cdef vec built[4]
    cdef vec control, window
    cdef const Step* step = program.steps
    cdef const Step* end = step + program.count
    cdef const char* controls = program.controls
    cdef idx first, second, target
    cdef int i
    for i in range(together):
        built[i] = fill
    while step < end:
        control = load(controls, WIDTH)
        first, second, target = step.window[0], step.window[1], step.target
        for i in range(together):
            window = load(src + i * repeat.src + first, WINDOW)
            if WIDTH > WINDOW:
                window = insert(window, src + i * repeat.src + second, 1)
            built[i] = pick(built[i], window, control)
        if hints.src_ahead:
            for i in range(together):
                prefetch(src + i * repeat.src + first + hints.src_ahead)
        if target >= 0:
            if hints.dst_ahead:
                for i in range(together):
                    prefetch(dst + i * repeat.dst + target + hints.dst_ahead)
            for i in range(together):
                _put(dst + i * repeat.dst + target, built[i], WIDTH, hints.stream)
                built[i] = fill
        step += 1
        controls += WIDTH


cdef void shuffle(
    char* dst, const char* src, const Program* program, const Loop* repeat, const char* fill,
    const Hints* hints,
) noexcept nogil:
    """Replay a shuffle table; bytes that no step picks come from the vector at `fill`."""
    cdef vec filled = load(fill, WIDTH)
    cdef Loop left = repeat[0]
    while left.count >= 4:
        _replay(dst, src, program, left, filled, hints[0], 4)
        dst += 4 * left.dst
        src += 4 * left.src
        left.count -= 4
    while left.count:
        _replay(dst, src, program, left, filled, hints[0], 1)
        dst += left.dst
        src += left.src
        left.count -= 1
