"""Where a stitcher's finished means go: converted, perhaps turned into labels, and stored."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._ops.argmax import argmax
from fastops._ops.stored import is_stored
from fastops._plan import dtypes
from fastops._plan.arrays import along, as_target
from fastops._plan.copies import copy
from fastops._plan.results import check_dtype, check_out

if TYPE_CHECKING:
    from fastops._plan.typing import Array, DType, Shape

_SLAB_BYTES = 1 << 22  # of means that are converted at a time on their way to labels


def note(error: BaseException, text: str) -> None:
    """Say where an error arose. This is `add_note`, which Python 3.10 lacks."""
    vars(error).setdefault("__notes__", []).append(text)


def without(shape: Shape, axis: int | None) -> Shape:
    return shape if axis is None else shape[:axis] + shape[axis + 1 :]


def finished(means: Array, dtype: DType, classes: int | None, out: Array) -> Array:
    """Fill `out` with means as `dtype`, or with the position of the largest along `classes`."""
    if classes is None:
        return copy(means, dtype, out)
    if means.dtype == dtype:
        argmax(means, classes, out=out)
        return out
    longest = int(np.argmax(out.shape))
    axis = longest + (longest >= classes)
    step = max(1, _SLAB_BYTES * means.shape[axis] // max(means.nbytes, 1))
    for begin in range(0, means.shape[axis], step):
        slab = copy(means[along(axis, begin, begin + step)], dtype)
        argmax(slab, classes, out=out[along(longest, begin, begin + step)])
    return out


def label_dtype(classes: int) -> DType:
    return np.min_scalar_type(classes - 1)


def as_out(out: Any) -> Any:
    """Return a store as it is, and anything else as an array."""
    if not is_stored(out):
        return as_target(out, "out")
    if not hasattr(out, "__setitem__"):
        raise TypeError(f"out is a {type(out).__name__}, which cannot be assigned to")
    if getattr(out, "read_only", False) is True:
        raise ValueError("out is read-only")
    return out


class Outlet:
    """A checked `out`, for means of `shape` and `dtype`, or their labels along `classes`."""

    __slots__ = ("classes", "dtype", "given", "shape", "target")

    def __init__(self, out: Any, shape: Shape, dtype: DType, classes: int | None) -> None:
        self.given, self.target = out, as_out(out)
        self.shape, self.dtype, self.classes = without(shape, classes), dtype, classes
        own = np.dtype(getattr(self.target, "dtype", dtype))
        if not is_stored(self.target):
            check_out(self.target, self.shape, dtype if classes is None else own)
        elif tuple(out.shape) != self.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {self.shape}")
        if classes is None:
            check_dtype(own, dtype)
            self.dtype = own
        elif own.kind not in "iu" or not dtypes.number(own):
            raise TypeError(f"out has dtype {own}, but labels are integers")
        elif np.iinfo(own).max < shape[classes] - 1:
            raise ValueError(f"out has dtype {own}, which cannot number {shape[classes]} classes")

    def own_axis(self, axis: int) -> int:
        """Return the axis of `out` that an axis of the means becomes."""
        return axis - (self.classes is not None and self.classes < axis)

    def write(self, means: Array, axis: int, begin: int) -> None:
        """Store the means of the rows from `begin` on along their `axis`."""
        end, shape = begin + means.shape[axis], without(means.shape, self.classes)
        if not math.prod(shape):
            return
        place = along(self.own_axis(axis), begin, end)
        if isinstance(self.target, np.ndarray):
            finished(means, self.dtype, self.classes, self.target[place])
            return
        rows = finished(means, self.dtype, self.classes, np.empty(shape, self.target.dtype))
        try:
            self.target[place if len(place) > 1 else place[0]] = rows
        except Exception as error:
            note(error, f"while writing rows {begin} to {end} along axis {len(place) - 1} of out")
            raise
