"""Bags of rows, as `gather_reduce` and its gradient take them, and the value of an empty one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._plan import dtypes
from fastops._plan.copies import copy
from fastops._plan.indices import as_indices
from fastops._plan.reductions import Reduction
from fastops._plan.results import deliver
from fastops._plan.typing import Array, DType, Shape


def as_bag_indices(indices: Any, name: str) -> Array:
    return as_indices(indices, name, "; for bags of several lengths, pass a flat list and offsets")


def shape_of_bags(
    table: Shape, indices: Array | None, offsets: Array | None, weights: Array | None
) -> Shape:
    """Check the shapes of the arguments; return that of the bags, without the axes of a row."""
    if not table:
        raise ValueError("the table has shape (), but needs an axis of rows")
    listed = table[:1] if indices is None else indices.shape
    if offsets is None:
        if indices is None or not listed:
            raise ValueError("offsets is None, so indices must have a last axis to be the bag")
    elif len(listed) != 1:
        raise ValueError(f"indices has shape {listed}, but with offsets it must have one axis")
    elif offsets.ndim != 1 or not offsets.size:
        raise ValueError(f"offsets has shape {offsets.shape}, but must list one or more positions")
    if weights is not None:
        dtypes.real_type(weights.dtype, "weights")
        if weights.shape != (listed + table[1:])[: max(weights.ndim, len(listed))]:
            raise ValueError(
                f"weights has shape {weights.shape}, but must have the indices' shape {listed}, "
                f"which leading axes of a row {table[1:]} may follow"
            )
    return listed[:-1] if offsets is None else (len(offsets) - 1,)


def check_offsets(offsets: Array, count: int) -> None:
    bad = offsets > count
    bad[0] = offsets[0] != 0
    bad[1:] |= offsets[1:] < offsets[:-1]
    bad[-1] |= offsets[-1] != count
    if bad.any():
        raise ValueError(
            f"offsets[{bad.argmax()}] is {offsets[bad.argmax()]}, but offsets must start at 0, "
            f"never decrease, and end at the number of rows listed, which is {count}"
        )


def empty_as(rule: Reduction, dtype: DType) -> bytes | None:
    """Return the `empty` of a reduction in another dtype, unless it would come back changed."""
    if rule.empty.dtype == dtype or not any(rule.empty.tobytes()):
        return rule.empty.tobytes().ljust(dtype.itemsize, b"\0")[: dtype.itemsize]
    with np.errstate(all="ignore"):
        held = (rule.empty if dtype.kind == "c" else rule.empty.real).astype(dtype)
    back = held if rule.dtype.kind == "b" else copy(held, rule.dtype)
    return held.tobytes() if back.tobytes() == rule.empty.tobytes() else None


def with_any_empty(rule: Reduction, out: Any, run: Callable[[int], Any]) -> Any:
    """Serve an `empty` that the reader cannot hold: it goes where two others give other results."""
    first, second = run(0), run(1)
    (result, *others), other = (first, second[0]) if rule.return_indices else ([first], second)
    np.copyto(result, rule.empty, where=(result == 0) & (other == 1))
    return (deliver(result, out), *others) if others else deliver(result, out)
