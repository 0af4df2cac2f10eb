"""Takes arrays in, checks `out=`, and keeps results from overlapping inputs."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import checks, dtypes, transfer
from fastops._core.typing import Array, DType, Shape
from fastops._runtime.memory import empty

_OVERLAP_EFFORT = 10_000  # candidate solutions; about 0.1 ms, after which overlap is assumed


def _refuse_strangers(x: Any, array: Array, name: str) -> None:
    """NumPy wraps what it cannot read, such as a sparse matrix, in an array of objects."""
    if not array.size or (array.ndim and not isinstance(x, list | tuple)):
        return
    item = array.flat[0]
    if item is x or (hasattr(item, "shape") and not isinstance(item, np.generic)):
        advice = "; call its toarray() first" if hasattr(item, "toarray") else ""
        raise TypeError(
            f"{name} {'is' if item is x else 'holds'} an object of type {type(item).__name__}, "
            f"which NumPy cannot read as an array of numbers{advice}"
        )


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
        _refuse_strangers(x, array, name)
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


def mark_written(target: Any) -> None:
    """If the memory is a torch tensor's, raise its version, as torch's in-place calls do.

    That is how a backward pass notices that a tensor it saved has changed. A NumPy view of a
    tensor has, at the end of its chain of bases, a tensor that shares the version.
    """
    while isinstance(target, np.ndarray):
        target = target.base
    torch = target is not None and sys.modules.get("torch")
    if torch and isinstance(target, torch.Tensor) and not target.is_inference():
        target.detach().unsqueeze(0)[:0].zero_()  # an in-place call on no elements


def checked_out(out: Any, shape: Shape, dtype: DType) -> Array:
    """Return a view of an `out` that can take a result, if perhaps in the other byte order."""
    array = writable(out, "out")
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
    if array.dtype != dtype and not (dtypes.number(dtype) and array.dtype == dtype.newbyteorder()):
        raise TypeError(f"out has dtype {array.dtype}, but the result has dtype {dtype}")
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
    array = checked_out(out, shape, dtype)
    if array.dtype != dtype or (dense and not array.flags.c_contiguous):
        return empty(shape, dtype)
    for source in inputs:
        if checks.near(array, source) and overlaps(array, source):
            return empty(shape, dtype)
    for source in in_place:
        if not checks.same_place(array, source) and overlaps(array, source):
            return empty(shape, dtype)
    return array


def deliver(result: Array, out: Any) -> Any:
    if out is None:
        return result
    array = result if result is out else np.asarray(out)
    if array.base is not None:
        mark_written(array)
    if array is not result and not checks.same_place(array, result):
        transfer.write(array, result, result.shape)
    return out
