"""Reductions by window, and their gradient."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

import numpy as np

from fastops._engine.piece import Piece, Pipeline
from fastops._engine.plan import strides_of_new
from fastops._engine.pooler import PoolReader
from fastops._engine.unpool import PositionsCheck, RouteReader, SpreadReader
from fastops._ops.runs import as_runs
from fastops._ops.window import sliding_window_transpose
from fastops._plan import dtypes, pools, tracks
from fastops._plan.arrays import unpack
from fastops._plan.borders import CONSTANT, broadcast_fill
from fastops._plan.conversion import plain_converter
from fastops._plan.copies import as_plain, copy, plain
from fastops._plan.geometry import Geometry, geometry_of_array, geometry_of_positions
from fastops._plan.indices import as_indices, require_contiguous
from fastops._plan.operators import FILL, SOURCE, Role, planned
from fastops._plan.reductions import MEAN, POSITION, Reduction
from fastops._plan.results import Result, check_out, deliver
from fastops._plan.tracks import EXTRA, POSITIONS, TARGET

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, PadWidths, Shape

_BYTES = dtypes.convertible(np.dtype(np.uint8), "x")


@planned(constant_values=FILL)
def _window_reduce(
    out: Any, x: Any, kernel_size: Any, reduce: Any, padding: Any, stride: Any, dilation: Any,
    axes: Any, mode: Any, constant_values: Any, dtype: Any, empty: Any, ignore_nan: Any,
    return_indices: Any,
) -> Any:  # fmt: skip
    data, _, lengths = unpack(x, "x")
    rule = Reduction(reduce, data.dtype, out, dtype, empty, ignore_nan, return_indices)
    border, ignores = pools.pool_mode(mode), mode == "ignore"
    geometry = geometry_of_array(
        lengths, border, kernel_size, axes, padding, stride, dilation, "windows"
    )
    shape = geometry.windows_shape[: len(lengths)]
    result = Result(out, shape, rule.dtype, (data, constant_values))
    fill = broadcast_fill(None if ignores else constant_values, data.dtype, shape, border)
    if fill.strides and any([fill.strides[axis] for axis in geometry.kernel_at]):
        raise ValueError(
            "constant_values varies along a windowed axis, where windows share padding"
        )
    if result.is_empty:
        return result.plan(positions=rule.return_indices)
    if detour := as_runs(x, geometry, rule):
        return detour
    pooled = pools.in_order_of_work(pools.pooled_axes(geometry, x, "x", rule.is_extreme), rule)
    source, accumulator, converter = rule.source, rule.accumulator, rule.converter
    strides = {TARGET: result.strides} | fill.tracks()
    if rule.is_extreme and source.scalar_type == dtypes.BOOL:
        source = _BYTES
    if rule.return_indices:
        strides[POSITIONS] = strides_of_new(shape, POSITION.itemsize, False)
        flat = math.prod([axis.geometry.length for axis in pooled])
        accumulator = pools.lane_number(accumulator, flat)
        if accumulator != rule.accumulator:
            converter = plain_converter(accumulator, rule.result if converter else rule.accumulator)
    skips = ignores and geometry.is_padded
    misses = skips and any([pools.may_miss_the_array(axis.geometry) for axis in pooled])
    core, rims = pools.peeled(pooled, data, rule, skips)
    pieces: list[Piece] = []
    for part in filter(None, [core, *rims]):
        reader = functools.partial(
            PoolReader, part, source, accumulator, converter, rule, border,
            skips and part is not core, misses and part is not core,
        )  # fmt: skip
        counts = {axis.number: axis.geometry.positions for axis in part}
        own = tuple([counts.get(k, length) for k, length in enumerate(shape)])
        pieces += pools.pool_pieces(
            x, "x", part, own, strides, source, rule.result, reader, converter
        )
    constant = pools.neutral_fill(rule, data.dtype) if ignores else fill.constant
    constants = None if constant is None else {tracks.FILL: constant}
    return result.plan(pieces, constants=constants, positions=rule.return_indices)


@overload
def window_reduce(
    x: ArrayLike, kernel_size: Ints, reduce: str, *, padding: PadWidths = ..., stride: Ints = ...,
    dilation: Ints = ..., axes: Ints | None = ..., mode: str = ..., constant_values: Any = ...,
    dtype: DTypeLike | None = ..., empty: Any = ..., ignore_nan: bool = ...,
    return_indices: Literal[False] = ..., out: Array | None = ...,
) -> Array: ...  # fmt: skip
@overload
def window_reduce(
    x: ArrayLike, kernel_size: Ints, reduce: str, *, padding: PadWidths = ..., stride: Ints = ...,
    dilation: Ints = ..., axes: Ints | None = ..., mode: str = ..., constant_values: Any = ...,
    dtype: DTypeLike | None = ..., empty: Any = ..., ignore_nan: bool = ...,
    return_indices: Literal[True], out: Array | None = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
def window_reduce(
    x: ArrayLike,
    kernel_size: Ints,
    reduce: str,
    *,
    padding: PadWidths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "ignore",
    constant_values: Any = None,
    dtype: DTypeLike | None = None,
    empty: Any = 0,
    ignore_nan: bool = False,
    return_indices: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Reduce every window of an array: pooling, box and max filters, rolling statistics.

    Parameters
    ----------
    x : array_like or BlockedArray
    kernel_size, padding, stride, dilation, axes
        As in `sliding_window`. The stride is 1 unless given.
    reduce : {"sum", "mean", "max", "min"}
    mode : str
        With "ignore" the padding takes no part, and a mean does not count it. Otherwise it
        holds what `pad` would put there.
    constant_values : scalar or array_like, optional
        The padding in constant mode, in the dtype of `x`; by default 0. An array broadcasts
        against the result, and may vary along the axes that are not windowed.
    dtype : dtype, optional
        Of the result. By default that of `out`; else that of `x`, except that integers have
        64-bit sums and floating-point means.
    empty : scalar
        The result of a window with nothing to reduce.
    ignore_nan : bool
        Leave NaNs out. Otherwise they propagate.
    return_indices : bool
        For max and min, also return where each first extreme is: its flat position over the
        windowed axes of `x`, or -1 if no element of `x` won.
    out : ndarray, optional

    Returns
    -------
    ndarray, or a tuple of it and the int64 positions

    Examples
    --------
    >>> fo.window_reduce([1, 5, 2, 4], 2, "max", stride=2).tolist()
    [5, 4]
    >>> fo.window_reduce([1.0, 5.0, 2.0, 4.0], 2, "mean", padding=[(1, 0)]).tolist()
    [1.0, 3.0, 3.5, 3.0]
    """
    return _window_reduce(
        out, x, kernel_size, reduce, padding, stride, dilation, axes, mode, constant_values, dtype,
        empty, ignore_nan, return_indices,
    )  # fmt: skip


