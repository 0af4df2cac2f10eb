"""Fits a fold: sizes its blocks, and lays out their scratch. `fold` does the adding.

Four things keep the adds' rows long:
by position  with a long kernel, add a window's row at a time, last window first, which is
             the same order for every element
staging      with a short kernel innermost, first transpose the block's windows in scratch
sliding      if a plane's windows are too many for that, stage a few positions of its outermost
             axis at a time, last first, so that none is staged twice
phases       with a stride, keep every stride-th element together, and interleave at the end

The grid has the result's axes as its loops, unmerged: its first extra track moves along all.
"""

import math

from fastops._engine.blocks cimport TARGET, Fits, cut, product, strides_of, widen
from fastops._engine.border cimport CONSTANT
from fastops._engine.mover cimport plan_mover
from fastops._engine.stages cimport Fitting
from fastops._runtime.sizes cimport LINE, round_up
from fastops._simd.table cimport MAX_LOOPS, MOST_SHIFTS, Loop
from fastops._simd.vector cimport F16, F32, F64, size_of, sum_type

cdef enum:
    BLOCK_BYTES = 32768  # the sums stay in L1 while the windows stream past
    STAGE_BYTES = 262144  # half of a small L2
    SLIDE_BYTES = 131072  # of windows that are staged at a time
    SLIDING_BYTES = 262144  # of the sums of a block that slides
    FARTHEST = 1 << 30  # coordinate whose products with strides cannot overflow in `rowwise`
    LONG_ROW = 48  # bytes from which adding rows in place beats a transposition
    WORTH_STAGING = 4096  # bytes of traffic


cdef bint _stage_fits(const Grid* grid, void* reader) noexcept nogil:
    return (<Folding>reader).measure_stage(grid) <= STAGE_BYTES


cdef class Folding(Reader):
    def __init__(self, axes, int mode, int term_type, idx window_item, Converter converter):
        """`axes` are `FoldAxis`es, in the order of the result's."""
        cdef Axis* axis
        cdef int loop = 0
        cdef idx read = window_item, written = window_item, reach
        self.storage = bytearray(len(axes) * sizeof(Axis))
        self.axes = <Axis*><char*>self.storage
        self.mode, self.term_type, self.converter = mode, term_type, converter
        self.window_item, self.sum_item = window_item, size_of(sum_type(term_type))
        self.inner = self.outer = -1
        self.keeps_order, self.window_span = True, Span(0, window_item)
        self.copies = term_type == sum_type(term_type) and converter is None
        for values in reversed(axes):
            axis = self.axes + self.ndim
            (
                axis.length, axis.before, axis.padded, axis.positions, axis.kernel, axis.stride,
                axis.dilation, (axis.windows[0].position, axis.windows[0].kernel),
                (axis.scale.position, axis.scale.kernel),
            ) = values
            for reach in (
                (axis.positions - 1) * axis.windows[0].position,
                (axis.kernel - 1) * axis.windows[0].kernel,
            ):
                self.window_span.begin += min(reach, 0)
                self.window_span.end += max(reach, 0)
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
        taps = math.prod([values.kernel for values in axes])
        self.may_sum_rows = (
            mode == CONSTANT and converter is None and term_type in (F16, F32, F64)
            and self.outer >= 0 and self.axes[0].kernel <= MOST_SHIFTS
            and taps <= MOST_OUTER_TAPS * self.axes[0].kernel
            and max([max(each.padded, each.stride, each.dilation) for each in axes]) < FARTHEST
        )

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
        cdef idx most
        cdef int k
        for k in range(self.ndim):
            axis = self.axes + k
            axis.extent = grid.extent[axis.loop] if axis.loop >= 0 else 1
            axis.staged = axis.extent + (axis.kernel - 1) * axis.dilation
            if self.mode != CONSTANT and axis.extent == axis.length:
                axis.staged = axis.padded
            axis.staged = min(axis.positions, ceil_div(axis.staged, axis.stride))
            if self.slides and k == self.outer:
                most = max(1, <idx>(SLIDE_BYTES / size) // axis.kernel)
                axis.staged = ceil_div(axis.staged, max(1, ceil_div(axis.staged, most)))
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

    cdef bint _try_sliding(self, Grid* grid) noexcept:
        """Take whole rows, and as many as keep the sums in L2 and leave blocks for all threads."""
        cdef idx budget = min(SLIDING_BYTES // self.sum_item, product(grid.count, grid.ndim) // 16)
        cdef const Axis* outer = self.axes + self.outer
        cdef int k
        if not self.may_sum_rows or self.outer < 1 or outer.loop < 0:
            return False
        for k in range(grid.ndim):
            grid.extent[k] = grid.count[k] if k <= outer.loop else 1
        self.slides = self.measure_stage(grid) > STAGE_BYTES
        grid.extent[outer.loop] = min(outer.length, 8 * (outer.kernel - 1) * outer.dilation + 1)
        if self.slides and self.measure_stage(grid) <= 2 * STAGE_BYTES and (
            product(grid.extent, grid.ndim) * self.sum_item <= 2 * SLIDING_BYTES
        ):
            widen(grid, outer.loop, budget, NULL, NULL)
            cut(grid, False)
            self.measure_stage(grid)
            return True
        self.slides = False
        return False

    cdef int _plan_phases(self) except -1:
        """Give each phase a plane of its own, so that interleaving them has long rows."""
        cdef idx size = self.sum_item, interleaved = self.sum_item, steps
        cdef Loop loops[MAX_LOOPS]
        cdef Axis* axis
        cdef int k
        self.phases = 1
        for k in range(self.ndim):
            axis = self.axes + k
            axis.scratch_stride, axis.interleaved_stride, steps = size, interleaved, axis.extent
            if (
                k == self.inner and size < LONG_ROW and not axis.by_position
                and 1 < axis.stride <= axis.extent // 4
            ):
                self.phases, steps = axis.stride, ceil_div(axis.extent, axis.stride)
                loops[self.ndim] = Loop(self.phases, 0, interleaved)
                interleaved *= self.phases
            loops[k] = Loop(steps, size, interleaved)
            size, interleaved = size * steps, interleaved * steps
        if self.phases > 1:
            self.phase_bytes = loops[self.ndim].src = round_up(size, LINE) | LINE
            self.sum_bytes = self.phases * self.phase_bytes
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
        staging = staging and (
            (not fitting.budget and self._try_sliding(grid))
            or self._size_blocks(grid, budget, True)
        )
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
