"""The adjoint of the gathers: adding rows into zeros."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from fastops._engine.scatterer import IndexedWriter
from fastops._ops.scatter import is_sparse, scatter_add
from fastops._plan import tracks
from fastops._plan.arguments import bounded, integers
from fastops._plan.arrays import along
from fastops._plan.axes import SeveralAxes, names_several
from fastops._plan.conversion import Accumulation, accumulation
from fastops._plan.copies import copy, plain, zeros
from fastops._plan.dtypes import INTP
from fastops._plan.indices import INDICES, Lookup, rows_of
from fastops._plan.operators import SOURCE, planned
from fastops._plan.pieces import clearing
from fastops._plan.results import Result, deliver, reshaping
from fastops._plan.scattering import scatter_piece
from fastops._plan.tracks import TARGET, Loops
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Ints, Shape

_BAND_BYTES = 1 << 20  # the least of wide sums that is worth a pass over the indices
_ITEMS_A_PASS = 8  # of a row, for each such pass
_BAND_COLUMNS = 16  # the fewest, if the bands run the other way
_LEAST_BANDS = 8
_MOST_BANDS = 64


def _through_used_rows(sums: Accumulation, shape: Shape, *arguments: Any) -> Any:
    out, grad, indices, _, axis, batch_dims, mode, _, _ = arguments
    result = zeros(shape, sums.dtype)
    return deliver(scatter_add(result, indices, grad, axis, batch_dims=batch_dims, mode=mode), out)


def _through_bands(
    sums: Accumulation, shape: Shape, lookup: Lookup, is_out: bool, *arguments: Any
) -> Any:
    """Add up a band at a time in the wider type of the sums, and narrow it."""
    out, grad, indices, _, _, batch_dims, mode, elementwise, _ = arguments
    axis, length, wide = lookup.axis, shape[lookup.axis], sums.sum.native
    size, count = math.prod(shape) * wide.itemsize, max(indices.size, 1)
    affordable = min(grad.size // count // _ITEMS_A_PASS, _MOST_BANDS)
    if size > 2 * count * INTP.itemsize:  # Otherwise the rows of the indices would be no smaller.
        affordable = max(affordable, _LEAST_BANDS)
    bands = min(size // _BAND_BYTES, affordable)
    if bands < 2:
        whole = _gather_grad(None, grad, indices, shape, axis, batch_dims, mode, elementwise, wide)
        return copy(whole, None if out is not None else sums.dtype, out)
    result = out if is_out else empty(shape, sums.dtype)
    across = max(set(range(batch_dims, len(shape))) - {axis}, key=shape.__getitem__, default=axis)
    has_columns = across != axis and shape[across] >= _BAND_COLUMNS * bands and not elementwise
    if has_columns and not grad.flags.c_contiguous:
        # A band of rows would rearrange all of `grad`; one of columns needs only its own.
        step = -(-shape[across] // bands)
        of_grad = across + (grad.ndim - len(shape) if across > axis else 0)
        for start in range(0, shape[across], step):
            band = result[along(across, start, start + step)]
            part = grad[along(of_grad, start, start + step)]
            where = (indices, band.shape, axis, batch_dims, mode, False)
            copy(_gather_grad(None, part, *where, wide), out=band)
        return result if is_out else deliver(result, out)
    rows, step = rows_of(indices, lookup.mode, axis, length), -(-length // bands)
    for start in range(0, length, step):
        band = result[along(axis, start, start + step)]
        where = (rows, band.shape, axis, batch_dims, "drop", elementwise)
        copy(_gather_grad(None, grad, *where, wide), out=band)
        rows -= step
    return result if is_out else deliver(result, out)


@planned(grad=SOURCE.freed(), indices=INDICES)
def _gather_grad(
    out: Any, grad: Any, indices: Array, shape: Any, axis: Any, batch_dims: Any, mode: Any,
    elementwise: Any, dtype: Any,
) -> Any:  # fmt: skip
    grad = plain(grad, "grad")
    sums = accumulation(grad.dtype, "grad", dtype, None, False)
    shape = bounded(integers(shape, "shape"), "shape", 0)
    lookup = Lookup(shape, indices, axis, batch_dims, mode, elementwise)
    if grad.shape != lookup.shape:
        raise ValueError(f"grad has shape {grad.shape}, but the gather has shape {lookup.shape}")
    result = Result(out, shape, sums.dtype, (grad, indices), contiguous=True)
    if sums.sum != sums.result:
        halves = sums.source.is_half and sums.source == sums.result
        if halves and is_sparse(math.prod(shape), lookup, indices):
            return functools.partial(_through_used_rows, sums, shape)
        return functools.partial(_through_bands, sums, shape, lookup, result.is_out)

    length, item = shape[lookup.axis], sums.dtype.itemsize
    options = lookup.options(indices, TARGET, lambda *arguments: length)
    if result.is_empty:
        return result.plan(**options)
    clear = clearing((math.prod(shape),), (item,), item)
    if not grad.size:
        return result.plan([clear], **options)
    if grad.flags.c_contiguous and (out is None or result.is_out):
        options["fixed"] = dict(zip(lookup.table_axes, shape))
        options["axes"] = {
            TARGET: lookup.table_axes,
            tracks.SOURCE: tuple(range(grad.ndim)),
            tracks.INDICES: lookup.index_axes,
        }
    item = sums.source.size if sums.converter is None else sums.sum.size
    writer = IndexedWriter(options["indices"], "sum", item, sums.term_type, sums.sum.scalar_type)
    strides = lookup.strides(TARGET, result.strides, indices) | {tracks.SOURCE: grad.strides}
    add = scatter_piece(Loops(lookup.shape, strides), sums.sum, sums.source, sums.converter, writer)
    return result.plan([clear], [add], **options)


def _grad_on_axes(out: Any, grad: Any, indices: Any, shape: Any, *options: Any) -> Any:
    axis, batch_dims, mode, elementwise, dtype = options
    shape = bounded(integers(shape, "shape"), "shape", 0)
    axes = SeveralAxes(shape, indices, axis, mode, elementwise)
    where = (axes.rows(), axes.shape, axes.first, batch_dims, axes.flat_mode, False)
    return reshaping(lambda flat: _gather_grad(flat, grad, *where, dtype), out, shape, axes.shape)


def gather_grad(
    grad: ArrayLike,
    indices: ArrayLike | tuple[ArrayLike, ...],
    shape: Ints,
    axis: int | Sequence[int] = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
    elementwise: bool = False,
    dtype: DTypeLike | None = None,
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
    axis, batch_dims, mode, elementwise
        As in `gather`.
    dtype : dtype, optional
        Of the result. The terms are widened to it before they are added.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.gather_grad([1.0, 2.0, 4.0], [2, 0, 2], (3,))
    array([2., 0., 5.])
    """
    if type(axis) is not int and names_several(axis):
        return _grad_on_axes(out, grad, indices, shape, axis, batch_dims, mode, elementwise, dtype)
    return _gather_grad(out, grad, indices, shape, axis, batch_dims, mode, elementwise, dtype)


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
    return _gather_grad(out, grad, indices, shape, 1, 0, "raise", False, None)
