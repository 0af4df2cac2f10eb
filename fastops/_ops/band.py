"""Stitches into an `out` through a canvas that is only a band along the first windowed axis.

Patches come in the order of that axis, so all rows before the latest origin are finished. They
are written out, and the rest of the band moves up. The patches of a batch go in by groups, each
as many as the band has room for. The counts of overlaps move up with the band, so it widens to
float64 at the same patch as a whole canvas would, and the bits are the same.

If nobody sees the result before it is whole, and it has the type of the means, the band is a view
of it. Only the totals and the counts then move.
"""

from __future__ import annotations

import math
import os
from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING

import numpy as np

from fastops._ops.outlet import Outlet, note, without
from fastops._ops.stored import band_rows
from fastops._plan.arrays import along, overlaps
from fastops._plan.canvas import Canvas, Layers, cells_of, tile_of
from fastops._plan.copies import copy, zeros

if TYPE_CHECKING:
    from fastops._plan.canvas import Tile
    from fastops._plan.typing import Array, DType, Shape
    from fastops._plan.weights import TileWeights


def _move_up(array: Array, axis: int, rows: int, used: int) -> None:
    """Drop the first `rows` of the `used` ones, and leave zeros after the rest."""
    kept = max(used - rows, 0)
    if kept and rows:
        step = max(rows, kept // 8)  # A longer step overlaps itself, and needs a temporary.
        for begin in range(0, kept, step):
            end = min(begin + step, kept)
            copy(array[along(axis, begin + rows, end + rows)], out=array[along(axis, begin, end)])
    freed = array[along(axis, kept, used)]
    zeros(freed.shape, freed.dtype, freed)


def _deepened(array: Array, axis: int, depth: int) -> Array:
    deeper = zeros((*array.shape[:axis], depth, *array.shape[axis + 1 :]), array.dtype)
    copy(array, out=deeper[along(axis, 0, array.shape[axis])])
    return deeper


class Band:
    """Its canvas holds the rows from `begin` on, of which those before `end` have been touched."""

    def __init__(
        self, outlet: Outlet, shape: Shape, means_dtype: DType, is_private: bool = False
    ) -> None:
        """If the outlet's target `is_private`, it is a new array that may hold unfinished rows."""
        self.may_view = is_private and outlet.classes is None
        self.outlet, self.shape, self.process = outlet, shape, os.getpid()
        self.axis = int(outlet.classes == 0)  # Any serves, until a batch names the windowed ones.
        self.canvas = Canvas(Layers(np.empty((0,) * len(shape), means_dtype)))
        self.begin = self.end = 0
        self.latest: int | None = None  # origin
        self.is_closed = self.is_torn = False

    def check_process(self) -> None:
        if self.process != os.getpid():
            raise RuntimeError("this Stitcher writes to out, so a forked process cannot use it")

    def _check_whole(self) -> None:
        if self.is_torn:
            raise RuntimeError(
                "this Stitcher cannot go on, since a batch failed part of the way; "
                f"the {self.begin} rows that it has written to out are final"
            )

    def check_open(self) -> None:
        self._check_whole()
        if self.is_closed:
            raise ValueError("result() has finished out, so nothing more can be added")

    def add(self, patches: Array, origins: Array, tile: Tile, weights: TileWeights) -> None:
        """Take a batch that is not empty, and write the rows that it finishes."""
        rows, axis = tile.tiling.place(origins, len(patches)), tile.tiling.windowed[0]
        firsts = rows[:, 0]
        before = np.concatenate([firsts[:1] if self.latest is None else [self.latest], firsts[:-1]])
        if (firsts < before).any():
            bad = (firsts < before).argmax()
            raise ValueError(
                f"origins[{bad}] is {rows[bad].tolist()}, but with out, origins must not decrease "
                f"along axis {axis}, where they have reached {before[bad]}"
            )
        self.take(patches, rows, tile, weights)

    def take(self, patches: Array, rows: Array, tile: Tile, weights: TileWeights) -> None:
        """Add a batch whose origins are known to be in order, one row a patch."""
        target = self.outlet.target
        if not self.may_view and isinstance(target, np.ndarray) and overlaps(patches, target):
            patches = copy(patches)
        firsts, axis = rows[:, 0].tolist(), tile.tiling.windowed[0]
        self.is_torn, self.axis, self.latest = True, axis, firsts[-1]
        extent, length = tile.tiling.size[0], self.shape[axis]
        grain, depth = self._make_room(extent)
        at, stop = bisect_left(firsts, 1 - extent), bisect_left(firsts, length)  # Others miss.
        while at < stop:
            if not self.may_view or firsts[at] + extent > self.begin + depth:
                self._finish_before(rows[at], grain)
            end = bisect_right(firsts, self.begin + depth - extent)
            end = stop if self.begin + depth >= length else min(end, stop)
            self.end = max(self.end, min(firsts[end - 1] + extent, length))
            self._add_group(patches[at:end], rows[at:end], tile, weights)
            at = end
        if not self.may_view:
            self._finish_before(rows[-1], grain)
        self.is_torn = False

    def _is_view(self) -> bool:
        """Means that are widened to float64 leave the result."""
        return self.may_view and self.canvas.layers.means.dtype == self.outlet.dtype

    def _make_room(self, extent: int) -> tuple[int, int]:
        """Return the rows that are best written together, and the depth of the band."""
        means, totals, counts, shifts = self.canvas.layers
        axis, shape = self.axis, self.shape
        if self.may_view and totals is not None:  # Its tiles have one size.
            return 1, len(totals)
        row_bytes = math.prod(without(shape, axis)) * means.itemsize
        grain, spare = band_rows(self.outlet.target, self.outlet.own_axis(axis), row_bytes, 1)
        depth = min(extent + grain - 1 + spare, shape[axis])
        if totals is None:
            view = self.outlet.target[along(axis, 0, depth)] if self._is_view() else None
            self.canvas.layers = Layers(
                zeros((*shape[:axis], depth, *shape[axis + 1 :]), means.dtype, view)
            )
        elif depth > len(totals):
            totals = _deepened(totals, 0, depth)
            if counts is not None:
                counts = _deepened(counts, 0, cells_of(totals.shape, shifts)[0])
            self.canvas.layers = Layers(_deepened(means, axis, depth), totals, counts, shifts)
        return grain, self.canvas.layers.means.shape[axis]

    def _add_group(self, patches: Array, rows: Array, tile: Tile, weights: TileWeights) -> None:
        layers, tiling = self.canvas.layers, tile.tiling
        tile = tile_of(
            layers.means.shape, tiling.windowed, rows.shape[1], tiling.patch_shape, patches.dtype
        )
        phase = self.begin % (1 << (layers.shifts or tile.shifts)[0])
        if self.begin:
            rows = rows.copy()
            rows[:, 0] -= self.begin
        self.canvas.add(patches, rows, tile, weights, phase)

    def _finish_before(self, origin: Array, grain: int) -> None:
        means, totals, counts, shifts = self.canvas.layers
        axis, begin, is_view = self.axis, self.begin, self._is_view()
        depth = means.shape[axis]
        row = min(int(origin[0]), self.shape[axis] - depth * is_view) // grain * grain
        if row <= begin:
            return
        used = max(self.end - begin, 0)
        if is_view:
            fresh = self.outlet.target[along(axis, begin + depth, row + depth)]
            zeros(fresh.shape, fresh.dtype, fresh)
            means = self.outlet.target[along(axis, row, row + depth)]
            self.canvas.layers = Layers(means, totals, counts, shifts)
        else:
            try:
                self._write_before(row)
            except Exception as error:
                note(error, f"which the tile at {origin.tolist()} had finished")
                raise
        if totals is not None:
            if not is_view:
                _move_up(means, axis, row - begin, used)
            _move_up(totals, 0, row - begin, used)
        if counts is not None and (cells := (row >> shifts[0]) - (begin >> shifts[0])):
            _move_up(counts, 0, cells, len(counts))
        self.begin = row

    def _write_before(self, row: int) -> None:
        """Write the band up to `row`, and zeros for any rows beyond the band."""
        means, axis = self.canvas.layers.means, self.axis
        depth = means.shape[axis]
        self.outlet.write(means[along(axis, 0, row - self.begin)], axis, self.begin)
        for begin in range(self.begin + depth, row, depth):
            part = means[along(axis, 0, row - begin)]
            self.outlet.write(np.broadcast_to(np.zeros((), part.dtype), part.shape), axis, begin)

    def close(self) -> None:
        """Write the rest. If that fails, it may be tried again."""
        self._check_whole()
        self.is_closed = True
        if self.begin < self.shape[self.axis] and not self._is_view():  # Tiles cover a view.
            if self.canvas.layers.totals is None:
                self._make_room(1)
            self._write_before(self.shape[self.axis])
            self.begin = self.shape[self.axis]
        self.canvas.layers = Layers(np.empty(0, self.canvas.layers.means.dtype))
