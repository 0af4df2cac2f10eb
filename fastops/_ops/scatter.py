"""Writing to rows by index: setting them, adding to them, or keeping their max or min."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastops._engine.plan import Plan
from fastops._engine.sorting import last_duplicates
from fastops._ops.gather import gather
from fastops._plan import tracks
from fastops._plan.arguments import option
from fastops._plan.arrays import (
    as_operand,
    as_target,
    check_writable,
    mark_written,
    overlaps,
    unpack,
)
from fastops._plan.axes import SeveralAxes, names_several
from fastops._plan.borders import one_fill
from fastops._plan.copies import as_plain, copy, into_layout, zeros
from fastops._plan.indices import INDICES, Lookup, as_indices, refuse, rows_of
from fastops._plan.operators import OUT, Prepare, Role, planned
from fastops._plan.scattering import PYTHON_SCALARS, Values
from fastops._plan.tracks import TARGET, Loops, broadcast_axes, memory_order, strides_along

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

    from fastops._plan.typing import Array, DType, Shape

_Target = TypeVar("_Target")
_REDUCTIONS = dict.fromkeys(["set", "sum", "max", "min"], 0)
# Finding an index's duplicates costs as much as widening this many items of the whole target.
_ITEMS_AN_INDEX = 64
_BOOL = np.dtype(bool)
_LITERALS = {tuple, str}  # which may spell one item of the target


def _as_values(values: Any, name: str) -> Any:
    return values if type(values) in PYTHON_SCALARS else as_operand(values, name)


def _as_item(value: Any, target: Any) -> Any:
    """Read a tuple as one record, and a string as one date, if the target holds those."""
    dtype = unpack(as_target(target, "target"), "target")[0].dtype
    if type(value) is str:
        return one_fill(value, dtype, "values") if dtype.kind in "Mm" else value
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    lists_records = hasattr(first, "dtype") and np.can_cast(first.dtype, dtype, "same_kind")
    return (
        one_fill(value, dtype, "values") if dtype.names and value and not lists_records else value
    )


def _as_row_indices(indices: Any, name: str) -> Array:
    if isinstance(indices, tuple):
        raise TypeError(
            "indices is a tuple, which NumPy would read as an index for each axis: pass a list "
            "or array to choose rows along one axis, or axis=(0, 1) for an index on each of two"
        )
    return as_indices(indices, name)


def is_sparse(size: int, lookup: Lookup, indices: Array) -> bool:
    """Tell whether the indexed rows are so few that it pays to work on those alone."""
    items = math.prod(lookup.shape)
    return not lookup.elementwise and 0 < 2 * items + _ITEMS_AN_INDEX * indices.size < size


def _through_wide_rows(lookup: Lookup, wide: DType, *arguments: Any) -> None:
    """Reduce in a `wide` copy of the indexed rows, at the last of each row's duplicates."""
    target, values, indices, _, _, _, _, reduce, _ = arguments
    axis, batch = lookup.axis, lookup.batch_dims
    rows = rows_of(indices, lookup.mode, axis, target.shape[axis])
    last = last_duplicates(rows, math.prod(target.shape[:batch]))
    rows = rows.reshape(*rows.shape[:batch], -1)
    reduced = gather(target, rows, axis, batch_dims=batch, mode="drop", dtype=wide)
    _scatter(reduced, values, last, axis, batch, "drop", False, reduce, True)
    _scatter(target, copy(reduced, target.dtype), rows, axis, batch, "drop", False, "set", True)


def _through_wide_copy(lookup: Lookup, wide: DType, *arguments: Any) -> None:
    """Reduce in a plain, `wide` copy of the target, and write back only the indexed elements."""
    target, values, indices, axis, batch, mode, elementwise, reduce, _ = arguments
    data, arrangement, shape = unpack(target, "target")
    where = (indices, axis, batch, mode, elementwise)
    reduced = _scatter(copy(target, wide), values, *where, reduce, True)
    if arrangement or not lookup.is_shared:
        used = _scatter(zeros(shape, _BOOL), True, *where, "set", True)
        if arrangement:
            reduced, used = (into_layout(each, target) for each in (reduced, used))
        np.copyto(data, copy(reduced, data.dtype), where=used)
        return
    axis = lookup.axis
    used = _scatter(np.zeros(shape[axis], _BOOL), True, indices, 0, 0, mode, False, "set", True)
    if used.all():
        copy(reduced, out=data)
    else:
        rows = used.nonzero()[0]
        rounded = gather(reduced, rows, axis, dtype=data.dtype)
        _scatter(data, rounded, rows, axis, 0, "raise", False, "set", True)


def _in_order_of_memory(order: Shape, lookup: Lookup, *arguments: Any) -> None:
    """Scatter into a transposed target as it lies."""
    target, values, indices, _, _, *rest = arguments
    axis, length = lookup.axis, target.shape[lookup.axis]
    listed = (*target.shape[:axis], indices.size, *target.shape[axis + 1 :])
    if type(values) is np.ndarray:
        values = np.broadcast_to(values, lookup.shape).reshape(listed).transpose(order)
    try:
        _scatter(target.transpose(order), values, indices.ravel(), order.index(axis), 0, *rest)
    except IndexError:
        refuse(indices, axis, length)


