"""Gathers of narrow items from many tables, by indices that are better served in another way.

Indices in equal steps, each perhaps repeated, are a view. A few of any others are a shuffle.
"""

import math
from typing import Any

import numpy as np

from fastops._engine.intake import INDEX_MODES
from fastops._engine.picks import MOST_PICKED_BYTES, pick_reader
from fastops._engine.piece import Piece, Pipeline
from fastops._plan.copies import copy, rearrange
from fastops._plan.indices import as_indices
from fastops._plan.operators import planned, remembered
from fastops._plan.results import Result, reshaping
from fastops._plan.tracks import SOURCE, TARGET
from fastops._plan.typing import Array, Shape

WORTH_A_LOOK = 1 << 18  # bytes of a source, and of a result, that repay reading the indices
_NARROW_BYTES = 16
_LEAST_TABLES = 16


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


def gather_by_pattern(
    out: Any, x: Array, indices: Any, axis: int, mode: Any, *convert: Any
) -> Array | None:
    """Return the gather, or None to leave it, with its errors, to the usual way."""
    if not -x.ndim < axis < x.ndim or type(mode) is not str or mode not in INDEX_MODES:
        return None
    axis %= x.ndim
    tables, length = math.prod(x.shape[:axis]), x.shape[axis]
    item = x.nbytes // tables // length
    if item > _NARROW_BYTES or tables < _LEAST_TABLES or x.dtype.kind not in "biufc":
        return None
    rows = as_indices(indices, "indices")
    converts = any([option is not None for option in convert])
    if rows.ndim != 1 or tables * len(rows) * item < WORTH_A_LOOK:
        return None
    if out is not None and (converts or type(out) is not np.ndarray or out.dtype != x.dtype):
        return None
    if found := _as_slice(rows, length):
        view, times = x[(*[slice(None)] * axis, found[0])], found[1]
        if times == 1:
            return rearrange(out, view, False, None, None, None, *convert)
        if not converts:
            shape = (*x.shape[:axis], len(rows), *x.shape[axis + 1 :])
            repeated = (*view.shape[: axis + 1], times, *view.shape[axis + 1 :])
            view = np.broadcast_to(np.expand_dims(view, axis + 1), repeated)
            return reshaping(lambda target: copy(view, out=target), out, shape, repeated)
    if converts or len(rows) * item > MOST_PICKED_BYTES or not x.flags.c_contiguous:
        return None
    places = tuple(rows.tolist())
    if 0 <= min(places) <= max(places) < length and _reader(places, item, tables, length):
        return _pick(out, x, axis, places, item)
    return None
