"""Reads the same few items of every row of the SOURCE, with a shuffle table.

The grid has one loop, over the rows, and its item is all that is picked from one of them.
"""

cimport cython

from fastops._engine.blocks cimport SOURCE, TARGET, Block, Grid, View, array_view, cut, widen
from fastops._engine.shuffle cimport Shuffle, plan_shuffle
from fastops._engine.stages cimport COMPUTE_BYTES, Fitting, Reader
from fastops._runtime.sizes cimport LINE, idx
from fastops._simd.table cimport Hints, Loop

cdef enum:
    MOST_BYTES = 64  # so that a shuffle table can end with a whole vector

MOST_PICKED_BYTES = MOST_BYTES
cdef double ITEM_COST = 1.5  # cycles that a gather takes for each
cdef char NO_FILL[LINE]


@cython.final
cdef class PickReader(Reader):
    cdef Shuffle shuffle
    cdef idx stride

    cdef int fit(self, Grid* grid, Fitting* fitting) except -1:
        grid.grain = self.shuffle.cells
        widen(grid, 0, max(4 * COMPUTE_BYTES // grid.item[TARGET], 4 * grid.grain), NULL, NULL)
        cut(grid, True)
        fitting.traffic = fitting.effort = grid.count[0] * (grid.item[TARGET] + self.stride)
        fitting.nbytes = len(self.shuffle.storage)
        return 0

    cdef void read(self, Block* block, View result, bint stream) noexcept nogil:
        cdef Hints hints = Hints(False, 0, 0)
        cdef Loop loops[2]
        loops[0] = Loop(block.extent[0], self.stride, block.grid.item[TARGET])
        loops[1] = Loop(1, 0, 0)
        self.shuffle.run(
            result.data, array_view(block, SOURCE, block.call.data[SOURCE]).data, loops, 2, NO_FILL,
            &hints,
        )


def pick_reader(tuple places, idx item, idx rows, idx stride):
    """Return a reader of these items of each row into a contiguous target; None if it is slow."""
    cdef idx cell[MOST_BYTES]
    cdef idx count = len(places), k
    assert count * item <= MOST_BYTES and rows > 1
    for k in range(count):
        cell[k] = places[k] * item
    cdef PickReader reader = PickReader.__new__(PickReader)
    reader.stride, reader.keeps_order = stride, True
    reader.shuffle = plan_shuffle(
        cell, count, item, Loop(rows, stride, count * item), ITEM_COST / item
    )
    return None if reader.shuffle is None else reader
