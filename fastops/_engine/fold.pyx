"""Reads the sums of overlapping windows, which is overlap-add; with a kernel of one, un-pads.

Each block of the result has one owner, which zeroes it and adds what maps into it. Along each
axis the border rule gives a few runs of padded coordinates. For each combination of runs,
kernel offsets are taken in ascending order, and each is one strided add. That order does not
depend on blocks, threads or strides.

Three things keep the adds' rows long:
by position  with a long kernel, add a window's row at a time, last window first, which is
             the same order for every element
staging      with a short kernel innermost, first transpose the block's windows in scratch
phases       with a stride, keep every stride-th element together, and interleave at the end

The grid has the result's axes as its loops, unmerged: its first extra track moves along all.
"""

cimport cython

from fastops._engine.blocks cimport (
    SCALE, SOURCE, TARGET, Block, Fits, Grid, View, cut, distance_to_next,
    product, stride_in, strides_of, widen,
)
from fastops._engine.border cimport CONSTANT, Run, border_run
from fastops._engine.convert cimport Converter
from fastops._engine.folding cimport Axis, WindowStrides, next_covered, steps_within, touching
from fastops._engine.mover cimport Mover, add_loops, clear_bytes, move_loops, plan_mover
from fastops._engine.stages cimport Fitting, Reader
from fastops._engine.strided cimport clear_block, move_block
from fastops._runtime.sizes cimport LINE, ceil_div, idx, round_up
from fastops._runtime.team cimport Span
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop
from fastops._simd.vector cimport size_of, sum_type

cdef enum:
    BLOCK_BYTES = 32768  # the sums stay in L1 while the windows stream past
    STAGE_BYTES = 262144  # half of a small L2
    AHEAD = 6144  # bytes of windows to prefetch
    LONG_ROW = 48  # bytes from which adding rows in place beats a transposition
    WORTH_STAGING = 4096  # bytes of traffic

# Padded coordinates [begin, end) add to the block's `index`, `index + step`, ...
ctypedef struct Region:
    idx begin
    idx end
    idx index
    idx step

# One axis of the block that is being summed.
ctypedef struct Progress:
    idx start
    idx extent
    idx sum_stride
    idx first_staged
    Region region

# Where one add begins in each array.
ctypedef struct Place:
    char* sums
    const char* windows
    const char* scale

ctypedef struct Summing:
    Block* block
    const char* windows[2]  # in place, and staged
    char* sums
    bint staged
    bint flat  # some region adds many coordinates to one
    Progress axes[MAX_LOOPS]
    Loop loops[2 * MAX_LOOPS]  # of one add: two for each axis
    idx scale_strides[2 * MAX_LOOPS]


cdef bint _stage_fits(const Grid* grid, void* reader) noexcept nogil:
    return (<FoldReader>reader).measure_stage(grid) <= STAGE_BYTES


