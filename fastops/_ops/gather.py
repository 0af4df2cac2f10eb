"""Reading rows by index."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._engine.lookup import LEAST_LENT_ITEMS, IndexedReader
from fastops._ops.patterns import WORTH_A_LOOK, gather_by_pattern
from fastops._plan import tracks
from fastops._plan.arrays import as_operand, overlaps_itself, unpack
from fastops._plan.axes import SeveralAxes, names_several
from fastops._plan.conversion import Conversion
from fastops._plan.copies import as_plain, in_layout, plain, rearrange
from fastops._plan.indices import DROP, INDICES, RAISE, Lookup, refuse
from fastops._plan.layout import Arrangement
from fastops._plan.operators import OUT, SOURCE, planned
from fastops._plan.pieces import clearing
from fastops._plan.results import Result
from fastops._plan.tracks import Loops, memory_order

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Shape


def _in_order_of_memory(
    arrangement: Arrangement, lookup: Lookup, dtype: DType, *arguments: Any
) -> Any:
    """Gather from a transposed or blocked table as it lies, and then rearrange the rows."""
    out, x, indices, _, _, mode, _, _, scale, shift = arguments
    data, own, shape = unpack(x, "x")
    axis, order, blocks = lookup.axis, *arrangement
    try:
        rows = gather(data if own else data.transpose(order), indices, order.index(axis), mode=mode)
    except IndexError:
        refuse(indices, axis, shape[axis])

    def renumbered(old: int) -> Shape:
        shift = indices.ndim - 1
        return tuple(range(old + shift * (old > axis), old + 1 + shift * (old >= axis)))

    arrangement = Arrangement(
        tuple([new for old in order for new in renumbered(old)]),
        tuple([(size, *renumbered(old)) for size, old in blocks]),  # type: ignore[misc]
    )
    stored = in_layout(rows, arrangement, lookup.shape)
    return rearrange(out, stored, False, None, None, None, dtype, scale, shift)


def _converts_in_place(x: Array, lookup: Lookup, convert: Conversion) -> bool:
    """Tell whether large rows need no rearranging first, as the planes of 8-bit pixels do not."""
    return (
        convert.converter is not None
        and lookup.mode != DROP
        and math.prod(x.shape[lookup.axis + 1 :]) >= LEAST_LENT_ITEMS
        and convert.converter.reads_in_place(x.strides[-1], x.shape[-1])
    )


@planned(out=OUT.freed(), x=SOURCE.freed(), indices=INDICES)
def _gather(
    out: Any, x: Any, indices: Array, axis: Any, batch_dims: Any, mode: Any, elementwise: Any,
    dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    data, arrangement, shape = unpack(x, "x")
    lookup = Lookup(shape, indices, axis, batch_dims, mode, elementwise)
    convert = Conversion(data.dtype, lookup.shape, out, dtype, scale, shift)
    result = Result(out, lookup.shape, convert.dtype, (data, indices, scale, shift))
    order = None if arrangement or _converts_in_place(data, lookup, convert) else memory_order(data)
    if order:
        arrangement = Arrangement(order, ())
    if (
        arrangement
        and lookup.is_shared
        and all(axis != lookup.axis for _, axis in arrangement.blocks)
        and not (lookup.mode == DROP and convert.converter)  # Its zeros must not be converted.
        and not overlaps_itself(data)
    ):
        return functools.partial(_in_order_of_memory, arrangement, lookup, convert.dtype)
    data, axis, item = plain(x, "x"), lookup.axis, convert.dtype.itemsize
    reads = shape[axis] and not result.is_empty
    # A new result is simply dropped at a bad index, but `out` must not be touched.
    checks = not reads or (result.is_out and lookup.mode == RAISE)
    options = lookup.options(
        indices, tracks.SOURCE, lambda _, x, *rest: x.shape[axis], checks, item
    )
    if not reads:
        return result.plan(
            [] if result.is_empty else [clearing(lookup.shape, result.strides, item)], **options
        )
    if out is None or (result.is_out and out.flags.c_contiguous):
        options["axes"] = convert.factors.axes | {
            tracks.TARGET: tuple(range(len(lookup.shape))),
            tracks.SOURCE: lookup.table_axes,
            tracks.INDICES: lookup.index_axes,
        }
    strides = lookup.strides(tracks.SOURCE, data.strides, indices) | convert.factors.strides
    strides[tracks.TARGET] = result.strides
    reader = IndexedReader(options["indices"], convert.item)
    pieces = convert.pieces([Loops(lookup.shape, strides)], reader)
    return result.plan(pieces, **convert.operands(), **options)


def gather(
    x: ArrayLike,
    indices: ArrayLike | tuple[ArrayLike, ...],
    axis: int | Sequence[int] = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
    elementwise: bool = False,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Take elements along an axis, like `numpy.take`.

    Parameters
    ----------
    x : array_like or BlockedArray
    indices : array_like of int
    axis : int or tuple of int
        Several adjacent axes take a tuple of as many index arrays, as in ``x[rows, columns]``.
    batch_dims : int
        This many leading axes, `axis` at most, are shared by `x` and `indices`.
    mode : {"raise", "wrap", "clip", "drop"}
        What an index outside the axis means. With "raise", negative ones count from the end.
        With "drop", they are outside too, and give zeros.
    elementwise : bool
        `indices` has `x`'s rank, and picks one element at each position: `numpy.take_along_axis`.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result.
    out : ndarray, optional

    Returns
    -------
    ndarray
        Of shape ``x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1:]``.

    Examples
    --------
    >>> fo.gather([[1, 2, 3], [4, 5, 6]], [[2], [0]], 1, batch_dims=1).tolist()
    [[3], [4]]
    """
    if type(axis) is not int and names_several(axis):
        table = as_plain(as_operand(x, "x"))
        axes = SeveralAxes(table.shape, indices, axis, mode, elementwise)
        (x, indices), axis, mode = axes.view(table), axes.first, axes.flat_mode
    elif (
        type(axis) is int and axis and type(x) is np.ndarray and x.nbytes >= WORTH_A_LOOK
        and type(batch_dims) is int and not batch_dims and elementwise is False
    ):  # fmt: skip
        result = gather_by_pattern(out, x, indices, axis, mode, dtype, scale, shift)
        if result is not None:
            return result
    return _gather(out, x, indices, axis, batch_dims, mode, elementwise, dtype, scale, shift)


def batch_gather(x: ArrayLike, indices: ArrayLike, *, out: Array | None = None) -> Array:
    """Gather along axis 1, with the same indices for every batch row (Caffe2's BatchGather).

    Parameters
    ----------
    x : array_like or BlockedArray
    indices : array_like of int
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.batch_gather([[1, 2, 3], [4, 5, 6]], [2, 0]).tolist()
    [[3, 1], [6, 4]]
    """
    return _gather(out, x, indices, 1, 0, "raise", False, None, None, None)
