"""The weights under which a stitcher blends its patches."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastops._plan import dtypes
from fastops._plan.arguments import option
from fastops._plan.arrays import as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array, Shape

_LEAST_WEIGHT = 1e-280  # of the largest; divided by any total, it is still a normal float64
# Of the largest weight. A smaller one, divided by a total, would leave float32's normal range.
_FLOAT32_LEAST_WEIGHT = 1e-30
# How far below 0 rounding may leave a weight, as a share of the largest: four units in the last
# place. A float64 window gets float32's allowance, since it may have been computed in that.
_NOISE = {dtypes.F16: 2.0**-8, dtypes.BF16: 2.0**-5, dtypes.F32: 2.0**-21, dtypes.F64: 2.0**-21}


def checked_weights(weights: str | ArrayLike | None) -> str | Array | None:
    """Return a name as it is, and an array as float64 below 1."""
    if weights is None:
        return None
    if isinstance(weights, str):
        option(weights, "weights", {"gaussian": 0, "hann": 1})
        return weights
    given = as_array(weights, "weights")
    scalar_type = dtypes.real_type(given.dtype, "weights")
    tile = given.astype(np.float64, order="C")
    least, largest = float(tile.min(initial=0)), float(tile.max(initial=0))
    if not (largest < np.inf and least >= -_NOISE.get(scalar_type, 0) * largest):
        raise ValueError("weights has a negative, infinite or NaN entry")
    # In an outer product of windows, two negative ends make a positive corner. It is noise too.
    noise = tile <= (2 * least * (least / largest) if least else 0)
    # Only the ratios matter, and a power of two changes no bits of those. One may not be enough.
    exponent = -math.frexp(largest)[1]
    with np.errstate(under="ignore"):
        for step in filter(None, (first := min(max(exponent, -1000), 1000), exponent - first)):
            tile *= 2.0**step
    np.maximum(tile, _LEAST_WEIGHT, out=tile)
    if noise.any():
        tile[noise] = 0
    return tile


def _named_weights(name: str, size: Shape) -> Array:
    if name == "hann":
        lines = [np.hanning(length + 2)[1:-1] for length in size]
    else:
        lines = [np.exp(-32 * ((np.arange(n) - (n - 1) / 2) / n) ** 2) for n in size]
    tile: Array = functools.reduce(np.multiply.outer, lines)
    return tile


class TileWeights(NamedTuple):
    """The weights of one tile size, in both types of a canvas; None stands for ones."""

    size: Shape = ()
    single: Array | None = None
    double: Array | None = None
    needs_double: bool = False


UNIFORM = TileWeights()


def tile_weights(weights: str | Array, size: Shape) -> TileWeights:
    """Lay out checked weights."""
    if isinstance(weights, str):
        weights = _named_weights(weights, size)
    elif weights.shape != size:
        raise ValueError(f"patches have size {size}, but weights has {weights.shape}")
    if weights.min() < _FLOAT32_LEAST_WEIGHT and weights[weights < _FLOAT32_LEAST_WEIGHT].any():
        return TileWeights(size, None, weights, True)
    return TileWeights(size, weights.astype(np.float32), weights)
