"""Where the extreme along an axis is."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._engine.convert import Converter
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.winners import ContestReader, RowSearcher
from fastops._plan import dtypes, pools
from fastops._plan.arguments import integers, one_axis
from fastops._plan.conversion import dtype_of
from fastops._plan.copies import copy, plain
from fastops._plan.operators import Prepare, planned
from fastops._plan.results import Result, check_out, deliver
from fastops._plan.tracks import SOURCE, TARGET, Loops

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Shape

_LONG_ROW = 192  # bytes from which searching a row beats transposing it; at least a vector
_FEW_RESULTS = 8  # fewer leave most of a vector idle, so their rows are made contiguous
_SHARED_BYTES = 1 << 20  # of a lone row, from which threads repay the cutting of it
_PARTS = 64  # into which it is cut


def _index_dtype(dtype: Any, out: Any, length: int) -> DType:
    chosen = np.dtype(np.intp if dtype is None else dtype)
    if out is not None and (dtype is None or dtype is np.intp):
        chosen = dtype_of(out)
    if chosen.kind not in "iu":
        raise TypeError(f"the result would have dtype {chosen}, but positions must be integers")
    if length - 1 > np.iinfo(chosen).max:
        raise ValueError(f"dtype {chosen} is too narrow for positions up to {length - 1}")
    return chosen


def _by_numpy(out: Any, x: Array, axis: Any, dtype: DType, least: bool) -> Any:
    """Order what the kernels do not: complex numbers, strings and times."""
    return deliver(np.array(x.argmin(axis) if least else x.argmax(axis), dtype, order="C"), out)


def _in_parts(out: Any, x: Array, shape: Shape, dtype: DType, least: bool) -> Any:
    """Search the parts of one contiguous row on all threads, and then their winners."""
    row, part = x.reshape(-1), x.size // _PARTS
    end = part * _PARTS
    found = _arg_extreme(None, row[:end].reshape(_PARTS, part), 1, None, least)
    places = np.concatenate([found + np.arange(0, end, part), np.arange(end, x.size)])
    winner = places[_arg_extreme(None, row[places], 0, None, least)]
    return deliver(np.full(shape, winner, dtype), out)


def _with_rows(axis: int, dtype: DType, x: Array) -> Array:
    if axis in (-1, x.ndim - 1):
        return copy(x, dtype)
    return np.moveaxis(copy(np.moveaxis(x, axis, -1), dtype), -1, axis)


@planned()
def _arg_extreme(out: Any, x: Any, axis: Any, dtype: Any, least: bool) -> Any:
    x = plain(x, "x")
    along = None if axis is None else one_axis(integers(axis, "axis"), max(x.ndim, 1))
    if along is None or not x.ndim:
        length, stride, shape, strides = x.size, x.itemsize, (), ()
    else:
        length, stride = x.shape[along], x.strides[along]
        shape, strides = (own[:along] + own[along + 1 :] for own in (x.shape, x.strides))
    if not length:
        where = "" if axis is None else f" along axis {axis}"
        raise ValueError(f"x has shape {x.shape}, so there is no extreme{where}")
    chosen, source = _index_dtype(dtype, out, length), dtypes.number(x.dtype)
    if out is not None:
        check_out(out, shape, chosen)
    if source is None or source.is_complex:
        return lambda out, x, *_: _by_numpy(out, x, along, chosen, least)
    if along is None and not x.flags.c_contiguous:
        raise Prepare(x=copy)
    if source.scalar_type == dtypes.BOOL:
        raise Prepare(x=lambda x: x.view(np.uint8))
    result = Result(out, shape, chosen, (x,))
    if result.is_empty:
        return result.plan()
    searched = source.as_float(dtypes.F32).native if source.is_half else source.native
    searches = length * source.size >= _LONG_ROW
    if searches and (stride != source.size or searched != x.dtype):
        if math.prod(shape) < _FEW_RESULTS:
            raise Prepare(x=functools.partial(_with_rows, -1 if along is None else along, searched))
        searches = False
    if searches and x.size == length and x.nbytes >= _SHARED_BYTES:
        return lambda out, x, *_: _in_parts(out, x, shape, chosen, least)
    lanes = pools.lane_number(source, length)
    reader = (
        RowSearcher(source.scalar_type, least, length)
        if searches
        else ContestReader(source, lanes.scalar_type, least, length, stride)
    )
    winners = dtypes.addable(np.dtype(f"i{8 if searches else lanes.size}"), "the result")
    target = dtypes.addable(chosen, "the result")
    converter = None
    if winners != target:  # Every position fits, so nothing needs to saturate.
        converter = Converter(winners, target, winners.scalar_type, wraps=True)
    pipeline = Pipeline(target.size, source.size, reader=reader, converter=converter)
    loops = pools.in_memory_order(Loops(shape, {TARGET: result.strides, SOURCE: strides}), strides)
    return result.plan([Piece(pipeline, *loops)])


def argmax(
    x: ArrayLike, axis: int | None = None, *, dtype: DTypeLike = np.intp, out: Array | None = None
) -> Any:
    """Find the first largest element along an axis, or the first NaN, as `np.argmax` does.

    Parameters
    ----------
    x : array_like or BlockedArray
    axis : int, optional
        By default the position is flat over all axes.
    dtype : dtype, optional
        An integer type that can hold every position on the axis; by default that of `out`,
        or intp.
    out : ndarray, optional

    Returns
    -------
    ndarray, or a scalar if no axis is left

    Examples
    --------
    >>> fo.argmax([[1, 9, 9], [7, 2, 3]], 1, dtype="uint8").tolist()
    [1, 0]
    """
    found = _arg_extreme(out, x, axis, dtype, False)
    return found if found.ndim or out is not None else found[()]


def argmin(
    x: ArrayLike, axis: int | None = None, *, dtype: DTypeLike = np.intp, out: Array | None = None
) -> Any:
    """Find the first smallest element along an axis, or the first NaN, as `np.argmin` does.

    Parameters
    ----------
    x, axis, dtype, out
        As in `argmax`.

    Returns
    -------
    ndarray, or a scalar if no axis is left

    Examples
    --------
    >>> fo.argmin([[1, 9, 9], [7, 2, 3]], 0).tolist()
    [0, 1, 1]
    """
    found = _arg_extreme(out, x, axis, dtype, True)
    return found if found.ndim or out is not None else found[()]
