"""The adjoint of bag sums and means. Narrow rows are tallied; others are sorted into bags."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastops._engine.intake import INDEX_MODES, OffsetCheck
from fastops._engine.sorting import bags_of_positions, last_duplicates, sort_by_row
from fastops._ops.embedding import gather_reduce
from fastops._ops.gather import gather
from fastops._ops.groups import group_indices
from fastops._ops.reorder import to_plain
from fastops._ops.scatter import scatter_add
from fastops._ops.sum import add_n
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import bounded, flag, integers, option
from fastops._plan.arrays import as_array, overlaps
from fastops._plan.bagging import as_bag_indices, check_offsets, shape_of_bags
from fastops._plan.copies import copy, plain
from fastops._plan.indices import (
    DROP,
    RAISE,
    as_indices,
    intake_of,
    refuse,
    require_contiguous,
    rows_of,
)
from fastops._plan.operators import SOURCE, Role, planned
from fastops._plan.reductions import MEAN, SUM, Reduction
from fastops._plan.results import Result
from fastops._plan.tallying import pays_to_tally, tally_piece

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array, DType, Ints, Shape

_UPDATE_BYTES = 1 << 20  # of sums that are added to `out` at a time
_HEADROOM = 12  # times as much covers all that one such step allocates


def _add_to_used_rows(
    out: Array, grad: Array, bags: Array, starts: Array, weights: Any, rows: Array | None
) -> None:
    """Add the sum of each run of the bags to its own row of `out`, or the one that `rows` has."""
    grad = grad if grad.flags.c_contiguous and not overlaps(out, grad) else copy(grad)
    wide = Reduction("sum", grad.dtype, out, weighted=weights is not None).accumulator.native
    used = (starts[1:] != starts[:-1]).nonzero()[0]
    row_bytes = math.prod(out.shape[1:]) * wide.itemsize + 32  # with its indices
    step = max(_UPDATE_BYTES // row_bytes, 1)
    if len(used) > step:  # If memory is short for a step, fail now and not between two of them.
        np.empty(_HEADROOM * step * row_bytes, np.uint8)
    for first in range(0, max(len(used), 1), step):
        runs = used[first : first + step]
        ends = np.append(starts[runs], starts[runs[-1] + 1] if len(runs) else 0)
        own = slice(ends[0], ends[-1])
        factors = None if weights is None else weights[own]
        sums = gather_reduce(grad, bags[own], ends - ends[0], weights=factors, dtype=wide)
        scatter_add(out, runs if rows is None else rows[runs], sums)


def _through_sorting(table: Shape, mode: int, dtype: DType, *arguments: Any) -> Any:
    out, grad, indices, offsets, weights, *_, add = arguments
    check_offsets(offsets, indices.size)
    if 0 in table[1:]:
        rows_of(indices, mode if table[0] or mode == RAISE else DROP, 0, table[0])
        return np.empty(table, dtype) if out is None else out
    rows = by_row = None
    if add and table[0] > indices.size:  # Then sort by something shorter than the table.
        rows = rows_of(indices, mode, 0, table[0])
        by_row = group_indices(last_duplicates(rows, 1), len(rows))
    elif table[0] or not indices.size or mode == DROP:
        by_row = sort_by_row(indices, intake_of(indices, mode), table[0])
    order, starts = by_row or refuse(indices, 0, table[0])
    bags = gather(bags_of_positions(offsets, indices.size), order)
    weights = None if weights is None else gather(weights, order)
    del order, by_row
    if add:
        return _add_to_used_rows(out, grad, bags, starts, weights, rows)
    return gather_reduce(grad, bags, starts, weights=weights, dtype=dtype, out=out)


def _as_sum(table: Shape, rule: Reduction, *arguments: Any) -> Any:
    """Reduce the call to a sum, with offsets, and with one axis of bags and of weights."""
    out, grad, indices, offsets, weights, shape, _, mode, _, add = arguments
    indices = np.arange(table[0]) if indices is None else indices
    if offsets is None:
        offsets = np.arange(math.prod(indices.shape[:-1]) + 1) * indices.shape[-1]
    if weights is not None:
        weights = weights.reshape(indices.size, *weights.shape[indices.ndim :])
    grad = grad.reshape(len(offsets) - 1, *table[1:])
    if rule.kind == MEAN:
        if mode == "drop":
            kept = rows_of(indices, DROP, 0, table[0]).ravel() >= 0
            shares = gather_reduce(kept, None, offsets, dtype=float)
        else:  # The sum checks the offsets.
            shares = add_n([offsets[1:], offsets[:-1]], [1, -1], dtype=float)
        np.reciprocal(np.maximum(shares, 1.0, out=shares), out=shares)
        shares = shares.reshape(-1, *[1] * (grad.ndim - 1))
        grad = to_plain(grad, dtype=rule.accumulator.native, scale=shares)
    try:
        return _gather_reduce_grad(
            out, grad, indices.ravel(), offsets, weights, shape, "sum", mode, rule.dtype, add
        )
    except IndexError:
        refuse(indices, 0, table[0])


@planned(
    grad=SOURCE,
    indices=Role(tracks.INDICES, as_bag_indices, optional=True),
    offsets=Role(tracks.OFFSETS, as_indices, optional=True),
    weights=Role(tracks.SCALE, as_array, optional=True),
)
def _gather_reduce_grad(
    out: Any, grad: Any, indices: Any, offsets: Any, weights: Any, shape: Any, reduce: Any,
    mode: Any, dtype: Any, add: Any,
) -> Any:  # fmt: skip
    grad, weighted = plain(grad, "grad"), weights is not None
    option(reduce, "reduce", {"sum": SUM, "mean": MEAN})
    rule = Reduction(reduce, grad.dtype, out, dtype, weighted=weighted, name="grad")
    mode = option(mode, "mode", INDEX_MODES)
    table = bounded(integers(shape, "shape"), "shape", 0)
    reduced = shape_of_bags(table, indices, offsets, weights) + table[1:]
    if grad.shape != reduced:
        raise ValueError(f"grad has shape {grad.shape}, but the bags have shape {reduced}")
    if math.prod(reduced[: grad.ndim - len(table) + 1]) >> 31:
        raise ValueError(f"grad has shape {grad.shape}, but there must be fewer than 2**31 bags")
    result = Result(out, table, rule.dtype, (grad, indices, offsets, weights))
    if flag(add, "add") and out is None:
        raise ValueError("add is set, but there is no out to add to")
    if rule.kind == MEAN or indices is None or offsets is None:
        return functools.partial(_as_sum, table, rule)
    require_contiguous(indices, indices.dtype.newbyteorder("="), "indices")
    require_contiguous(offsets, dtypes.INTP, "offsets")
    if add or np.ndim(weights) > 1 or not pays_to_tally(grad, 0, len(indices), table[0], rule):
        return functools.partial(_through_sorting, table, mode, rule.dtype)
    if weighted:
        require_contiguous(weights, rule.accumulator.native, "weights")

    def explain(out: Any, grad: Any, indices: Array, offsets: Array, *others: Any) -> NoReturn:
        check_offsets(offsets, len(indices))
        refuse(indices, 0, table[0])

    intake = intake_of(indices, mode, tracks.SOURCE)
    piece = tally_piece(grad, 0, table, result.strides, intake, rule, weighted)
    return result.plan([piece], checks=[OffsetCheck()], indices=intake, refuse=explain)


def gather_reduce_grad(
    grad: ArrayLike,
    indices: ArrayLike | None,
    offsets: ArrayLike | None,
    shape: Ints,
    reduce: str = "sum",
    *,
    weights: ArrayLike | None = None,
    mode: str = "raise",
    out: Array | None = None,
    add: bool = False,
) -> Any:
    """The adjoint of `gather_reduce`, for sum and mean.

    Parameters
    ----------
    grad : array_like
        One row for each bag.
    indices, offsets
        As in `gather_reduce`.
    shape : tuple of int
        Of the table.
    reduce : {"sum", "mean"}
    weights, mode
        As in `gather_reduce`.
    out : ndarray, optional
    add : bool
        Add to `out`, and touch only the rows that are used.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.gather_reduce_grad([[1.0], [4.0]], [0, 2, 2], [0, 2, 3], (3, 1), "mean").tolist()
    [[0.5], [0.0], [4.5]]
    """
    return _gather_reduce_grad(out, grad, indices, offsets, weights, shape, reduce, mode, None, add)
