"""Reads sliding windows from a bordered array.

For each block of the result, `read_box` puts the band of the source that it covers, borders
included, in scratch. From there the windows are a plain strided copy.

The track after the borders' moves along the loops over a kernel, and no others.
"""

cimport cython

from fastops._engine.blocks cimport (
    EXTRA, SOURCE, TARGET, Block, Grid, View, cut, largest_extent, offset_of, product, strides_of,
    widen,
)
from fastops._engine.border cimport Box, BoxAxis, plan_rows, read_box
from fastops._engine.bordered cimport BorderReader
from fastops._engine.loops cimport sort_by_stride
from fastops._engine.mover cimport STREAMED_ROW, Mover
from fastops._engine.stages cimport Fitting
from fastops._engine.strided cimport BlockMover, move_block, plan_block_mover, run_of
from fastops._runtime.sizes cimport LINE, idx, round_up
from fastops._simd.table cimport MAX_LOOPS, Hints, stream_bytes

cdef enum:
    BAND_BYTES = 32768
    SMALL_BAND = 4096  # bytes that are worth reading however many gaps they have
    SPARSE = 4  # a band this many times its block is mostly gaps
    BLOCK_BYTES = 131072  # of target; it is written once, so it need not stay in cache
    RUN_BYTES = 256  # of target that a block takes before anything else
    AHEAD = 1024  # bytes of target to prefetch, where a large result cannot be streamed

# How a loop of the grid moves in the band.
ctypedef struct Motion:
    int axis
    idx step


cdef bint _band_fits(const Grid* grid, void* reader) noexcept nogil:
    cdef idx block_bytes = product(grid.extent, grid.ndim) * grid.item[SOURCE]
    cdef Box band
    cdef double band_bytes = (<WindowReader>reader).measure(grid, grid.extent, &band)
    return band_bytes <= min(<idx>BAND_BYTES, max(SPARSE * block_bytes, <idx>SMALL_BAND))


