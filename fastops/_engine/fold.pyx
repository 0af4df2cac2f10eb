"""Reads the sums of overlapping windows, which is overlap-add; with a kernel of one, un-pads.

Each block of the result has one owner, which zeroes it and adds what maps into it. Along each
axis the border rule gives a few runs of padded coordinates. For each combination of runs,
kernel offsets are taken in ascending order, and each is one strided add. That order does not
depend on blocks, threads or strides. `folding` chooses the blocks, and how to keep rows long.
Where it can, `rowwise` takes the same terms in the same order, but adds them in registers.
"""

cimport cython

from fastops._engine.blocks cimport SCALE, SOURCE, TARGET, Block, View, distance_to_next, stride_in
from fastops._engine.border cimport Run, border_run
from fastops._engine.folding cimport (
    Axis, Folding, Progress, Region, Summing, WindowStrides, next_covered, steps_within, touching,
)
from fastops._engine.mover cimport add_loops, clear_bytes, move_loops
from fastops._engine.rowwise cimport suits_rows, sum_by_rows
from fastops._engine.strided cimport clear_block, move_block
from fastops._runtime.sizes cimport idx
from fastops._runtime.team cimport Span
from fastops._simd.table cimport MAX_LOOPS, Hints, Loop

cdef enum:
    AHEAD = 6144  # bytes of windows to prefetch

# Where one add begins in each array.
ctypedef struct Place:
    char* sums
    const char* windows
    const char* scale


@cython.final
cdef class FoldReader(Folding):
    def __repr__(self):
        sliding = ", sliding" * self.slides
        return f"FoldReader, staged by {self.stage}{sliding}, phases by {self.interleave}"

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

    cdef size_t _find_stage(self, Summing* job, const idx* start) noexcept nogil:
        """Note the first staged positions of the block at `start`, and return their address."""
        cdef const char* first = job.windows[0]
        cdef const Axis* axis
        cdef idx begin
        cdef int k
        for k in range(self.ndim):
            axis = self.axes + k
            begin = axis.before + (start[axis.loop] if axis.loop >= 0 else 0)
            job.axes[k].first_staged = min(
                touching(axis, begin, axis.padded).begin, axis.positions - axis.staged
            )
            first += job.axes[k].first_staged * axis.windows[0].position
        return <size_t>first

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

    cdef void _fill_stage(self, const Summing* job, size_t windows, idx ahead) noexcept nogil:
        cdef Hints hints = Hints(False, ahead if job.block.call.prefetch else 0, 0)
        self.stage.run(<char*>job.windows[1], <const char*>windows, hints, NULL)

    cdef inline void _clear(self, const Summing* job, View result) noexcept nogil:
        if self.phases > 1:
            clear_bytes(job.sums, self.sum_bytes, False)
        else:
            clear_block(job.block, result, self.sum_item, False)

    cdef void _add_runs(self, Summing* job, View result) noexcept nogil:
        job.staged &= not self.slides
        if job.staged:
            self._fill_stage(job, self._find_stage(job, job.block.start), 0)
        if self.copies:
            self._copy_inside(job, result.strides != job.block.dense)
        else:
            self._clear(job, result)
        self._add_regions(job, self.ndim - 1, job.staged, False, True)

    cdef void _sum_rows(self, Summing* job) noexcept nogil:
        """Reading this block's windows, or their stage, prefetches the next block's."""
        cdef size_t upcoming = self._find_stage(job, job.block.following)
        cdef size_t windows = self._find_stage(job, job.block.start)
        if job.staged:
            self._fill_stage(job, windows, upcoming - windows)
            windows = <size_t>job.windows[1]
        sum_by_rows(
            self, job, Span(0, self.axes[self.outer].positions),
            upcoming - windows if job.staged or job.block.call.prefetch else 0,
        )

    cdef size_t _find_slide(self, Summing* job, const idx* start, Span* positions) noexcept nogil:
        """Find the outer positions of the block at `start`, and the address of position 0."""
        cdef const Axis* axis = self.axes + self.outer
        cdef idx begin = start[axis.loop] + axis.before
        cdef size_t first = self._find_stage(job, start)
        positions[0] = touching(axis, begin, begin + job.axes[self.outer].extent)
        return first - job.axes[self.outer].first_staged * axis.windows[0].position

    cdef void _slide(self, Summing* job, View result) noexcept nogil:
        """Each stage prefetches the one before it, and the first that of the next block."""
        cdef const Axis* axis = self.axes + self.outer
        cdef Progress* progress = job.axes + self.outer
        cdef idx stride = axis.windows[0].position
        cdef Span left
        cdef size_t next_block = self._find_slide(job, job.block.following, &left)
        next_block += max(left.end - axis.staged, 0) * stride
        cdef size_t first = self._find_slide(job, job.block.start, &left), windows, upcoming
        self._clear(job, result)
        while left.begin < left.end:
            progress.first_staged = max(left.end - axis.staged, 0)
            windows, upcoming = first + progress.first_staged * stride, next_block
            if progress.first_staged > left.begin:
                upcoming = first + max(progress.first_staged - axis.staged, 0) * stride
            self._fill_stage(job, windows, upcoming - windows)
            sum_by_rows(
                self, job, Span(progress.first_staged, left.end), upcoming - <size_t>job.windows[1]
            )
            left.end = progress.first_staged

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
                dense_strides[axis.loop] = axis.interleaved_stride
        job.staged = self.stage is not None
        if not suits_rows(self, &job):
            self._add_runs(&job, result)
        elif self.slides:
            self._slide(&job, result)
        else:
            self._sum_rows(&job)
        if self.phases > 1:
            self.interleave.run(interleaved, job.sums, Hints(False, 0, 0), NULL)
            move_block(
                block, NULL, result, View(interleaved, &dense_strides[0], 1), self.sum_item, False,
                Hints(False, 0, 0),
            )
