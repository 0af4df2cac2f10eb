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

from fastops._engine import blend
from fastops._plan import dtypes
from fastops._plan.copies import copy, zeros

if TYPE_CHECKING:
    from fastops._plan.tiles import Tiling
    from fastops._plan.typing import Array, DType, Shape

# n overlaps are typically off by sqrt(n) / 6 units in the last place, and at worst by n / 4.
# At this many, the worst is still under one step of a 16-bit integer.
_FLOAT32_OVERLAPS = 1000
# Of the largest weight. A smaller one, divided by a total, would leave float32's normal range.
_FLOAT32_LEAST_WEIGHT = 1e-30
_SINGLE, _DOUBLE = dtypes.FLOATS[dtypes.F32], dtypes.FLOATS[dtypes.F64]


class Tile:
    """Patches of one shape and type, and their float64 weights: at most 1, or None for ones."""

    __slots__ = ("needs_double", "scalar_type", "tiling", "weights")

    def __init__(self, tiling: Tiling, scalar_type: int, weights: Array | None) -> None:
        self.tiling, self.scalar_type = tiling, scalar_type
        self.needs_double = dtypes.float_type(scalar_type) == dtypes.F64
        self.weights: dict[int, Array] = {}  # by the type of the canvas
        if weights is not None:
            self.needs_double |= bool(((weights > 0) & (weights < _FLOAT32_LEAST_WEIGHT)).any())
            self.weights[dtypes.F64] = weights
            if not self.needs_double:
                self.weights[dtypes.F32] = weights.astype(_SINGLE)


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


def _blend(layers: Layers, patches: Array, origins: Array, tile: Tile) -> None:
    assert layers.totals is not None
    scalar_type = dtypes.F32 if layers.means.itemsize == 4 else dtypes.F64
    blend.add(
        layers.means, layers.totals, scalar_type, patches, tile.scalar_type,
        tile.weights.get(scalar_type), origins, tile.tiling.windowed,
    )  # fmt: skip


class Canvas:
    """Takes in batches that have been checked. It has no lock of its own.

    Means and totals change only in one compiled call, or by one assignment of `layers`.
    So an exception, even Ctrl-C, finds a batch either in whole or not at all.
    """

    __slots__ = ("layers",)

    def __init__(self, layers: Layers) -> None:
        self.layers = layers

    @classmethod
    def blank(cls, shape: Shape, scalar_type: int) -> Canvas:
        return cls(Layers(zeros(shape, dtypes.FLOATS[scalar_type])))

    def copy(self) -> Canvas:
        """Return the same canvas in new memory, whatever memory and byte order this one has."""
        return Canvas(_copies(self.layers))

    def means(self, dtype: DType) -> Array:
        return _copy(self.layers.means, dtype)

    def add(self, patches: Array, origins: Array, tile: Tile) -> None:
        layers, tiling = self.layers, tile.tiling
        if layers.totals is None:
            means = layers.means
            if tile.needs_double and means.itemsize == 4:
                means = zeros(means.shape, _DOUBLE)
            lengths = tuple([means.shape[axis] for axis in tiling.windowed])
            layers = self.layers = Layers(means, zeros(lengths, means.dtype))
        if layers.means.itemsize == 4:
            fitting = 0 if tile.needs_double else self._count_overlaps(origins, tiling.size)
            if fitting < len(origins):
                self._add_and_widen(patches, origins, tile, fitting)
                return
        _blend(layers, patches, origins, tile)

    def _count_overlaps(self, origins: Array, size: Shape) -> int:
        """Count a batch, and return how many of its patches float32 can still take."""
        means, totals, overlaps, shifts = self.layers
        assert totals is not None
        if overlaps is None:  # A cell is the first tile, rounded down to powers of two.
            shifts = tuple([length.bit_length() - 1 for length in size])
            cells = [(length >> shift) + 1 for length, shift in zip(totals.shape, shifts)]
            overlaps = np.zeros(cells, np.uint16)
            self.layers = Layers(means, totals, overlaps, shifts)
        return blend.count_overlaps(
            overlaps, shifts, totals.shape, origins, size, _FLOAT32_OVERLAPS
        )

    def _add_and_widen(self, patches: Array, origins: Array, tile: Tile, fitting: int) -> None:
        """Add `fitting` patches in float32 and the rest in float64, all to copies."""
        layers = self.layers
        if fitting:
            layers = _copies(layers)
            _blend(layers, patches[:fitting], origins[:fitting], tile)
        assert layers.totals is not None
        layers = Layers(_copy(layers.means, _DOUBLE), _copy(layers.totals, _DOUBLE))
        _blend(layers, patches[fitting:], origins[fitting:], tile)
        self.layers = layers
