"""The combine stage for a list of arrays: their sum, from left to right.

The addends are taken in groups. Each pass over the block adds one group in registers, to the
partial sum that the pass before it left in scratch; only the last pass writes the result.
"""

cimport cython

from fastops._engine.blocks cimport EXTRA, SCALE, dense_view
from fastops._engine.convert cimport as_stored, load_items, store_items
from fastops._engine.loops cimport MAX_ARRAYS, Walk, start_walk, step_walk
from fastops._engine.strided cimport fetch, tabulate
from fastops._runtime.sizes cimport LINE
from fastops._simd.table cimport MAX_LOOPS, NEAREST, WRAP, Sum, leaves
from fastops._simd.vector cimport U8, U64, size_of, sum_type

cdef enum:  # the views of one pass
    RESULT
    PARTIAL
    ADDENDS

cdef enum:  # buffers in scratch; after these, each addend of a group has two
    PARTIAL_BUFFER
    SPARE_BUFFER
    ADDEND_BUFFERS

cdef enum:
    GROUP = MAX_ARRAYS - ADDENDS  # more streams than these eight defeat the prefetcher
    AHEAD = 3072  # bytes to prefetch along a row; with over four addends it crowds out loads


cdef char* _sum_up_to_line(char* dst, Sum* terms) noexcept nogil:
    """Do the start of a row, up to a cache line, so that the rest can stream; return the rest."""
    cdef idx head = -<size_t>dst % LINE, items = terms.items, size = size_of(terms.scalar_type), k
    if not head or head % size or head >= items * size:
        return dst
    terms.items, terms.stream = head // size, False
    leaves.sum(dst, terms)
    terms.items = items - head // size
    for k in range(terms.count):
        terms.sources[k] += head
    return dst + head


@cython.final
cdef class Summer:
    def __init__(self, list tracks, list numbers, target, int compute_type, bint scales):
        """Addend `i` lies as track `EXTRA + tracks[i]`, and is of `numbers[tracks[i]]`."""
        cdef Addend* addend
        cdef int first_type = as_stored(numbers[0]).scalar_type
        cdef bint alike = True
        cdef idx i
        self.count, self.storage = len(tracks), bytearray(len(tracks) * sizeof(Addend))
        self.addends = <Addend*><char*>self.storage
        for i in range(self.count):
            addend = self.addends + i
            addend.track, addend.stored = EXTRA + tracks[i], as_stored(numbers[tracks[i]])
            alike &= addend.stored.scalar_type == first_type
            self.casts |= addend.stored.swapped
        self.target, self.compute_type, self.scales = as_stored(target), compute_type, scales
        self.leaf_reads = (
            first_type if alike and sum_type(first_type) == compute_type else compute_type
        )
        if scales and alike and first_type == self.target.scalar_type == U8 and self.count <= GROUP:
            self.leaf_reads = U8  # One pass takes bytes to bytes, with float32 only in registers.
        self.casts |= not alike or first_type != self.leaf_reads
        self.rounding = WRAP if compute_type <= U64 else NEAREST
        self.leaf_finishes = self.target.scalar_type == self.leaf_reads and not self.target.swapped

    def __repr__(self):
        return f"sum of {self.count}" + ", scaled" * self.scales

    cdef idx buffers(self, bint staged) noexcept nogil:
        """Count the block-sized buffers that it needs, if some addends are `staged` or none."""
        if staged or self.casts:
            return ADDEND_BUFFERS + 2 * min(self.count, <idx>GROUP)
        return 0 if self.leaf_finishes and self.count <= GROUP else ADDEND_BUFFERS

    cdef void _add_group(
        self, const Block* block, const View* views, idx first, int count, char* buffers, idx size,
        bint stream,
    ) noexcept nogil:
        cdef idx table[MAX_LOOPS * (1 + MAX_ARRAYS)]
        cdef int arrays = ADDENDS + count, ndim = tabulate(table, block, views, arrays), k
        cdef const Addend* addends = self.addends + first
        cdef bint is_last = first + count == self.count
        cdef bint has_rows = (
            table[1 + RESULT] == size_of(self.target.scalar_type)
            and table[1 + PARTIAL] == size_of(self.compute_type)
        )
        for k in range(count):
            has_rows &= table[1 + ADDENDS + k] == size_of(addends[k].stored.scalar_type)
        cdef idx items = table[0] if has_rows else 1
        cdef char* spare = buffers + SPARE_BUFFER * size
        cdef const char* rows[2 * GROUP]  # each addend's, and then where to prefetch it
        cdef char* partial
        cdef char* dst
        cdef Walk walk
        cdef Sum terms = Sum(
            self.leaf_reads, items, &rows[0], count, NULL, NULL, False, False, 0
        )
        terms.unfinished = not (is_last and self.leaf_finishes)
        if block.call.prefetch and self.count <= GROUP // 2:
            terms.ahead = GROUP
        if self.scales:
            terms.scales = block.call.data[SCALE] + first * size_of(self.compute_type)
        start_walk(&walk, table + has_rows * (1 + arrays), ndim - has_rows, arrays)
        while True:
            for k in range(count):
                rows[k] = views[ADDENDS + k].data + walk.offset[ADDENDS + k]
                if self.casts:
                    rows[k] = load_items(
                        buffers + (ADDEND_BUFFERS + 2 * k + 1) * size, spare, rows[k],
                        addends[k].stored, self.leaf_reads, items, self.rounding,
                    )
                rows[GROUP + k] = rows[k] + AHEAD
            dst = views[RESULT].data + walk.offset[RESULT]
            partial = views[PARTIAL].data + walk.offset[PARTIAL]
            terms.partial, terms.items = partial if first else NULL, items
            if stream and not terms.unfinished and not first:
                dst = _sum_up_to_line(dst, &terms)
            terms.stream = stream and not terms.unfinished and <idx>dst % LINE == 0
            leaves.sum(partial if terms.unfinished else dst, &terms)
            if is_last and not self.leaf_finishes:
                store_items(
                    dst, spare, partial, self.compute_type, self.target, items, self.rounding,
                    stream,
                )
            if not step_walk(&walk, arrays):
                break

    cdef void combine(
        self, const Block* block, View result, char* buffers, idx size, bint stream
    ) noexcept nogil:
        """Write the sum of a block of every addend. Each of the `buffers` has `size` bytes."""
        cdef View views[MAX_ARRAYS]
        cdef idx first = 0
        cdef int count, k
        views[RESULT] = result
        views[PARTIAL] = dense_view(
            block, buffers + PARTIAL_BUFFER * size, size_of(self.compute_type)
        )
        while first < self.count:
            count = min(<idx>GROUP, self.count - first)
            for k in range(count):
                views[ADDENDS + k] = fetch(
                    block, self.addends[first + k].track, block.call.data[EXTRA + first + k],
                    buffers + (ADDEND_BUFFERS + 2 * k) * size,
                )
            self._add_group(block, views, first, count, buffers, size, stream)
            first += count
