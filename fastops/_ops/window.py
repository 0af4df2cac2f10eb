"""Sliding windows and their adjoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from fastops._core import dtypes, transfer
from fastops._core.arguments import bounded, flat, option, per_axis, windowed_axes
from fastops._core.arrays import deliver, destination
from fastops._core.blocked import plain
from fastops._core.borders import MODES, check_extendable, plan_fold, window_fill
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._kernels.transfer import Transfer
from fastops._kernels.window import Windows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._core.pieces import Loop
    from fastops._core.typing import Array, DType, Ints, Shape, Widths
    from fastops._kernels.fold import Fold

_ORDERS = {"windows": 0, "columns": 1, "patches": 2}


class _Axis(NamedTuple):
    """How one axis of the un-windowed array is windowed."""

    length: int
    before: int
    after: int
    positions: int
    kernel: int
    stride: int
    dilation: int


class _Geometry:
    """A validated call. Plans are keyed on its identity, which is cheap to hash."""

    __slots__ = ("axes", "kernel_at", "mode", "padded", "position_at", "shape", "windows_shape")

    def __init__(
        self, shape: Shape, windowed: Shape, kernel: Shape, options: tuple[Any, ...]
    ) -> None:
        padding, stride, dilation, self.mode, order = options
        count = len(windowed)
        self.shape = shape
        self.axes = [_Axis(length, 0, 0, length, 1, 1, 1) for length in shape]
        strides, dilations = (
            per_axis(stride, "stride", count),
            per_axis(dilation, "dilation", count),
        )
        pairs = _padding(padding, count)
        self.padded = any(map(any, pairs))
        for axis, size, (before, after), step, gap in zip(
            windowed, kernel, pairs, strides, dilations
        ):
            length, span = shape[axis], gap * (size - 1) + 1
            if span > length + before + after:
                raise ValueError(
                    f"a window spans {span} on axis {axis}, which has only "
                    f"{length + before + after} with its padding"
                )
            check_extendable(axis, length, self.mode)
            positions = (length + before + after - span) // step + 1
            step, gap = step if positions > 1 else 1, gap if size > 1 else 1
            self.axes[axis] = _Axis(length, before, after, positions, size, step, gap)
        at = (len(shape), windowed[0], windowed[-1] + 1)[order]
        self.position_at = [*range(at), *range(at + count, len(shape) + count)]
        self.kernel_at = dict(zip(windowed, range(at, at + count)))
        positions_shape = tuple([axis.positions for axis in self.axes])
        self.windows_shape = positions_shape[:at] + kernel + positions_shape[at:]

    def split(self, strides: Shape) -> list[tuple[int, int]]:
        """Return the windows' strides for each axis: by position, and by kernel offset."""
        return [
            (strides[at], strides[self.kernel_at[axis]] if axis in self.kernel_at else 0)
            for axis, at in enumerate(self.position_at)
        ]

    def plan_copy(self, array: Shape, windows: Shape, item: int, forward: bool) -> Transfer:
        """Plan the strided copy that un-padded windows are, given both sides' strides."""
        loops: list[Loop] = []
        for axis, own, (by_position, by_kernel) in zip(self.axes, array, self.split(windows)):
            for count, strides in (
                (axis.positions, (by_position, own * axis.stride)),
                (axis.kernel, (by_kernel, own * axis.dilation)),
            ):
                loops.append((count, count, strides if forward else strides[::-1]))
        return Transfer("move", [((0, 0), loops)], (item, item))


def _padding(padding: Any, count: int) -> list[Shape]:
    if type(padding) is not tuple:
        return [per_axis(padding, "padding", 2, 0)] * count
    pairs = [bounded(entry, "padding", 0) * (2 if type(entry) is int else 1) for entry in padding]
    if len(pairs) != count or set(map(len, pairs)) != {2}:
        raise ValueError(
            f"padding is {padding}, but needs an integer or a pair for each of {count} axes"
        )
    return pairs


def _options(padding: Any, stride: Any, dilation: Any, mode: Any, order: Any) -> tuple[Any, ...]:
    return (
        integers(padding, "padding"),
        integers(stride, "stride"),
        integers(dilation, "dilation"),
        option(mode, "mode", MODES),
        option(order, "order", _ORDERS),
    )


@cached
def _forward(shape: Shape, kernel: Any, axes: Any, options: tuple[Any, ...]) -> _Geometry:
    if type(kernel) is not int:
        count = len(flat(kernel, "kernel_size"))
    elif axes is not None:
        count = len(flat(axes, "axes"))
    elif len(shape) in (1, 4):
        count = min(len(shape), 2)
    else:
        raise ValueError(
            f"kernel_size is {kernel}, which does not say which of {len(shape)} axes to window: "
            "give axes, or one size for each"
        )
    windowed = windowed_axes(axes, count, len(shape))
    return _Geometry(shape, windowed, per_axis(kernel, "kernel_size", count), options)


