"""Gathers of narrow items from many tables, by indices that are better served in another way.

Indices in equal steps, each perhaps repeated, are a view. A few of any others are a shuffle.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fastops._engine.intake import INDEX_MODES
from fastops._engine.picks import MOST_PICKED_BYTES, pick_reader
from fastops._engine.piece import Piece, Pipeline
from fastops._plan.copies import copy, rearrange
from fastops._plan.indices import as_indices
from fastops._plan.operators import planned, remembered
from fastops._plan.results import Result, reshaping
from fastops._plan.tracks import SOURCE, TARGET
from fastops._plan.typing import Array, DType, Shape

WORTH_A_LOOK = 1 << 18  # bytes of a source, and of a result, that repay reading the indices
_NARROW_BYTES = 16
_LEAST_TABLES = 16
_FEW = 8  # indices, and places to pick from: so few are likely to come again

Route = Callable[..., Array]  # takes `out`, `x`, `dtype`, `scale` and `shift`


@remembered
def _reader(places: Shape, item: int, tables: int, length: int) -> Any:
    """Return False where a shuffle would be slow."""
    return pick_reader(places, item, tables, length * item) or False


@planned()
def _pick(out: Any, x: Array, axis: int, places: Shape, item: int) -> Any:
    tables, length, picked = math.prod(x.shape[:axis]), x.shape[axis], len(places) * item
    shape = (*x.shape[:axis], len(places), *x.shape[axis + 1 :])
    result = Result(out, shape, x.dtype, (x,), contiguous=True)
    pipeline = Pipeline(picked, picked, reader=_reader(places, item, tables, length))
    return result.plan([Piece(pipeline, (tables,), {TARGET: (picked,), SOURCE: (length * item,)})])


def _as_slice(rows: Array, length: int) -> tuple[slice, int] | None:
    """Return the slice that gives the rows if each of its own is taken so many times."""
    count, first, last = len(rows), int(rows[0]), int(rows[-1])
    times = 1 if count < 2 or rows[1] != first else int(np.argmax(rows != first)) or count
    distinct = count // times
    step = int(rows[times]) - first if distinct > 1 else 1
    if count % times or last != first + step * (distinct - 1):
        return None
    if not (0 <= first < length and 0 <= last < length):
        return None
    if (np.arange(first, last + step, step)[:, None] != rows.reshape(distinct, times)).any():
        return None
    return slice(first, last + step if last + step >= 0 else None, step), times


def _route(
    shape: Shape, dtype: DType, is_contiguous: bool, indices: Any, axis: int, converts: bool
) -> Route | Literal[False]:
    """Choose how to gather from such an array, or return False for the usual way."""
    tables, length = math.prod(shape[:axis]), shape[axis]
    item = math.prod(shape[axis + 1 :]) * dtype.itemsize
    if item > _NARROW_BYTES or tables < _LEAST_TABLES or dtype.kind not in "biufc":
        return False
    rows = as_indices(indices, "indices")
    if rows.ndim != 1 or tables * len(rows) * item < WORTH_A_LOOK:
        return False
    if found := _as_slice(rows, length):
        place, times = (*[slice(None)] * axis, found[0]), found[1]
        if times == 1:
            return lambda out, x, *convert: rearrange(
                out, x[place], False, None, None, None, *convert
            )
        if not converts:
            return lambda out, x, *convert: _repeated(out, x[place], axis, times)
    if converts or len(rows) * item > MOST_PICKED_BYTES or not is_contiguous:
        return False
    places = tuple(rows.tolist())
    if 0 <= min(places) <= max(places) < length and _reader(places, item, tables, length):
        return lambda out, x, *convert: _pick(out, x, axis, places, item)
    return False


def _repeated(out: Any, x: Array, axis: int, times: int) -> Any:
    shape = (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :])
    repeated = (*x.shape[: axis + 1], times, *x.shape[axis + 1 :])
    view = np.broadcast_to(np.expand_dims(x, axis + 1), repeated)
    return reshaping(lambda target: copy(view, out=target), out, shape, repeated)


_route_of_few = remembered(_route)


def gather_by_pattern(
    out: Any, x: Array, indices: Any, axis: int, mode: Any, dtype: Any, scale: Any, shift: Any
) -> Array | None:
    """Return the gather, or None to leave it, with its errors, to the usual way."""
    if not -x.ndim < axis < x.ndim or type(mode) is not str or mode not in INDEX_MODES:
        return None
    converts = not (dtype is scale is shift is None)
    if out is not None and (converts or type(out) is not np.ndarray or out.dtype != x.dtype):
        return None
    axis, choose, few = axis % x.ndim, _route, indices
    if x.shape[axis] <= _FEW:
        if type(few) is np.ndarray and few.ndim == 1 and few.dtype.kind in "iu":
            few = few[: _FEW + 1].tolist()
        if type(few) is list and len(few) <= _FEW and set(map(type, few)) == {int}:
            choose, indices = _route_of_few, tuple(few)
    route = choose(x.shape, x.dtype, x.flags.c_contiguous, indices, axis, converts)
    return route(out, x, dtype, scale, shift) if route else None
