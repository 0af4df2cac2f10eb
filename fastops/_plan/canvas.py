"""The running weighted means of a stitcher, and the total weights behind them.

Both are float32 for as long as that is enough, and float64 from then on. float32 stops being
enough when the patches or their weights need more, or when very many patches overlap: each then
moves the mean by so little that rounding swallows the step, and the totals stop growing too.
To notice that, the patches that touch each cell of a coarse grid are counted. The change comes
at the very patch that overfills a cell, so the bits do not depend on how patches are batched.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastops._plan import dtypes
from fastops._plan.arguments import windowed_axes
from fastops._plan.copies import copy, zeros
from fastops._plan.operators import remembered
from fastops._plan.overlap import TooManyOverlapsError, overlap_add
from fastops._plan.tiles import Tiling, tiling_of

if TYPE_CHECKING:
    from fastops._plan.typing import Array, DType, Shape
    from fastops._plan.weights import TileWeights

_DOUBLE = dtypes.FLOATS[dtypes.F64]


class Tile(NamedTuple):
    """Patches of one shape and type, on a canvas of one shape."""

    tiling: Tiling
    axes: Any  # as they were given
    needs_double: bool
    lengths: Shape  # of the canvas's windowed axes
    shifts: Shape  # of a grid whose cell is this tile, rounded down to powers of two
    cells: Shape  # of that grid; one is to spare, for a canvas that begins within a cell


@remembered
def tile_of(shape: Shape, axes: Any, count: int, patch_shape: Shape, patch_dtype: DType) -> Tile:
    """Check patches of the canvas's rank, with `count` windowed axes."""
    needs_double = dtypes.float_type(dtypes.real_type(patch_dtype, "patches")) == dtypes.F64
    windowed = windowed_axes(axes, count, len(shape))
    tiling = tiling_of(shape, tuple([patch_shape[k] for k in windowed]), axes, count)
    if tiling.patch_shape != patch_shape:
        raise ValueError(
            f"patches have shape {patch_shape}, but the stitcher needs {tiling.patch_shape} "
            f"for axes {windowed}"
        )
    lengths = tuple([shape[axis] for axis in windowed])
    shifts = tuple([length.bit_length() - 1 for length in tiling.size])
    return Tile(tiling, axes, needs_double, lengths, shifts, cells_of(lengths, shifts))


def cells_of(lengths: Shape, shifts: Shape) -> Shape:
    return tuple([(length >> shift) + 2 for length, shift in zip(lengths, shifts)])


class Layers(NamedTuple):
    """All that a canvas holds. The first batch brings the windowed axes, and all but `means`."""

    means: Array
    totals: Array | None = None  # of the windowed axes only
    overlaps: Array | None = None  # for each cell of the grid, while the means are float32
    shifts: Shape = ()  # along each windowed axis, a cell has 2**shift positions


def _copy(array: Array, dtype: DType | None = None) -> Array:
    return copy(array, dtype or array.dtype.newbyteorder("="))


def _copies(layers: Layers) -> Layers:
    parts: list[Any] = [_copy(part) if isinstance(part, np.ndarray) else part for part in layers]
    return Layers(*parts)


def _blend(
    layers: Layers, patches: Array, origins: Array, tile: Tile, weights: TileWeights, phase: int = 0
) -> None:
    means, totals, overlaps, shifts = layers
    overlap_add(
        means, patches, origins, overlaps, totals, weights.of_type(means.dtype), tile.tiling.size,
        tile.axes, shifts, phase,
    )  # fmt: skip


class Canvas:
    """Takes in batches of patches that fit, and are not empty. It has no lock of its own.

    Means and totals change only in one compiled call, or by one assignment of `layers`.
    So an exception, even Ctrl-C, finds a batch either in whole or not at all.
    """

    __slots__ = ("layers",)

    def __init__(self, layers: Layers) -> None:
        self.layers = layers

    def copy(self) -> Canvas:
        """Return the same canvas in new memory, whatever memory and byte order this one has."""
        return Canvas(_copies(self.layers))

    def add(
        self, patches: Array, origins: Array, tile: Tile, weights: TileWeights, phase: int = 0
    ) -> None:
        """Along the first windowed axis, the canvas begins `phase` positions into a cell."""
        before = layers = self.layers
        needs_double = tile.needs_double or weights.needs_double
        if layers.totals is None or (layers.overlaps is None and layers.means.itemsize == 4):
            layers = self.layers = self._completed(tile, needs_double)
        try:
            if needs_double and layers.means.itemsize == 4:
                self._add_and_widen(patches, origins, tile, weights, 0)
            else:
                _blend(layers, patches, origins, tile, weights, phase)
        except TooManyOverlapsError as error:
            self._add_and_widen(patches, origins, tile, weights, error.room)
        except ValueError:  # A batch that is refused must not settle the axes or the type.
            self.layers = before
            raise

    def _completed(self, tile: Tile, needs_double: bool) -> Layers:
        """Add the layers that wait for the first batch."""
        means, totals, _, _ = self.layers
        if totals is None:
            if needs_double and means.itemsize == 4:
                means = zeros(means.shape, _DOUBLE)
            totals = zeros(tile.lengths, means.dtype)
        if means.itemsize == 8:
            return Layers(means, totals)
        return Layers(means, totals, np.zeros(tile.cells, np.uint16), tile.shifts)

    def _add_and_widen(
        self, patches: Array, origins: Array, tile: Tile, weights: TileWeights, room: int
    ) -> None:
        """Add `room` patches in float32 and the rest in float64, all to copies."""
        layers = Layers(*self.layers[:2])
        if room:
            layers = _copies(layers)
            _blend(layers, patches[:room], origins[:room], tile, weights)
        assert layers.totals is not None
        layers = Layers(_copy(layers.means, _DOUBLE), _copy(layers.totals, _DOUBLE))
        _blend(layers, patches[room:], origins[room:], tile, weights)
        self.layers = layers
