"""Takes arrays in, and tells how they lie in memory."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._engine.inlayout import InLayout

if TYPE_CHECKING:
    from fastops._plan.layout import Arrangement
    from fastops._plan.typing import Array, DType, Shape

_OVERLAP_EFFORT = 10_000  # candidate solutions; about 0.1 ms, after which overlap is assumed
_NUMPY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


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


def _view_bfloat16(tensor: Any, torch: Any, name: str) -> Array:
    """torch shows NumPy no bfloat16, so the bits cross as int16 and get their type back after."""
    # torch refuses this for other floats, but would let an integer view leave the graph silently.
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(f"{name} is a tensor that requires grad; call its detach() first")
    try:
        bfloat16: DType = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError as error:
        raise TypeError(
            f"{name} is a bfloat16 tensor, and NumPy has that dtype only with the ml_dtypes package"
        ) from error
    return np.asarray(tensor.view(torch.int16)).view(bfloat16)


def _offers_only_dlpack(x: Any) -> bool:
    """`np.asarray` ignores DLPack. Its own protocols come first: they carry more dtypes."""
    if not hasattr(x, "__dlpack__") or any(hasattr(x, name) for name in _NUMPY_PROTOCOLS):
        return False
    try:
        memoryview(x)
    except (TypeError, BufferError):
        return True
    return False


def from_nested(x: Any, name: str, advice: str = "") -> Array:
    """Like `np.asarray`, whose error for ragged lists does not say which argument it was."""
    try:
        return np.asarray(x)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
    raise ValueError(f"{name} is ragged: its entries differ in shape{advice}")


def ndim_of(x: Any, name: str) -> int:
    return np.ndim(from_nested(x, name) if isinstance(x, list | tuple) else x)


def _to_numpy(x: Any, name: str) -> Array:
    """Return a view of any library's array, or a new array of a list or number."""
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor) and x.dtype is torch.bfloat16:
        return _view_bfloat16(x, torch, name)
    if not _offers_only_dlpack(x):
        return from_nested(x, name)
    try:
        return np.from_dlpack(x)
    except (BufferError, RuntimeError) as error:  # another device, or a dtype that NumPy lacks
        raise TypeError(
            f"{name} is a {type(x).__name__}, which NumPy cannot read through DLPack: {error}"
        ) from error


def as_array(x: Any, name: str) -> Array:
    array: Array = x
    if type(x) is not np.ndarray:
        masked = sys.modules.get("numpy.ma")  # None means that nobody can have made one
        array = _to_numpy(x, name)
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


def as_operand(x: Any, name: str) -> Array | InLayout:
    if type(x) is np.ndarray and x.dtype.kind in "biufc":
        return x
    return x if isinstance(x, InLayout) else as_array(x, name)


def as_target(out: Any, name: str) -> Array | InLayout:
    """Return a view of something that is to be written in place.

    An object that hands out copies is caught by asking it twice: the two do not share memory.
    """
    if isinstance(out, InLayout):
        return out
    array = as_array(out, name)
    if not isinstance(out, np.ndarray) and (
        isinstance(out, list | tuple | np.generic)
        or (array.size and not np.may_share_memory(array, _to_numpy(out, name)))
    ):
        raise TypeError(f"{name} is a {type(out).__name__}, which cannot be written in place")
    return array


def unpack(x: Array | InLayout, name: str) -> tuple[Array, Arrangement | None, Shape]:
    """Return the data, arrangement and logical shape of a plain or blocked array."""
    if not isinstance(x, InLayout):
        return x, None, x.shape
    arrangement = x._layout._arrangement
    physical = arrangement.physical_shape(x._shape)
    if x._data.shape != physical:
        raise ValueError(f"{name}.data was changed to shape {x._data.shape} from {physical}")
    return x._data, arrangement, x._shape


def overlaps(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_place(a: Array, b: Array) -> bool:
    """Tell whether two arrays have each element at the same address."""
    return (
        a.shape == b.shape
        and a.itemsize == b.itemsize
        and a.__array_interface__["data"][0] == b.__array_interface__["data"][0]
        and all([n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides)])
    )


def overlaps_itself(array: Array) -> bool:
    if not array.nbytes:
        return False
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape)):
        if length > 1 and stride < span:
            break
        span += (length - 1) * stride
    else:  # Each axis steps over all the shorter ones.
        return False
    # Two elements that coincide can be shifted until one starts the first axis they differ on.
    for _ in range(array.ndim):
        if overlaps(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def check_writable(array: Array, name: str) -> None:
    flags = array.flags
    if not flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not flags.c_contiguous and overlaps_itself(array):
        raise ValueError(f"{name} overlaps itself: shape {array.shape}, strides {array.strides}")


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


def along(axis: int, begin: int, end: int) -> tuple[slice, ...]:
    """Return the index of a range along one axis."""
    return (*[slice(None)] * axis, slice(begin, end))


def once_each(convert: Callable[[Array], Array], array: Array) -> Array:
    """Convert an array without spelling out a broadcast. The shape stays, for later checks."""
    if 0 not in array.strides:
        return convert(array)
    distinct = array[tuple([slice(None if stride else 1) for stride in array.strides])]
    return np.broadcast_to(convert(distinct), array.shape)
