"""Cuts boxes out of a bordered array: one for a pad, one per origin for patches.

The box is cut into cache-sized blocks, and `read_box` writes each. Where the padded part of
the array is a small cell that repeats (7x7 planes, RGB to RGBA), a shuffle table does instead.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from fastops._kernels.border cimport Bordered, Box, plan_cell, plan_rows, read_box, repeat_fill
from fastops._kernels.grid cimport Grid, advance, blocks_in, dot, grow, seek
from fastops._kernels.mover cimport STREAMED_ROW, move_bytes
from fastops._kernels.shuffle cimport Shuffle
from fastops._kernels.table cimport MAX_LOOPS, Hints, Loop, far_bytes, stream_bytes
from fastops._kernels.vector cimport LINE, idx, prefetch
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 65536  # spreads the cost of walking the regions; the borders find it in L2
    STAGED_BYTES = 8192  # rows too short to stream go through scratch; small, so phases overlap
    TABLE_WORTHY = 32768  # bytes of result that repay building a table
    CELL_REPEATS = 16  # fewer do not repay a table

ctypedef struct Call:
    void* plan
    char* target
    const char* source
    const char* fills
    bint fill_per_side
    const idx* origins
    idx units
    bint stream
    bint far


@cython.final
cdef class Boxes:
    """An immutable plan for boxes of one shape from arrays of one shape and strides."""

    cdef Bordered array
    cdef Grid grid
    cdef idx origin[MAX_LOOPS]
    cdef idx stride[MAX_LOOPS]  # the target's
    cdef int column[MAX_LOOPS]  # of `origins` that moves the box along each axis; -1 for none
    cdef int columns
    cdef idx box_stride
    cdef idx box_bytes
    cdef idx blocks
    cdef idx stage_bytes  # if not 0, blocks are made in scratch and streamed from there
    cdef Shuffle rows
    cdef Shuffle cells
    cdef Loop repeat

    def __init__(self, axes, idx item, int mode, idx box_stride=0):
        """Each axis is (length, stride, origin, extent, target stride, column)."""
        cdef int n = 0, k
        cdef idx length, stride, origin, extent, to, size = item
        cdef bint whole, inner_whole = False, first_whole = False
        self.array.mode, self.array.item = mode, item
        self.box_stride, self.box_bytes = box_stride, item
        for _, place in sorted([(abs(axis[4]), -k) for k, axis in enumerate(axes)]):
            length, stride, origin, extent, to, column = axes[-place]
            self.box_bytes *= extent
            self.columns += column >= 0
            whole = column < 0 and origin == 0 and extent == length
            if whole and extent == 1:
                continue
            if (
                whole and inner_whole
                and stride == self.array.stride[n - 1] * self.grid.count[n - 1]
                and to == self.stride[n - 1] * self.grid.count[n - 1]
            ):
                self.array.length[n - 1] *= length
                self.grid.count[n - 1] *= length
                continue
            self.array.length[n], self.array.stride[n], self.array.place[n] = length, stride, -place
            self.origin[n], self.stride[n], self.column[n] = origin, to, column
            self.grid.count[n], self.grid.extent[n] = extent, 1
            inner_whole, first_whole = whole, first_whole if n else whole
            n += 1
        self.array.ndim = self.grid.ndim = n
        self.grid.grain = max(1, LINE // item)
        cdef bint staging = (
            2 * self.box_bytes > stream_bytes and not self.columns and n > 1
            and self.stride[min(1 + first_whole, n - 1)] < STREAMED_ROW
        )
        cdef idx budget = max(1, (STAGED_BYTES if staging else BLOCK_BYTES) // item)
        grow(&self.grid, self.stride, max(1, 2 * LINE // item), budget)
        grow(&self.grid, self.array.stride, max(1, LINE // item), budget)
        grow(&self.grid, self.stride, budget, budget)
        self.blocks = blocks_in(&self.grid)
        for k in range(n):
            staging &= self.grid.extent[k] == 1 or self.stride[k] == size
            size *= self.grid.extent[k]
        self.stage_bytes = size if staging else 0
        if not self.columns and self.box_bytes >= TABLE_WORTHY:
            self._plan_tables(inner_whole)

    cdef void _plan_tables(self, bint outer_whole):
        cdef int outer = self.grid.ndim - 1, uncut = 0
        cdef Box box
        box.origin, box.extent, box.stride = self.origin, self.grid.count, self.stride
        if outer_whole and self.grid.count[outer] >= CELL_REPEATS:
            self.repeat = Loop(self.grid.count[outer], self.array.stride[outer], self.stride[outer])
            self.cells = plan_cell(&self.array, &box, outer, self.repeat)
        if self.cells is None:
            while uncut < outer and self.grid.extent[uncut] == self.grid.count[uncut]:
                uncut += 1
            self.rows = plan_rows(&self.array, &box, uncut)

    def run(
        self, cnp.ndarray target, cnp.ndarray source, cnp.ndarray fills, cnp.ndarray origins=None
    ):
        """Write `target`. `fills` is one item, or two per axis; `origins` is dense intp."""
        cdef idx boxes = 1 if origins is None else cnp.PyArray_DIM(origins, 0)
        cdef idx traffic = 2 * boxes * self.box_bytes
        cdef Call call = Call(
            <void*>self, cnp.PyArray_BYTES(target), cnp.PyArray_BYTES(source),
            cnp.PyArray_BYTES(fills), cnp.PyArray_NDIM(fills) > 0,
            NULL, boxes * self.blocks, traffic > stream_bytes, traffic > far_bytes,
        )
        if origins is not None:
            call.origins = <const idx*>cnp.PyArray_DATA(origins)
        if self.cells is not None and not call.fill_per_side:
            call.units = self.repeat.count // self.cells.cells
            launch(_shuffle_cells, &call, Demand(traffic, 0, call.units, False))
        else:
            launch(_read_blocks, &call, Demand(traffic, self.stage_bytes, call.units, False))

    cdef void _shuffle(self, const Call* call, Span span) noexcept nogil:
        cdef idx first = span.begin * self.cells.cells
        cdef Loop repeat = self.repeat
        cdef char* dst = call.target + first * repeat.dst
        cdef Loop loops[2]
        cdef char fill[LINE]
        cdef Hints hints = Hints(False, 0, 0)
        hints.stream = (
            call.stream and self.cells.lined and <idx>dst % LINE == 0
            and repeat.dst * repeat.count == self.box_bytes
        )
        if call.far:
            hints.src_ahead = 8 * self.cells.cells * repeat.src
            hints.dst_ahead = 0 if hints.stream else 8 * self.cells.cells * repeat.dst
        repeat_fill(fill, call.fills, self.array.item)
        repeat.count = (
            (repeat.count if span.end == call.units else span.end * self.cells.cells) - first
        )
        loops[0], loops[1] = repeat, Loop(1, 0, 0)
        self.cells.run(dst, call.source + first * repeat.src, loops, fill, &hints)

    cdef void _read(self, const Call* call, Span span, char* scratch) noexcept nogil:
        cdef int ndim = self.grid.ndim, axis
        cdef idx number = span.begin // self.blocks, block = span.begin % self.blocks, _unit
        cdef idx start[MAX_LOOPS]
        cdef const char* upcoming
        cdef idx at, to
        cdef Hints hints = Hints(call.stream, 0, 0)
        cdef Box box
        box.fills, box.fill_per_side = call.fills, call.fill_per_side
        memcpy(box.stride, self.stride, ndim * sizeof(idx))
        seek(&self.grid, start, block)
        for _unit in range(span.begin, span.end):
            for axis in range(ndim):
                box.origin[axis] = self.origin[axis] + start[axis]
                box.extent[axis] = min(self.grid.extent[axis], self.grid.count[axis] - start[axis])
                if self.column[axis] >= 0:
                    box.origin[axis] += call.origins[number * self.columns + self.column[axis]]
            at, to = dot(start, self.array.stride, ndim), dot(start, self.stride, ndim)
            advance(&self.grid, start)
            if call.far:
                hints.src_ahead = dot(start, self.array.stride, ndim) - at
                hints.dst_ahead = dot(start, self.stride, ndim) - to
            if self.stage_bytes:
                at = self.array.item
                for axis in range(ndim):
                    at *= box.extent[axis]
                prefetch(call.target + to + at - 1)
                read_box(scratch, call.source, &self.array, &box, Hints(False, 0, 0))
                upcoming = call.source + dot(start, self.array.stride, ndim)
                move_bytes(call.target + to, scratch, at, True, upcoming)
            else:
                read_box(
                    call.target + number * self.box_stride + to, call.source, &self.array, &box,
                    hints,
                )
            block += 1
            if block == self.blocks:
                number, block = number + 1, 0


cdef void _shuffle_cells(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Boxes>call.plan)._shuffle(call, share(call.units, part, parts))


cdef void _read_blocks(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Boxes>call.plan)._read(call, share(call.units, part, parts), scratch)
