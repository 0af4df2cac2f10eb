"""Validates axes, shapes and per-axis numbers that `checks.integers` has made exact."""

from typing import Any

from numpy.exceptions import AxisError

from fastops._core.typing import Shape

LARGEST = 1 << 60  # for a coordinate, so that the kernels can add a few without overflow


def one_axis(axis: Any, ndim: int, name: str = "axis") -> int:
    if type(axis) is not int:
        raise TypeError(f"{name} is {axis!r}, but must be one integer")
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim, name)
    return axis % ndim


def flat(values: Any, name: str) -> Shape:
    """Return an integer, or a sequence of them, as a tuple."""
    if type(values) is int:
        return (values,)
    if values is None or tuple in map(type, values):
        raise TypeError(f"{name} is {values!r}, but must be an integer or a sequence of integers")
    return tuple(values)


def bounded(values: Any, name: str, least: int) -> Shape:
    numbers = flat(values, name)
    if numbers and not least <= min(numbers) <= max(numbers) < LARGEST:
        raise ValueError(f"{name} is {values}, but must be from {least} to below 2**60")
    return numbers


def per_axis(values: Any, name: str, count: int, least: int = 1) -> Shape:
    """Return one number for each of `count` axes; a bare integer serves all."""
    numbers = bounded(values, name, least)
    if type(values) is int:
        return numbers * count
    if len(numbers) != count:
        raise ValueError(f"{name} is {values}, but there are {count} windowed axes")
    return numbers


def windowed_axes(axes: Any, count: int, ndim: int) -> Shape:
    """Return `count` ascending axes, by default the last."""
    if not 1 <= count <= ndim:
        raise ValueError(f"{count} windowed axes were given for an array of {ndim} axes")
    if axes is None:
        return tuple(range(ndim - count, ndim))
    chosen = tuple([one_axis(axis, ndim, "axes") for axis in flat(axes, "axes")])
    if len(chosen) != count:
        raise ValueError(f"axes is {axes}, but there are {count} windowed axes")
    if list(chosen) != sorted(set(chosen)):
        raise ValueError(f"axes is {axes}, but must be ascending, without repeats")
    return chosen


def option(value: object, name: str, options: dict[str, int]) -> int:
    try:
        return options[value]  # type: ignore[index]
    except (KeyError, TypeError):
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(options)}") from None
