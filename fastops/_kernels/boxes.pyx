"""Cuts boxes out of a bordered array: one for a pad, one per origin for patches.

The box is cut into cache-sized blocks, and `read_box` writes each. Where the padded part of
the array is a small cell that repeats (7x7 planes, RGB to RGBA), a shuffle table does instead.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from fastops._kernels.border cimport Bordered, Box, Run, border_run, read_box
from fastops._kernels.grid cimport Grid, advance, block_items, blocks_in, dot, grow, seek
from fastops._kernels.shuffle cimport FILLED, TABLE_BYTES, Shuffle, plan_shuffle
from fastops._kernels.table cimport MAX_LOOPS, Hints, Loop, far_bytes, knob, stream_bytes
from fastops._kernels.vector cimport LINE, idx, magnitude
from fastops._runtime.team cimport Demand, Span, launch, share

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 16384  # the borders' passes find the block's lines still in L1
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
    cdef Shuffle cells
    cdef Loop repeat

    def __init__(self, axes, idx item, int mode, idx box_stride=0):
        """Each axis is (length, stride, origin, extent, target stride, column)."""
        cdef int n = 0, k
        cdef idx length, stride, origin, extent, to
        cdef bint whole, inner_whole = False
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
            inner_whole = whole
            n += 1
        self.array.ndim = self.grid.ndim = n
        cdef idx budget = max(1, (knob[0] or BLOCK_BYTES) // item)
        grow(&self.grid, self.stride, max(1, 2 * LINE // item), budget)
        grow(&self.grid, self.array.stride, max(1, LINE // item), budget)
        grow(&self.grid, self.stride, budget, budget)
        self.blocks = blocks_in(&self.grid)
        if inner_whole and not self.columns and self.grid.count[n - 1] >= CELL_REPEATS:
            self._plan_cells()

    cdef void _plan_cells(self):
        cdef int outer = self.grid.ndim - 1, axis
        cdef idx item = self.array.item, items = 1, at, k
        cdef idx cell[TABLE_BYTES]
        cdef Run run
        if item > 16 or item & (item - 1) or self.box_bytes < 4 * TABLE_BYTES:
            return
        cell[0] = 0
        for axis in range(outer):
            if self.stride[axis] != items * item or items * item * self.grid.count[axis] > TABLE_BYTES:
                return
            for at in range(self.grid.count[axis] - 1, -1, -1):
                run = border_run(self.origin[axis] + at, 1, self.array.length[axis], self.array.mode)
                for k in range(items):
                    if cell[k] == FILLED or not 0 <= run.index < self.array.length[axis]:
                        cell[at * items + k] = FILLED
                    else:
                        cell[at * items + k] = cell[k] + run.index * self.array.stride[axis]
            items *= self.grid.count[axis]
        self.repeat = Loop(self.grid.count[outer], self.array.stride[outer], self.stride[outer])
        self.cells = plan_shuffle(cell, items, item, self.repeat, 0.25)

    def run(self, cnp.ndarray target, cnp.ndarray source, cnp.ndarray fills, cnp.ndarray origins=None):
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
            launch(_read_blocks, &call, Demand(traffic, 0, call.units, False))

    cdef void _shuffle(self, const Call* call, Span span) noexcept nogil:
        cdef idx first = span.begin * self.cells.cells, at
        cdef Loop repeat = self.repeat
        cdef char* dst = call.target + first * repeat.dst
        cdef char fill[LINE]
        cdef Hints hints = Hints(False, 0, 0)
        hints.stream = (
            call.stream and self.cells.lined and <idx>dst % LINE == 0
            and repeat.dst * repeat.count == self.box_bytes
        )
        if call.far and not knob[4]:
            hints.src_ahead = 8 * self.cells.cells * repeat.src
            hints.dst_ahead = 0 if hints.stream else 8 * self.cells.cells * repeat.dst
        for at in range(LINE // self.array.item):
            memcpy(fill + at * self.array.item, call.fills, self.array.item)
        repeat.count = (repeat.count if span.end == call.units else span.end * self.cells.cells) - first
        self.cells.run(dst, call.source + first * repeat.src, repeat, fill, &hints)

    cdef void _read(self, const Call* call, Span span) noexcept nogil:
        cdef int ndim = self.grid.ndim, axis
        cdef idx number = span.begin // self.blocks, block = span.begin % self.blocks, _unit
        cdef idx start[MAX_LOOPS]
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
                hints.src_ahead = 0 if knob[4] else dot(start, self.array.stride, ndim) - at
                hints.dst_ahead = 0 if knob[6] else dot(start, self.stride, ndim) - to
            read_box(call.target + number * self.box_stride + to, call.source, &self.array, &box, hints)
            block += 1
            if block == self.blocks:
                number, block = number + 1, 0


cdef void _shuffle_cells(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Boxes>call.plan)._shuffle(call, share(call.units, part, parts))


cdef void _read_blocks(void* context, idx part, idx parts, char* scratch) noexcept nogil:
    cdef const Call* call = <const Call*>context
    (<Boxes>call.plan)._read(call, share(call.units, part, parts))
