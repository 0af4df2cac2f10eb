"""Sums of bags of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastops._engine.bags import BagReader
from fastops._engine.intake import OffsetCheck
from fastops._engine.piece import Piece, Pipeline
from fastops._ops.gather import gather
from fastops._plan import dtypes, tracks
from fastops._plan.arrays import as_array, unpack
from fastops._plan.copies import copy_as
from fastops._plan.indices import INDICES, Lookup, as_indices, refuse, require_contiguous
from fastops._plan.operators import OUT, SOURCE, Prepare, Role, planned
from fastops._plan.results import Result

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array


def _refuse(out: Any, x: Array, indices: Array, offsets: Array, weights: Any) -> NoReturn:
    bad = offsets > len(indices)
    bad[0] = offsets[0] != 0
    bad[1:] |= offsets[1:] < offsets[:-1]
    bad[-1] |= offsets[-1] != len(indices)
    if not bad.any():
        refuse(indices, 0, len(x))
    raise ValueError(
        f"offsets[{bad.argmax()}] is {offsets[bad.argmax()]}, but offsets must start at 0, never "
        f"decrease, and end at len(indices), which is {len(indices)}"
    )


def _from_used_rows(out: Any, x: Any, indices: Array, offsets: Array, weights: Any) -> Any:
    rows = gather(x, indices, dtype=x.dtype.newbyteorder("=") if not x.dtype.isnative else None)
    return _gather_sum(out, rows, np.arange(len(indices)), offsets, weights)


@planned(
    out=OUT.freed(),
    x=SOURCE.freed(),
    indices=INDICES,
    offsets=Role(tracks.OFFSETS, as_indices, free=True),
    weights=Role(tracks.SCALE, as_array, optional=True, free=True),
)
def _gather_sum(out: Any, x: Any, indices: Array, offsets: Array, weights: Array | None) -> Any:
    data, arrangement, shape = unpack(x, "x")
    number = dtypes.number(data.dtype)
    if number is None or number.scalar_type < dtypes.F16 or number.is_complex:
        raise TypeError(f"x has dtype {data.dtype}, but must be a real floating-point type")
    if indices.ndim != 1 or not shape:
        raise ValueError(
            f"indices has shape {indices.shape} and x {shape}, but they need 1 axis and 1 or more"
        )
    if offsets.ndim != 1 or not offsets.size:
        raise ValueError(f"offsets has shape {offsets.shape}, but must list one or more positions")
    lookup = Lookup(shape, indices, 0, 0, "raise")
    require_contiguous(offsets, dtypes.INTP, "offsets")
    if weights is not None:
        dtypes.real_type(weights.dtype, "weights")
        if weights.shape != indices.shape:
            raise ValueError(f"weights has shape {weights.shape}, but indices has {indices.shape}")
        require_contiguous(weights, dtypes.FLOATS[dtypes.float_type(number.scalar_type)], "weights")
    bags = (len(offsets) - 1, *shape[1:])
    result = Result(out, bags, number.native, (data, indices, offsets, weights), contiguous=True)
    if arrangement or number.swapped or not data[:1].flags.c_contiguous:
        # The reader needs native, contiguous rows: copy the used ones, or all if that is less.
        if len(indices) < shape[0]:
            return _from_used_rows
        raise Prepare(x=copy_as(number.native))

    stage, ndim = lookup.stage(tracks.SOURCE), len(shape)
    checks: list[Any] = [OffsetCheck()]
    if result.is_out or result.is_empty or not shape[0]:
        checks.append(lookup.check(stage))
    if result.is_empty:
        return result.plan(checks=checks, indices=stage, refuse=_refuse)
    axes: dict[int, tracks.Axes] = {
        tracks.TARGET: tuple(range(ndim)),
        tracks.SOURCE: lookup.table_axes,
        tracks.INDICES: (ndim,),
        tracks.SCALE: (ndim,),
        tracks.OFFSETS: (0,),
    }
    strides = {
        tracks.TARGET: result.strides,
        tracks.SOURCE: (0, *result.strides[1:]),
        tracks.OFFSETS: (offsets.itemsize, *[0] * (ndim - 1)),
    }
    reader = BagReader(stage, number.scalar_type, weights is not None)
    return result.plan(
        [Piece(Pipeline(number.size, number.size, reader=reader), bags, strides)],
        checks=checks,
        indices=stage,
        refuse=_refuse,
        axes=axes if shape[0] and (out is None or result.is_out) else None,
    )


def gather_sum(
    x: ArrayLike,
    indices: ArrayLike,
    offsets: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Sum bags of rows without storing them (torch's ``embedding_bag``).

    Parameters
    ----------
    x : array_like
        Of float16, bfloat16, float32 or float64.
    indices : array_like of int
        One-dimensional. Negative ones count from the end.
    offsets : array_like of int
        Bag ``k`` is ``indices[offsets[k]:offsets[k + 1]]``. From 0 to ``len(indices)``.
    weights : array_like, optional
        One for each index.
    out : ndarray, optional

    Returns
    -------
    ndarray
        One row for each bag, in `x`'s dtype; zeros for an empty bag.

    Examples
    --------
    >>> fo.gather_sum([[1.0], [2.0], [4.0]], [0, 2, 1], [0, 2, 2, 3]).tolist()
    [[5.0], [0.0], [2.0]]
    """
    return _gather_sum(out, x, indices, offsets, weights)
