"""Reductions of the slices that share a group number."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastops._engine.intake import GROUPS_MODE
from fastops._engine.sorting import offsets_of_sorted, sort_by_row
from fastops._ops.embedding import gather_reduce
from fastops._plan import tracks
from fastops._plan.arguments import LARGEST, bounded, integers, one_axis
from fastops._plan.copies import copy, plain
from fastops._plan.dtypes import INTP
from fastops._plan.indices import (
    INDICES,
    as_contiguous,
    as_indices,
    intake_of,
    require_contiguous,
)
from fastops._plan.operators import SOURCE, planned
from fastops._plan.reductions import POSITION, Reduction
from fastops._plan.results import Result
from fastops._plan.tallying import pays_to_tally, tally_piece
from fastops._runtime import memory

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Shape

_WORTH_A_LOOK = 8192  # numbers for which it pays to see whether the groups are sorted
_LONG_RUN = 16  # numbers in a sorted group, from which bags are quicker than a tally


def _refuse(groups: Array, count: int) -> NoReturn:
    place = np.argmax(groups >= count)
    raise IndexError(f"groups[{place}] is {groups[place]}, but count is {count}")


def _count_of(groups: Array, count: Any) -> int:
    if groups.ndim != 1:
        raise ValueError(f"groups has shape {groups.shape}, but must have one axis")
    if count is None:
        count = max(int(groups.max()) + 1, 0) if groups.size else 0
        if count >= LARGEST:
            raise ValueError(
                f"groups[{groups.argmax()}] is {count - 1}, but there must be under 2**60 groups"
            )
    elif type(count := integers(count, "count")) is not int:
        raise TypeError(f"count is {count!r}, but must be one integer")
    return bounded(count, "count", 0)[0]


def _sorted(groups: Array, count: int) -> tuple[Array, Array]:
    return sort_by_row(groups, intake_of(groups, GROUPS_MODE), count) or _refuse(groups, count)


def _through_bags(shape: Shape, axis: int, rule: Reduction, tallies: bool, *arguments: Any) -> Any:
    """Sorted groups are runs of the rows. Others are tallied, or else sorted."""
    out, x, groups, count, _, reduce, _, empty, ignore_nan, return_indices, _ = arguments
    result = memory.empty(shape, rule.dtype) if out is None else out
    if not result.size:
        if groups.size and int(groups.max()) >= count:
            _refuse(groups, count)
        return (result, np.empty(shape, POSITION)) if rule.return_indices else result
    order, offsets = None, offsets_of_sorted(groups, intake_of(groups, GROUPS_MODE), count)
    if offsets is None and tallies:
        return _group_reduce(result, *arguments[1:-1], False)
    if offsets is None:
        order, offsets = _sorted(groups, count)
    returned = gather_reduce(
        np.moveaxis(x, axis, 0) if axis else x, order, offsets, reduce, dtype=rule.dtype,
        empty=empty, ignore_nan=ignore_nan, return_indices=return_indices,
        out=np.moveaxis(result, axis, 0) if axis else result,
    )  # fmt: skip
    if not rule.return_indices:
        return result
    return result, copy(np.moveaxis(returned[1], 0, axis)) if axis else returned[1]


@planned(x=SOURCE.freed(), groups=INDICES)
def _group_reduce(
    out: Any, x: Any, groups: Array, count: Any, axis: Any, reduce: Any, dtype: Any, empty: Any,
    ignore_nan: Any, return_indices: Any, may_be_sorted: bool,
) -> Any:  # fmt: skip
    x = plain(x, "x")
    rule = Reduction(reduce, x.dtype, out, dtype, empty, ignore_nan, return_indices)
    axis, count = one_axis(integers(axis, "axis"), x.ndim), _count_of(groups, count)
    if len(groups) != x.shape[axis]:
        raise ValueError(
            f"groups has length {len(groups)}, but axis {axis} of x has {x.shape[axis]}"
        )
    require_contiguous(groups, groups.dtype.newbyteorder("="), "groups")
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    result = Result(out, shape, rule.dtype, (x, groups))
    tallies = pays_to_tally(x, axis, len(groups), count, rule)
    if not tallies or (may_be_sorted and len(groups) >= _LONG_RUN * count):
        return functools.partial(_through_bags, shape, axis, rule, tallies)

    intake = intake_of(groups, GROUPS_MODE, tracks.SOURCE, axis)
    length = (tracks.unlooped(1),)
    is_free = x.ndim == 1 and not may_be_sorted and out is None
    return result.plan(
        [tally_piece(x, axis, shape, result.strides, intake, rule)],
        indices=intake,
        axes={tracks.TARGET: (0,), tracks.SOURCE: length, tracks.INDICES: length}
        if is_free
        else None,
        fixed={0: count},
        refuse=lambda out, x, groups, *others: _refuse(groups, count),
    )


def group_reduce(
    x: ArrayLike,
    groups: ArrayLike,
    reduce: str = "sum",
    *,
    count: int | None = None,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    empty: Any = 0,
    ignore_nan: bool = False,
    return_indices: bool = False,
    out: Array | None = None,
) -> Any:
    """Reduce the slices along an axis that share a group number: a group-by, or ``segment_sum``.

    Parameters
    ----------
    x : array_like or BlockedArray
    groups : array_like of int
        One number for each slice. A negative one is in no group.
    reduce : {"sum", "mean", "max", "min"}
    count : int, optional
        The number of groups; by default the largest number plus one.
    axis : int
    dtype, empty, ignore_nan, return_indices, out
        As in `gather_reduce`.

    Returns
    -------
    ndarray, or a pair of them
        Of `x`'s shape, with `count` in place of the axis.

    Examples
    --------
    >>> fo.group_reduce([1.0, 2.0, 4.0, 8.0], [1, 0, 1, -1], "mean")
    array([2. , 2.5])
    """
    groups = as_indices(groups, "groups")
    count = _count_of(groups, None) if count is None else count
    is_long = groups.size >= _WORTH_A_LOOK
    return _group_reduce(
        out, x, groups, count, axis, reduce, dtype, empty, ignore_nan, return_indices, is_long
    )


def group_indices(groups: ArrayLike, count: int | None = None) -> tuple[Array, Array]:
    """Sort positions by their group number, stably, into bags for `gather_reduce`.

    Parameters
    ----------
    groups : array_like of int
    count : int, optional
        As in `group_reduce`.

    Returns
    -------
    order, offsets : ndarray of intp
        Group ``k`` is at the positions ``order[offsets[k]:offsets[k + 1]]``.

    Examples
    --------
    >>> fo.group_indices([1, 0, 1, -1])
    (array([1, 0, 2]), array([0, 1, 3]))
    """
    numbers = as_contiguous(as_indices(groups, "groups"))
    count = _count_of(numbers, count)
    order = memory.empty(numbers.shape, INTP)
    offsets = offsets_of_sorted(numbers, intake_of(numbers, GROUPS_MODE), count, order)
    if offsets is not None:
        return order, offsets
    del order
    return _sorted(numbers, count)
