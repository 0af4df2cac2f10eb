"""The adjoint of bag sums and means. It is itself a bag sum: of each row's bags."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._engine.intake import INDEX_MODES
from fastops._engine.sorting import last_duplicates, sort_by_row
from fastops._ops.embedding import gather_reduce
from fastops._ops.gather import gather
from fastops._ops.groups import group_indices
from fastops._ops.scatter import scatter_add
from fastops._plan import dtypes
from fastops._plan.arguments import bounded, flag, integers, option
from fastops._plan.arrays import as_array, as_operand, as_target, overlaps
from fastops._plan.bagging import check_offsets, shape_of_bags
from fastops._plan.copies import as_plain, copy
from fastops._plan.indices import DROP, as_contiguous, as_indices, intake_of, refuse, rows_of
from fastops._plan.reductions import MEAN, SUM, Reduction
from fastops._plan.results import check_out

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array, DType, Ints

_UPDATE_BYTES = 1 << 20  # of sums that are added to `out` at a time


def _mean_weights(sizes: Array, bags: Array, weights: Array | None, dtype: DType) -> Array:
    """Return each index's weight, divided by the size of its bag."""
    if weights is None:
        return gather(np.divide(1, np.maximum(sizes, 1), dtype=dtype), bags)
    divisors = gather(np.maximum(sizes, 1), bags, dtype=dtype)
    divided: Array = np.divide(weights.T, divisors, dtype=dtype).T
    return divided


def _add_to_used_rows(
    out: Array, grad: Array, rows: Array, bags: Array, weights: Array | None, wide: DType
) -> None:
    if len(out) > len(rows):  # Sorting would cost more for the table's rows than for the indices.
        keys, names = last_duplicates(rows, 1), rows
    else:
        keys, names = rows, np.arange(len(out))
    order, offsets = group_indices(keys, len(names))
    used = (offsets[1:] != offsets[:-1]).nonzero()[0]
    names, offsets, bags = names[used], np.append(offsets[used], len(order)), gather(bags, order)
    weights = None if weights is None else gather(weights, order)
    step = max(_UPDATE_BYTES // max(math.prod(out.shape[1:]) * wide.itemsize, 1), 16)
    for first in range(0, max(len(used), 1), step):
        ends = offsets[first : first + step + 1]
        own = slice(ends[0], ends[-1])
        factors = None if weights is None else weights[own]
        sums = gather_reduce(grad, bags[own], ends - ends[0], weights=factors, dtype=wide)
        scatter_add(out, names[first : first + step], sums)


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
    is_mean = option(reduce, "reduce", {"sum": SUM, "mean": MEAN}) == MEAN
    index_mode = option(mode, "mode", INDEX_MODES)
    table = bounded(integers(shape, "shape"), "shape", 0)
    terms = as_plain(as_operand(grad, "grad"), "grad")
    listed = None if indices is None else as_contiguous(as_indices(indices, "indices"))
    ends = None if offsets is None else as_indices(offsets, "offsets")
    factors = None if weights is None else as_array(weights, "weights")
    reduced = shape_of_bags(table, listed, ends, factors) + table[1:]
    if terms.shape != reduced:
        raise ValueError(f"grad has shape {terms.shape}, but the bags have shape {reduced}")
    target: Any = None if out is None else as_target(out, "out")
    rule = Reduction(reduce, terms.dtype, target, weighted=factors is not None, name="grad")
    if target is not None:
        check_out(target, table, rule.dtype)
    if flag(add, "add") and target is None:
        raise ValueError("add is set, but there is no out to add to")

    listed = np.arange(table[0]) if listed is None else listed
    if factors is not None:
        factors = factors.reshape(listed.size, *factors.shape[listed.ndim :])
    if ends is None:
        ends = np.arange(math.prod(listed.shape[:-1]) + 1) * listed.shape[-1]
    check_offsets(ends, listed.size)
    sizes = np.diff(ends).astype(dtypes.INTP, copy=False)
    terms = terms.reshape(len(sizes), *table[1:])
    bags = np.arange(len(sizes), dtype=np.min_scalar_type(-len(sizes) - 1)).repeat(sizes)
    if is_mean:
        if index_mode == DROP:
            kept = rows_of(listed, DROP, 0, table[0]).ravel() >= 0
            sizes = gather_reduce(kept, None, ends)
        factors = _mean_weights(sizes, bags, factors, dtypes.FLOATS[rule.accumulator.scalar_type])
    if add:
        rows = rows_of(listed, index_mode, 0, table[0]).ravel()
        terms = copy(terms) if overlaps(target, terms) else terms
        _add_to_used_rows(target, terms, rows, bags, factors, rule.accumulator.native)
        return out
    by_row = None
    if table[0] or not listed.size or index_mode == DROP:
        by_row = sort_by_row(listed, intake_of(listed, index_mode), table[0])
    if by_row is None:
        refuse(listed, 0, table[0])
    order, starts = by_row
    factors = None if factors is None else gather(factors, order)
    return gather_reduce(terms, gather(bags, order), starts, weights=factors, out=out)