def _refuse_positions(length: int, out: Any, grad: Any, indices: Array, *_: Any) -> NoReturn:
    wrong = indices[(indices < -1) | (indices >= length)]
    raise IndexError(
        f"indices has {wrong[0] if wrong.size else 'a position that changed during the call'}, "
        f"but positions must be from -1 to below {length}"
    )


@planned(grad=SOURCE, indices=Role(tracks.INDICES))
def _route(out: Any, grad: Array, indices: Array, shape: Any, axes: Any, dtype: Any) -> Any:
    """Add each term at its position over adjacent `axes`. `grad` has the type of the sums."""
    first, end = axes[0], axes[-1] + 1
    length = math.prod(shape[first:end])
    counts = (math.prod(shape[:first]), length, math.prod(shape[end:]))
    require_contiguous(grad, grad.dtype, "grad")
    require_contiguous(indices, POSITION, "indices")
    result = Result(out, shape, dtype, (grad, indices), contiguous=True)
    checks = [PositionsCheck(length)] * (result.is_out or result.is_empty)
    refuse = functools.partial(_refuse_positions, length)
    if result.is_empty:
        return result.plan(checks=checks, refuse=refuse)
    sums, target = dtypes.addable(grad.dtype, "grad"), dtypes.addable(dtype, "the result")
    reader = RouteReader(sums.scalar_type, math.prod(grad.shape[first:end]), length, counts[2])
    pipeline = Pipeline(
        target.size, sums.size, reader=reader, extra_items=(0, 0, 0),
        converter=None if sums == target else plain_converter(sums, target),
    )  # fmt: skip
    strides = {EXTRA: (1, 0, 0), EXTRA + 1: (0, 1, 0), EXTRA + 2: (0, 0, 1)}
    piece = Piece(pipeline, counts, {TARGET: strides_of_new(counts, target.size, False), **strides})
    return result.plan([piece], checks=checks, refuse=refuse)


