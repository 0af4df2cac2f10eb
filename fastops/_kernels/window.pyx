"""Cuts sliding windows from a bordered array.

For each block of the result, `read_box` puts the band of the source that it covers, borders
included, in scratch. From there the windows are a plain strided copy, the same for every
block: one that would overhang the result is pulled back to end with it.
"""

cimport cython
cimport numpy as cnp

from fastops._kernels.border cimport Bordered, Box, plan_rows, read_box
from fastops._kernels.grid cimport Grid, advance, block_items, blocks_in, seek
from fastops._kernels.mover cimport Mover, effort_of, plan_mover
from fastops._kernels.shuffle cimport Shuffle
from fastops._kernels.table cimport MAX_LOOPS, Hints, Loop, stream_bytes
from fastops._kernels.vector cimport ceil_div, idx
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    BAND_BYTES = 32768
    BLOCK_BYTES = 131072  # of target; it is written once, so it need not stay in cache
    RUN_BYTES = 256  # of target that a block takes before anything else
    AHEAD = 1024  # bytes of target to prefetch, where a large result cannot be streamed
    SPARSE = 4  # a band this many times its block is mostly gaps

ctypedef struct Call:
    void* plan
    char* target
    const char* source
    const char* fill


@cython.final
cdef class Windows:
    """An immutable plan for the windows of arrays of one shape and strides."""

    cdef Bordered array
    cdef Box band
    cdef Grid grid
    cdef int axis[MAX_LOOPS]  # of the source along which each loop moves
    cdef idx step[MAX_LOOPS]  # and how far
    cdef idx stride[MAX_LOOPS]  # the target's
    cdef Mover mover
    cdef Shuffle rows
    cdef idx band_bytes
    cdef idx total_bytes
    cdef idx blocks

    def __init__(self, axes, loops, idx item, int mode):
        """An axis is (length, stride, padding before).

        A loop is (target stride, count, axis, step along it, whether it runs over the kernel).
        """
        cdef list order = [-k for _, k in sorted([(abs(a[1]), -k) for k, a in enumerate(axes)])]
        cdef Loop block[MAX_LOOPS]
        cdef int k
        self.array.ndim, self.array.mode, self.array.item = len(axes), mode, item
        for k, place in enumerate(order):
            self.array.length[k], self.array.stride[k], before = axes[place]
            self.band.origin[k] = -before
        loops = (
            [loop for _, loop in sorted([(abs(loop[0]), loop) for loop in loops if loop[1] > 1])]
        )
        self.grid.ndim, self.total_bytes = len(loops), item
        for k, loop in enumerate(loops):
            self.stride[k], self.grid.count[k], place, self.step[k], _ = loop
            self.axis[k], self.grid.extent[k] = order.index(place), 1
            self.total_bytes *= self.grid.count[k]

        # Whole kernels let a band serve the most; small results still need many blocks.
        cdef idx budget = max(32768, min(<idx>BLOCK_BYTES, self.total_bytes // 256))
        for k in range(self.grid.ndim):
            if not self._extend(k, RUN_BYTES):
                break
        for k in range(self.grid.ndim):
            if loops[k][4]:
                self._extend(k, budget)
        for k in range(self.grid.ndim):
            if not self._extend(k, budget) and not loops[k][4]:
                break
        self.band_bytes = <idx>self._measure_band()
        self.blocks = blocks_in(&self.grid)
        for k in range(self.grid.ndim):
            block[k] = Loop(
                self.grid.extent[k], self.step[k] * self.band.stride[self.axis[k]], self.stride[k]
            )
        self.mover = plan_mover(block, self.grid.ndim, item, self.total_bytes)
        cut = [
            self.axis[k] for k in range(self.grid.ndim) if self.grid.extent[k] < self.grid.count[k]
        ]
        if cut:
            self.rows = plan_rows(&self.array, &self.band, min(cut))

    def __repr__(self):
        return f"<{self.blocks} blocks from bands of {self.band_bytes} bytes: {self.mover}>"

    cdef double _measure_band(self) noexcept:
        cdef double size = self.array.item
        cdef int k
        for k in range(self.array.ndim):
            self.band.extent[k] = 1
        for k in range(self.grid.ndim):
            self.band.extent[self.axis[k]] += (self.grid.extent[k] - 1) * self.step[k]
        for k in range(self.array.ndim):
            self.band.stride[k] = <idx>min(size, 1e18)
            size *= self.band.extent[k]
        return size

    cdef bint _extend(self, int loop, idx budget) noexcept:
        """Take as much of a loop as the budgets allow, in equal cuts; tell if that is all."""
        cdef idx count = self.grid.count[loop], low = self.grid.extent[loop], block
        cdef idx high = min(count, budget // (block_items(&self.grid) // low * self.array.item))
        cdef idx least = low
        while low < high:
            self.grid.extent[loop] = (low + high + 1) // 2
            block = block_items(&self.grid) * self.array.item
            if self._measure_band() <= min(<idx>BAND_BYTES, max(SPARSE * block, 4096)):
                low = self.grid.extent[loop]
            else:
                high = self.grid.extent[loop] - 1
        if least < low < count:
            low = ceil_div(count, ceil_div(count, low))
            low = min(count, low + -low % (16 if low >= 64 else 2 if low >= 4 else 1))
        self.grid.extent[loop] = low
        return low == count

    def run(self, cnp.ndarray target, tuple sources):
        cdef cnp.ndarray source = sources[0], fill = sources[1]
        cdef Call call = Call(
            <void*>self, cnp.PyArray_BYTES(target), cnp.PyArray_BYTES(source),
            cnp.PyArray_BYTES(fill),
        )
        cdef idx effort = effort_of(self.mover, self.total_bytes)
        launch(_work, &call, Demand(effort, self.band_bytes, self.blocks, False))

    cdef void _cut(self, const Call* call, Span span, char* scratch) noexcept nogil:
        cdef Box band = self.band
        cdef idx start[MAX_LOOPS]
        cdef idx _block, at
        cdef char* dst
        cdef int k
        cdef Hints hints = Hints(self.total_bytes > stream_bytes, 0, 0)
        hints.dst_ahead = AHEAD if hints.stream else 0
        band.fills = call.fill
        seek(&self.grid, start, span.begin)
        for _block in range(span.begin, span.end):
            dst = call.target
            for k in range(self.array.ndim):
                band.origin[k] = self.band.origin[k]
            for k in range(self.grid.ndim):
                at = min(start[k], self.grid.count[k] - self.grid.extent[k])
                band.origin[self.axis[k]] += at * self.step[k]
                dst += at * self.stride[k]
            read_box(scratch, call.source, &self.array, &band, Hints(False, 0, 0))
            self.mover.run(dst, scratch, &hints)
            advance(&self.grid, start)


cdef void _work(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Windows>call.plan)._cut(call, share((<Windows>call.plan).blocks, part, parts), scratch)
