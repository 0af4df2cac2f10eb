"""The convert stage: cast, scale and shift, and the widening and narrowing around any sum.

A row goes through up to three leaves: load it as the type of the arithmetic, scale and shift it,
and store it as the target's type. Steps that change nothing drop out, and the scaling leaf can do
the commonest loads and stores itself.
"""

cimport cython

from fastops._engine.blocks cimport (
    SCALE, SHIFT, SOURCE, TARGET, distance_to_next, stride_in, strides_of,
)
from fastops._engine.loops cimport Walk, merge_table, start_walk, step_walk
from fastops._engine.mover cimport add_loops, move_bytes, move_loops
from fastops._engine.strided cimport tabulate
from fastops._runtime.sizes cimport LINE, round_up
from fastops._simd.table cimport MAX_LOOPS, NEAREST, ODD, WRAP, Hints, Rows, leaves
from fastops._simd.vector cimport (
    BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, prefetch, size_of,
)

SCALAR_TYPES = {
    "bool": BOOL, "int8": I8, "uint8": U8, "int16": I16, "uint16": U16, "int32": I32,
    "uint32": U32, "int64": I64, "uint64": U64, "float16": F16, "bfloat16": BF16, "float32": F32,
    "float64": F64,
}

cdef enum:
    CHUNK_BYTES = 2048  # converted at a time, so that reading and writing overlap
    LARGEST_CHUNK = 768  # items: a last chunk of float32 takes in a short remainder
    AHEAD = 3072  # bytes to prefetch along a row
    TERMS = 512  # converted at a time on their way into a sum
    ROWS_AHEAD = 4  # of terms, to prefetch
    STREAMED_ROW = 1024  # bytes from which a row streams, although it shares its end lines
    PATTERN_ITEMS = 1024  # of factors that repeat: so many are read again and again, from L1
    LONG_ROW = 64  # items, from which a row is read where it lies
    MOST_STEP = 4  # bytes from one uint8 to the next that the scaling leaf can read
    VIEWS = 4  # TARGET, SOURCE, SCALE and SHIFT

# A loop over terms, as a row of a table.
ctypedef struct TermLoop:
    idx count
    idx source
    idx sums
    idx scale


cdef inline const char* _contiguous(
    char* buffer, const char* src, idx stride, idx item, idx count
) noexcept nogil:
    if stride == item:
        return src
    cdef Loop loop = Loop(count, stride, item)
    move_loops(buffer, src, item, &loop, 1, Hints(False, 0, 0))
    return buffer


