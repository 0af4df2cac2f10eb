"""The copy between any two layouts, with conversion: a public operator, and a step of detours."""

import functools
from typing import Any

import numpy as np

from fastops._engine.inlayout import InLayout
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.strided import Zeros
from fastops._plan import conversion, results
from fastops._plan.arguments import flat, integers, one_axis
from fastops._plan.arrays import unpack
from fastops._plan.layout import Arrangement, Layout, unnamed_layout
from fastops._plan.operators import Prepare, planned
from fastops._plan.pieces import Placement, TooManyPiecesError, cut
from fastops._plan.tracks import SOURCE, TARGET
from fastops._plan.typing import Array, DType, Shape


def _permutation(axes: Any, ndim: int) -> Shape:
    if axes is None:
        return tuple(range(ndim - 1, -1, -1))
    order = tuple([one_axis(axis, ndim, "axes") for axis in flat(integers(axes, "axes"), "axes")])
    if len(order) != ndim or len(set(order)) != ndim:
        raise ValueError(f"axes is {axes}, but must name each of the {ndim} axes once")
    return order


@planned()
def rearrange(
    out: Any, x: Any, permutes: bool, axes: Any, tag: str | None, blocked_class: type | None,
    dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    """Copy `x`, with its `axes` permuted if asked, into the layout `tag` or a plain array."""
    data, source_layout, shape = unpack(x, "x")
    if permutes:
        order = _permutation(axes, len(shape))
        shape = tuple([shape[axis] for axis in order])
        if source_layout is None:
            data = data.transpose(order)
        else:
            source_layout = source_layout.transposed(order)
    layout = None if tag is None else Layout(tag)
    target_layout = None if layout is None else layout._arrangement
    convert = conversion.Conversion(data.dtype, shape, out, dtype, scale, shift, takes_any_out=True)
    scales = scale is not None or shift is not None
    in_place = scales and target_layout == source_layout
    result = results.Result(
        out, shape, convert.dtype, (None if in_place else data, scale, shift),
        in_place=[data] * in_place, layout=layout, blocked_class=blocked_class,
    )  # fmt: skip
    if result.is_empty:
        return result.plan()
    placements: dict[int, Placement] = {
        TARGET: (target_layout, result.strides),
        SOURCE: (source_layout, data.strides),
    }
    for track, strides in convert.factors.strides.items():
        placements[track] = (None, strides)
    try:  # Lanes that are converted with their block come out as +0 only if nothing is added.
        nests, lanes = cut(shape, placements, convert.dtype.itemsize, fuse_lanes=not scales)
    except TooManyPiecesError:
        raise Prepare(x=copy) from None
    return result.plan(
        convert.pieces(nests) + lanes,
        **convert.operands(),
    )


def copy(x: Any, dtype: DType | None = None, out: Array | None = None) -> Array:
    """Copy a plain or blocked array to a plain one: `out`, or a new one of `dtype`."""
    result: Array = rearrange(out, x, False, None, None, None, dtype, None, None)
    return result


def copy_as(dtype: DType) -> Any:
    """Return a step for `Prepare`: a C-contiguous copy of this dtype."""
    return functools.partial(copy, dtype=dtype)


@planned()
def _zeros(out: Array | None, shape: Shape, dtype: DType) -> Any:
    result, item = results.Result(out, shape, dtype), dtype.itemsize
    if result.is_empty:
        return result.plan()
    return result.plan(
        [Piece(Pipeline(item, item, reader=Zeros()), shape, {TARGET: result.strides})]
    )


def zeros(shape: Shape, dtype: DType, out: Array | None = None) -> Array:
    result: Array = _zeros(out, shape, dtype)
    return result


def in_layout(data: Array, arrangement: Arrangement, shape: Shape) -> InLayout:
    """Present physical data as an operand of this logical shape."""
    array, layout = InLayout(), unnamed_layout(arrangement)
    array._hold(data, layout, layout.tag, shape)
    return array


def into_layout(x: Array, like: InLayout) -> Array:
    """Return the physical data of a plain array in another's layout, with zeros in its lanes."""
    blocked: InLayout = rearrange(None, x, False, None, like._tag, InLayout, None, None, None)
    return blocked._data


def as_plain(x: Any, name: str = "x") -> Array:
    """Return the logical array of an operand: a view if it has no blocks, else a copy."""
    data, arrangement, _ = unpack(x, name)
    if arrangement is None:
        return data
    return copy(x) if arrangement.blocks else data.transpose(np.argsort(arrangement.order))


def plain(x: Any, name: str) -> Array:
    """Return an operand to a planner that knows no layouts, or have it made plain first."""
    if isinstance(x, InLayout):
        raise Prepare(**{name: functools.partial(as_plain, name=name)})
    array: Array = x
    return array