@planned(
    target=OUT._replace(optional=False, free=True),
    values=Role(tracks.SOURCE, _as_values, number=True, free=True, scalar=True),
    indices=INDICES._replace(intake=_as_row_indices),
)
def _scatter(
    target: Any, values: Any, indices: Array, axis: Any, batch_dims: Any, mode: Any,
    elementwise: Any, reduce: Any, is_writable: bool,
) -> Any:  # fmt: skip
    """A target that `is_writable` may overlap itself, so long as the indexed elements do not."""
    data, arrangement, shape = unpack(target, "target")
    if not is_writable:
        check_writable(data, "target")
    if arrangement and not arrangement.blocks:
        raise Prepare(target=as_plain)
    option(reduce, "reduce", _REDUCTIONS)
    lookup = Lookup(shape, indices, axis, batch_dims, mode, elementwise)
    given = Values(values, data.dtype, reduce)
    is_array = type(values) is np.ndarray
    value_axes = broadcast_axes(values, lookup.shape, "values") if is_array else ()
    if overlaps(data, indices):
        raise Prepare(indices=copy)
    if is_array and overlaps(data, values):
        raise Prepare(values=copy)
    if (arrangement or given.wide is not None) and 0 not in lookup.shape:
        sparse = not arrangement and is_sparse(data.size, lookup, indices)
        wide = data.dtype if given.wide is None else given.wide
        return functools.partial(_through_wide_rows if sparse else _through_wide_copy, lookup, wide)
    if arrangement:
        raise Prepare(target=copy)  # Nothing will be written, but the indices are still checked.
    if lookup.is_shared and (order := memory_order(data)):
        return functools.partial(_in_order_of_memory, order, lookup)

    axis = lookup.axis
    options = given.options | lookup.options(
        indices, TARGET, lambda target, *others: target.shape[axis], item=data.itemsize
    )
    if 0 in lookup.shape or not shape[axis] or not data.itemsize:
        return Plan([], **options)
    if not is_array or values.flags.c_contiguous:
        options["axes"] = {
            TARGET: lookup.table_axes,
            tracks.SOURCE: value_axes,
            tracks.INDICES: lookup.index_axes,
        }
    strides = lookup.strides(TARGET, data.strides, indices)
    strides[tracks.SOURCE] = strides_along(
        values.strides if is_array else (), value_axes, len(lookup.shape)
    )
    return Plan([[given.piece(Loops(lookup.shape, strides), options["indices"])]], **options)


def _scatter_on_axes(target: Any, values: Any, indices: Any, *options: Any) -> None:
    axis, batch_dims, mode, elementwise, reduce = options
    operand: Any = as_target(target, "target")
    data, arrangement, shape = unpack(operand, "target")
    check_writable(data, "target")
    axes = SeveralAxes(shape, indices, axis, mode, elementwise)
    table = as_plain(operand)
    view, rows = axes.view(table)
    where = (rows, axes.first, batch_dims, axes.flat_mode, False)
    _scatter(view, values, *where, reduce, True)
    if arrangement and arrangement.blocks:
        used = _scatter(zeros(view.shape, _BOOL), True, *where, "set", True).reshape(shape)
        np.copyto(data, into_layout(table, operand), where=into_layout(used, operand))
    mark_written(data)


def scatter(
    target: _Target,
    indices: ArrayLike | tuple[ArrayLike, ...],
    values: ArrayLike,
    axis: int | Sequence[int] = 0,
    *,
    reduce: str = "set",
    batch_dims: int = 0,
    mode: str = "raise",
    elementwise: bool = False,
) -> _Target:
    """Write `values` to the elements of `target` that `gather` would read, in place.

    Parameters
    ----------
    target : ndarray or BlockedArray
    indices : array_like of int
        A tuple only if `axis` is one.
    values : array_like
        Of the target's kind, by NumPy's "same_kind" rule, and broadcast to the gather's shape.
        To be set, one record may be a tuple, and one date a string.
    reduce : {"set", "sum", "max", "min"}
        With "set", the last of duplicates wins. The others combine the values with what is there.
    axis, batch_dims, mode, elementwise
        As in `gather`.

    Returns
    -------
    ndarray or BlockedArray
        `target`.

    Examples
    --------
    >>> fo.scatter(np.zeros(3), [2, 0, 2], [4.0, 2.0, 1.0], reduce="max")
    array([2., 0., 4.])
    """
    if type(values) in _LITERALS and reduce == "set":
        values = _as_item(values, target)
    if type(axis) is not int and names_several(axis):
        _scatter_on_axes(target, values, indices, axis, batch_dims, mode, elementwise, reduce)
    else:
        _scatter(target, values, indices, axis, batch_dims, mode, elementwise, reduce, False)
    return target


def scatter_add(
    target: _Target,
    indices: ArrayLike | tuple[ArrayLike, ...],
    values: ArrayLike,
    axis: int | Sequence[int] = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
    elementwise: bool = False,
) -> _Target:
    """Add `values` to the elements of `target` that `gather` would read, in place.

    Duplicates are added in index order, so the result equals `numpy.add.at`'s bit for bit.
    float16 and bfloat16 round once.

    Parameters
    ----------
    target : ndarray
    indices : array_like of int
        A tuple only if `axis` is one.
    values : array_like
        Of the target's kind, by NumPy's "same_kind" rule, and broadcast to the gather's shape.
        Floats are never narrowed before they are added.
    axis, batch_dims, mode, elementwise
        As in `gather`.

    Returns
    -------
    ndarray
        `target`.

    Examples
    --------
    >>> fo.scatter_add(np.zeros(3), [2, 0, 2], [1.0, 2.0, 4.0])
    array([2., 0., 5.])
    """
    return scatter(
        target, indices, values, axis,
        reduce="sum", batch_dims=batch_dims, mode=mode, elementwise=elementwise,
    )  # fmt: skip
