"""Border modes and fill values, as pads, windows and patches take them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes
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


def fill(value: Any, dtype: DType, name: str) -> Array:
    """Return one fill value as a 0-d array, cast as NumPy's assignment casts."""
    item = np.zeros((), dtype)
    if type(value) is not int and type(value) is not float:
        if dtype.names is None and np.ndim(value):
            raise ValueError(f"{name} is {value!r:.80}, but must be one scalar")
        if dtype.kind in "iu":
            value = np.asarray(value).item()
    try:
        if dtype.kind in "iu":
            value = int(value) if isinstance(value, str | bytes) else math.trunc(value)
            bits = 8 * dtype.itemsize - (dtype.kind == "i")
            if not (-(1 << bits) if dtype.kind == "i" else 0) <= value < 1 << bits:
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
