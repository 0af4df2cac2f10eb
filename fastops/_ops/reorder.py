"""Copies between layouts, with conversion in the same pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._core import dtypes, transfer
from fastops._core.arguments import flat, one_axis
from fastops._core.arrays import as_array, deliver, destination, writable
from fastops._core.blocked import BlockedArray, blocked_out, operand, wrap
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._core.layout import Layout, place
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._core.typing import Array, DType, Ints, Shape
    from fastops._kernels.transfer import Transfer

# x * 1 + -0.0 is x, for either zero too.
_IDENTITY = {d: (np.array(1, d), np.array(-0.0, d)) for d in dtypes.FLOATS.values()}


@cached
def _conversion(source: DType, target: DType | None, scaled: bool) -> tuple[DType, DType]:
    """Return the result's dtype, and the dtype of the arithmetic."""
    if not scaled and dtypes.number(source) and target == source.newbyteorder():
        return target, target
    kind = dtypes.real_kind(source, "x")
    if target is None:
        target = source if kind >= dtypes.F16 else dtypes.FLOATS[dtypes.float_kind(kind)]
    target_kind = dtypes.real_kind(target, "the result")
    if target_kind == dtypes.BOOL:
        raise TypeError("dtype is bool, but nothing converts to bool; compare instead")
    return target, dtypes.FLOATS[dtypes.float_kind(kind, target_kind)]


@cached
def _check_broadcast(own: Shape, shape: Shape, name: str) -> None:
    if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(own[::-1], shape[::-1])):
        raise ValueError(
            f"{name} has shape {own}, which does not broadcast to the result's {shape}"
        )


def _factor(value: Any, name: str, shape: Shape, dtype: DType) -> Array:
    if (type(value) is float or type(value) is int) and abs(value) < 1e38:
        return np.array(value, dtype)
    array = as_array(value, name)
    _check_broadcast(array.shape, shape, name)
    if array.dtype == dtype:
        return array
    dtypes.real_kind(array.dtype, name)
    if 0 in array.strides:  # Do not spell out a broadcast.
        array = array[tuple([slice(None if stride else 1) for stride in array.strides])]
    return transfer.dense(array, dtype)


class _Route:
    """The geometry of a copy, and the kernel of its latest call that allocated the result."""

    __slots__ = ("kernels", "layout", "of", "order", "physical", "shape", "to")

    def __init__(self, shape: Shape, form: transfer.Form, axes: Any, tag: str | None) -> None:
        of = form[0]
        self.order = None if axes is ... else _permutation(axes, len(shape))
        if self.order is not None:
            shape = tuple([shape[axis] for axis in self.order])
            if of is not None:
                of, self.order = of.transposed(self.order), None
        self.layout: Layout | None
        self.layout, self.physical = (None, shape) if tag is None else place(tag, shape)
        self.shape, self.of, self.to = shape, of, self.layout._arrangement if self.layout else None
        self.kernels: dict[object, Transfer | None] = {}


_route: Callable[..., _Route] = cached(_Route)


def _copy(route: _Route, data: Array, dtype: Any, scale: Any, shift: Any, out: Any) -> Any:
    scaled = scale is not None or shift is not None
    if dtype is not None:
        dtype = np.dtype(dtype)
    elif out is not None:
        dtype = (out if type(out) is np.ndarray else writable(out, "out")).dtype
    elif not scaled:
        dtype = data.dtype
    sources: tuple[Array, ...] = (data,)
    conversion: object = dtype
    if scaled or dtype != data.dtype:
        dtype, compute = _conversion(data.dtype, dtype, scaled)
    if scaled:
        one, zero = _IDENTITY[compute]
        scale = one if scale is None else _factor(scale, "scale", route.shape, compute)
        shift = zero if shift is None else _factor(shift, "shift", route.shape, compute)
        sources = (data, scale, shift)
        conversion = (scale.shape, scale.strides, shift.shape, shift.strides, dtype)
    if out is None:
        result = empty(route.physical, dtype)
        if kernel := route.kernels.get(conversion):
            kernel.run(result, sources)
            return result
    if route.order is not None:
        data = data.transpose(route.order)
    if out is not None:
        in_place = (data,) if scaled and route.to == route.of else ()
        result = destination(out, route.physical, dtype, sources[len(in_place) :], in_place)
    kernel = transfer.write(result, data, route.shape, route.to, route.of, sources[1:])
    if out is None:
        route.kernels = {conversion: kernel}
    return deliver(result, out)