def _extreme_grad(
    shape: Shape, axes: Shape, sums: DType, dtype: DType, out: Any, grad: Array, indices: Array,
    *_: Any,
) -> Any:  # fmt: skip
    if grad.dtype != sums:
        grad = copy(grad, sums)
    if axes[-1] - axes[0] < len(axes):
        return _route(out, grad, indices, shape, axes, dtype)
    order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
    routed = _route(
        None, grad.transpose(order), indices.transpose(order),
        tuple([shape[axis] for axis in order]), (len(shape) - len(axes), len(shape) - 1), dtype,
    )  # fmt: skip
    return deliver(copy(routed.transpose(np.argsort(order))), out)


def _folded_grad(
    geometry: Geometry, rule: Reduction, out: Any, grad: Any, _: Any, output_size: Any,
    kernel_size: Any, __: Any, padding: Any, stride: Any, dilation: Any, axes: Any, mode: Any,
) -> Any:  # fmt: skip
    """Fold windows that each repeat their gradient, where padding gives its share back to `x`."""
    grad = as_plain(grad, "grad")
    kernel = geometry.windows_shape[grad.ndim :]
    windows = np.broadcast_to(grad[(..., *[None] * len(kernel))], geometry.windows_shape)
    sums = sliding_window_transpose(
        windows, output_size, kernel_size, padding=padding, stride=stride, dilation=dilation,
        axes=axes, mode=mode, dtype=rule.accumulator.native,
    )  # fmt: skip
    if rule.kind == MEAN:
        sums /= math.prod(kernel)
    return deliver(sums if sums.dtype == rule.dtype else copy(sums, rule.dtype), out)


@planned(grad=SOURCE, indices=Role(tracks.INDICES, as_indices, optional=True))
def _window_reduce_grad(
    out: Any, grad: Any, indices: Array | None, output_size: Any, kernel_size: Any, reduce: Any,
    padding: Any, stride: Any, dilation: Any, axes: Any, mode: Any,
) -> Any:  # fmt: skip
    data, _, positions = unpack(grad, "grad")
    dtypes.addable(data.dtype, "grad")
    rule, border = Reduction(reduce, data.dtype, out, name="grad"), pools.pool_mode(mode)
    geometry = geometry_of_positions(
        positions, output_size, border, kernel_size, axes, padding, stride, dilation, "windows"
    )
    shape = geometry.shape
    if rule.is_extreme != (indices is not None):
        needed = "needs the indices that window_reduce returned"
        raise ValueError(
            f"reduce is {reduce!r}, which {needed if rule.is_extreme else 'takes no indices'}"
        )
    if out is not None:
        check_out(out, shape, rule.dtype)
    if indices is not None:
        if indices.shape != positions:
            raise ValueError(f"indices has shape {indices.shape}, but grad has {positions}")
        plain(grad, "grad")
        sums = Reduction("sum", data.dtype, out).accumulator.native
        return functools.partial(_extreme_grad, shape, tuple(geometry.kernel_at), sums, rule.dtype)
    if border != CONSTANT and geometry.is_padded:
        return functools.partial(_folded_grad, geometry, rule)
    result = Result(out, shape, rule.dtype, (data,))
    if result.is_empty:
        return result.plan()
    pooled = pools.pooled_axes(geometry, grad, "grad", False, adjoint=True)
    reader = functools.partial(
        SpreadReader, pooled, rule.source, rule.accumulator, rule.converter, rule.kind,
        mode == "ignore" and geometry.is_padded,
    )  # fmt: skip
    return result.plan(
        pools.pool_pieces(
            grad, "grad", pooled, shape, {TARGET: result.strides}, rule.source,
            rule.result, reader, rule.converter,
        )
    )  # fmt: skip


def window_reduce_grad(
    grad: ArrayLike,
    output_size: Ints,
    kernel_size: Ints,
    reduce: str,
    *,
    indices: ArrayLike | None = None,
    padding: PadWidths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "ignore",
    out: Array | None = None,
) -> Array:
    """The gradient of `window_reduce` with respect to its `x`.

    Parameters
    ----------
    grad : array_like or BlockedArray
        The gradient with respect to the result, in its shape.
    output_size : sequence of int
        The lengths of the windowed axes of `x`.
    kernel_size, reduce, padding, stride, dilation, axes, mode
        As given to `window_reduce`.
    indices : array_like, optional
        For max and min, the positions that `window_reduce` returned. A -1 is skipped.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.window_reduce_grad([1.0, 2.0], (4,), 2, "max", stride=2, indices=[1, 3]).tolist()
    [0.0, 1.0, 0.0, 2.0]
    """
    return _window_reduce_grad(
        out, grad, indices, output_size, kernel_size, reduce, padding, stride, dilation, axes, mode
    )
