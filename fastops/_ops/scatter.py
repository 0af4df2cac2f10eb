"""Adding to rows by index: the adjoint of the gathers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastops._core import dtypes, indexing, transfer
from fastops._core.arguments import bounded, option
from fastops._core.arrays import deliver, destination, mark_written, overlaps, writable
from fastops._core.blocked import BlockedArray, operand, plain
from fastops._core.borders import fill
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._kernels import bags, lookup, scan

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._core.typing import Array, Ints, Shape

_Target = TypeVar("_Target")
_PYTHON_SCALARS = {bool: 0, int: 0, float: 1, complex: 2}
# Sorting an index takes as long as widening this many 16-bit floats and narrowing them again.
_SORT_COST = 32
_as_shape = cached(bounded)


def _cast(values: Any, number: dtypes.Number) -> Array:
    """Cast to the target's dtype by NumPy's same_kind rule."""
    dtype = number.native
    if type(values) in _PYTHON_SCALARS:
        if _PYTHON_SCALARS[type(values)] > (number.kind >= dtypes.F16) + number.is_complex:
            raise TypeError(f"values is {values}, which cannot be added to dtype {dtype}")
        return fill(values, dtype, "values")
    array = plain(values, "values")
    if array.dtype == dtype:
        return array
    if array.size and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"values has dtype {array.dtype}, which is not the same kind as {dtype}")
    own = dtypes.number(array.dtype)
    if own and number.kind >= dtypes.F16 and own.is_complex == number.is_complex:
        return transfer.dense(array, dtype)
    return array.astype(dtype)


def _spread(values: Array, gathered: Shape, axis: int, inner: int) -> tuple[Array, bool]:
    """Broadcast the values; where all indices share one row, keep only that, and say so."""
    try:
        values = np.broadcast_to(values, gathered)
    except ValueError:
        raise ValueError(
            f"values has shape {values.shape}, which does not broadcast to {gathered}"
        ) from None
    index_axes = range(axis, len(gathered) - inner)
    if not values.size or any(values.strides[k] and gathered[k] > 1 for k in index_axes):
        return values, False
    first: Any = (*[slice(None)] * axis, *[0] * len(index_axes), ...)
    return values[first], True


def _add(
    target: Array, values: Array, number: dtypes.Number, one_row: bool, indices: Array, kind: int,
    findings: int, axis: int, batch_dims: int, rule: int,
) -> None:  # fmt: skip
    """Add dense, native, non-empty values at checked indices."""
    half = number.kind in (dtypes.F16, dtypes.BF16)
    if half and not number.swapped:
        first: Any = (*[0] * (axis + 1), ...)
        row, count = target[first], indices.size // math.prod(target.shape[:batch_dims])
        width = row.size if row.flags.c_contiguous else 1
        if target.shape[axis] * width > count * (2 * width + _SORT_COST) + 4 * _SORT_COST:
            if not row.flags.c_contiguous:  # Then each column is a table of its own.
                moved = np.moveaxis(values, range(-row.ndim, 0), range(axis, axis + row.ndim))
                values = transfer.dense(moved, number.native)
                target, axis = np.moveaxis(target, axis, -1), target.ndim - 1
            bags.scatter_rounded(
                target, values, number.kind, one_row, indices, kind, axis, batch_dims, rule
            )
            return
    sums = target
    if half or number.swapped:
        sums = transfer.dense(target, dtypes.FLOATS[dtypes.F32] if half else number.native)
    lookup.scatter(
        sums, values, number.kind, one_row, indices, kind, findings, axis, batch_dims, rule
    )
    if sums is not target:
        transfer.write(target, sums, target.shape)


def scatter_add(
    target: _Target,
    indices: ArrayLike,
    values: ArrayLike,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
) -> _Target:
    """Add `values` to the elements of `target` that `gather` would read, in place.

    Duplicates are added in index order, so the result equals `numpy.add.at`'s bit for bit.
    float16 and bfloat16 round once.

    Parameters
    ----------
    target : ndarray
    indices : array_like of int
    values : array_like
        Cast by NumPy's "same_kind" rule, and broadcast to the gather's shape.
    axis, batch_dims, mode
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
    if isinstance(target, BlockedArray):
        data, to, shape = operand(target, "target")
        writable(data, "target")
        sums = scatter_add(
            np.asarray(target), indices, values, axis, batch_dims=batch_dims, mode=mode
        )
        mark_written(data)
        transfer.write(data, sums, shape, to)
        return target
    array = writable(target, "target")
    number = dtypes.addable(array.dtype, "target")
    chosen, kind = indexing.as_indices(indices, "indices")
    rule = option(mode, "mode", indexing.MODES)
    batch_dims = integers(batch_dims, "batch_dims")
    shape = array.shape
    gathered, axis = indexing.gathered_shape(
        shape, chosen.shape, integers(axis, "axis"), batch_dims
    )
    addends, one_row = _cast(values, number), False
    if addends.shape != gathered:
        addends, one_row = _spread(addends, gathered, axis, len(shape) - axis - 1)
    findings = indexing.check(chosen, kind, axis, shape[axis], rule, addends.size > 0)
    if addends.size:
        mark_written(array)
        order = None if batch_dims or one_row else transfer.memory_order(shape, array.strides)
        if order:  # Add in the order of the target's memory.
            lined_up = addends.reshape(*shape[:axis], chosen.size, *shape[axis + 1 :])
            array, addends, axis = (
                array.transpose(order),
                lined_up.transpose(order),
                order.index(axis),
            )
        if not addends.flags.c_contiguous or overlaps(array, addends):
            addends = transfer.copy(addends, addends.dtype, addends.shape)
        if overlaps(array, chosen):
            chosen = chosen.copy()
        _add(array, addends, number, one_row, chosen, kind, findings, axis, batch_dims, rule)
    return target