cdef idx _pattern_length(const Block* block) noexcept nogil:
    """Count the items after which both factors repeat, in whole periods and whole vectors."""
    cdef idx period = 1, items = 1
    cdef int loop
    for loop in range(block.grid.ndim):
        items *= block.extent[loop]
        if block.extent[loop] > 1 and (
            strides_of(block.grid, SCALE)[loop] or strides_of(block.grid, SHIFT)[loop]
        ):
            period = items
    period *= max(1, LINE // 4 // (period & -period))
    return period * max(1, PATTERN_ITEMS // period)


cdef void _add_scaled_rows(
    char* sums, const char* src, const char* scale, const TermLoop* loops, int ndim, Affine* factors
) noexcept nogil:
    """Have the scaling leaf add contiguous terms, by giving it their sums as the shift."""
    cdef Walk walk
    factors.shift_varies = True
    if ndim > 1:
        factors.rows = Rows(
            loops[1].count, loops[1].sums, loops[1].source, loops[1].scale, loops[1].sums
        )
        factors.ahead = ROWS_AHEAD * loops[1].source
    start_walk(&walk, loops + 2, ndim - 2, 3)
    while True:
        factors.scale, factors.shift = scale + walk.offset[2], sums + walk.offset[1]
        leaves.affine(sums + walk.offset[1], src + walk.offset[0], loops[0].count, factors, False)
        if not step_walk(&walk, 3):
            break


cdef Stored as_stored(number) except *:
    return Stored(number.scalar_type, number.swapped)


cdef const char* load_items(
    char* buffer, char* spare, const char* src, Stored stored, int scalar_type, idx items,
    int rounding,
) noexcept nogil:
    """Return items as a native `scalar_type`: where they lie if they are that, else in `buffer`."""
    if stored.swapped:
        spare = buffer if stored.scalar_type == scalar_type else spare
        leaves.swap_bytes(spare, src, items, size_of(stored.scalar_type))
        src = spare
    if stored.scalar_type == scalar_type:
        return src
    leaves.cast(buffer, scalar_type, src, stored.scalar_type, items, rounding)
    return buffer


cdef void store_items(
    char* dst, char* spare, const char* src, int scalar_type, Stored stored, idx items,
    int rounding, bint stream,
) noexcept nogil:
    """Write native items of `scalar_type` to `dst`, unless they are there already."""
    if stored.scalar_type != scalar_type:
        spare = spare if stored.swapped or stream else dst
        leaves.cast(spare, stored.scalar_type, src, scalar_type, items, rounding)
        src = spare
    if stored.swapped:
        leaves.swap_bytes(dst, src, items, size_of(stored.scalar_type))
    elif src != dst:
        move_bytes(dst, src, items * size_of(stored.scalar_type), stream, NULL)


@cython.final
cdef class Converter:
    def __init__(self, source, target, int compute_type, bint scales=False, bint wraps=False):
        """`source` and `target` are `Number`s. With `wraps`, integers keep their low bits."""
        self.source, self.target = as_stored(source), as_stored(target)
        self.compute_type = self.leaf_reads = self.leaf_writes = compute_type
        self.scales, self.rounding = scales, WRAP if wraps else NEAREST
        if not scales and self.target.scalar_type in (F16, BF16, F32):
            self.rounding = ODD
        if scales and compute_type == F32:
            if self.source.scalar_type == U8:
                self.leaf_reads = U8
            if self.target.scalar_type in (F16, BF16):
                self.leaf_writes = self.target.scalar_type
            elif self.source.scalar_type in (I16, F16) and not self.source.swapped:
                self.leaf_reads = self.source.scalar_type
        cdef int casts = (
            (self.source.scalar_type != self.leaf_reads)
            + (self.target.scalar_type != self.leaf_writes)
        )
        self.one_pass = casts + scales + self.source.swapped + self.target.swapped <= 1

    def __repr__(self):
        names = {number: name for name, number in SCALAR_TYPES.items()}
        way = [self.source.scalar_type, self.compute_type, self.target.scalar_type]
        return " to ".join([names[number] for number in way]) + ", scaled" * self.scales

    cdef idx scratch_for(self, idx items) noexcept nogil:
        """Return the bytes of scratch that rows of so many items need: two buffers."""
        return 2 * round_up(min(items, <idx>LARGEST_CHUNK) * 8, LINE)

    cdef void convert_row(
        self, char* dst, const char* src, idx items, Affine factors, char* scratch, bint stream
    ) noexcept nogil:
        cdef idx size = size_of(self.compute_type), chunk = CHUNK_BYTES // size, count
        cdef char* spare = scratch + self.scratch_for(items) // 2
        # Whether the arithmetic's result needs no further step. A cast cannot stream by itself.
        cdef bint finishes = (
            self.target.scalar_type == self.leaf_writes and not self.target.swapped
            and (self.scales or not stream)
        )
        cdef const char* values
        cdef char* scaled
        chunk = min(chunk, CHUNK_BYTES // 4)
        if self.one_pass and (self.scales or not stream):
            chunk = items
        while items:
            count = items if items <= chunk + chunk // 2 else chunk
            values = load_items(
                dst if finishes and not self.scales else scratch, spare, src, self.source,
                self.leaf_reads, count, self.rounding,
            )
            if self.scales:
                scaled = dst if finishes else scratch
                leaves.affine(scaled, values, count, &factors, finishes and stream)
                values = scaled
                factors.scale += count * size * factors.scale_varies
                factors.shift += count * size * factors.shift_varies
            store_items(
                dst, spare, values, self.leaf_writes, self.target, count, self.rounding, stream
            )
            dst += count * size_of(self.target.scalar_type)
            src += count * factors.step
            items -= count

    cdef void _stream_row(
        self, char* dst, const char* src, idx items, Affine factors, char* scratch
    ) noexcept nogil:
        """Write a row's whole cache lines past the cache, and its two ends as usual."""
        cdef idx item = size_of(self.target.scalar_type), size = size_of(self.compute_type)
        cdef idx counts[3]
        cdef int part
        counts[0] = <idx>(-<size_t>dst % LINE) // item
        counts[2] = <idx>(<size_t>(dst + items * item) % LINE) // item
        counts[1] = items - counts[0] - counts[2]
        if <size_t>dst % item or (counts[1] < items and items * item < STREAMED_ROW):
            self.convert_row(dst, src, items, factors, scratch, False)
            return
        prefetch(dst + items * item)
        for part in range(3):
            self.convert_row(dst, src, counts[part], factors, scratch, part == 1)
            dst += counts[part] * item
            src += counts[part] * factors.step
            factors.scale += counts[part] * size * factors.scale_varies
            factors.shift += counts[part] * size * factors.shift_varies

    cdef Affine factors(self, idx scale_stride, idx shift_stride) noexcept nogil:
        """Describe the scaling of rows along which the factors have these strides."""
        return Affine(
            self.compute_type, self.leaf_reads, self.leaf_writes, NULL, NULL, scale_stride != 0,
            shift_stride != 0, 0, 0, Rows(1, 0, 0, 0, 0), size_of(self.source.scalar_type),
        )

    cdef void _scale_by_pattern(
        self, const View* views, idx items, idx pattern, Affine* factors
    ) noexcept nogil:
        """Scale one long row whose factors repeat, as rows that all use the first of them."""
        cdef Rows rows = Rows(
            items // pattern, pattern * size_of(self.leaf_writes), pattern * factors.step, 0, 0
        )
        factors.scale, factors.shift, factors.rows = views[SCALE].data, views[SHIFT].data, rows
        leaves.affine(views[TARGET].data, views[SOURCE].data, pattern, factors, False)
        factors.rows.count = items % pattern != 0
        leaves.affine(
            views[TARGET].data + rows.count * rows.dst, views[SOURCE].data + rows.count * rows.src,
            items % pattern, factors, False,
        )

    cdef void convert(self, const Block* block, const View* views, bint stream) noexcept nogil:
        """Convert a block, row by row. `views` has the first four tracks."""
        cdef idx table[MAX_LOOPS * (1 + VIEWS)]
        cdef int ndim = tabulate(table, block, views, VIEWS)
        cdef const idx* along_row = table + 1
        cdef idx size = size_of(self.compute_type)
        cdef Affine factors = self.factors(along_row[SCALE], along_row[SHIFT])
        cdef bint has_rows = (
            along_row[TARGET] == size_of(self.target.scalar_type)
            and (along_row[SOURCE] == factors.step or self.reads_rows(along_row[SOURCE], table[0]))
            and along_row[SCALE] in (0, size) and along_row[SHIFT] in (0, size)
        )
        cdef idx items = table[0] if has_rows else 1
        factors.step = along_row[SOURCE] if has_rows else factors.step
        cdef const char* src
        cdef char* dst
        cdef Walk walk
        if block.call.prefetch and views[SOURCE].strides != block.dense:
            factors.ahead = AHEAD
        if block.call.prefetch and views[TARGET].strides != block.dense and not stream:
            factors.dst_ahead = distance_to_next(block, TARGET)
        cdef bint by_leaf = has_rows and self.scales and self.one_pass and not stream
        cdef int inner = has_rows + (by_leaf and ndim > 1)
        if inner == 2:
            factors.rows = (<Rows*>table)[1]
        elif by_leaf and (factors.scale_varies or factors.shift_varies):
            self._scale_by_pattern(views, items, _pattern_length(block), &factors)
            return
        start_walk(&walk, table + inner * (1 + VIEWS), ndim - inner, VIEWS)
        while True:
            dst = views[TARGET].data + walk.offset[TARGET]
            factors.scale = views[SCALE].data + walk.offset[SCALE]
            factors.shift = views[SHIFT].data + walk.offset[SHIFT]
            src = views[SOURCE].data + walk.offset[SOURCE]
            if by_leaf:
                leaves.affine(dst, src, items, &factors, False)
            elif stream:
                self._stream_row(dst, src, items, factors, block.scratch)
            else:
                self.convert_row(dst, src, items, factors, block.scratch, False)
            if not step_walk(&walk, VIEWS):
                break

    cdef bint reads_rows(self, idx stride, idx items) noexcept nogil:
        """Tell whether rows of the source are better read where they lie than from a dense copy."""
        return items >= LONG_ROW and (
            stride == size_of(self.source.scalar_type)
            or (
                1 < stride <= MOST_STEP and self.leaf_reads == U8 and self.scales and self.one_pass
                and leaves.window
            )
        )

    def reads_in_place(self, idx stride, idx items):
        return self.reads_rows(stride, items)

    cdef bint convert_inside(
        self, Block* block, View* views, const Inside* inside, bint stream
    ) noexcept nogil:
        """Convert the part of a block that a reader lends, if its rows suit; tell whether so."""
        cdef int ndim = block.grid.ndim, loop, track
        cdef idx whole[MAX_LOOPS]
        if not inside.data:
            return True
        if not ndim or not self.reads_rows(inside.stride[0], inside.extent[0]):
            return False
        views[SOURCE] = View(<char*>inside.data, &inside.stride[0], 1)
        for loop in range(ndim):
            whole[loop], block.extent[loop] = block.extent[loop], inside.extent[loop]
            for track in range(VIEWS):
                if track != SOURCE:
                    views[track].data += inside.skipped[loop] * stride_in(views[track], loop)
        self.convert(block, views, stream)
        for loop in range(ndim):
            block.extent[loop] = whole[loop]
        return True

    cdef idx scratch_for_terms(self) noexcept nogil:
        return 3 * TERMS * sizeof(double) + self.scratch_for(TERMS)

    cdef void add_terms(
        self, char* sums, const char* src, const char* scale, const Loop* loops,
        const idx* scale_strides, int ndim, char* scratch,
    ) noexcept nogil:
        """Convert and scale items, and add them to sums of the target's type, like `add_loops`."""
        cdef TermLoop table[MAX_LOOPS]
        cdef idx size = size_of(self.compute_type), buffer = TERMS * sizeof(double), done, count
        cdef int left = 0, k
        table[0] = TermLoop(1, 0, 0, 0)
        for k in range(ndim):
            if loops[k].count > 1:
                table[left] = TermLoop(loops[k].count, loops[k].src, loops[k].dst, scale_strides[k])
                left += 1
        left = merge_table(<idx*>table, <idx*>table, left, 3, 4, 1)
        cdef TermLoop row = table[0]
        cdef Affine factors = self.factors(row.scale, 0)
        cdef double double_zero = -0.0
        cdef float single_zero = -0.0
        cdef Loop into_sums
        cdef Walk walk
        factors.shift = <char*>&double_zero if self.compute_type == F64 else <char*>&single_zero
        if (
            self.scales and self.one_pass and row.sums == size and row.scale in (0, size)
            and row.source == size_of(self.source.scalar_type)
        ):
            _add_scaled_rows(sums, src, scale, table, left, &factors)
            return
        start_walk(&walk, table + 1, left - 1, 3)
        while True:
            done = 0
            while done < row.count:
                count = min(<idx>TERMS, row.count - done)
                factors.scale = scale + walk.offset[2] + done * row.scale
                if row.scale:
                    factors.scale = _contiguous(scratch, factors.scale, row.scale, size, count)
                self.convert_row(
                    scratch + 2 * buffer,
                    _contiguous(
                        scratch + buffer, src + walk.offset[0] + done * row.source, row.source,
                        size_of(self.source.scalar_type), count,
                    ),
                    count, factors, scratch + 3 * buffer, False,
                )
                into_sums = Loop(count, size_of(self.target.scalar_type), row.sums)
                add_loops(
                    sums + walk.offset[1] + done * row.sums, scratch + 2 * buffer,
                    self.target.scalar_type, &into_sums, 1, 0,
                )
                done += count
            if not step_walk(&walk, 3):
                break
