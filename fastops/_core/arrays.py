"""Takes arrays in, checks `out=`, and keeps results from overlapping inputs."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import checks, dtypes, transfer
from fastops._core.typing import Array, DType, Shape
from fastops._runtime.memory import empty

_OVERLAP_EFFORT = 10_000  # candidate solutions; about 0.1 ms, after which overlap is assumed


def as_array(x: Any, name: str) -> Array:
    array: Array = x
    if type(x) is not np.ndarray:
        masked = sys.modules.get("numpy.ma")  # None means that nobody can have made one
        array = np.asarray(x)
        parts = x if array.ndim > 1 and isinstance(x, list | tuple) else (x,)
        if masked and any(isinstance(part, masked.MaskedArray) for part in parts):
            raise TypeError(f"{name} is a masked array, and its mask would be lost")
    if not array.itemsize and array.dtype.kind in "SU":  # NumPy cannot allocate such a result.
        return np.broadcast_to(np.zeros((), array.dtype.kind), array.shape)
    if array.dtype.hasobject:
        raise TypeError(
            f"{name} has dtype {array.dtype}, but object and StringDType arrays hold references, "
            "which cannot be moved as bytes"
        )
    return array


def overlaps(a: Array, b: Array) -> bool:
    try:
        return checks.near(a, b) and np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: Array) -> bool:
    """Two elements that coincide can be shifted until one starts the first axis they differ on."""
    if not array.nbytes or checks.nested(array):
        return False
    for _ in range(array.ndim):
        if overlaps(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def writable(out: Any, name: str) -> Array:
    """Return a view of something that is to be written in place."""
    array = as_array(out, name)
    if not isinstance(out, np.ndarray) and (
        isinstance(out, list | tuple | np.generic) or not checks.same_place(array, np.asarray(out))
    ):
        raise TypeError(f"{name} is a {type(out).__name__}, which cannot be written in place")
    flags = array.flags
    if not flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not flags.c_contiguous and _overlaps_itself(array):
        raise ValueError(f"{name} overlaps itself: shape {array.shape}, strides {array.strides}")
    return array


def destination(
    out: Any,
    shape: Shape,
    dtype: DType,
    inputs: Sequence[Array],
    in_place: Sequence[Array] = (),
    dense: bool = False,
) -> Array:
    """Return where to compute a result: `out` if that is safe, else new memory; then `deliver`.

    `in_place` are further inputs, which may be exactly `out`. `dense`: the kernel needs C order.
    """
    if out is None:
        return empty(shape, dtype)
    array = writable(out, "out")
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
    if array.dtype != dtype:
        if not dtypes.number(dtype) or array.dtype != dtype.newbyteorder():
            raise TypeError(f"out has dtype {array.dtype}, but the result has dtype {dtype}")
        return empty(shape, dtype)
    if dense and not array.flags.c_contiguous:
        return empty(shape, dtype)
    for source in inputs:
        if checks.near(array, source) and overlaps(array, source):
            return empty(shape, dtype)
    for source in in_place:
        if not checks.same_place(array, source) and overlaps(array, source):
            return empty(shape, dtype)
    return array


def deliver(result: Array, out: Any) -> Any:
    if out is None or result is out:
        return result
    array = np.asarray(out)
    if not checks.same_place(array, result):
        transfer.write(array, result, result.shape)
    return out
