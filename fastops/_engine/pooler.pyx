"""Reads reduced windows: pools, filters and rolling statistics.

`read_box` puts a block's band in scratch, borders included. Padding that takes no part is filled
with a value that changes nothing. A twin of the band carries the positions of extremes, or the
counts of numbers among NaNs, through the same passes. Windows with nothing to reduce get their
value after the conversion.
"""

cimport cython
from libc.string cimport memcpy

from fastops._engine.banded cimport BandReader, Window, count_inside
from fastops._engine.blocks cimport (
    EXTRA, FILL, POSITIONS, SOURCE, TARGET, Block, Grid, View, array_view, dense_view,
    distance_to_next, offset_of, product, stride_in, strides_of,
)
from fastops._engine.border cimport Box, plan_rows, read_box
from fastops._engine.loops cimport Walk, merge_loops, start_walk, step_walk
from fastops._engine.mover cimport move_loops
from fastops._engine.passes cimport Band, Rows
from fastops._engine.shuffle cimport Shuffle
from fastops._engine.stages cimport Fitting
from fastops._engine.strided cimport BlockMover, move_block, plan_block_mover
from fastops._runtime.sizes cimport LINE, idx
from fastops._simd.extremes cimport MAX, MEAN, SUM
from fastops._simd.pooling cimport Taps
from fastops._simd.table cimport MAX_LOOPS, WRAP, Hints, Loop, leaves
from fastops._simd.vector cimport I32, I64, size_of


