"""Padding, cropping, and their adjoint."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastops._engine.boxes import BoxReader
from fastops._engine.inlayout import InLayout
from fastops._engine.piece import Piece
from fastops._plan.arrays import unpack
from fastops._plan.blocked import BlockedArray
from fastops._plan.borders import CONSTANT, Border, Fill, reading
from fastops._plan.conversion import Conversion, accumulation
from fastops._plan.copies import as_plain, plain, rearrange
from fastops._plan.folds import FoldAxis, fold_piece, require_c_order
from fastops._plan.halos import lies_in_place, slabs
from fastops._plan.operators import FILL_OPTION, Operator, planned
from fastops._plan.operators import SOURCE as SOURCE_ROLE
from fastops._plan.pieces import clear_lanes, clearing
from fastops._plan.results import Result
from fastops._plan.tracks import SOURCE, TARGET, Loops
from fastops._plan.widths import Widths, channel_fill, numpy_fill, numpy_widths, spatial_widths

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.layout import Arrangement, Layout
    from fastops._plan.typing import Array, DType, Ints, PadWidths, Shape


def _pad_pieces(
    widths: Widths, shape: Shape, padded: Shape, strides: dict[int, Shape], fill: Fill,
    convert: Conversion, border_only: bool = False,
) -> list[Piece]:  # fmt: skip
    """All but `fill` and `convert` are of the arrays' axes as they lie in memory."""
    source, borders, first = list(strides[SOURCE]), [], 0
    side = convert.dtype.itemsize * fill.by_side
    for axis, place, start, end in widths.borders:
        fills = 2 * place * side
        borders.append(Border(shape[axis] - start - end, source[axis], -1, fills, fills + side))
        first += start * source[axis]
        source[axis] = 0
    strides[SOURCE] = tuple(source)
    loops = Loops(padded, strides | widths.tracks, {SOURCE: first, **widths.origins})
    return [
        piece
        for nest in (slabs(loops, shape, widths) if border_only else [loops])
        for piece in reading(BoxReader, borders, widths.mode, nest, fill, convert)
    ]


def _physical_strides(arrangement: Arrangement, shape: Shape, strides: Shape) -> Shape:
    """Return a plain array's strides along a layout's axes, or none if lanes would overrun it."""
    steps, lanes = list(strides), []
    for size, axis in arrangement.blocks[::-1]:
        if strides[axis] and shape[axis] % arrangement.block_of(axis):
            return ()
        lanes.append(steps[axis])
        steps[axis] *= size
    return (*[steps[axis] for axis in arrangement.order], *lanes[::-1])


def _through_plain(again: Operator, layout: Layout, dtype: DType, *arguments: Any) -> Any:
    out, x, *options, _, scale, shift = arguments
    padded = again(None, as_plain(x), *options, dtype, scale, shift)
    return rearrange(out, padded, False, None, layout.tag, BlockedArray, None, None, None)


