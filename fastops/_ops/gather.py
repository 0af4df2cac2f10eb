"""Reading rows by index."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from fastops._engine.lookup import IndexedReader
from fastops._plan import tracks
from fastops._plan.arrays import unpack
from fastops._plan.conversion import Conversion
from fastops._plan.copies import in_layout, plain, rearrange
from fastops._plan.indices import INDICES, RAISE, Lookup, refuse
from fastops._plan.layout import Arrangement
from fastops._plan.operators import OUT, SOURCE, planned
from fastops._plan.results import Result
from fastops._plan.tracks import Loops, memory_order

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Shape


def _in_order_of_memory(
    arrangement: Arrangement, lookup: Lookup, dtype: DType, *arguments: Any
) -> Any:
    """Gather from a transposed or blocked table as it lies, and then rearrange the rows."""
    out, x, indices, _, _, mode, _, scale, shift = arguments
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


@planned(out=OUT.freed(), x=SOURCE.freed(), indices=INDICES)
def _gather(
    out: Any, x: Any, indices: Array, axis: Any, batch_dims: Any, mode: Any, dtype: Any,
    scale: Any, shift: Any,
) -> Any:  # fmt: skip
    data, arrangement, shape = unpack(x, "x")
    lookup = Lookup(shape, indices, axis, batch_dims, mode)
    convert = Conversion(data.dtype, lookup.shape, out, dtype, scale, shift)
    result = Result(out, lookup.shape, convert.dtype, (data, indices, scale, shift))
    if arrangement is None and (order := memory_order(data)):
        arrangement = Arrangement(order, ())
    if arrangement and not lookup.batch_dims and arrangement.block_of(lookup.axis) == 1:
        return functools.partial(_in_order_of_memory, arrangement, lookup, convert.dtype)
    data, axis = plain(x, "x"), lookup.axis
    stage = lookup.stage(tracks.SOURCE)
    options: dict[str, Any] = {
        "indices": stage,
        "refuse": lambda _, x, indices, *others: refuse(indices, axis, x.shape[axis]),
    }
    if result.is_empty or not shape[axis]:
        return result.plan(checks=[lookup.check(stage, convert.dtype.itemsize)], **options)
    # A new result is simply dropped at a bad index, but `out` must not be touched.
    if result.is_out and lookup.mode == RAISE:
        options["checks"] = [lookup.check(stage)]
    if out is None or (result.is_out and out.flags.c_contiguous):
        options["axes"] = convert.factors.axes | {
            tracks.TARGET: tuple(range(len(lookup.shape))),
            tracks.SOURCE: lookup.table_axes,
            tracks.INDICES: lookup.index_axes,
        }
    strides = lookup.strides(tracks.SOURCE, data.strides, indices) | convert.factors.strides
    strides[tracks.TARGET] = result.strides
    return result.plan(
        convert.pieces([Loops(lookup.shape, strides)], IndexedReader(stage, convert.item)),
        **convert.operands(),
        **options,
    )


def gather(
    x: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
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
    axis : int
    batch_dims : int
        This many leading axes, `axis` at most, are shared by `x` and `indices`.
    mode : {"raise", "wrap", "clip"}
        What an index outside the axis means. With "raise", negative ones count from the end.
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
    return _gather(out, x, indices, axis, batch_dims, mode, dtype, scale, shift)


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
    return _gather(out, x, indices, 1, 0, "raise", None, None, None)
