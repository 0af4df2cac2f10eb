"""Adds windows back into the array that they were cut from; with a kernel of one, un-pads.

Each block of the result has one owner, which zeroes it and adds what maps into it. Along each
axis the border rule gives a few runs of padded coordinates. For each combination of runs,
kernel offsets are taken in ascending order, and each is one strided add. That order does not
depend on blocks, threads or strides.

Three things keep the adds' rows long:
by position  with a long kernel, add a window's row at a time, last window first, which is
             the same order for every element
staging      with a short kernel innermost, first transpose the block's windows in scratch
phases       with a stride, keep every stride-th element together, and interleave at the end
"""

cimport cython
cimport numpy as cnp

from fastops._kernels.border cimport CONSTANT, Run, border_run
from fastops._kernels.grid cimport Grid, advance, block_items, blocks_in, dot, seek
from fastops._kernels.mover cimport Mover, add_loops, clear_bytes, move_loops, plan_mover
from fastops._kernels.table cimport MAX_LOOPS, NEAREST, Hints, Loop, far_bytes, leaves
from fastops._kernels.vector cimport LINE, ceil_div, idx, round_up, size_of, sum_kind
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 32768  # the sums stay in L1 while the windows stream past
    STAGE_BYTES = 262144  # half of a small L2
    AHEAD = 6144  # bytes of windows to prefetch
    LONG_ROW = 48  # bytes from which adding rows in place beats a transposition

ctypedef struct Axis:
    idx before
    idx padded
    idx positions
    idx kernel
    idx stride
    idx dilation
    idx position_bytes[2]  # the windows' strides: in place, and staged
    idx kernel_bytes[2]
    idx staged  # positions in the stage
    idx sum_bytes  # stride of the sums
    bint by_position
    bint sparse  # most padded coordinates are in no window

# Padded coordinates [begin, end) add to the block's `index`, `index + step`, ...
ctypedef struct Region:
    idx begin
    idx end
    idx index
    idx step

ctypedef struct Block:
    const char* windows[2]
    char* sums
    idx start[MAX_LOOPS]
    idx extent[MAX_LOOPS]
    idx first_staged[MAX_LOOPS]
    Region regions[MAX_LOOPS]
    Loop loops[2 * MAX_LOOPS]
    bint staged
    bint flat  # some region adds many coordinates to one

ctypedef struct Call:
    void* plan
    char* target
    const char* windows


cdef inline Span _steps(idx begin, idx end, idx step, idx count) noexcept nogil:
    """Find the i in [0, count) for which begin <= i * step < end."""
    if step != 1:
        begin, end = ceil_div(begin, step), ceil_div(end, step)
    return Span(max(begin, 0), min(end, count))


cdef inline Span _touching(const Axis* axis, idx begin, idx end) noexcept nogil:
    """Find the positions whose windows reach into the padded coordinates [begin, end)."""
    return _steps(begin - (axis.kernel - 1) * axis.dilation, end, axis.stride, axis.positions)


cdef idx _next_covered(const Axis* axis, idx at) noexcept nogil:
    """Find the first padded coordinate from `at` on that some window holds."""
    cdef idx few = axis.kernel, few_step = axis.dilation, many = axis.positions, step = axis.stride
    cdef idx found = axis.padded, i, j
    if few > many:
        few, few_step, many, step = many, step, few, few_step
    for i in range(max(0, ceil_div(at - (many - 1) * step, few_step)), few):
        j = max(0, ceil_div(at - i * few_step, step))
        if j < many:
            found = min(found, i * few_step + j * step)
        if found == at or not j:
            break
    return found