def _plan_pad(
    again: Operator, out: Any, x: Any, widths: Widths, take_fill: Callable[[DType], Fill],
    dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    if out is not None and not isinstance(out, InLayout):
        x = plain(x, "x")
    data, arrangement, shape = unpack(x, "x")
    padded = widths.padded(shape)
    convert = Conversion(data.dtype, padded, out, dtype, scale, shift)
    fill = take_fill(convert.dtype)
    layout = arrangement and x._layout
    in_place = (
        type(out) is np.ndarray and convert.converter is None
        and (out.shape, out.dtype) == (padded, data.dtype) and lies_in_place(data, out, widths)
    )  # fmt: skip
    result = Result(
        out, padded, convert.dtype, () if in_place else (data, scale, shift), layout=layout,
        blocked_class=BlockedArray, fortran=arrangement is None and data.flags.fnc,
    )  # fmt: skip
    if result.is_empty:
        return result.plan()
    strides = {TARGET: result.strides, SOURCE: data.strides}
    others = fill.tracks() | convert.factors.strides
    if arrangement is None:
        pieces = _pad_pieces(widths, shape, padded, strides | others, fill, convert, in_place)
        return result.plan(pieces, **convert.operands(fill.constant, fill.cast))

    order, blocks = arrangement
    pads_blocks = any([widths.pairs[axis] != (0, 0) for _, axis in blocks])
    for track, own in others.items():
        strides[track] = _physical_strides(arrangement, padded, own)
    if pads_blocks or () in strides.values():
        return functools.partial(_through_plain, again, x._layout, convert.dtype)
    pairs = (*[widths.pairs[axis] for axis in order], *[(0, 0)] * len(blocks))
    physical = Widths(pairs, widths.mode, tuple([order.index(axis) for axis in range(len(shape))]))
    return result.plan(
        _pad_pieces(physical, data.shape, physical.padded(data.shape), strides, fill, convert),
        clear_lanes(padded, (arrangement, result.strides), convert.dtype.itemsize),
        **convert.operands(fill.constant, fill.cast),
    )


@planned(constant_values=FILL_OPTION)
def _pad(
    out: Any, x: Any, pad_width: Any, mode: Any, constant_values: Any, dtype: Any, scale: Any,
    shift: Any,
) -> Any:  # fmt: skip
    widths = numpy_widths(pad_width, mode, x.ndim)

    def take_fill(dtype: DType) -> Fill:
        return numpy_fill(constant_values, dtype, x.ndim, widths.mode)

    return _plan_pad(_pad, out, x, widths, take_fill, dtype, scale, shift)


@overload
def pad(  # type: ignore[overload-overlap]
    x: BlockedArray,
    pad_width: PadWidths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: BlockedArray | None = None,
) -> BlockedArray: ...
@overload
def pad(
    x: ArrayLike,
    pad_width: PadWidths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array: ...
def pad(
    x: ArrayLike,
    pad_width: PadWidths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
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
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result. Fills are stored
        as given.
    out : ndarray or BlockedArray, optional
        If `x` is the inside of a plain `out`, and is not converted, only the border is written.

    Returns
    -------
    ndarray or BlockedArray
        A blocked array keeps its layout, and a Fortran-ordered one its order.

    Examples
    --------
    >>> fo.pad([1, 2, 3], (1, 4), "reflect")
    array([2, 1, 2, 3, 2, 1, 2, 3])
    """
    return _pad(out, x, pad_width, mode, constant_values, dtype, scale, shift)


@planned(value=FILL_OPTION)
def _pad_spatial(
    out: Any, x: Any, pad: Any, mode: Any, value: Any, data_format: Any, dtype: Any, scale: Any,
    shift: Any,
) -> Any:  # fmt: skip
    widths, channels = spatial_widths(pad, mode, data_format, x.ndim)

    def take_fill(dtype: DType) -> Fill:
        return channel_fill(value, dtype, x.shape, channels, widths.mode)

    return _plan_pad(_pad_spatial, out, x, widths, take_fill, dtype, scale, shift)


@overload
def pad_spatial(  # type: ignore[overload-overlap]
    x: BlockedArray,
    pad: Ints,
    mode: str = "constant",
    value: Any = 0,
    data_format: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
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
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array: ...
def pad_spatial(
    x: ArrayLike,
    pad: Ints,
    mode: str = "constant",
    value: Any = 0,
    data_format: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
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
    value : scalar or sequence
        The fill in constant mode: one, or one for each channel.
    data_format : str, optional
        NCL, NCHW or NCDHW (the defaults), NLC, NHWC, NDHWC, HW, CHW or HWC.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result. Fills are stored
        as given.
    out : ndarray or BlockedArray, optional

    Returns
    -------
    ndarray or BlockedArray

    Examples
    --------
    >>> fo.pad_spatial(np.ones((4, 6, 3)), [1, 1, 0, 2], data_format="HWC").shape
    (6, 8, 3)
    """
    return _pad_spatial(out, x, pad, mode, value, data_format, dtype, scale, shift)


@planned(grad=SOURCE_ROLE)
def _pad_grad(out: Any, grad: Any, pad_width: Any, mode: Any, dtype: Any) -> Any:
    grad = plain(grad, "grad")
    sums = accumulation(grad.dtype, "grad", dtype, None, False)
    widths = numpy_widths(pad_width, mode, grad.ndim)
    shape = tuple(map(operator.sub, grad.shape, widths.growth))
    if min(shape, default=0) < 0:
        raise ValueError(
            f"grad has shape {grad.shape}, which is smaller than the padding {widths.pairs}"
        )
    widths.padded(shape)
    result = Result(out, shape, sums.dtype, (grad,))
    if result.is_empty:
        return result.plan()
    starts, kept, befores = widths.kept(shape)
    clear, offset, item = [], 0, sums.dtype.itemsize
    if kept != shape:  # What was cropped gets zeros.
        clear = [clearing(shape, result.strides, item)]
        offset = sum(map(operator.mul, starts, result.strides))
    if 0 in kept:
        return result.plan(clear)
    if widths.mode == CONSTANT:  # Each sum has one term.
        offsets = {TARGET: offset, SOURCE: sum(map(operator.mul, befores, grad.strides))}
        loops = Loops(kept, {TARGET: result.strides, SOURCE: grad.strides}, offsets)
        return result.plan(clear, sums.copying(loops))
    require_c_order(grad, "grad")
    axes = [
        FoldAxis(length, before, padded, padded, 1, 1, 1, (stride, 0))
        for length, before, padded, stride in zip(kept, befores, grad.shape, grad.strides)
    ]
    return result.plan(clear, [fold_piece(axes, widths.mode, sums, result.strides, offset)])


def pad_grad(
    grad: ArrayLike,
    pad_width: PadWidths | Mapping[int, Ints],
    mode: str = "constant",
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The adjoint of `pad`: add each padded element to the one that it was copied from.

    Parameters
    ----------
    grad : array_like
        Of the padded shape.
    pad_width, mode
        As given to `pad`.
    dtype : dtype, optional
        Of the result. The terms are widened to it before they are added.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.pad_grad(np.ones(6), (2, 1), "edge")
    array([3., 1., 2.])
    """
    return _pad_grad(out, grad, pad_width, mode, dtype)
