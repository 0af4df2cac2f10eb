"""Shuffle tables: any short, repeating rearrangement as vector permutes.

A cell is a run of neighbouring target items, each with its own source offset; a loop repeats
it. The table covers as many cells as make a whole number of vectors. For each vector it lists
the source windows that hold its bytes, and a control vector that picks them. Windows stay
between the lowest and the highest source byte, so nothing outside the array is read.

It pays when few windows feed a vector: narrow channels, small kernels, short padded rows.
"""

cimport cython
from libc.string cimport memcpy, memmove, memset

from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._simd.table cimport Step, leaves
from fastops._simd.vector cimport LINE, ceil_div, magnitude, round_up

# Cycles, fitted to blocks in L1.
cdef double STEP_COST = 1.25
cdef double STORE_COST = 0.5
cdef idx NO_SOURCE = <idx>1 << 62

cdef enum:
    RECENT_LINES = 8  # no fewer than the steps of a vector, as a rule


@cython.final
cdef class Shuffle:
    cdef void _run_two(
        self, char* dst, const char* src, const Loop* two, const char* fill, const Hints* hints
    ) noexcept nogil:
        """Make cells over two loops; the first has no fewer steps than `self.cells`.

        The leaf is quickest four passes at a time, so it gets the loop that suits that.
        """
        cdef idx count = two[0].count, last = count - self.cells, i
        cdef Loop passes = Loop(
            count // self.cells, two[0].src * self.cells, two[0].dst * self.cells
        )
        cdef const Loop* inner = &passes
        cdef const Loop* outer = two + 1
        cdef Hints plain
        if passes.count < 12 and passes.count % 4 and outer.count > passes.count:
            inner, outer = outer, inner
        for i in range(outer.count):
            self.leaf(dst + i * outer.dst, src + i * outer.src, &self.program, inner, fill, hints)
        if passes.count * self.cells < count:
            plain.stream, plain.src_ahead, plain.dst_ahead = False, 0, 0
            self.leaf(
                dst + last * two[0].dst, src + last * two[0].src, &self.program, two + 1, fill,
                &plain,
            )

    cdef void run(
        self, char* dst, const char* src, const Loop* loops, int ndim, const char* fill,
        const Hints* hints,
    ) noexcept nogil:
        """Make cells over a nest that lists two loops or more."""
        cdef Walk walk
        start_walk(&walk, loops + 2, ndim - 2, 2)
        while True:
            self._run_two(dst + walk.offset[1], src + walk.offset[0], loops, fill, hints)
            if not step_walk(&walk, 2):
                break


cdef idx cells_per_pass(idx cell_bytes) noexcept nogil:
    return leaves.width // min(cell_bytes & -cell_bytes, leaves.width)


cdef idx _pick_window(idx* sources, idx grains, idx grain, idx last, char* control) noexcept nogil:
    """Serve the lowest waiting grain and all in its window; return where that window starts."""
    cdef idx start = NO_SOURCE, at, byte
    for at in range(grains):
        start = min(start, sources[at])
    if start == NO_SOURCE:
        return start
    start = min(start, last)
    for at in range(grains):
        if sources[at] + grain <= start + leaves.window:
            for byte in range(grain):
                control[at * grain + byte] = <char>(leaves.picked + sources[at] - start + byte)
            sources[at] = NO_SOURCE
    return start


cdef void _lead_with_new_line(
    Step* steps, char* controls, idx count, idx* prefetched, idx vector
) noexcept nogil:
    """The leaf prefetches a vector's first window, so put one first that it has not just had."""
    cdef idx width = leaves.width, step, k
    cdef char control[LINE]
    for step in range(count):
        for k in range(min(vector, <idx>RECENT_LINES)):
            if magnitude(steps[step].window[0] - prefetched[k]) < LINE:
                break
        else:
            steps[0], steps[step] = steps[step], steps[0]
            memcpy(control, controls + step * width, width)
            memmove(controls + step * width, controls, width)
            memcpy(controls, control, width)
            break
    prefetched[vector % RECENT_LINES] = steps[0].window[0]


cdef Shuffle plan_shuffle(const idx* cell, idx items, idx item, Loop repeat, double cost_to_beat):
    """Build a table, or return None if it would cost `cost_to_beat` cycles a byte or more."""
    cdef idx width = leaves.width, window = leaves.window
    cdef idx cell_bytes = items * item, cells = 1, at, low = NO_SOURCE, high = -NO_SOURCE
    for at in range(items):
        if cell[at] != FILLED:
            low, high = min(low, cell[at]), max(high, cell[at] + item)
    if repeat.dst == cell_bytes:
        cells = cells_per_pass(cell_bytes)
        while (cells - 1) * abs(repeat.src) + high - low < window and cells < TABLE_BYTES:
            cells *= 2
        cells = max(1, min(cells, repeat.count, TABLE_BYTES // cell_bytes))
    low += min(0, (cells - 1) * repeat.src)
    high += max(0, (cells - 1) * repeat.src)
    cdef idx total = cells * cell_bytes
    if not window or total < width or low == NO_SOURCE or high - low < window:
        return None

    cdef idx vectors = ceil_div(total, width)
    cdef double useful = <double>cell_bytes * repeat.count / ceil_div(repeat.count, cells)
    cdef idx most = <idx>((cost_to_beat * useful - vectors * STORE_COST) / STEP_COST)
    if most < vectors:
        return None
    most = min(most, 8 * vectors)
    cdef Shuffle table = Shuffle.__new__(Shuffle)
    cdef bytearray storage = bytearray(LINE + (most + 1 + vectors) * (width + sizeof(Step)))
    cdef char* controls = <char*>round_up(<idx><char*>storage, LINE)
    cdef Step* steps = <Step*>(controls + (most + 1 + vectors) * width)
    cdef char* control = controls

    # A grain is the largest power of two that neither an item's nor a lane's edge cuts.
    cdef idx grain = min(item & -item, 16), per_lane = window // grain
    cdef idx sources[64]
    cdef idx prefetched[RECENT_LINES]
    cdef idx count = 0, vector, target, first, lane, start, which, index, within
    cdef bint served
    for vector in range(vectors):
        target = min(vector * width, total - width)
        which, index, within = target // cell_bytes, target % cell_bytes // item, target % item
        for at in range(width // grain):
            sources[at] = NO_SOURCE
            if cell[index] != FILLED:
                sources[at] = which * repeat.src + cell[index] + within
            memset(control + at * grain, 0xff if cell[index] == FILLED else 0, grain)
            within += grain
            if within == item:
                within, index = 0, index + 1
                if index == items:
                    index, which = 0, which + 1
        first, control = count, control + width
        while True:
            memset(control, leaves.picked ^ 0x80, width)
            served = False
            for lane in range(width // window):
                start = _pick_window(
                    sources + lane * per_lane, per_lane, grain, high - window,
                    control + lane * window,
                )
                served |= start != NO_SOURCE
                steps[count].window[lane] = low if start == NO_SOURCE else start
            if not served and count > first:
                break
            if count == most or count > 16 + 2 * most * (vector + 1) // vectors:
                return None
            steps[count].target = -1
            count, control = count + 1, control + width
        _lead_with_new_line(
            steps + first, control - (count - first) * width, count - first, prefetched, vector
        )
        steps[count - 1].target = target

    table.storage = storage
    table.program = Program(count, steps, controls)
    table.leaf = leaves.shuffle
    table.cells = cells
    table.whole_vectors = total % width == 0
    table.cost = (count * STEP_COST + vectors * STORE_COST) / useful
    return table
