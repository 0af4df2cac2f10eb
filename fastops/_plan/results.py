"""Where a plan writes: a new array, `out` itself, or a temporary that is then copied to `out`."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._engine.inlayout import InLayout
from fastops._engine.piece import Piece
from fastops._engine.plan import Plan, strides_of_new
from fastops._plan import copies, dtypes
from fastops._plan.arrays import as_target, check_writable, overlaps, same_place, unpack
from fastops._plan.layout import Layout, physical_shape
from fastops._plan.typing import Array, DType, Shape

_MOST_AXES = 64


def _check_size(shape: Shape, item: int) -> None:
    if len(shape) > _MOST_AXES:
        raise ValueError(f"the result would have {len(shape)} axes, but NumPy allows 64 at most")
    if (math.prod(shape) or math.prod(filter(None, shape))) * (item or 1) > sys.maxsize:
        raise ValueError(f"the result's shape {shape} is too large for an array")


def check_dtype(of_out: DType, dtype: DType) -> None:
    if of_out != dtype and not (dtypes.number(dtype) and of_out == dtype.newbyteorder()):
        raise TypeError(f"out has dtype {of_out}, but the result has dtype {dtype}")


def check_out(out: Any, shape: Shape, dtype: DType, layout: Layout | None = None) -> Array:
    """Return the data of an `out` that can take a result, if perhaps in the other byte order."""
    if isinstance(out, InLayout) != (layout is not None):
        wanted = "a plain array" if layout is None else "a BlockedArray"
        raise TypeError(f"out is a {type(out).__name__}, but must be {wanted}")
    data, arrangement, own = unpack(out, "out")
    if layout is not None and arrangement != layout._arrangement:
        raise ValueError(f"out has layout {out._tag!r}, but the result has {layout.tag!r}")
    check_writable(data, "out")
    if own != shape:
        raise ValueError(f"out has shape {own}, but the result has shape {shape}")
    check_dtype(data.dtype, dtype)
    return data


def deliver(result: Array, out: Any) -> Any:
    """Copy a finished result to a checked `out`, if there is one."""
    if out is None:
        return result
    copies.copy(result, out=out._data if isinstance(out, InLayout) else out)
    return out


def reshaping(run: Callable[[Any], Any], out: Any, shape: Shape, flat: Shape) -> Any:
    """Give `shape` to what `run` returns, which takes an `out` of the `flat` shape, or None."""
    data = target = None
    if out is not None:
        operand = as_target(out, "out")
        data = check_out(operand, shape, unpack(operand, "out")[0].dtype)
        target = data.reshape(flat) if data.flags.c_contiguous else np.empty(flat, data.dtype)
    returned = run(target)
    result, *others = returned if type(returned) is tuple else [returned]
    for new in [result] * (out is None) + others:
        new.resize(shape, refcheck=False)  # which, unlike reshape, keeps it the owner of its data
    if data is not None and not data.flags.c_contiguous:
        deliver(result.reshape(shape), data)
    result = result if out is None else out
    return (result, *others) if others else result


class Result:
    """The target of a plan: its `strides`, and whether it `is_out`, the caller's own array."""

    __slots__ = ("allocation", "finish", "is_empty", "is_out", "strides", "wrapping")

    def __init__(
        self,
        out: Any,
        shape: Shape,
        dtype: DType,
        inputs: Sequence[object] = (),
        *,
        in_place: Sequence[Array] = (),
        layout: Layout | None = None,
        blocked_class: type | None = None,
        contiguous: bool = False,
        fortran: bool = False,
    ) -> None:
        """`out` is used if it overlaps none of the `inputs` that are arrays.

        in_place: further inputs, which may be exactly `out`.
        layout, blocked_class: the result is blocked; `shape` is the logical one.
        contiguous: the plan needs C order.
        fortran: a new result has Fortran order.
        """
        physical = shape if layout is None else physical_shape(layout, shape)
        _check_size(physical, dtype.itemsize)
        self.is_empty = 0 in physical or not dtype.itemsize
        self.is_out, self.finish, self.wrapping = False, None, None
        if out is not None:
            data = check_out(out, shape, dtype, layout)
            self.is_out = (
                data.dtype == dtype
                and (data.flags.c_contiguous or not contiguous)
                and not any([type(x) is np.ndarray and overlaps(data, x) for x in inputs])
                and not any([overlaps(data, x) and not same_place(data, x) for x in in_place])
            )
            if self.is_out:
                self.strides, self.allocation = data.strides, None
                return
            self.finish, fortran = deliver, False
        elif layout is not None:
            self.wrapping = (blocked_class, layout, layout.tag, shape)
        self.allocation = (physical, dtype, fortran)
        self.strides = strides_of_new(physical, dtype.itemsize, fortran)

    def plan(self, *launches: list[Piece], **options: Any) -> Plan:
        return Plan(launches, self.allocation, self.wrapping, self.finish, **options)
