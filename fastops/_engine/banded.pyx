"""What the readers that reduce windows share: they reduce a block's band one axis at a time.

The band is the part of the source that a block's windows cover. It moves between three buffers
in scratch, and shrinks to the block as each axis is reduced. The planner gives the axes an
order; where that can change the bits, it depends only on the geometry.

The grid's loops are in the source's order of memory, and so are the band's axes.
"""

from fastops._engine.blocks cimport (
    EXTRA, FILL, SOURCE, TARGET, cut, dense_view, footprint, largest_extent, loop_along, product,
    stride_in, strides_of, widen,
)
from fastops._engine.border cimport BoxAxis, Run, border_run
from fastops._engine.convert cimport Converter, as_stored, load_items
from fastops._engine.passes cimport aim_taps, list_rows, list_scan, make_dense, run_flat, run_rows
from fastops._engine.stages cimport Fitting
from fastops._engine.strided cimport move_block, plan_block_mover
from fastops._runtime.sizes cimport LINE, magnitude, round_up
from fastops._simd.extremes cimport MEAN, SUM
from fastops._simd.table cimport MAX_LOOPS, NEAREST, WRAP, Hints, leaves
from fastops._simd.vector cimport F32, I64, U64, size_of

# What a block costs, in bytes of band that take as long to reduce.
cdef double BLOCK_COST = 4096  # to set it up
cdef double RUN_COST = 512  # to begin each contiguous run of the source
cdef double LINE_COST = 256  # to write to a line of the result
cdef double CACHE_BYTES = 1e6  # a band of this size takes twice as long for each byte

cdef double LARGEST_BAND = 1e15

cdef enum:
    SLACK = 5 * LINE  # after each buffer, since short rows are taken as whole vectors