@cython.final
cdef class PoolReader(BandReader):
    cdef int mode
    cdef bint skips_padding
    cdef bint ignore_nan
    cdef bint has_positions
    cdef bint has_empty_windows  # some lie wholly in padding that is skipped
    cdef bytes empty
    cdef const char* empty_item
    cdef Shuffle cell
    cdef int cell_axes
    cdef BlockMover positions_mover

    def __init__(
        self, windows, source, accumulator, converter, rule, int mode, bint skips_padding,
        bint has_empty_windows,
    ):
        """`rule` is a `Reduction`. The FILL operand has the source's dtype."""
        BandReader.__init__(self, windows, source, accumulator, rule.kind, converter)
        self.mode, self.skips_padding = mode, skips_padding
        self.ignore_nan, self.has_positions = rule.ignore_nan, rule.return_indices
        self.has_empty_windows = has_empty_windows
        self.fills_late = has_empty_windows or self.ignore_nan
        self.has_twins = self.has_positions or (
            self.kind < MAX and (self.ignore_nan or (skips_padding and self.kind == MEAN))
        )
        self.empty = rule.empty.tobytes()
        self.empty_item = self.empty

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef int uncut = 0
        cdef Band band
        cdef Box box
        BandReader.fit(self, grid, fitting)
        if self.has_positions:
            self.positions_mover = plan_block_mover(
                grid, strides_of(grid, POSITIONS), NULL, 8, False
            )
            fitting.nbytes += self.positions_mover.nbytes
        while uncut < self.ndim and (
            self.axes[uncut].loop < 0
            or grid.extent[self.axes[uncut].loop] == grid.count[self.axes[uncut].loop]
        ):
            uncut += 1
        if grid.blocks > 1:
            self.describe(NULL, grid.extent, &box)
            self.densify(&box, &band)
            box.mode = self.mode
            self.cell = plan_rows(&box, uncut, &self.cell_axes)
            fitting.nbytes += 0 if self.cell is None else len(self.cell.storage)
        return 0

    cdef bint _borrow(self, const Block* block, const Box* box, Band* band) noexcept nogil:
        """Point the band at the source, if the first pass can read it there."""
        cdef const Window* window = self.windows + self.count - 1
        cdef Rows rows
        cdef int k
        if self.source.scalar_type != self.scalar_type or self.source.swapped:
            return False
        if window.pass_count > 1 and not window.may_scan:
            return False
        band.data = block.call.data[SOURCE] + offset_of(block, SOURCE)
        band.ndim, band.item = self.ndim, box.item
        for k in range(self.ndim):
            band.extent[k], band.stride[k] = box.axes[k].extent, box.axes[k].source_stride
            band.data += box.axes[k].origin * band.stride[k]
        return self.list_last_pass(block, &rows, band, self.count - 1, window.may_scan, NULL)

    cdef void _load(self, const Block* block, Box* box, Band* band) noexcept nogil:
        cdef idx ahead = distance_to_next(block, SOURCE)
        cdef int k
        for k in range(self.count):
            ahead += (
                distance_to_next(block, EXTRA + k) * self.windows[k].advance
                * self.windows[k].source_stride
            )
        self.densify(box, band)
        box.mode, box.cell, box.cell_axes = self.mode, <void*>self.cell, self.cell_axes
        box.fill = block.call.data[FILL] + offset_of(block, FILL)
        read_box(
            self.buffer(block, 1), block.call.data[SOURCE] + offset_of(block, SOURCE), box,
            Hints(False, ahead, 0),
        )
        self.widen_terms(block, band)

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef idx item = size_of(self.scalar_type)
        cdef bint inside = True, plain
        cdef idx first[MAX_LOOPS]
        cdef char* counts = NULL
        cdef Band band, twin
        cdef Taps taps
        cdef Box box
        cdef int k
        self.describe(block.start, block.extent, &box)
        for k in range(self.ndim):
            first[k] = box.axes[k].origin
            inside &= 0 <= first[k] <= box.axes[k].length - box.axes[k].extent
        plain = not self.ignore_nan and not self.has_positions
        if not (inside and plain and self._borrow(block, &box, &band)):
            self._load(block, &box, &band)
        plain &= inside or not self.has_twins
        taps.scalar_type, taps.divisor = self.scalar_type, self.kernel_items
        taps.kind = SUM if self.kind == MEAN and not plain else self.kind
        taps.ignore_nan, taps.skips_padding = self.ignore_nan, self.skips_padding
        taps.to_positions = 3 * self.buffer_bytes if self.has_positions else 0
        if self.has_positions:
            self.tabulate(block, &band, first, I32 if item == 4 else I64, self.mode)
        elif self.ignore_nan and self.kind < MAX:
            twin = band
            twin.data += 3 * self.buffer_bytes
            leaves.count_numbers(
                band.data, twin.data, product(band.extent, band.ndim) * item, self.paired,
                self.scalar_type,
            )
            self.reduce(block, &twin, &taps, NULL)
            counts = twin.data
        if self.reduce(block, &band, &taps, &result if plain else NULL):
            return
        if self.kind == MEAN and not plain:
            if not counts:
                for k in range(self.ndim):
                    first[k] = block.start[self.axes[k].loop] if self.axes[k].loop >= 0 else 0
                counts = self.tabulate(block, &band, first, self.scalar_type, self.mode)
            leaves.divide_by_counts(band.data, counts, block.items * item, self.scalar_type)
        self.deliver(block, result, band.data, stream)
        self._witness(block)[0] = counts if counts else band.data
        if self.has_positions:
            self._write_positions(block, band.data + taps.to_positions)

    cdef inline const char** _witness(self, const Block* block) noexcept nogil:
        """Where a block notes the values or counts that show which windows had only NaNs."""
        return <const char**>(self.buffer(block, 0) - LINE)

    cdef void _write_positions(self, Block* block, char* positions) noexcept nogil:
        cdef View target = array_view(block, POSITIONS, block.call.data[POSITIONS])
        cdef char* wide = self.buffer(block, 3)
        cdef long long nowhere = -1
        if size_of(self.scalar_type) == 4:
            # Two neighbouring buffers hold them. The middle one must first make way.
            if positions == self.buffer(block, 4):
                positions = <char*>memcpy(self.buffer(block, 5), positions, 4 * block.items)
            wide += self.buffer_bytes * (positions == wide)
            leaves.cast(wide, I64, positions, I32, block.items, WRAP)
            positions = wide
        move_block(
            block, <void*>self.positions_mover, target, dense_view(block, positions, 8), 8, False,
            Hints(block.call.stream, 0, 0),
        )
        if self.ignore_nan:
            self._fill_missing(block, target, <char*>&nowhere, 8)

    cdef void _fill_missing(
        self, const Block* block, View target, const char* value, idx item
    ) noexcept nogil:
        """Store a value for each window that had only NaNs."""
        cdef const char* witness = self._witness(block)[0]
        cdef idx size = size_of(self.scalar_type), at, step
        cdef bint are_counts = self.kind < MAX
        cdef Loop loops[MAX_LOOPS]
        cdef double found
        cdef Walk walk
        cdef int k
        if not leaves.any_missing(witness, block.items, are_counts, self.scalar_type):
            return
        for k in range(block.grid.ndim):
            loops[k] = Loop(block.extent[k], block.dense[k], stride_in(target, k))
        start_walk(&walk, loops + 1, merge_loops(loops, loops, block.grid.ndim) - 1, 2)
        while True:
            for step in range(loops[0].count):
                at = walk.offset[0] + step
                found = (<const float*>witness)[at] if size == 4 else (<const double*>witness)[at]
                if found != found or (are_counts and found == 0):
                    memcpy(
                        target.data + walk.offset[1] + step * loops[0].dst,
                        value + (at & self.paired) * item, item,
                    )
            if not step_walk(&walk, 2):
                break

    cdef void fill(self, Block* block, View result) noexcept nogil:
        cdef idx item = block.grid.item[TARGET], at, first, stride
        cdef Loop loops[MAX_LOOPS]
        cdef int k, loop, along
        if self.ignore_nan:  # Then skipped padding is NaN too.
            self._fill_missing(block, result, self.empty_item, item)
            return
        for k in range(self.count):
            along, first, stride = self.axes[self.windows[k].axis].loop, 0, 0
            for loop in range(block.grid.ndim):
                loops[loop] = Loop(
                    1 if loop == along else block.extent[loop],
                    item if self.paired and not loop else 0, stride_in(result, loop),
                )
            if along >= 0:
                first, stride = block.start[along], stride_in(result, along)
            for at in range(block.extent[along] if along >= 0 else 1):
                if not count_inside(self.windows + k, first + at):
                    move_loops(
                        result.data + at * stride, self.empty_item, item, loops, block.grid.ndim,
                        Hints(False, 0, 0),
                    )