@cython.final
cdef class Fold:
    """An immutable plan for windows of one shape and strides. Axis 0 is the last."""

    cdef Grid grid
    cdef Axis axes[MAX_LOOPS]
    cdef idx stride[MAX_LOOPS]  # the target's
    cdef idx dense[MAX_LOOPS]  # a finished block's, in items
    cdef int kind
    cdef int mode
    cdef int inner  # the last axis with a kernel or a stride
    cdef int outer  # and the first
    cdef idx phases
    cdef idx phase_bytes
    cdef bint copies  # no axis has a kernel, so the inside is copied instead of added to zeros
    cdef bint in_place  # the sums are kept in the target
    cdef Mover stage
    cdef Mover interleave
    cdef idx sum_bytes
    cdef idx scratch
    cdef idx traffic
    cdef idx blocks

    def __init__(self, axes, int kind, int mode):
        """Each axis is (length, target stride, before, after, positions, kernel, stride,
        dilation, the windows' stride by position, and by kernel offset).
        """
        cdef Axis* axis
        cdef int k = 0
        self.kind, self.mode, self.inner, self.outer = kind, mode, -1, -1
        self.copies = kind == sum_kind(kind)
        cdef idx read = size_of(kind), written = size_of(kind)
        for values in reversed(axes):
            if values[0] == values[4] == values[5] == 1 and values[2] == 0:
                continue
            axis = self.axes + k
            (
                self.grid.count[k], self.stride[k], axis.before, after, axis.positions,
                axis.kernel, axis.stride, axis.dilation, axis.position_bytes[0],
                axis.kernel_bytes[0],
            ) = values
            axis.padded = self.grid.count[k] + axis.before + after
            axis.sparse = axis.padded // 4 > axis.positions * axis.kernel + self.grid.count[k]
            self.copies &= axis.positions == axis.padded
            read *= axis.positions * axis.kernel
            written *= self.grid.count[k]
            if axis.kernel > 1 or axis.stride > 1:
                self.inner, self.outer = k if self.inner < 0 else self.inner, k
            k += 1
        self.grid.ndim, self.traffic = k, read + written
        cdef bint staging = self._choose_rows() and self._choose_block(True)
        if not staging:
            self._choose_block(False)
        self.blocks = blocks_in(&self.grid)
        self._plan_sums()
        if staging:
            self._plan_stage()

    def __repr__(self):
        extents = [self.grid.extent[k] for k in range(self.grid.ndim)]
        return f"<{self.blocks} blocks {extents}, stage {self.stage}, phases {self.interleave}>"

    cdef bint _choose_rows(self) noexcept:
        """Decide which axes go by position; tell whether the rows are short all the same."""
        cdef idx row = size_of(self.kind)
        cdef Axis* axis
        cdef int k
        for k in range(self.grid.ndim):
            self.axes[k].by_position = self.axes[k].kernel > 4 * self.axes[k].positions
        for k in range(self.grid.ndim):
            axis = self.axes + k
            if k == self.inner and axis.kernel_bytes[0] == row and axis.dilation == 1:
                axis.by_position = row * axis.kernel >= (
                    16 if axis.stride >= axis.kernel else LONG_ROW
                )
                return not axis.by_position and self.traffic > 4096
            if axis.position_bytes[0] != row:
                return row < LONG_ROW and self.traffic > 4096
            if k == self.inner or axis.padded != self.grid.count[k]:
                break
            row *= axis.positions
        return False

    cdef double _stage_bytes(self) noexcept:
        cdef double size = size_of(self.kind)
        cdef Axis* axis
        cdef int k
        for k in range(self.grid.ndim):
            axis = self.axes + k
            axis.staged = self.grid.extent[k] + (axis.kernel - 1) * axis.dilation
            if self.mode != CONSTANT and self.grid.extent[k] == self.grid.count[k]:
                axis.staged = axis.padded
            axis.staged = min(axis.positions, ceil_div(axis.staged, axis.stride))
            size *= axis.staged * axis.kernel
        return size

    cdef bint _choose_block(self, bint staging) noexcept:
        """Grow the block from the inside out; tell whether staging it pays."""
        cdef idx budget = BLOCK_BYTES // size_of(sum_kind(self.kind)), wanted
        cdef double stage_budget = STAGE_BYTES
        cdef int k
        for k in range(self.grid.ndim):
            self.grid.extent[k] = 1
        if staging:
            # Start with many kernels' worth of each axis, so that few windows are staged twice.
            for k in range(self.grid.ndim):
                wanted = 4 * (self.axes[k].kernel - 1) * self.axes[k].dilation
                self.grid.extent[k] = min(self.grid.count[k], max(1, wanted))
            if self._stage_bytes() > 4 * stage_budget:
                return False
        for k in range(self.grid.ndim):
            if 0 <= self.outer < k and 4 * block_items(&self.grid) >= budget:
                break  # One whole plane reads its windows in order.
            wanted = budget // (block_items(&self.grid) // self.grid.extent[k])
            if staging:
                wanted = min(
                    wanted, <idx>(self.grid.extent[k] * stage_budget / self._stage_bytes())
                )
            if wanted > self.grid.extent[k]:
                self.grid.extent[k] = ceil_div(
                    self.grid.count[k], ceil_div(self.grid.count[k], wanted + wanted // 4)
                )
        return staging

    cdef void _plan_sums(self):
        cdef idx wide = size_of(sum_kind(self.kind)), items = 1, groups = 1
        cdef Loop loops[MAX_LOOPS + 1]
        cdef int k, ndim = self.grid.ndim
        self.phases = 1
        for k in range(ndim):
            self.dense[k] = items
            self.axes[k].sum_bytes = items * wide
            loops[k] = Loop(self.grid.extent[k], items * wide, items * wide)
            if (
                k == self.inner and items * wide < LONG_ROW and not self.axes[k].by_position
                and 1 < self.axes[k].stride <= self.grid.extent[k] // 4
            ):
                self.phases = self.axes[k].stride
                groups = ceil_div(self.grid.extent[k], self.phases)
                self.phase_bytes = groups * items * wide
                loops[k] = Loop(groups, items * wide, self.phases * items * wide)
                loops[ndim] = Loop(self.phases, self.phase_bytes, items * wide)
                items *= groups * self.phases
            else:
                items *= self.grid.extent[k]
        self.sum_bytes = round_up(items * wide, LINE)
        self.scratch = 2 * self.sum_bytes
        if self.phases > 1:
            self.interleave = plan_mover(loops, ndim + 1, wide, self.traffic)
        elif wide == size_of(self.kind) and ndim and self.stride[0] == wide:
            self.in_place = True
            for k in range(ndim):
                self.axes[k].sum_bytes = self.stride[k]

    cdef void _plan_stage(self):
        """Lay the stage out with the kernel axes outermost."""
        cdef idx size = size_of(self.kind)
        cdef Loop loops[2 * MAX_LOOPS]
        cdef Axis* axis
        cdef int k, n = 0
        self._stage_bytes()
        for k in range(self.grid.ndim):
            axis = self.axes + k
            axis.position_bytes[1] = size
            loops[n] = Loop(axis.staged, axis.position_bytes[0], size)
            n += axis.staged > 1
            size *= axis.staged
        # An odd number of lines apart, the planes fall in different cache sets.
        size = round_up(size, LINE) | LINE
        for k in range(self.grid.ndim):
            axis = self.axes + k
            axis.kernel_bytes[1] = size
            loops[n] = Loop(axis.kernel, axis.kernel_bytes[0], size)
            n += axis.kernel > 1
            size *= axis.kernel
        self.stage = plan_mover(loops, n, size_of(self.kind), self.traffic)
        self.scratch += size

    def run(self, cnp.ndarray target, tuple sources):
        cdef cnp.ndarray windows = sources[0]
        cdef Call call = Call(<void*>self, cnp.PyArray_BYTES(target), cnp.PyArray_BYTES(windows))
        launch(_work, &call, Demand(2 * self.traffic, self.scratch, self.blocks, False))

    cdef inline idx _sum_offset(self, const Block* block, int k, idx coordinate) noexcept nogil:
        cdef const Region* region = block.regions + k
        cdef idx index = region.index + region.step * (coordinate - region.begin)
        if k == self.inner and self.phases > 1:
            return (
                index % self.phases * self.phase_bytes
                + index // self.phases * self.axes[k].sum_bytes
            )
        return index * self.axes[k].sum_bytes

    cdef void _add(self, Block* block, int k, char* sums, const char* windows) noexcept nogil:
        """Add the chosen regions' windows, choosing a kernel offset or position on axis `k`."""
        cdef idx ahead
        if k < 0:
            ahead = AHEAD if self.traffic > far_bytes and not block.staged else 0
            add_loops(sums, windows, self.kind, block.loops, 2 * self.grid.ndim, ahead)
            return
        cdef const Axis* axis = self.axes + k
        cdef Region region = block.regions[k]
        cdef idx by_position = axis.position_bytes[block.staged]
        cdef idx by_kernel = axis.kernel_bytes[block.staged]
        cdef idx step = region.step * axis.sum_bytes, offset, position, run
        cdef Span span, positions
        if block.staged:
            windows -= block.first_staged[k] * by_position
        block.loops[2 * k + 1] = Loop(1, 0, 0)
        if not axis.by_position or block.flat:
            if k != self.inner or self.phases == 1:
                step *= axis.stride
            span = _steps(
                region.begin - (axis.positions - 1) * axis.stride, region.end, axis.dilation,
                axis.kernel,
            )
            for offset in range(span.begin, span.end):
                run = offset * axis.dilation
                span = _steps(region.begin - run, region.end - run, axis.stride, axis.positions)
                if span.begin < span.end:
                    block.loops[2 * k] = Loop(span.end - span.begin, by_position, step)
                    self._add(
                        block, k - 1,
                        sums + self._sum_offset(block, k, span.begin * axis.stride + run),
                        windows + span.begin * by_position + offset * by_kernel,
                    )
            return
        positions = _touching(axis, region.begin, region.end)
        position = positions.end - 1
        while position >= positions.begin:
            offset = position * axis.stride
            span = _steps(region.begin - offset, region.end - offset, axis.dilation, axis.kernel)
            run = 1
            if k == self.inner and span.end - span.begin == axis.kernel:
                run += (offset - region.begin) // axis.stride  # whole windows go in one loop
            if span.begin < span.end:
                block.loops[2 * k] = Loop(span.end - span.begin, by_kernel, step * axis.dilation)
                block.loops[2 * k + 1] = Loop(run, -by_position, -step * axis.stride)
                self._add(
                    block, k - 1,
                    sums + self._sum_offset(block, k, offset + span.begin * axis.dilation),
                    windows + position * by_position + span.begin * by_kernel,
                )
            position -= run

    cdef void _add_regions(
        self, Block* block, int k, bint staged, bint flat, bint inside
    ) noexcept nogil:
        """Choose each run of axis `k` that maps into the block."""
        if k < 0:
            if inside and self.copies:
                return
            block.staged, block.flat = staged, flat
            self._add(block, self.grid.ndim - 1, block.sums, block.windows[staged])
            return
        cdef const Axis* axis = self.axes + k
        cdef idx low = block.start[k], high = low + block.extent[k], at = 0
        cdef Span span, positions
        cdef Run run
        while True:
            if axis.sparse:
                at = _next_covered(axis, at)
            if at >= axis.padded:
                return
            run = border_run(at - axis.before, axis.padded - at, self.grid.count[k], self.mode)
            if run.step > 0:
                span = _steps(low - run.index, high - run.index, 1, run.count)
            elif run.step < 0:
                span = _steps(run.index - high + 1, run.index - low + 1, 1, run.count)
            else:
                span = Span(0, run.count if low <= run.index < high else 0)
            if span.begin < span.end and _next_covered(axis, at + span.begin) < at + span.end:
                block.regions[k] = Region(
                    at + span.begin, at + span.end, run.index + run.step * span.begin - low,
                    run.step,
                )
                positions = _touching(axis, at + span.begin, at + span.end)
                self._add_regions(
                    block, k - 1,
                    staged and block.first_staged[k] <= positions.begin
                    and positions.end <= block.first_staged[k] + axis.staged,
                    flat or (run.step == 0 and run.count > 1),
                    inside and at == run.index + axis.before,
                )
            at += run.count

    cdef idx _place_stage(self, const idx* start, idx* first) noexcept nogil:
        """Find the first staged position on each axis, and return their offset."""
        cdef const Axis* axis
        cdef idx offset = 0
        cdef int k
        for k in range(self.grid.ndim):
            axis = self.axes + k
            first[k] = _touching(axis, start[k] + axis.before, axis.padded).begin
            first[k] = min(first[k], axis.positions - axis.staged)
            offset += first[k] * axis.position_bytes[0]
        return offset

    cdef void _copy_inside(self, const Block* block, const idx* following) noexcept nogil:
        cdef Loop loops[MAX_LOOPS]
        cdef const char* inside = block.windows[0]
        cdef Hints hints = Hints(False, 0, 0)
        cdef const Axis* axis
        cdef int k
        for k in range(self.grid.ndim):
            axis = self.axes + k
            loops[k] = Loop(block.extent[k], axis.position_bytes[0], axis.sum_bytes)
            inside += (block.start[k] + axis.before) * axis.position_bytes[0]
            if self.traffic > far_bytes:
                hints.src_ahead += (following[k] - block.start[k]) * axis.position_bytes[0]
                hints.dst_ahead += (following[k] - block.start[k]) * self.stride[k] * self.in_place
        move_loops(block.sums, inside, size_of(self.kind), loops, self.grid.ndim, hints)

    cdef void _fold(self, const Call* call, Span span, char* scratch) noexcept nogil:
        cdef int ndim = self.grid.ndim, k
        cdef idx item = size_of(self.kind), wide = size_of(sum_kind(self.kind)), _number, offset
        cdef idx following[MAX_LOOPS]
        cdef Loop loops[MAX_LOOPS]
        cdef Hints none = Hints(False, 0, 0)
        cdef long long zero = 0
        cdef char* sums
        cdef char* spare
        cdef char* dst
        cdef Block block
        block.windows[0], block.windows[1] = call.windows, scratch + 2 * self.sum_bytes
        seek(&self.grid, block.start, span.begin)
        seek(&self.grid, following, span.begin)
        for _number in range(span.begin, span.end):
            advance(&self.grid, following)
            dst = call.target + dot(block.start, self.stride, ndim)
            for k in range(ndim):
                block.extent[k] = min(self.grid.extent[k], self.grid.count[k] - block.start[k])
                loops[k] = Loop(block.extent[k], 0, self.stride[k])
            if self.stage is not None:
                offset = self._place_stage(block.start, block.first_staged)
                self.stage.run(<char*>block.windows[1], call.windows + offset, &none)
            sums, spare = scratch, scratch + self.sum_bytes
            block.sums = dst if self.in_place else sums
            if self.copies:
                self._copy_inside(&block, following)
            elif self.in_place:
                move_loops(dst, <char*>&zero, item, loops, ndim, none)
            else:
                clear_bytes(sums, self.sum_bytes, False)
            self._add_regions(&block, ndim - 1, self.stage is not None, False, True)
            if not self.in_place:
                if self.phases > 1:
                    self.interleave.run(spare, sums, &none)
                    sums, spare = spare, sums
                if wide != item:
                    leaves.cast(
                        spare, self.kind, sums, sum_kind(self.kind), self.sum_bytes // wide, NEAREST
                    )
                    sums = spare
                for k in range(ndim):
                    loops[k].src = self.dense[k] * item
                move_loops(dst, sums, item, loops, ndim, none)
            advance(&self.grid, block.start)


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Fold>call.plan)._fold(call, share((<Fold>call.plan).blocks, part, parts), scratch)
