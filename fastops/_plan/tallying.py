"""When and how narrow rows are tallied into a table of groups, rather than sorted into bags."""

import math

import numpy as np

from fastops._engine.intake import Indices
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.tallies import TallyReader
from fastops._plan import dtypes, tracks
from fastops._plan.bagging import empty_as
from fastops._plan.conversion import plain_converter
from fastops._plan.dtypes import Number
from fastops._plan.reductions import SUM, Reduction
from fastops._plan.typing import Array, Shape

_INTERLEAVED = 2  # columns that are still quicker tallied one by one than sorted
_NARROW_ROW_BYTES = 256
_LEAST_GROUP = 4  # rows, on average, that repay a table's clearing and merging
_SHORT_COLUMN = 512
_MANY_COLUMNS = 16
_TABLE_BYTES = 16 << 20


def _cell_of(rule: Reduction) -> Number | None:
    """Return the type in which the terms can be tallied, if there is one."""
    terms = rule.accumulator
    if terms.is_complex or rule.return_indices:
        return None
    if rule.is_extreme and terms.scalar_type <= dtypes.U64:
        return terms.as_float(dtypes.float_type(terms.scalar_type)) if terms.size <= 4 else None
    return terms


def pays_to_tally(x: Array, axis: int, length: int, count: int, rule: Reduction) -> bool:
    """For `length` indices into `count` groups. Wide rows and huge tables are quicker sorted."""
    step, cell = abs(x.strides[axis]), _cell_of(rule)
    row = math.prod([n for n, stride in zip(x.shape, x.strides) if abs(stride) < step])
    if not (x.size and count and 0 < length < 1 << 31 and cell and empty_as(rule, cell.native)):
        return False
    if row == 1 and length < _SHORT_COLUMN and x.size >= length * _MANY_COLUMNS:
        return False  # Each column would set up a table for a few numbers.
    is_run = axis < x.ndim - 1 and x.strides[-1] == x.itemsize
    return row <= _INTERLEAVED or (
        is_run
        and row * x.itemsize <= _NARROW_ROW_BYTES
        and count * _LEAST_GROUP <= length
        and x.size // x.shape[axis] * x.itemsize * count <= _TABLE_BYTES
    )


def tally_piece(
    x: Array, axis: int, shape: Shape, strides: Shape, intake: Indices, rule: Reduction,
    weighted: bool = False,
) -> Piece:  # fmt: skip
    """`shape` and `strides` are the result's."""
    cell = _cell_of(rule)
    assert cell is not None
    is_plain_sum = rule.kind == SUM and not weighted and not any(rule.empty.tobytes())
    if is_plain_sum and cell.scalar_type == dtypes.F32 and x.size == x.shape[axis]:
        cell = cell.as_float(dtypes.F64)  # which needs no counts
    target = dtypes.convertible(np.dtype("u1"), "") if rule.dtype.kind == "b" else rule.result
    empty = empty_as(rule, cell.native)
    assert empty is not None
    pipeline = Pipeline(
        target.size,
        cell.size,
        reader=TallyReader(intake, rule, cell.scalar_type, empty, weighted),
        converter=None if target == cell else plain_converter(cell, target),
        extra_items=[1],
    )
    moving = {
        tracks.TARGET: strides,
        tracks.SOURCE: (*x.strides[:axis], 0, *x.strides[axis + 1 :]),
        tracks.EXTRA: tuple([int(k == axis) for k in range(x.ndim)]),
    }
    return Piece(pipeline, shape, moving)