@cython.final
cdef class FoldReader(Reader):
    cdef bytearray storage
    cdef Axis* axes  # the result's last axis first
    cdef int ndim
    cdef int mode
    cdef int term_type  # in which the terms are added
    cdef Converter converter  # makes terms of the windows; None if they are that already
    cdef idx window_item
    cdef idx sum_item
    cdef idx traffic
    cdef int inner  # the last axis with a kernel or a stride
    cdef int outer  # and the first
    cdef idx phases
    cdef idx phase_bytes
    cdef idx sum_bytes  # of each of the two buffers that phases need
    cdef idx stage_bytes
    cdef bint copies  # no axis has a kernel, so the inside is copied instead of added to zeros
    cdef Mover stage
    cdef Mover interleave

    def __init__(self, axes, int mode, int term_type, idx window_item, Converter converter):
        """`axes` are `FoldAxis`es, in the order of the result's."""
        cdef Axis* axis
        cdef int loop = 0
        cdef idx read = window_item, written = window_item
        self.storage = bytearray(len(axes) * sizeof(Axis))
        self.axes = <Axis*><char*>self.storage
        self.mode, self.term_type, self.converter = mode, term_type, converter
        self.window_item, self.sum_item = window_item, size_of(sum_type(term_type))
        self.inner = self.outer = -1
        self.keeps_order = True
        self.copies = term_type == sum_type(term_type) and converter is None
        for values in reversed(axes):
            axis = self.axes + self.ndim
            (
                axis.length, axis.before, axis.padded, axis.positions, axis.kernel, axis.stride,
                axis.dilation, (axis.windows[0].position, axis.windows[0].kernel),
                (axis.scale.position, axis.scale.kernel),
            ) = values
            if axis.length == axis.positions == axis.kernel == 1 and not axis.before:
                continue
            axis.loop, loop = loop if axis.length > 1 else -1, loop + (axis.length > 1)
            axis.sparse = axis.padded // 4 > axis.positions * axis.kernel + axis.length
            self.copies &= axis.positions == axis.padded and axis.kernel == 1
            read, written = read * axis.positions * axis.kernel, written * axis.length
            if axis.kernel > 1 or axis.stride > 1:
                self.inner, self.outer = self.ndim if self.inner < 0 else self.inner, self.ndim
            self.ndim += 1
        self.traffic = read + written

    def __repr__(self):
        return f"FoldReader, staged by {self.stage}, phases by {self.interleave}"

    cdef bint _choose_rows(self) noexcept:
        """Decide which axes go by position; tell whether the rows are short all the same."""
        cdef idx row = self.window_item
        cdef Axis* axis
        cdef int k
        for k in range(self.ndim):
            self.axes[k].by_position = self.axes[k].kernel > 4 * self.axes[k].positions
        for k in range(self.ndim):
            axis = self.axes + k
            if k == self.inner and axis.windows[0].kernel == row and axis.dilation == 1:
                axis.by_position = row * axis.kernel >= (
                    16 if axis.stride >= axis.kernel else LONG_ROW
                )
                return not axis.by_position
            if axis.windows[0].position != row:
                return row < LONG_ROW
            if k == self.inner or axis.padded != axis.length:
                break
            row *= axis.positions
        return False

    cdef double measure_stage(self, const Grid* grid) noexcept nogil:
        """Note each axis's extent and staged positions, and return the bytes of the stage."""
        cdef double size = self.window_item
        cdef Axis* axis
        cdef int k
        for k in range(self.ndim):
            axis = self.axes + k
            axis.extent = grid.extent[axis.loop] if axis.loop >= 0 else 1
            axis.staged = axis.extent + (axis.kernel - 1) * axis.dilation
            if self.mode != CONSTANT and axis.extent == axis.length:
                axis.staged = axis.padded
            axis.staged = min(axis.positions, ceil_div(axis.staged, axis.stride))
            size *= axis.staged * axis.kernel
        return size

    cdef bint _size_blocks(self, Grid* grid, idx budget, bint staging) noexcept:
        """Grow the block from the inside out; tell whether `staging` it is possible."""
        cdef Fits fits = NULL
        cdef Axis axis
        cdef int k
        if staging:
            fits = _stage_fits
        for axis in self.axes[:self.ndim]:
            if axis.loop >= 0:
                # Start with many kernels' worth of each axis, so that few windows are staged twice.
                grid.extent[axis.loop] = 1 if not staging else min(
                    axis.length, max(1, 4 * (axis.kernel - 1) * axis.dilation)
                )
        if staging and (
            self.measure_stage(grid) > 4 * STAGE_BYTES
            or product(grid.extent, grid.ndim) * self.sum_item > STAGE_BYTES
        ):
            return False
        for k in range(self.ndim):
            if 0 <= self.outer < k and 4 * product(grid.extent, grid.ndim) >= budget:
                break  # One whole plane reads its windows in order.
            if self.axes[k].loop >= 0:
                widen(grid, self.axes[k].loop, budget, fits, <void*>self)
        cut(grid, False)
        self.measure_stage(grid)
        return True

    cdef int _plan_phases(self) except -1:
        cdef idx size = self.sum_item, groups
        cdef Loop loops[MAX_LOOPS]
        cdef Axis* axis
        cdef int k
        self.phases = 1
        for k in range(self.ndim):
            axis = self.axes + k
            axis.scratch_stride = size
            loops[k] = Loop(axis.extent, size, size)
            if (
                k == self.inner and size < LONG_ROW and not axis.by_position
                and 1 < axis.stride <= axis.extent // 4
            ):
                self.phases, groups = axis.stride, ceil_div(axis.extent, axis.stride)
                self.phase_bytes = groups * size
                loops[k] = Loop(groups, size, self.phases * size)
                loops[self.ndim] = Loop(self.phases, self.phase_bytes, size)
                size *= groups * self.phases
            else:
                size *= axis.extent
        if self.phases > 1:
            self.sum_bytes = round_up(size, LINE)
            self.interleave = plan_mover(loops, self.ndim + 1, self.sum_item, self.traffic, False)
        return 0

    cdef int _plan_stage(self) except -1:
        """Lay the stage out with the kernel axes outermost."""
        cdef idx size = self.window_item
        cdef Loop loops[2 * MAX_LOOPS]
        cdef Axis* axis
        cdef int k, n = 0
        for k in range(self.ndim):
            axis = self.axes + k
            axis.windows[1].position = size
            loops[n] = Loop(axis.staged, axis.windows[0].position, size)
            n += axis.staged > 1
            size *= axis.staged
        # An odd number of lines apart, the planes fall in different cache sets.
        size = round_up(size, LINE) | LINE
        for k in range(self.ndim):
            axis = self.axes + k
            axis.windows[1].kernel = size
            loops[n] = Loop(axis.kernel, axis.windows[0].kernel, size)
            n += axis.kernel > 1
            size *= axis.kernel
        self.stage, self.stage_bytes = (
            plan_mover(loops, n, self.window_item, self.traffic, False), size
        )
        return 0

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        cdef idx budget = fitting.budget or BLOCK_BYTES // self.sum_item
        cdef bint staging = self._choose_rows() and self.traffic > WORTH_STAGING
        staging = staging and self._size_blocks(grid, budget, True)
        if not staging:
            self._size_blocks(grid, budget, False)
        self._plan_phases()
        if staging:
            self._plan_stage()
        fitting.traffic, fitting.effort = self.traffic, 2 * self.traffic
        fitting.scratch = 2 * self.sum_bytes + self.stage_bytes
        if self.converter is not None:
            fitting.scratch += self.converter.scratch_for_terms()
        fitting.wants_scratch = grid.ndim and strides_of(grid, TARGET)[0] != grid.item[TARGET]
        fitting.nbytes = sum(
            [(<Mover>mover).nbytes for mover in (self.stage, self.interleave) if mover]
        )
        return 0

    cdef inline char* _sum_at(
        self, const Summing* job, int k, char* sums, idx coordinate
    ) noexcept nogil:
        cdef const Progress* axis = job.axes + k
        cdef idx index = axis.region.index + axis.region.step * (coordinate - axis.region.begin)
        if k == self.inner and self.phases > 1:
            return (
                sums + index % self.phases * self.phase_bytes
                + index // self.phases * axis.sum_stride
            )
        return sums + index * axis.sum_stride

    cdef inline void _add_window(
        self, Summing* job, int k, Place place, idx position, idx offset
    ) noexcept nogil:
        """Go on inwards, from one position and kernel offset of axis `k`."""
        cdef const Axis* axis = self.axes + k
        cdef WindowStrides strides = axis.windows[job.staged]
        place.sums = self._sum_at(
            job, k, place.sums, position * axis.stride + offset * axis.dilation
        )
        place.scale += position * axis.scale.position + offset * axis.scale.kernel
        position -= job.axes[k].first_staged if job.staged else 0
        place.windows += position * strides.position + offset * strides.kernel
        if k:
            self._add(job, k - 1, place)
        else:
            self._add_terms(job, place)

    cdef void _add_terms(self, Summing* job, Place place) noexcept nogil:
        if self.converter is None:
            add_loops(
                place.sums, place.windows, self.term_type, job.loops, 2 * self.ndim,
                AHEAD if job.block.call.prefetch and not job.staged else 0,
            )
        else:
            self.converter.add_terms(
                place.sums, place.windows, place.scale, job.loops, job.scale_strides, 2 * self.ndim,
                job.block.scratch + 2 * self.sum_bytes + self.stage_bytes,
            )

    cdef void _add(self, Summing* job, int k, Place place) noexcept nogil:
        if self.axes[k].by_position and not job.flat:
            self._add_by_position(job, k, place)
        else:
            self._add_by_offset(job, k, place)

    cdef inline void _add_by_offset(self, Summing* job, int k, Place place) noexcept nogil:
        """For each kernel offset, add the positions at which it falls in the axis's region."""
        cdef const Axis* axis = self.axes + k
        cdef Region region = job.axes[k].region
        cdef idx step = region.step * job.axes[k].sum_stride, offset, shift
        cdef Span positions, offsets = steps_within(
            region.begin - (axis.positions - 1) * axis.stride, region.end, axis.dilation,
            axis.kernel
        )
        if k != self.inner or self.phases == 1:
            step *= axis.stride
        job.loops[2 * k + 1], job.scale_strides[2 * k] = Loop(1, 0, 0), axis.scale.position
        for offset in range(offsets.begin, offsets.end):
            shift = offset * axis.dilation
            positions = steps_within(
                region.begin - shift, region.end - shift, axis.stride, axis.positions
            )
            if positions.begin < positions.end:
                job.loops[2 * k] = Loop(
                    positions.end - positions.begin, axis.windows[job.staged].position, step
                )
                self._add_window(job, k, place, positions.begin, offset)

    cdef inline void _add_by_position(self, Summing* job, int k, Place place) noexcept nogil:
        """For each position, last first, add the kernel offsets that fall in the axis's region."""
        cdef const Axis* axis = self.axes + k
        cdef Region region = job.axes[k].region
        cdef WindowStrides strides = axis.windows[job.staged]
        cdef idx step = region.step * job.axes[k].sum_stride, shift, together
        cdef Span offsets, positions = touching(axis, region.begin, region.end)
        cdef idx position = positions.end - 1
        job.scale_strides[2 * k], job.scale_strides[2 * k + 1] = (
            axis.scale.kernel, -axis.scale.position
        )
        while position >= positions.begin:
            shift, together = position * axis.stride, 1
            offsets = steps_within(
                region.begin - shift, region.end - shift, axis.dilation, axis.kernel
            )
            if k == self.inner and offsets.end - offsets.begin == axis.kernel:
                together += (shift - region.begin) // axis.stride  # Whole windows go in one loop.
            if offsets.begin < offsets.end:
                job.loops[2 * k] = Loop(
                    offsets.end - offsets.begin, strides.kernel, step * axis.dilation
                )
                job.loops[2 * k + 1] = Loop(together, -strides.position, -step * axis.stride)
                self._add_window(job, k, place, position, offsets.begin)
            position -= together

    cdef void _add_regions(
        self, Summing* job, int k, bint staged, bint flat, bint inside
    ) noexcept nogil:
        """Choose each run of axis `k` that maps into the block."""
        cdef Place place
        if k < 0:
            job.staged, job.flat = staged, flat
            place = Place(job.sums, job.windows[staged], job.block.call.data[SCALE])
            if inside and self.copies:
                return
            if self.ndim:
                self._add(job, self.ndim - 1, place)
            else:
                self._add_terms(job, place)
            return
        cdef const Axis* axis = self.axes + k
        cdef Progress* progress = job.axes + k
        cdef idx low = progress.start, high = low + progress.extent, at = 0
        cdef Span span, positions
        cdef Run run
        while True:
            if axis.sparse:
                at = next_covered(axis, at)
            if at >= axis.padded:
                return
            run = border_run(at - axis.before, axis.padded - at, axis.length, self.mode)
            if run.step > 0:
                span = steps_within(low - run.index, high - run.index, 1, run.count)
            elif run.step < 0:
                span = steps_within(run.index - high + 1, run.index - low + 1, 1, run.count)
            else:
                span = Span(0, run.count if low <= run.index < high else 0)
            if span.begin < span.end and next_covered(axis, at + span.begin) < at + span.end:
                progress.region = Region(
                    at + span.begin, at + span.end, run.index + run.step * span.begin - low,
                    run.step
                )
                positions = touching(axis, at + span.begin, at + span.end)
                self._add_regions(
                    job, k - 1,
                    staged and progress.first_staged <= positions.begin
                    and positions.end <= progress.first_staged + axis.staged,
                    flat or (run.step == 0 and run.count > 1),
                    inside and at == run.index + axis.before,
                )
            at += run.count

    cdef void _fill_stage(self, Summing* job) noexcept nogil:
        cdef const char* first = job.windows[0]
        cdef const Axis* axis
        cdef int k
        for k in range(self.ndim):
            axis = self.axes + k
            job.axes[k].first_staged = min(
                touching(axis, job.axes[k].start + axis.before, axis.padded).begin,
                axis.positions - axis.staged,
            )
            first += job.axes[k].first_staged * axis.windows[0].position
        self.stage.run(<char*>job.windows[1], first, Hints(False, 0, 0), NULL)

    cdef void _copy_inside(self, Summing* job, bint into_target) noexcept nogil:
        cdef const Block* block = job.block
        cdef const char* inside = job.windows[0]
        cdef Hints hints = Hints(False, 0, distance_to_next(block, TARGET) if into_target else 0)
        cdef const Axis* axis
        cdef int k
        for k in range(self.ndim):
            axis = self.axes + k
            job.loops[k] = Loop(
                job.axes[k].extent, axis.windows[0].position, job.axes[k].sum_stride
            )
            inside += (job.axes[k].start + axis.before) * axis.windows[0].position
            if block.call.prefetch and axis.loop >= 0:
                hints.src_ahead += (
                    (block.following[axis.loop] - job.axes[k].start) * job.loops[k].src
                )
        move_loops(job.sums, inside, self.sum_item, job.loops, self.ndim, hints)

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef char* interleaved = block.scratch + self.sum_bytes
        cdef idx dense_strides[MAX_LOOPS]
        cdef const Axis* axis
        cdef Summing job
        cdef int k
        job.block, job.sums = block, block.scratch if self.phases > 1 else result.data
        job.windows[0], job.windows[1] = block.call.data[SOURCE], block.scratch + 2 * self.sum_bytes
        for k in range(self.ndim):
            axis = self.axes + k
            job.axes[k].start, job.axes[k].extent, job.axes[k].sum_stride = 0, 1, self.sum_item
            if axis.loop >= 0:
                job.axes[k].start, job.axes[k].extent = (
                    block.start[axis.loop], block.extent[axis.loop]
                )
                job.axes[k].sum_stride = (
                    axis.scratch_stride if self.phases > 1 else stride_in(result, axis.loop)
                )
                dense_strides[axis.loop] = axis.scratch_stride
        if self.stage is not None:
            self._fill_stage(&job)
        if self.copies:
            self._copy_inside(&job, result.strides != block.dense)
        elif self.phases > 1:
            clear_bytes(job.sums, self.sum_bytes, False)
        else:
            clear_block(block, result, self.sum_item, False)
        self._add_regions(&job, self.ndim - 1, self.stage is not None, False, True)
        if self.phases > 1:
            self.interleave.run(interleaved, job.sums, Hints(False, 0, 0), NULL)
            move_block(
                block, NULL, result, View(interleaved, &dense_strides[0], 1), self.sum_item, False,
                Hints(False, 0, 0),
            )