def reorder(
    x: ArrayLike,
    layout: str | Layout,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: BlockedArray | None = None,
) -> BlockedArray:
    """Copy a plain or blocked array into a layout.

    Parameters
    ----------
    x : array_like or BlockedArray
    layout : str or Layout
        A oneDNN tag, such as ``"nChw16c"``.
    dtype, scale, shift : optional
        The result is ``convert(x * scale + shift)``; see `to_plain`.
    out : BlockedArray, optional
        Of that layout and of `x`'s shape.

    Returns
    -------
    BlockedArray
        Of `x`'s logical shape. Its padding lanes are zero.

    Examples
    --------
    >>> fo.reorder(np.ones((2, 20, 5, 7)), "nChw8c").data.shape
    (2, 3, 5, 7, 8)
    """
    data, of, shape = operand(x, "x")
    tag = layout if type(layout) is str else Layout(layout).tag
    route = _route(shape, (of, data.strides, data.dtype), ..., tag)
    assert route.layout is not None
    if out is None:
        return wrap(_copy(route, data, dtype, scale, shift, None), route.layout, shape)
    _copy(route, data, dtype, scale, shift, blocked_out(out, route.layout, shape))
    return out


def to_plain(
    x: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Copy a blocked array, or any view, into a C-contiguous array.

    Parameters
    ----------
    x : array_like or BlockedArray
    dtype : dtype, optional
        By default `out`'s, else `x`'s; a scaled or shifted integer input gives a float type.
        Conversion to an integer rounds half to even, saturates, and turns NaN into 0.
    scale, shift : array_like, optional
        The result is ``convert(x * scale + shift)``. Both broadcast against its shape.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.to_plain(np.array([-1.0, 0.5, 2.0]), dtype="uint8", scale=255)
    array([  0, 128, 255], dtype=uint8)
    """
    data, of, shape = operand(x, "x")
    route = _route(shape, (of, data.strides, data.dtype), ..., None)
    result: Array = _copy(route, data, dtype, scale, shift, out)
    return result


@cached
def _permutation(axes: Any, ndim: int) -> Shape:
    if axes is None:
        return tuple(range(ndim - 1, -1, -1))
    order = tuple([one_axis(axis, ndim, "axes") for axis in flat(axes, "axes")])
    if len(order) != ndim or len(set(order)) != ndim:
        raise ValueError(f"axes is {axes}, but must name each of the {ndim} axes once")
    return order


def transpose(
    x: ArrayLike,
    axes: Ints | None = None,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Permute the axes, into a C-contiguous copy.

    Parameters
    ----------
    x : array_like or BlockedArray
    axes : sequence of int, optional
        As in `numpy.transpose`; by default the axes are reversed.
    dtype, scale, shift : optional
        As in `to_plain`; `scale` and `shift` broadcast against the permuted shape.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> bgr = np.zeros((480, 640, 3), np.uint8)
    >>> planes = fo.transpose(bgr[..., ::-1], (2, 0, 1), scale=1 / 255)
    >>> planes.shape, planes.dtype
    ((3, 480, 640), dtype('float32'))
    """
    data, of, shape = operand(x, "x")
    route = _route(shape, (of, data.strides, data.dtype), integers(axes, "axes"), None)
    result: Array = _copy(route, data, dtype, scale, shift, out)
    return result
