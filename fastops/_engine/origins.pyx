"""Lays out the origins of tiles, and counts how many patches overlap.

Patches are counted in the cells of a coarse grid over the canvas, in each cell that they touch.
"""

cimport cython
cimport numpy as cnp

from fastops._engine.blocks cimport INDICES, SHIFT, Call
from fastops._engine.loops cimport Walk, start_walk, step_walk
from fastops._engine.stages cimport Check
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS
from fastops._simd.vector cimport read_index, u16

cnp.import_array()

COUNTS = SHIFT  # A blend shifts nothing, so the counts take that operand's place.

cdef enum:
    RUN_ROWS = 512  # of origins, which stay in L1 while their columns are written

# The tiles along one axis, and the one that is being laid out.
ctypedef struct Line:
    idx count
    idx stride
    idx last
    idx tile

# One axis of the grid.
ctypedef struct Cells:
    idx length  # of the canvas
    idx extent  # of a patch
    idx shift  # a cell is 2**shift long
    idx phase  # how far into the first cell the canvas begins
    idx stride  # of the counts, in items


@cython.final
cdef class OverlapCheck(Check):
    """Counts a batch in the uint16 COUNTS. If a cell would overflow, it fails and counts none."""

    cdef bytearray storage
    cdef Cells* axes
    cdef int columns
    cdef int limit

    def __init__(self, axes, int limit):
        """`axes` has the fields of `Cells` for each column of the origins."""
        cdef int column
        self.columns, self.limit = len(axes), limit
        self.storage = bytearray(len(axes) * sizeof(Cells))
        self.axes = <Cells*><char*>self.storage
        for column, (length, extent, shift, phase, stride) in enumerate(axes):
            self.axes[column] = Cells(length, extent, shift, phase, stride)

    cdef inline bint _count_patch(self, u16* counts, const char* origin, int step) noexcept:
        """Add `step` to the cells that a patch touches; tell whether all are within the limit."""
        cdef idx table[2 * MAX_LOOPS]
        cdef idx first, end
        cdef const Cells* axis
        cdef bint fits = True
        cdef int column
        cdef Walk cell
        for column in range(self.columns):
            axis = self.axes + column
            first = min(read_index(origin + column * sizeof(idx), sizeof(idx)), axis.length)
            first, end = max(first, 0), min(first + axis.extent, axis.length)
            if first >= end:
                return True
            first, end = (first + axis.phase) >> axis.shift, (end - 1 + axis.phase) >> axis.shift
            table[2 * column], table[2 * column + 1] = end - first + 1, axis.stride
            counts += first * axis.stride
        start_walk(&cell, table, self.columns, 1)
        while True:
            counts[cell.offset[0]] += step
            fits &= counts[cell.offset[0]] <= self.limit
            if not step_walk(&cell, 1):
                return fits

    cdef idx _count(self, char* counts, const char* origins, idx patches) noexcept:
        cdef idx row = self.columns * sizeof(idx), patch, counted
        for patch in range(patches):
            if not self._count_patch(<u16*>counts, origins + patch * row, 1):
                for counted in range(patch + 1):
                    self._count_patch(<u16*>counts, origins + counted * row, -1)
                return patch
        return patches

    cdef bint passes(self, Call* call) except -1:
        cdef idx patches = call.index_count // self.columns
        return self._count(call.data[SHIFT], call.data[INDICES], patches) == patches

    def room(self, cnp.ndarray counts, cnp.ndarray origins):
        """Return how many patches of a batch that has failed would have passed."""
        return self._count(cnp.PyArray_BYTES(counts), cnp.PyArray_BYTES(origins), len(origins))


def lay_out(cnp.ndarray origins, tuple counts, tuple strides, tuple lasts, idx first):
    """Fill dense `origins` with the rows of a row-major grid, from row `first` on.

    `lasts` has the last origin on each axis.
    """
    cdef idx* values = <idx*>cnp.PyArray_DATA(origins)
    cdef idx columns = len(counts), rows = cnp.PyArray_DIM(origins, 0), inner = columns - 1
    cdef idx count = counts[inner], stride = strides[inner], last = lasts[inner]
    cdef idx column, row, run, tile, origin
    cdef bytearray storage = bytearray(columns * sizeof(Line))
    cdef Line* lines = <Line*><char*>storage
    for column in range(inner, -1, -1):
        lines[column] = Line(counts[column], strides[column], lasts[column], 0)
        first, lines[column].tile = first // lines[column].count, first % lines[column].count
    while rows:  # One run along the last axis at a time.
        tile = lines[inner].tile
        run = min(count - tile, rows, <idx>RUN_ROWS)
        for column in range(inner):
            origin = min(lines[column].tile * lines[column].stride, lines[column].last)
            for row in range(run):
                values[row * columns + column] = origin
        for row in range(run):
            values[row * columns + inner] = min((tile + row) * stride, last)
        values, rows, column = values + run * columns, rows - run, inner
        lines[inner].tile += run
        while column and lines[column].tile == lines[column].count:
            lines[column].tile, column = 0, column - 1
            lines[column].tile += 1