@cython.final
cdef class WindowReader(BorderReader):
    cdef int ndim  # of the band, whose axes are in the source's order of memory
    cdef bytearray tables
    cdef BoxAxis* axes
    cdef idx* border_of  # each axis, or -1
    cdef idx* band_strides  # along each loop of the grid
    cdef Motion* motions
    cdef BlockMover mover

    def __repr__(self):
        return f"WindowReader, from bands by {self.mover}"

    cdef int _list_axes(self, const Grid* grid) except -1:
        """The band has an axis for each border, and for each loop that moves along none."""
        cdef idx strides[MAX_LOOPS]
        cdef int order[MAX_LOOPS]
        cdef int unsorted_axis[MAX_LOOPS]
        cdef int loop, k
        self.ndim = self.count
        for k in range(self.count):
            strides[self.count - 1 - k] = self.borders[k].stride
        for loop in range(grid.ndim):
            k = self.border_along(grid, loop)
            unsorted_axis[loop] = self.count - 1 - k if k >= 0 else self.ndim
            if k < 0:
                strides[self.ndim] = strides_of(grid, SOURCE)[loop]
                self.ndim += 1
        sort_by_stride(order, strides, self.ndim)
        self.tables = bytearray(
            self.ndim * (sizeof(BoxAxis) + sizeof(idx)) + grid.ndim * (sizeof(idx) + sizeof(Motion))
        )
        self.axes = <BoxAxis*><char*>self.tables
        self.border_of = <idx*>(self.axes + self.ndim)
        self.band_strides = self.border_of + self.ndim
        self.motions = <Motion*>(self.band_strides + grid.ndim)
        for k in range(self.ndim):
            self.border_of[k] = max(self.count - 1 - order[k], -1)
            self.axes[k] = BoxAxis(0, strides[order[k]], 0, 1, 0)
            if self.border_of[k] >= 0:
                self.axes[k].length = self.borders[self.border_of[k]].length
                self.axes[k].origin = grid.origin[EXTRA + self.border_of[k]]
            for loop in range(grid.ndim):
                if unsorted_axis[loop] == order[k] and self.border_of[k] >= 0:
                    self.motions[loop] = Motion(
                        k, strides_of(grid, EXTRA + self.border_of[k])[loop]
                    )
                elif unsorted_axis[loop] == order[k]:
                    self.motions[loop] = Motion(k, 1)
        return 0

    cdef double measure(self, const Grid* grid, const idx* extent, Box* band) noexcept nogil:
        """Set the axes of the band that a block of these extents covers, and return its bytes."""
        cdef double size = grid.item[SOURCE]
        cdef int k
        band.ndim = self.ndim
        for k in range(self.ndim):
            band.axes[k] = self.axes[k]
        for k in range(grid.ndim):
            band.axes[self.motions[k].axis].extent += (extent[k] - 1) * self.motions[k].step
        for k in range(self.ndim):
            size *= band.axes[k].extent
            if self.border_of[k] < 0:
                band.axes[k].length = band.axes[k].extent
        return size

    cdef void _size_blocks(self, Grid* grid, idx budget) noexcept:
        """Whole kernels let a band serve the most, so take them before the positions."""
        cdef const idx* over_kernel = strides_of(grid, EXTRA + self.count)
        cdef idx item = grid.item[SOURCE]
        cdef int loop
        grid.grain = 16
        for loop in range(grid.ndim):
            if not widen(grid, loop, max(1, RUN_BYTES // item), _band_fits, <void*>self):
                break
        for loop in range(grid.ndim):
            if over_kernel[loop]:
                widen(grid, loop, budget, _band_fits, <void*>self)
        for loop in range(grid.ndim):
            if not widen(grid, loop, budget, _band_fits, <void*>self) and not over_kernel[loop]:
                break
        cut(grid, True)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx item = grid.item[SOURCE], total = product(grid.count, grid.ndim), band_bytes = item
        cdef idx extent[MAX_LOOPS]
        cdef int uncut, k
        cdef Box band
        self._list_axes(grid)
        # Small results still need many blocks.
        cdef idx budget = max(<idx>BAND_BYTES, min(<idx>BLOCK_BYTES, total // 256 * item))
        self._size_blocks(grid, fitting.budget or max(1, budget // item))
        for k in range(MAX_LOOPS):
            extent[k] = largest_extent(grid, k) if k < grid.ndim else 1
        self.measure(grid, extent, &band)
        for k in range(self.ndim):
            band.axes[k].target_stride = self.axes[k].target_stride = band_bytes
            band_bytes *= band.axes[k].extent
        uncut = self.ndim
        for k in range(grid.ndim):
            self.band_strides[k] = (
                self.motions[k].step * self.axes[self.motions[k].axis].target_stride
            )
            if grid.extent[k] < grid.count[k]:
                uncut = min(uncut, self.motions[k].axis)
        self.mover = plan_block_mover(
            grid, NULL if fitting.budget else strides_of(grid, TARGET), self.band_strides, item,
            False
        )
        # Long runs of a large result can be streamed from scratch, whatever their alignment.
        fitting.wants_scratch = (
            not fitting.budget and total * item > stream_bytes
            and not (<Mover>self.mover.movers[0]).writes_whole_lines
            and run_of(grid, TARGET, item) * item >= STREAMED_ROW
            and (<Mover>self.mover.movers[0]).shuffle is None
        )
        if fitting.wants_scratch:
            self.mover = plan_block_mover(grid, NULL, self.band_strides, item, False)
        if grid.blocks > 1:
            band.mode, band.item = self.mode, item
            self.cell = plan_rows(&band, uncut, &self.cell_axes)
        fitting.traffic, fitting.effort = total * grid.item[TARGET], self.mover.effort
        fitting.scratch = round_up(self.mover.scratch, LINE) + band_bytes
        fitting.nbytes = self.mover.nbytes + (0 if self.cell is None else len(self.cell.storage))
        return 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef char* buffer = block.scratch + round_up(self.mover.scratch, LINE)
        cdef Box band
        cdef int k
        self.start_box(block, &band)
        self.measure(block.grid, block.extent, &band)
        for k in range(self.ndim):
            if self.border_of[k] >= 0:
                band.axes[k].origin = offset_of(block, EXTRA + self.border_of[k])
        read_box(
            buffer, block.call.data[SOURCE] + offset_of(block, SOURCE), &band, Hints(False, 0, 0)
        )
        move_block(
            block, <void*>self.mover, result, View(buffer, self.band_strides, 1), band.item, False,
            Hints(stream, 0, AHEAD if stream else 0),
        )
