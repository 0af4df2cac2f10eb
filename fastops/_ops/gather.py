"""Reading rows by index."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._core import dtypes, indexing, transfer
from fastops._core.arguments import option
from fastops._core.arrays import as_array, deliver, destination
from fastops._core.blocked import operand, plain
from fastops._core.checks import integers
from fastops._core.layout import Arrangement
from fastops._kernels import bags, lookup

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._core.typing import Array


def gather(
    x: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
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
    data, of, shape = operand(x, "x")
    chosen, kind = indexing.as_indices(indices, "indices")
    rule = option(mode, "mode", indexing.MODES)
    batch_dims = integers(batch_dims, "batch_dims")
    gathered, axis = indexing.gathered_shape(
        shape, chosen.shape, integers(axis, "axis"), batch_dims
    )
    result = destination(out, gathered, data.dtype, (data, chosen), dense=True)
    used = result.nbytes > 0
    if not of and not data.flags.c_contiguous:
        order = transfer.memory_order(shape, data.strides)
        if order and not batch_dims:  # Gather in the order of memory, then transpose.
            data, of = data.transpose(order), Arrangement(order, ())
    if (out is not None and rule == indexing.RAISE) or not used or not shape[axis] or of:
        indexing.check(chosen, kind, axis, shape[axis], rule, used)
    if of and used and not batch_dims and of.block_of(axis) == 1:
        rows = gather(data, chosen.reshape(-1), of.order.index(axis), mode=mode)
        shape = (*shape[:axis], chosen.size, *shape[axis + 1 :])
        transfer.write(result.reshape(shape), rows, shape, None, of)
    elif used:
        source = plain(x, "x") if of else data
        if not lookup.gather(result, source, chosen, kind, axis, batch_dims, rule):
            indexing.refuse(chosen, axis, shape[axis])
    return result if out is None else deliver(result, out)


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
    return gather(x, indices, 1, out=out)


def _offsets(offsets: Any, count: int) -> Array:
    given, _ = indexing.as_indices(offsets, "offsets")
    if given.ndim != 1 or not given.size:
        raise ValueError(f"offsets has shape {given.shape}, but must list one or more positions")
    edges = transfer.dense(given, dtypes.INTP)
    if not edges.flags.aligned:
        edges = edges.copy()
    bad = bags.first_bad_offset(edges, count)
    if bad >= 0:
        raise ValueError(
            f"offsets[{bad}] is {given[bad]}, but offsets must start at 0, never decrease, and "
            f"end at len(indices), which is {count}"
        )
    return edges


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
    data, of, shape = operand(x, "x")
    number = dtypes.number(data.dtype)
    if number is None or number.kind < dtypes.F16 or number.is_complex:
        raise TypeError(f"x has dtype {data.dtype}, but must be a real floating-point type")
    chosen, kind = indexing.as_indices(indices, "indices")
    if chosen.ndim != 1 or not shape:
        raise ValueError(
            f"indices has shape {chosen.shape} and x {shape}, but they need 1 axis and 1 or more"
        )
    edges = _offsets(offsets, len(chosen))
    inputs, factors = [data, chosen, edges], None
    if weights is not None:
        factors = as_array(weights, "weights")
        dtypes.real_kind(factors.dtype, "weights")
        if factors.shape != chosen.shape:
            raise ValueError(f"weights has shape {factors.shape}, but indices has {chosen.shape}")
        factors = transfer.dense(factors, dtypes.FLOATS[max(number.kind, dtypes.F32)])
        inputs.append(factors)
    result = destination(out, (len(edges) - 1, *shape[1:]), number.native, inputs, dense=True)
    if out is not None or not result.size or not shape[0]:
        indexing.check(chosen, kind, 0, shape[0], indexing.RAISE, True)
    if result.size:
        if of or number.swapped or not data[:1].flags.c_contiguous:
            # The kernel needs native, contiguous rows: copy the used ones, or all if that is less.
            if len(chosen) < shape[0]:
                x, chosen, kind = gather(x, chosen), np.arange(len(chosen), dtype="i8"), dtypes.I64
            data = transfer.dense(plain(x, "x"), number.native)
        if not bags.gather_sum(result, data, number.kind, chosen, kind, edges, factors):
            indexing.refuse(chosen, 0, shape[0])
    return result if out is None else deliver(result, out)