def gather_grad(
    grad: ArrayLike,
    indices: ArrayLike,
    shape: Ints,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
    out: Array | None = None,
) -> Array:
    """The adjoint of `gather`: `scatter_add` into zeros.

    Parameters
    ----------
    grad : array_like
        Of the gather's shape.
    indices : array_like of int
    shape : tuple of int
        Of the array that was gathered from.
    axis, batch_dims, mode
        As in `gather`.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.gather_grad([1.0, 2.0, 4.0], [2, 0, 2], (3,))
    array([2., 0., 5.])
    """
    addends = plain(grad, "grad")
    number = dtypes.addable(addends.dtype, "grad")
    chosen, kind = indexing.as_indices(indices, "indices")
    rule = option(mode, "mode", indexing.MODES)
    batch_dims = integers(batch_dims, "batch_dims")
    shape = _as_shape(integers(shape, "shape"), "shape", 0)
    gathered, axis = indexing.gathered_shape(
        shape, chosen.shape, integers(axis, "axis"), batch_dims
    )
    if addends.shape != gathered:
        raise ValueError(f"grad has shape {addends.shape}, but the gather has shape {gathered}")
    result = destination(out, shape, number.native, (addends, chosen), dense=True)
    findings = indexing.check(chosen, kind, axis, shape[axis], rule, addends.size > 0)
    addends = transfer.dense(addends, number.native)
    scan.clear(result)
    if addends.size:
        _add(result, addends, number, False, chosen, kind, findings, axis, batch_dims, rule)
    return result if out is None else deliver(result, out)


def batch_gather_grad(
    grad: ArrayLike, indices: ArrayLike, shape: Ints, *, out: Array | None = None
) -> Array:
    """The adjoint of `batch_gather`.

    Parameters
    ----------
    grad : array_like
    indices : array_like of int
    shape : tuple of int
        Of the array that was gathered from.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.batch_gather_grad([[1.0, 2.0]], [2, 2], (1, 3))
    array([[0., 0., 3.]])
    """
    return gather_grad(grad, indices, shape, 1, out=out)