@cached
def _plan_forward(geometry: _Geometry, strides: Shape, to: Shape, item: int) -> Windows | Transfer:
    if not geometry.padded:
        return geometry.plan_copy(strides, to, item, True)
    loops = []
    for k, (axis, (by_position, by_kernel)) in enumerate(zip(geometry.axes, geometry.split(to))):
        loops.append((by_position, axis.positions, k, axis.stride, False))
        loops.append((by_kernel, axis.kernel, k, axis.dilation, True))
    axes = [(axis.length, stride, axis.before) for axis, stride in zip(geometry.axes, strides)]
    return Windows(axes, loops, item, geometry.mode)


def sliding_window(
    x: ArrayLike,
    kernel_size: Ints,
    *,
    padding: Widths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "constant",
    constant_values: Any = None,
    order: str = "windows",
    out: Array | None = None,
) -> Array:
    """Copy out every window of an array (im2col).

    Parameters
    ----------
    x : array_like or BlockedArray
    kernel_size : int or sequence of int
        A bare integer needs `axes`, unless `x` has one axis, or four (then the last two).
    padding : int or sequence
        For each windowed axis, an integer or ``(before, after)``.
    stride, dilation : int or sequence of int
    axes : sequence of int, optional
        Ascending; by default the last ``len(kernel_size)``.
    mode : str
        What the padding holds, as in `pad`.
    constant_values : scalar, optional
        The fill in constant mode; by default all zero bytes.
    order : {"windows", "columns", "patches"}
        The kernel axes go last, before the first position axis, or after the last.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.sliding_window([1, 2, 3, 4], 3, padding=1, stride=2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    source = plain(x, "x")
    geometry = _forward(
        source.shape,
        integers(kernel_size, "kernel_size"),
        integers(axes, "axes"),
        _options(padding, stride, dilation, mode, order),
    )
    dtype = source.dtype
    filler = window_fill(constant_values, dtype, geometry.mode)
    result = destination(out, geometry.windows_shape, dtype, (source,))
    if result.nbytes:
        plan = _plan_forward(geometry, source.strides, result.strides, dtype.itemsize)
        plan.run(result, (source, filler) if geometry.padded else (source,))
    return result if out is None else deliver(result, out)


@cached
def _backward(
    given: Shape, sizes: Any, kernel: Any, axes: Any, options: tuple[Any, ...]
) -> _Geometry:
    lengths = bounded(sizes, "output_size", 0)
    count, ndim = len(lengths), len(given) - len(lengths)
    if ndim < count:
        raise ValueError(f"windows has shape {given}, too few axes for output_size {sizes}")
    windowed = windowed_axes(axes, count, ndim)
    at = (ndim, windowed[0], windowed[-1] + 1)[options[-1]]
    shape = list(given[:at] + given[at + count :])
    for axis, length in zip(windowed, lengths):
        shape[axis] = length
    geometry = _Geometry(tuple(shape), windowed, per_axis(kernel, "kernel_size", count), options)
    if geometry.windows_shape != given:
        raise ValueError(
            f"windows has shape {given}, but these arguments give {geometry.windows_shape}"
        )
    return geometry


@cached
def _plan_backward(geometry: _Geometry, to: Shape, strides: Shape, dtype: DType) -> Fold | Transfer:
    if not geometry.padded and all(
        [
            axis.positions * axis.kernel == axis.length
            and axis.dilation == 1
            and (axis.positions == 1 or axis.stride == axis.kernel)
            for axis in geometry.axes
        ]
    ):  # The windows tile the result, so there is nothing to add.
        return geometry.plan_copy(to, strides, dtype.itemsize, False)
    axes = [
        (axis.length, target, *axis[1:], *own)
        for axis, target, own in zip(geometry.axes, to, geometry.split(strides))
    ]
    return plan_fold(axes, dtype, geometry.mode)


def sliding_window_transpose(
    windows: ArrayLike,
    output_size: Ints,
    kernel_size: Ints,
    *,
    padding: Widths = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    axes: Ints | None = None,
    mode: str = "constant",
    order: str = "windows",
    out: Array | None = None,
) -> Array:
    """The adjoint of `sliding_window`: add the windows back, summing overlaps (col2im).

    Parameters
    ----------
    windows : array_like
    output_size : sequence of int
        The windowed axes' lengths, without padding.
    kernel_size, padding, stride, dilation, axes, mode, order
        As given to `sliding_window`.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.sliding_window_transpose(np.ones((2, 3)), (4,), 3)
    array([1., 2., 2., 1.])
    """
    source = plain(windows, "windows")
    number = dtypes.addable(source.dtype, "windows")
    geometry = _backward(
        source.shape,
        integers(output_size, "output_size"),
        integers(kernel_size, "kernel_size"),
        integers(axes, "axes"),
        _options(padding, stride, dilation, mode, order),
    )
    result = destination(out, geometry.shape, number.native, (source,), dense=True)
    if result.size:
        source = transfer.in_order(source, number.native)
        _plan_backward(geometry, result.strides, source.strides, number.native).run(
            result, (source,)
        )
    return result if out is None else deliver(result, out)