cdef class BandReader(Reader):
    def __init__(self, windows, source, accumulator, int kind, Converter converter):
        """`windows` are `PooledAxis`es. The `converter` is the one that follows, if any."""
        cdef Window* window
        cdef Pass* passes
        cdef int k, tap
        self.count, self.kind, self.keeps_order = len(windows), kind, True
        self.source, self.scalar_type = as_stored(source), accumulator.scalar_type
        self.paired, self.kernel_items = source.is_complex, 1
        self.storage = [bytearray(self.count * sizeof(Window))]
        self.windows = <Window*><char*>self.storage[0]
        for k, given in enumerate(windows):
            table = bytearray(len(given.passes) * sizeof(Pass))
            self.storage.append(table)
            window, passes = self.windows + k, <Pass*><char*>table
            window.passes, window.pass_count = passes, len(given.passes)
            for offsets, from_previous, reach in given.passes:
                passes.count, passes.from_previous = len(offsets), from_previous
                passes.reach = reach
                for tap in range(passes.count):
                    passes.offsets[tap] = offsets[tap]
                passes += 1
            (
                window.length, window.before, _, window.positions, window.kernel, window.step,
                window.dilation,
            ) = given.geometry
            window.source_stride, window.flat_stride = given.source_stride, given.flat_stride
            window.first_origin, window.advance = given.first_origin, given.advance
            window.may_scan = given.may_scan
            self.kernel_items *= window.kernel
        if converter is not None:  # What `fill` needs must outlast the conversion.
            self.buffers_at = converter.scratch_for(<idx>LARGEST_BAND)

    cdef int _list_axes(self, const Grid* grid) except -1:
        """The band has an axis for each loop, and for each window that has only one position."""
        cdef int loop, k, at
        table = bytearray((grid.ndim + self.count) * sizeof(BandAxis))
        self.storage.append(table)
        self.axes, self.ndim = <BandAxis*><char*>table, grid.ndim
        for loop in range(grid.ndim):
            self.axes[loop] = BandAxis(loop, -1, strides_of(grid, SOURCE)[loop])
        for k in range(self.count):
            loop = loop_along(grid, EXTRA + k)
            if loop >= 0:
                self.axes[loop] = BandAxis(loop, k, self.windows[k].source_stride)
        for k in range(self.count):
            if loop_along(grid, EXTRA + k) < 0:
                at, self.ndim = self.ndim, self.ndim + 1
                while at > self.paired and (
                    magnitude(self.axes[at - 1].source_stride)
                    > magnitude(self.windows[k].source_stride)
                ):
                    self.axes[at], at = self.axes[at - 1], at - 1
                self.axes[at] = BandAxis(-1, k, self.windows[k].source_stride)
        for at in range(self.ndim):
            if self.axes[at].window >= 0:
                self.windows[self.axes[at].window].axis = at
        return 0

    cdef double _band_items(self, const idx* extent) noexcept:
        cdef double items = 1
        cdef Box box
        cdef int k
        self.describe(NULL, extent, &box)
        for k in range(self.ndim):
            items *= box.axes[k].extent
        return items

    cdef double _cost(self, const Grid* grid) noexcept:
        """Estimate the time for each item of the result, with blocks of the present extents."""
        cdef double size = self._band_items(grid.extent) * size_of(self.scalar_type)
        cdef double run = size_of(self.scalar_type)
        cdef int k, loop
        cdef Box box
        self.describe(NULL, grid.extent, &box)
        for k in range(self.ndim):
            run, loop = run * box.axes[k].extent, self.axes[k].loop
            if loop >= 0 and grid.extent[loop] < grid.count[loop]:
                break
        cdef double cost = (
            (size * (1 + RUN_COST / run) + BLOCK_COST)
            * (1 + size * (1 + self.has_twins) / CACHE_BYTES) / product(grid.extent, grid.ndim)
        )
        for loop in range(1, grid.ndim):  # The result may lie across the band.
            if strides_of(grid, TARGET)[loop] == grid.item[TARGET]:
                cost += LINE_COST / min(grid.extent[loop], grid.grain)
        return cost

    cdef void _size_blocks(self, Grid* grid) noexcept:
        """Double the block along the loop where that gains most, while it gains at all."""
        cdef double cost, best
        cdef idx extent, best_extent = 0
        cdef int loop, best_loop = 0
        grid.grain = LINE // size_of(self.scalar_type)
        if self.paired:
            grid.extent[0] = 2
        while best_loop >= 0:
            best, best_loop = self._cost(grid), -1
            for loop in range(grid.ndim):
                if strides_of(grid, FILL)[loop]:  # A band has one fill.
                    continue
                extent = grid.extent[loop]
                widen(grid, loop, 2 * product(grid.extent, grid.ndim), NULL, NULL)
                cost = self._cost(grid)
                if cost < best and grid.extent[loop] > extent:
                    best, best_loop, best_extent = cost, loop, grid.extent[loop]
                grid.extent[loop] = extent
            if best_loop >= 0:
                grid.extent[best_loop] = best_extent
        cut(grid, True)

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx item = size_of(self.scalar_type), passes = 2, longest = 0
        cdef idx extent[MAX_LOOPS]
        cdef Box box
        cdef int k
        self._list_axes(grid)
        self._size_blocks(grid)
        for k in range(grid.ndim):
            extent[k] = largest_extent(grid, k)
        cdef double size = self._band_items(extent) * item
        if size > LARGEST_BAND:
            raise MemoryError(f"no memory for windows that span {size:.3g} bytes")
        self.describe(NULL, extent, &box)
        for k in range(self.ndim * self.has_twins):
            longest = max(longest, box.axes[k].extent)
        self.mover = plan_block_mover(
            grid, NULL if fitting.budget else strides_of(grid, TARGET), NULL, item, False
        )
        self.buffers_at = round_up(max(self.buffers_at, self.mover.scratch), LINE) + LINE
        self.buffer_bytes = round_up(<idx>size, LINE) + SLACK
        fitting.scratch = (
            self.buffers_at + 3 * (1 + self.has_twins) * self.buffer_bytes + 16 * longest + SLACK
        )
        fitting.nbytes = self.mover.nbytes + sum([len(table) for table in self.storage])
        for k in range(self.count):
            passes += self.windows[k].pass_count * (1 + self.has_twins)
        size = self._band_items(grid.count)
        fitting.traffic = footprint(grid, TARGET) + <idx>min(size * grid.item[SOURCE], LARGEST_BAND)
        fitting.effort = <idx>min(size * item * passes, LARGEST_BAND)
        return 0

    cdef void describe(self, const idx* start, const idx* extent, Box* box) noexcept nogil:
        """Set the axes of the box that a block covers; without a `start`, the first block."""
        cdef const Window* window
        cdef BandAxis axis
        cdef idx steps, first
        cdef int k
        box.ndim, box.item, box.cell_axes = self.ndim, size_of(self.source.scalar_type), 0
        box.rows = NULL
        for k in range(self.ndim):
            axis = self.axes[k]
            steps = extent[axis.loop] if axis.loop >= 0 else 1
            box.axes[k] = BoxAxis(steps, axis.source_stride, 0, steps, 0)
            if axis.window >= 0:
                window = self.windows + axis.window
                first = start[axis.loop] if start and axis.loop >= 0 else 0
                box.axes[k].length = window.length
                box.axes[k].origin = window.first_origin + first * window.advance
                box.axes[k].extent = (
                    (steps - 1) * window.advance + (window.kernel - 1) * window.dilation + 1
                )

    cdef void densify(self, Box* box, Band* band) noexcept nogil:
        """Prepare to read a box without gaps, and shape the band that it will be."""
        cdef idx size = box.item
        cdef int k
        band.ndim, band.item = self.ndim, size_of(self.scalar_type)
        for k in range(self.ndim):
            band.extent[k], box.axes[k].target_stride = box.axes[k].extent, size
            size *= box.axes[k].extent
        make_dense(band)
        if self.paired:  # A fill is a whole complex number.
            box.item *= 2
            box.axes[0] = BoxAxis(1, 0, 0, 1, box.item)

    cdef char* buffer(self, const Block* block, int number) noexcept nogil:
        """Buffers 3 to 5 are the twins of 0 to 2, and tables follow them."""
        return block.scratch + self.buffers_at + number * self.buffer_bytes

    cdef char* spare(self, const Block* block, const char* used, const char* also) noexcept nogil:
        """Choose another of the three buffers that `used` is among."""
        cdef char* found = self.buffer(block, 3)
        if not found <= used < self.buffer(block, 6) or not self.has_twins:
            found = self.buffer(block, 0)
        while found == used or found == also:
            found += self.buffer_bytes
        return found

    cdef void widen_terms(self, const Block* block, Band* band) noexcept nogil:
        """Turn the source's items in buffer 1 into the band's."""
        band.data = <char*>load_items(
            self.buffer(block, 0), self.buffer(block, 2), self.buffer(block, 1), self.source,
            self.scalar_type, product(band.extent, band.ndim),
            WRAP if self.scalar_type <= U64 else NEAREST,
        )

    cdef char* tabulate(
        self, const Block* block, const Band* band, const idx* first, int scalar_type, int mode
    ) noexcept nogil:
        """Make a table in the band's shape, in the twin of its buffer.

        Floats count the elements of the windows from position `first` on. Integers are the flat
        positions of the coordinates from `first` on, under the border `mode`, or -1.
        """
        cdef char* table = band.data + 3 * self.buffer_bytes
        cdef char* other = self.spare(block, table, NULL)
        cdef idx* column = <idx*>self.buffer(block, 6)
        cdef bint counts = scalar_type >= F32
        cdef const Window* window
        cdef idx at, extent, step, flat
        cdef char* typed
        cdef Run run
        cdef int k
        if not band.ndim % 2:  # The two take turns, and the last turn must be the twin's.
            table, other = other, table
        for k in range(band.ndim):
            extent, window = band.extent[k], self.windows + max(self.axes[k].window, 0)
            if self.axes[k].window < 0:
                for at in range(extent):
                    column[at] = counts
            elif counts:
                for at in range(extent):
                    column[at] = count_inside(window, first[k] + at)
            else:
                at, flat = 0, window.flat_stride or 1
                while at < extent:
                    run = border_run(first[k] + at, extent - at, window.length, mode)
                    run.index = -1 if run.index >= window.length else run.index
                    for step in range(run.count):
                        column[at + step] = max((run.index + step * run.step) * flat, -1)
                    at += run.count
            typed = <char*>(column + extent) if k else table
            if scalar_type == F32:  # The leaf has no such cast.
                for at in range(extent):
                    (<float*>typed)[at] = <float>column[at]
            else:
                leaves.cast(typed, scalar_type, <char*>column, I64, extent, WRAP)
            if k:
                table, other = other, table
                leaves.cross(table, other, band.stride[k], typed, extent, scalar_type)
        return table

    cdef bint list_last_pass(
        self, const Block* block, Rows* rows, const Band* band, int number, bint scans,
        const idx* target_strides,
    ) noexcept nogil:
        """Plan a window's last pass, or its scan, and tell whether the rows are whole vectors."""
        cdef const Window* window = self.windows + number
        cdef int loop = self.axes[window.axis].loop
        cdef idx positions = block.extent[loop] if loop >= 0 else 1
        if scans:
            return list_scan(rows, band, window.axis, positions, target_strides)
        list_rows(rows, band, window.axis, positions, window.advance, target_strides)
        return rows.row_bytes >= leaves.width

    cdef bint reduce(self, const Block* block, Band* band, Taps* taps, View* result) noexcept nogil:
        """Reduce every window. Tell whether the values went straight to `result`, if one is given.

        The band may lie in the source if its last window takes one pass or a scan, over long rows.
        """
        cdef int kind = taps.kind, k, axis, number, loop
        cdef idx strides[MAX_LOOPS]
        cdef const Window* window
        cdef bint direct = False, scans
        cdef idx size
        cdef char* previous
        cdef char* target
        cdef Rows rows
        taps.kind = SUM if kind == MEAN else kind
        for k in range(self.count - 1, -1, -1):
            window, previous = self.windows + k, band.data
            axis, target = window.axis, self.spare(block, band.data, NULL)
            scans = window.may_scan and self.list_last_pass(block, &rows, band, k, True, NULL)
            taps.scanned = window.kernel
            for number in range(0 if scans else window.pass_count):
                target = self.spare(block, band.data, previous)
                aim_taps(taps, window.passes + number, band.stride[axis], previous - band.data)
                if number == window.pass_count - 1:
                    break
                size = band.stride[band.ndim - 1] * band.extent[band.ndim - 1]
                size -= window.passes[number].reach * band.stride[axis]
                run_flat(target, band.data, taps, size)
                previous = target
            taps.kind = taps.kind if k else kind
            if result and not k:
                for number in range(band.ndim):
                    loop = self.axes[number].loop
                    strides[number] = stride_in(result[0], loop) if loop >= 0 else 0
                direct = self.list_last_pass(block, &rows, band, k, scans, strides)
            if not direct:
                self.list_last_pass(block, &rows, band, k, scans, NULL)
            run_rows(result.data if direct else target, band.data, taps, &rows)
            loop = self.axes[axis].loop
            band.data, band.extent[axis] = target, block.extent[loop] if loop >= 0 else 1
            make_dense(band)
        return direct

    cdef void deliver(self, Block* block, View result, char* values, bint stream) noexcept nogil:
        cdef idx item = size_of(self.scalar_type)
        move_block(
            block, <void*>self.mover, result, dense_view(block, values, item), item, False,
            Hints(stream, 0, 0),
        )
