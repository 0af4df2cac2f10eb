"""The weights under which a stitcher blends its patches."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from fastops._plan import dtypes
from fastops._plan.arguments import option
from fastops._plan.arrays import as_array
from fastops._plan.copies import copy, rearrange
from fastops._plan.operators import remembered

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array, DType, Shape

_LEAST_WEIGHT = 1e-280  # of the largest; divided by any total, it is still a normal float64
# Of the largest weight. A smaller one, divided by a total, would leave float32's normal range.
_FLOAT32_LEAST_WEIGHT = 1e-30
# How far below 0 rounding may leave a weight, as a share of the largest: four units in the last
# place. A float64 window gets float32's allowance, since it may have been computed in that.
_NOISE = {dtypes.F16: 2.0**-8, dtypes.BF16: 2.0**-5, dtypes.F32: 2.0**-21, dtypes.F64: 2.0**-21}

_SHORT = 256  # weights of a line that is remembered: the bytes that the cache allows an entry
_DOUBLE = dtypes.FLOATS[dtypes.F64]


def _scaled(x: Array, scale: Array | float, dtype: DType, out: Array | None = None) -> Array:
    result: Array = rearrange(out, x, False, None, None, None, dtype, scale, None)
    return result


def checked_weights(weights: str | ArrayLike | None) -> str | Array | None:
    """Return a name as it is, and an array as float64 below 1."""
    if weights is None:
        return None
    if isinstance(weights, str):
        option(weights, "weights", {"gaussian": 0, "hann": 1})
        return weights
    given = as_array(weights, "weights")
    scalar_type = dtypes.real_type(given.dtype, "weights")
    tile = copy(given, _DOUBLE)
    least, largest = float(tile.min(initial=np.inf)), float(tile.max(initial=0))
    if not (largest < np.inf and least >= -_NOISE.get(scalar_type, 0) * largest):
        raise ValueError("weights has a negative, infinite or NaN entry")
    # In an outer product of windows, two negative ends make a positive corner. It is noise too.
    noise = None if least > 0 else tile <= (2 * least * (least / largest) if least else 0)
    # Only the ratios matter, and a power of two changes no bits of those. One may not be enough.
    exponent = -math.frexp(largest)[1]
    for step in filter(None, (first := min(max(exponent, -1000), 1000), exponent - first)):
        _scaled(tile, 2.0**step, _DOUBLE, tile)
    if math.ldexp(least, exponent) < _LEAST_WEIGHT:
        np.maximum(tile, _LEAST_WEIGHT, out=tile)
    if noise is not None:
        tile[noise] = 0
    return tile


def _line(name: str, length: int) -> Array:
    """Return the named weights along one axis. The smallest are at the ends."""
    if name == "hann":
        return np.hanning(length + 2)[1:-1]
    half = np.exp(-32 * (np.arange((1 - length) / 2, 0.5) / length) ** 2)
    return np.concatenate([half, half[: length // 2][::-1]])


_short_line = remembered(_line)


class TileWeights:
    """Checked weights for one size of tile. They are laid out in a canvas's type on demand."""

    __slots__ = ("_factors", "_latest", "needs_double", "size")

    def __init__(self, weights: str | Array | None = None, size: Shape = ()) -> None:
        self.size, self.needs_double = size, False
        self._factors: list[Array] = []  # whose outer product they are
        self._latest: Array | None = None
        if isinstance(weights, str):
            self._factors = [(_short_line if n <= _SHORT else _line)(weights, n) for n in size]
            least = math.prod([float(line[0]) for line in self._factors])
            self.needs_double = least < _FLOAT32_LEAST_WEIGHT
        elif weights is not None:
            if weights.shape != size:
                raise ValueError(f"patches have size {size}, but weights has {weights.shape}")
            self._factors = [weights]
            self.needs_double = weights.min() < _FLOAT32_LEAST_WEIGHT and bool(
                weights[weights < _FLOAT32_LEAST_WEIGHT].any()
            )

    def of_type(self, dtype: DType) -> Array | None:
        """Return them as a C-contiguous array; None stands for ones."""
        if self._factors and (self._latest is None or self._latest.dtype != dtype):
            *others, last = self._factors
            if others:
                rows = functools.reduce(np.multiply.outer, others)[..., None]
                self._latest = _scaled(np.broadcast_to(last, self.size), rows, dtype)
            else:
                self._latest = last if last.dtype == dtype else copy(last, dtype)
        return self._latest


UNIFORM = TileWeights()
