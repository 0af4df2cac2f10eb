"""Validates axes, shapes, per-axis numbers and named options."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from fastops._plan.typing import Shape

LARGEST = 1 << 60  # for a coordinate, so that the kernels can add a few without overflow


def _integers(value: Any, name: str, whole: Any, depth: int) -> Any:
    if type(value) is int:
        return value
    if depth and (
        type(value) is tuple
        or type(value) is list
        or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
    ):
        if len(value) > 128:
            raise ValueError(f"{name} has {len(value)} entries, more than an array has axes")
        return tuple([n if type(n) is int else _integers(n, name, whole, depth - 1) for n in value])
    if isinstance(value, np.ndarray):
        if value.size > 256:
            raise ValueError(f"{name} has {value.size} entries, more than an array has axes")
        if value.dtype.kind in "iu" or not value.size:
            return _integers(value.tolist(), name, whole, depth)
    elif not isinstance(value, bool | np.generic) or isinstance(value, np.integer):
        if hasattr(value, "__array__") and getattr(value, "ndim", None):
            return _integers(value.__array__(), name, whole, depth)
        if hasattr(value, "__index__"):
            return int(operator.index(value))
    raise TypeError(f"{name} is {whole!r:.200}, but must be of integral type")


def integers(value: Any, name: str) -> Any:
    """Return an integer, or sequences of them two deep, as exact `int`s in tuples; keep None.

    The other functions here take only what this one has returned.
    """
    return value if value is None or type(value) is int else _integers(value, name, value, 2)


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


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r:.80}, but must be True or False")
    return bool(value)
