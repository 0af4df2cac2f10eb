"""Where sliding windows lie in an array, and where their axes go among the windows'."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastops._plan.arguments import bounded, flat, integers, option, per_axis, windowed_axes
from fastops._plan.borders import check_extendable
from fastops._plan.operators import remembered
from fastops._plan.typing import Shape

_ORDERS = {"windows": 0, "columns": 1, "patches": 2}


class WindowAxis(NamedTuple):
    """How one axis of the un-windowed array is windowed."""

    length: int
    before: int
    after: int
    positions: int
    kernel: int
    stride: int
    dilation: int


def _padding(padding: Any, count: int) -> list[Shape]:
    if type(padding) is not tuple:
        return [per_axis(padding, "padding", 2, 0)] * count
    pairs = [bounded(entry, "padding", 0) * (2 if type(entry) is int else 1) for entry in padding]
    if len(pairs) != count or set(map(len, pairs)) != {2}:
        raise ValueError(
            f"padding is {padding}, but needs an integer or a pair for each of {count} axes"
        )
    return pairs


class Kernel(NamedTuple):
    """The valid options of windows, as far as they do not depend on the array's lengths."""

    axes: Shape
    sizes: Shape
    pairs: list[Shape]
    strides: Shape
    dilations: Shape
    first_axis: int  # of the windows, of those that run over the kernel


@remembered
def _kernel(
    count: int | None, ndim: int, kernel_size: Any, axes: Any, padding: Any, stride: Any,
    dilation: Any, order: Any,
) -> Kernel:  # fmt: skip
    """`count` is the number of windowed axes, unless the other arguments must tell it."""
    sizes, axes = integers(kernel_size, "kernel_size"), integers(axes, "axes")
    if count is None and type(sizes) is not int:
        count = len(flat(sizes, "kernel_size"))
    elif count is None and axes is not None:
        count = len(flat(axes, "axes"))
    elif count is None and ndim in (1, 4):
        count = min(ndim, 2)
    elif count is None:
        raise ValueError(
            f"kernel_size is {sizes}, which does not say which of {ndim} axes to window: "
            "give axes, or one size for each"
        )
    windowed = windowed_axes(axes, count, ndim)
    return Kernel(
        windowed,
        per_axis(sizes, "kernel_size", count),
        _padding(integers(padding, "padding"), count),
        per_axis(integers(stride, "stride"), "stride", count),
        per_axis(integers(dilation, "dilation"), "dilation", count),
        (ndim, windowed[0], windowed[-1] + 1)[option(order, "order", _ORDERS)],
    )


class Geometry:
    """Valid windows. `position_at` and `kernel_at` say where each axis's two are in theirs."""

    __slots__ = ("axes", "is_padded", "kernel_at", "position_at", "shape", "windows_shape")

    def __init__(self, shape: Shape, kernel: Kernel, mode: int) -> None:
        self.shape, self.is_padded = shape, any(map(any, kernel.pairs))
        windowed, positions = {}, list(shape)
        for axis, size, (before, after), step, gap in zip(*kernel[:5]):
            length, span = shape[axis], gap * (size - 1) + 1
            if span > length + before + after:
                raise ValueError(
                    f"a window spans {span} on axis {axis}, which has only "
                    f"{length + before + after} with its padding"
                )
            check_extendable(axis, length, mode)
            positions[axis] = count = (length + before + after - span) // step + 1
            step, gap = step if count > 1 else 1, gap if size > 1 else 1
            windowed[axis] = WindowAxis(length, before, after, count, size, step, gap)
        self.axes = [
            windowed.get(axis) or WindowAxis(length, 0, 0, length, 1, 1, 1)
            for axis, length in enumerate(shape)
        ]
        at, count = kernel.first_axis, len(windowed)
        self.position_at = [*range(at), *range(at + count, len(shape) + count)]
        self.kernel_at = dict(zip(windowed, range(at, at + count)))
        self.windows_shape = (*positions[:at], *kernel.sizes, *positions[at:])

    def along_windows(self, strides: Sequence[int]) -> Shape:
        """Turn the strides of the array into those along the windows' axes."""
        along = [0] * len(self.windows_shape)
        for axis, at, stride in zip(self.axes, self.position_at, strides):
            along[at] = stride * axis.stride
        for k, at in self.kernel_at.items():
            along[at] = strides[k] * self.axes[k].dilation
        return tuple(along)

    def by_axis(self, strides: Shape) -> list[tuple[int, int]]:
        """Sort the windows' strides by the array's axes: by position, and by kernel offset."""
        return [
            (strides[at], strides[self.kernel_at[axis]] if axis in self.kernel_at else 0)
            for axis, at in enumerate(self.position_at)
        ]

    def tiles_the_array(self) -> bool:
        """Tell whether each element of the array is in exactly one window."""
        return not self.is_padded and all(
            [
                axis.positions * axis.kernel == axis.length
                and axis.dilation == 1
                and (axis.positions == 1 or axis.stride == axis.kernel)
                for axis in self.axes
            ]
        )


def geometry_of_array(shape: Shape, mode: int, *options: Any) -> Geometry:
    """`options` are the kernel size, axes, padding, stride, dilation and order."""
    return Geometry(shape, _kernel(None, len(shape), *options), mode)


def geometry_of_windows(given: Shape, output_size: Any, mode: int, *options: Any) -> Geometry:
    """Find the array that has windows of the `given` shape."""
    lengths = bounded(integers(output_size, "output_size"), "output_size", 0)
    count, ndim = len(lengths), len(given) - len(lengths)
    if ndim < count:
        raise ValueError(f"windows has shape {given}, too few axes for output_size {lengths}")
    kernel = _kernel(count, ndim, *options)
    shape = list(given[: kernel.first_axis] + given[kernel.first_axis + count :])
    for axis, length in zip(kernel.axes, lengths):
        shape[axis] = length
    geometry = Geometry(tuple(shape), kernel, mode)
    if geometry.windows_shape != given:
        raise ValueError(
            f"windows has shape {given}, but these arguments give {geometry.windows_shape}"
        )
    return geometry


def geometry_of_positions(given: Shape, output_size: Any, mode: int, *options: Any) -> Geometry:
    """Find the array whose reduced windows have the `given` shape."""
    lengths = bounded(integers(output_size, "output_size"), "output_size", 0)
    kernel, shape = _kernel(len(lengths), len(given), *options), list(given)
    for axis, length in zip(kernel.axes, lengths):
        shape[axis] = length
    geometry = Geometry(tuple(shape), kernel, mode)
    if (positions := geometry.windows_shape[: len(given)]) != given:
        raise ValueError(f"grad has shape {given}, but these arguments give {positions}")
    return geometry
