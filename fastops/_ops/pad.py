"""Padding, cropping, and their adjoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastops._core import dtypes, transfer
from fastops._core.arguments import LARGEST, flat, one_axis, option
from fastops._core.arrays import as_array, deliver, destination
from fastops._core.blocked import BlockedArray, blocked_out, operand, plain, wrap
from fastops._core.borders import CONSTANT, MODES, check_extendable, fill, plan_fold
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._core.layout import place
from fastops._kernels import scan
from fastops._kernels.boxes import Boxes
from fastops._kernels.fold import Fold
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._core.typing import Array, DType, Ints, Pairs, Shape, Widths

_FORMATS = ("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC", "HW", "CHW", "HWC")


@cached
def _pairs(widths: Any, ndim: int) -> Pairs:
    """Spell out (before, after) for each axis, broadcasting as `numpy.pad` does."""
    if widths is None:
        raise TypeError("pad_width is None, but must be of integral type")
    rows = widths if type(widths) is tuple and tuple in map(type, widths) else (widths,)
    if len(rows) == 2 and ndim != 2 and {len(flat(row, "pad_width")) for row in rows} == {1}:
        rows = (flat(rows[0], "pad_width") + flat(rows[1], "pad_width"),)
    if widths == () and not ndim:
        return ()
    rows = tuple([flat(row, "pad_width") for row in rows])
    if len(rows) not in (1, ndim) or any([not 1 <= len(row) <= 2 for row in rows]):
        raise ValueError(f"pad_width is {widths}, which does not broadcast to {ndim} pairs")
    pairs = tuple([(row[0], row[-1]) for row in rows])
    if not -LARGEST < min(map(min, pairs)) <= max(map(max, pairs)) < LARGEST:
        raise ValueError(f"pad_width is {widths}, but widths must be smaller than 2**60")
    return pairs if len(pairs) == ndim else pairs * ndim


@cached
def _by_axis(axes: Shape, widths: tuple[Any, ...], ndim: int) -> Pairs:
    pairs = [(0, 0)] * ndim
    for axis, width in zip(axes, widths):
        pairs[one_axis(axis, ndim, "pad_width")] = _pairs(width, 1)[0]
    return tuple(pairs)


def _widths(pad_width: Any, ndim: int) -> Pairs:
    kind = type(pad_width)
    if kind is not dict and (kind in (int, tuple, list) or not isinstance(pad_width, Mapping)):
        return _pairs(integers(pad_width, "pad_width"), ndim)
    axes, widths = list(pad_width), list(pad_width.values())
    return _by_axis(integers(axes, "an axis in pad_width"), integers(widths, "pad_width"), ndim)


@cached
def _geometry(shape: Shape, pairs: Pairs, mode: int) -> tuple[Shape, tuple[slice, ...], Pairs]:
    """Return the padded shape, the crop to make first (if any), and the widths after that.

    Constant mode needs no crop: its box may simply start inside the array.
    """
    padded = tuple([length + before + after for length, (before, after) in zip(shape, pairs)])
    for axis, (length, (before, after)) in enumerate(zip(shape, pairs)):
        kept = padded[axis] if mode == CONSTANT else length + min(before, 0) + min(after, 0)
        if kept < 0:
            raise ValueError(f"pad_width {(before, after)} crops more than axis {axis}'s {length}")
        if not kept and padded[axis]:
            check_extendable(axis, kept, mode)
    if mode == CONSTANT or min(map(min, pairs), default=0) >= 0:
        return padded, (), pairs
    crop = [slice(max(-b, 0), length + min(a, 0)) for length, (b, a) in zip(shape, pairs)]
    return padded, tuple(crop), tuple([(max(b, 0), max(a, 0)) for b, a in pairs])


@cached
def _plan(shape: Shape, strides: Shape, pairs: Pairs, to: Shape, item: int, mode: int) -> Boxes:
    axes = [
        (length, stride, -before, length + before + after, target, -1)
        for length, stride, (before, after), target in zip(shape, strides, pairs, to)
    ]
    return Boxes(axes, item, mode)


@cached
def _default_fill(dtype: DType) -> Array:
    """Return 0 as `numpy.pad` casts it, or zero bytes for a dtype that has no such value."""
    try:
        return fill(0, dtype, "constant_values")
    except (TypeError, ValueError):
        return np.zeros((), dtype)


def _fills(values: Any, dtype: DType, ndim: int, name: str) -> Array:
    """Return one fill as a 0-d array, or a pair for each axis."""
    if type(values) is int and not values:
        return _default_fill(dtype)
    if type(values) is float:
        return fill(values, dtype, name)
    try:
        given = np.asarray(values)
        spread = (
            given
            if given.size == 1
            else np.broadcast_to(
                given.reshape(2) if given.size == 2 and given.shape != (2, 1) else given, (ndim, 2)
            )
        )
    except ValueError:
        raise ValueError(
            f"{name} is {values!r:.80}, which does not broadcast to {ndim} pairs"
        ) from None
    if given.size == 1:
        return fill(given.flat[0] if given.ndim else values, dtype, name)
    fills = np.zeros((ndim, 2), dtype)
    for index in np.ndindex(ndim, 2):
        fills[index] = fill(spread[index], dtype, name)
    return fills


def _write(x: Array, pairs: Pairs, mode: int, fills: Array, out: Any, fortran: bool) -> Any:
    padded, crop, pairs = _geometry(x.shape, pairs, mode)
    result = empty(padded, x.dtype, True) if fortran else destination(out, padded, x.dtype, (x,))
    if result.nbytes:
        x = x[crop] if crop else x
        _plan(x.shape, x.strides, pairs, result.strides, x.itemsize, mode).run(result, x, fills)
    return result if out is None else deliver(result, out)


def _pad_blocked(x: BlockedArray, pairs: Pairs, mode: int, fills: Array, out: Any) -> Any:
    data, arrangement, shape = operand(x, "x")
    assert arrangement is not None
    order, blocks = arrangement
    padded = _geometry(shape, pairs, mode)[0]
    layout, physical = place(x.layout.tag, padded)
    target = blocked_out(out, layout, padded)
    grown = [axis for axis in order if pairs[axis] != (0, 0)]
    # Where fills meet in a corner, the last logical axis wins, so their order must hold.
    if any([arrangement.block_of(axis) > 1 for axis in grown]) or (
        fills.ndim and grown != sorted(grown)
    ):
        whole = _write(plain(x, "x"), pairs, mode, fills, None, False)
        result = destination(target, physical, data.dtype, ())
        transfer.write(result, whole, padded, arrangement)
        deliver(result, target)
    else:
        pairs = tuple([pairs[axis] for axis in order]) + ((0, 0),) * len(blocks)
        fills = fills[[*order, *[0] * len(blocks)]] if fills.ndim else fills
        result = _write(data, pairs, mode, fills, target, False)
        transfer.clear_lanes(result, padded, arrangement)
    return wrap(result, layout, padded) if out is None else out


def _pad(x: Any, pairs: Pairs, mode: Any, values: Any, name: str, out: Any) -> Any:
    rule = option(mode, "mode", MODES)
    fills = _fills(values if rule == CONSTANT else 0, x.dtype, len(pairs), name)
    if type(x) is not np.ndarray:
        if out is None or isinstance(out, BlockedArray):
            return _pad_blocked(x, pairs, rule, fills, out)
        x = plain(x, "x")
    return _write(x, pairs, rule, fills, out, out is None and x.flags.fnc)


@overload
def pad(  # type: ignore[overload-overlap]
    x: BlockedArray,
    pad_width: Widths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    out: BlockedArray | None = None,
) -> BlockedArray: ...
@overload
def pad(
    x: ArrayLike,
    pad_width: Widths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    out: Array | None = None,
) -> Array: ...
def pad(
    x: ArrayLike,
    pad_width: Widths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    out: Array | BlockedArray | None = None,
) -> Any:
    """Pad an array, like `numpy.pad`. Negative widths crop first.

    Parameters
    ----------
    x : array_like or BlockedArray
    pad_width : int, sequence or dict
        ``(before, after)`` for each axis, anything that broadcasts to that, or ``{axis: width}``.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}
        "replicate" and "circular" are other names for "edge" and "wrap".
    constant_values : scalar or sequence
        The fill in constant mode; it broadcasts as `pad_width` does.
    out : ndarray or BlockedArray, optional

    Returns
    -------
    ndarray or BlockedArray
        A blocked array keeps its layout, and a Fortran-ordered one its order.

    Examples
    --------
    >>> fo.pad([1, 2, 3], (1, 4), "reflect")
    array([2, 1, 2, 3, 2, 1, 2, 3])
    """
    source = x if isinstance(x, BlockedArray) else as_array(x, "x")
    pairs = _widths(pad_width, source.ndim)
    return _pad(source, pairs, mode, constant_values, "constant_values", out)


@cached
def _spatial_pairs(widths: Any, data_format: str | None, ndim: int) -> Pairs:
    if data_format is None and not 3 <= ndim <= 5:
        raise ValueError(f"x has {ndim} axes, so data_format must be given; or use pad")
    letters = _FORMATS[ndim - 3] if data_format is None else data_format.upper()
    if letters not in _FORMATS:
        raise ValueError(
            f"data_format is {data_format!r}, but must be one of {', '.join(_FORMATS)}"
        )
    if len(letters) != ndim:
        raise ValueError(f"data_format is {data_format!r}, but x has {ndim} axes")
    spatial = [axis for axis in reversed(range(ndim)) if letters[axis] not in "NC"]
    numbers = flat(widths, "pad")
    if len(numbers) > 2 * len(spatial):
        raise ValueError(
            f"pad is {widths}, which reaches beyond the {len(spatial)} spatial axes of {letters}; "
            "libraries disagree on the order of such a list, so use fastops.pad"
        )
    if len(numbers) % 2 or (letters[-1] == "C" and len(numbers) != 2 * len(spatial)):
        raise ValueError(f"pad is {widths}, but {letters} needs a pair for each spatial axis")
    pairs = dict(zip(spatial, zip(numbers[::2], numbers[1::2])))
    return _pairs(tuple([pairs.get(axis, (0, 0)) for axis in range(ndim)]), ndim)


@overload
def pad_spatial(  # type: ignore[overload-overlap]
    x: BlockedArray,
    pad: Ints,
    mode: str = "constant",
    value: Any = 0,
    data_format: str | None = None,
    *,
    out: BlockedArray | None = None,
) -> BlockedArray: ...
@overload
def pad_spatial(
    x: ArrayLike,
    pad: Ints,
    mode: str = "constant",
    value: Any = 0,
    data_format: str | None = None,
    *,
    out: Array | None = None,
) -> Array: ...
def pad_spatial(
    x: ArrayLike,
    pad: Ints,
    mode: str = "constant",
    value: Any = 0,
    data_format: str | None = None,
    *,
    out: Array | BlockedArray | None = None,
) -> Any:
    """Pad the spatial axes, given as Paddle and torch give them.

    Parameters
    ----------
    x : array_like or BlockedArray
    pad : sequence of int
        Left, right, top, bottom, front, back. Channels-first formats may stop early.
    mode : str
        As in `pad`.
    value : scalar
        The fill in constant mode.
    data_format : str, optional
        NCL, NCHW or NCDHW (the defaults), NLC, NHWC, NDHWC, HW, CHW or HWC.
    out : ndarray or BlockedArray, optional

    Returns
    -------
    ndarray or BlockedArray

    Examples
    --------
    >>> fo.pad_spatial(np.ones((4, 6, 3)), [1, 1, 0, 2], data_format="HWC").shape
    (6, 8, 3)
    """
    source = x if isinstance(x, BlockedArray) else as_array(x, "x")
    if data_format is not None and not isinstance(data_format, str):
        raise TypeError(f"data_format is {data_format!r}, but must be a string")
    if type(value) not in (int, float) and np.ndim(value):
        raise ValueError(f"value is {value!r:.80}, but must be one scalar")
    pairs = _spatial_pairs(integers(pad, "pad"), data_format, source.ndim)
    return _pad(source, pairs, mode, 0 if value is None else value, "value", out)


@cached
def _unpadded(padded: Shape, pairs: Pairs, mode: int) -> tuple[Shape, tuple[slice, ...], Pairs]:
    """Return the shape before padding, and the crop and widths that the adjoint works with."""
    shape = tuple([length - before - after for length, (before, after) in zip(padded, pairs)])
    if min(shape, default=0) < 0:
        raise ValueError(f"grad has shape {padded}, which is smaller than the padding {pairs}")
    _, crop, pairs = _geometry(shape, pairs, mode)
    return shape, crop, tuple([(-b, -a) for b, a in pairs]) if mode == CONSTANT else pairs


@cached
def _plan_grad(
    shape: Shape, to: Shape, pairs: Pairs, strides: Shape, dtype: DType, mode: int
) -> Fold:
    axes = [
        (length, target, before, after, length + before + after, 1, 1, 1, stride, 0)
        for length, target, (before, after), stride in zip(shape, to, pairs, strides)
    ]
    return plan_fold(axes, dtype, mode)


def pad_grad(
    grad: ArrayLike,
    pad_width: Widths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    out: Array | None = None,
) -> Array:
    """The adjoint of `pad`: add each padded element to the one that it was copied from.

    Parameters
    ----------
    grad : array_like
        Of the padded shape.
    pad_width, mode
        As given to `pad`.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.pad_grad(np.ones(6), (2, 1), "edge")
    array([3., 1., 2.])
    """
    addends = plain(grad, "grad")
    number = dtypes.addable(addends.dtype, "grad")
    rule = option(mode, "mode", MODES)
    shape, crop, pairs = _unpadded(addends.shape, _widths(pad_width, addends.ndim), rule)
    if number.swapped or rule != CONSTANT:
        addends = transfer.in_order(addends, number.native)
    if rule == CONSTANT:
        result: Array = _write(addends, pairs, rule, np.zeros((), number.native), out, False)
        return result
    result = kept = destination(out, shape, number.native, (addends,), dense=True)
    if crop:
        scan.clear(result)
        kept = result[crop]
    if kept.size:
        plan = _plan_grad(kept.shape, kept.strides, pairs, addends.strides, kept.dtype, rule)
        plan.run(kept, (addends,))
    return result if out is None else deliver(result, out)
