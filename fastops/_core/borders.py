"""Border modes and fill values, as pads, windows and patches take them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes
from fastops._core.caching import cached
from fastops._core.typing import Array, DType, Shape
from fastops._kernels.fold import Fold

# The values are those of _kernels/border.pxd.
MODES = {
    "constant": 0,
    "edge": 1,
    "reflect": 2,
    "symmetric": 3,
    "wrap": 4,
    "replicate": 1,
    "circular": 4,
}
CONSTANT = MODES["constant"]


def check_extendable(axis: int, length: int, mode: int) -> None:
    if length <= 0 and mode != CONSTANT:
        raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant'")


@cached
def _integer_limits(dtype: DType) -> range | None:
    """Return what an integer dtype can hold; `ml_dtypes` has narrow ones of its own."""
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if not match:
        return None
    count = 1 << int(match[2])
    return range(count) if match[1] else range(-count // 2, count // 2)


def fill(value: Any, dtype: DType, name: str) -> Array:
    """Return one fill value as a 0-d array, cast as NumPy's assignment casts."""
    item = np.zeros((), dtype)
    if type(value) not in (int, float) and dtype.names is None and np.ndim(value):
        raise ValueError(f"{name} is {value!r:.80}, but must be one scalar")
    try:
        if limits := _integer_limits(dtype):
            value = int(value)
            if value not in limits:
                raise OverflowError
        item[()] = value
    except (OverflowError, ValueError):
        raise ValueError(f"{name} is {value!r:.80}, which dtype {dtype} cannot hold") from None
    except TypeError:
        raise TypeError(f"{name} is {value!r:.80}, which dtype {dtype} cannot hold") from None
    return item


def window_fill(value: Any, dtype: DType, mode: int) -> Array:
    """Return the fill of windows and patches, whose default is all zero bytes."""
    if value is None or mode != CONSTANT:
        return np.zeros((), dtype)
    return fill(value, dtype, "constant_values")


def plan_fold(axes: Sequence[Shape], dtype: DType, mode: int) -> Fold:
    """Plan the adjoint of the border rule; a complex number is one more axis, of two."""
    number = dtypes.addable(dtype, "the array")
    if number.is_complex:
        part = dtype.itemsize // 2
        axes = [*axes, (2, part, 0, 0, 2, 1, 1, 1, part, 0)]
    return Fold(axes, number.kind, mode)
