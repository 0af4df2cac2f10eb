"""Sums, means and extremes of bags of rows."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastops._engine.bags import BagReader
from fastops._engine.intake import INDEX_MODES, IndexCheck, OffsetCheck
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.plan import strides_of_new
from fastops._ops.gather import gather
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import option
from fastops._plan.arrays import as_array, unpack
from fastops._plan.bagging import (
    as_bag_indices,
    check_offsets,
    empty_as,
    shape_of_bags,
    with_any_empty,
)
from fastops._plan.copies import copy
from fastops._plan.indices import (
    INDICES,
    RAISE,
    as_indices,
    intake_of,
    refuse,
    require_contiguous,
    rows_of,
)
from fastops._plan.operators import OUT, SOURCE, Prepare, Role, planned
from fastops._plan.reductions import Reduction
from fastops._plan.results import Result, reshaping
from fastops._plan.tracks import Loops

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Shape

_LONG_RUN = 8  # contiguous numbers of a row with gaps that repay reading it where it lies
_LONG_COLUMN = 64  # numbers that repay reducing each column of a transposed table by itself


def _refuse(out: Any, x: Array, indices: Any, offsets: Any, *others: Any) -> NoReturn:
    if offsets is not None:
        check_offsets(offsets, len(x if indices is None else indices))
    refuse(indices, 0, len(x))


def _from_used_rows(length: int, mode: int, out: Any, x: Any, indices: Array, *rest: Any) -> Any:
    offsets, weights, reduce, _, *options = rest
    rows = rows_of(indices, mode, 0, length)
    numbers = np.arange(rows.size).reshape(rows.shape) | rows >> 63
    used = gather(x, rows.ravel(), mode="drop")
    return _gather_reduce(out, used, numbers, offsets, weights, reduce, "drop", *options)


def _as_one_list(shape: Shape, out: Any, x: Any, indices: Array, *rest: Any) -> Any:
    """Serve indices that have no axis over the bags, or several."""
    _, weights, *options = rest
    listed = (math.prod(indices.shape[:-1]), indices.shape[-1])
    if weights is not None:
        weights = weights.reshape(listed + weights.shape[indices.ndim :])
    arguments = (x, indices.reshape(listed), None, weights, *options)
    flat = (listed[0], *shape[indices.ndim - 1 :])
    return reshaping(lambda target: _gather_reduce(target, *arguments), out, shape, flat)


def _with_any_empty(rule: Reduction, out: Any, *arguments: Any) -> Any:
    *given, _, _, ignore_nan, return_indices = arguments
    return with_any_empty(
        rule,
        out,
        lambda empty: _gather_reduce(None, *given, rule.dtype, empty, ignore_nan, return_indices),
    )


@planned(
    out=OUT.freed(),
    x=SOURCE.freed(),
    indices=INDICES._replace(intake=as_bag_indices, optional=True),
    offsets=Role(tracks.OFFSETS, as_indices, optional=True, free=True),
    weights=Role(tracks.SCALE, as_array, optional=True, free=True),
)
def _gather_reduce(
    out: Any, x: Any, indices: Array | None, offsets: Array | None, weights: Array | None,
    reduce: Any, mode: Any, dtype: Any, empty: Any, ignore_nan: Any, return_indices: Any,
) -> Any:  # fmt: skip
    data, arrangement, table = unpack(x, "x")
    weighted = weights is not None
    rule = Reduction(
        reduce, data.dtype, out, dtype, empty, ignore_nan, return_indices, weighted=weighted
    )
    mode = option(mode, "mode", INDEX_MODES)
    shape = shape_of_bags(table, indices, offsets, weights) + table[1:]
    if indices is not None:
        require_contiguous(indices, indices.dtype.newbyteorder("="), "indices")
    if offsets is not None:
        require_contiguous(offsets, dtypes.INTP, "offsets")
    if weights is not None:
        require_contiguous(weights, dtypes.FLOATS[rule.accumulator.scalar_type], "weights")
    result = Result(out, shape, rule.dtype, (data, indices, offsets, weights))
    if offsets is None and indices is not None and indices.ndim != 2:
        return functools.partial(_as_one_list, shape)
    inner = [(n, stride) for n, stride in zip(data.shape[1:], data.strides[1:]) if n > 1][-1:]
    runs = [stride for n, stride in inner if n >= _LONG_RUN]
    runs += [data.strides[0]] * (indices is None and table[0] >= _LONG_COLUMN)
    if arrangement or not (data[:1].flags.c_contiguous or data.itemsize in runs):
        # The reader is fast on contiguous rows: copy the used ones, or all if that is less.
        if indices is not None and indices.size < table[0] and not rule.return_indices:
            return functools.partial(_from_used_rows, table[0], mode)
        raise Prepare(x=copy)
    if (empty := empty_as(rule, rule.accumulator.native)) is None:
        return functools.partial(_with_any_empty, rule)

    intake = intake_of(indices, mode, tracks.SOURCE)
    checks: list[Any] = [OffsetCheck()] * (offsets is not None)
    # A new result is simply dropped at a bad index, but `out` must not be touched.
    if indices is not None and (
        (result.is_out and mode == RAISE) or result.is_empty or not table[0]
    ):
        checks.append(IndexCheck(intake, needs_rows=not result.is_empty))
    options = {
        "checks": checks, "indices": intake, "refuse": _refuse, "positions": rule.return_indices
    }  # fmt: skip
    if result.is_empty:
        return result.plan(**options)

    ndim, still = len(shape), (0,) * (len(shape) - 1)
    strides = {
        tracks.TARGET: result.strides,
        tracks.SOURCE: (0, *data.strides[1:]),
        tracks.OFFSETS: (dtypes.INTP.itemsize, *still),  # This marks the bags, offsets or not.
    }
    listed = tracks.unlooped(ndim, indices is not None)
    axes: dict[int, tracks.Axes] = {
        tracks.TARGET: tuple(range(ndim)),
        tracks.SOURCE: (tracks.unlooped(ndim), *range(1, ndim)),
    }
    if indices is not None:
        axes[tracks.INDICES] = (0, listed)[-indices.ndim :]
    if offsets is not None:
        axes[tracks.OFFSETS] = (0,)
    if weights is not None:
        strides[tracks.SCALE] = (0, *weights.strides[1 + (offsets is None) :], *still)[:ndim]
        axes[tracks.SCALE] = (listed, *range(1, weights.ndim))
    if rule.return_indices:
        strides[tracks.POSITIONS] = strides_of_new(shape, 8, False)
    if (
        table[0]
        and (out is None or (result.is_out and out.flags.c_contiguous))
        and not (weighted and offsets is None)
    ):
        options["axes"] = axes
    loops, target = Loops(shape, strides), rule.result.size
    if rule.source.is_complex:
        loops = loops.with_parts({tracks.TARGET: target, tracks.SOURCE: rule.source.size})
    reader = BagReader(intake, rule, indices is not None, weighted, empty)
    pipeline = Pipeline(target, rule.source.size, reader=reader, converter=rule.converter)
    return result.plan([Piece(pipeline, *loops)], **options)


def gather_reduce(
    x: ArrayLike,
    indices: ArrayLike | None,
    offsets: ArrayLike | None = None,
    reduce: str = "sum",
    *,
    weights: ArrayLike | None = None,
    mode: str = "raise",
    dtype: DTypeLike | None = None,
    empty: Any = 0,
    ignore_nan: bool = False,
    return_indices: bool = False,
    out: Array | None = None,
) -> Any:
    """Reduce bags of rows without storing them (torch's ``embedding_bag``).

    Parameters
    ----------
    x : array_like or BlockedArray
    indices : array_like of int, or None
        With None, the bags are runs of `x`'s own rows, as in ``numpy.add.reduceat``.
    offsets : array_like of int, optional
        Bag ``k`` is ``indices[offsets[k]:offsets[k + 1]]``. From 0 to ``len(indices)``.
        By default the last axis of `indices` is the bag.
    reduce : {"sum", "mean", "max", "min"}
    weights : array_like, optional
        For sum and mean. Of the indices' shape, which leading axes of a row may follow.
    mode : {"raise", "wrap", "clip", "drop"}
        As in `gather`. A dropped index takes no part, and a mean does not count it.
    dtype : dtype, optional
    empty : scalar
        The result where there is nothing to reduce.
    ignore_nan : bool
    return_indices : bool
        For max and min, also return the row of `x` that won, or -1.
    out : ndarray, optional

    Returns
    -------
    ndarray, or a pair of them
        One row for each bag.

    Examples
    --------
    >>> fo.gather_reduce([[1.0], [2.0], [4.0]], [0, 2, 1], [0, 2, 2, 3], "mean").tolist()
    [[2.5], [0.0], [2.0]]
    """
    return _gather_reduce(
        out, x, indices, offsets, weights, reduce, mode, dtype, empty, ignore_nan, return_indices
    )


def gather_sum(
    x: ArrayLike,
    indices: ArrayLike,
    offsets: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Sum bags of rows without storing them: the "sum" of `gather_reduce`.

    Parameters
    ----------
    x : array_like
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
        One row for each bag; zeros for an empty bag.

    Examples
    --------
    >>> fo.gather_sum([[1.0], [2.0], [4.0]], [0, 2, 1], [0, 2, 2, 3]).tolist()
    [[5.0], [0.0], [2.0]]
    """
    return _gather_reduce(out, x, indices, offsets, weights, "sum", "raise", None, 0, False, False)
