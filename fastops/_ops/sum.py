"""The sum of many arrays, in one pass."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fastops._engine.combine import Summer
from fastops._engine.inlayout import InLayout
from fastops._engine.piece import Piece, Pipeline
from fastops._plan import dtypes
from fastops._plan.arrays import as_array, as_operand, unpack
from fastops._plan.blocked import BlockedArray
from fastops._plan.conversion import dtype_of
from fastops._plan.indices import require_contiguous
from fastops._plan.operators import Prepare, Role, planned
from fastops._plan.pieces import Placement, TooManyPiecesError, cut
from fastops._plan.results import Result
from fastops._plan.tracks import EXTRA, SCALE, TARGET
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.dtypes import Number
    from fastops._plan.layout import Layout
    from fastops._plan.typing import Array, DType


def _as_operands(arrays: Any, name: str) -> tuple[Any, ...]:
    try:
        given = tuple(arrays)
    except TypeError:
        raise TypeError(f"arrays is {arrays!r:.80}, but must be a sequence of arrays") from None
    return tuple([as_operand(x, name) for x in given])


def _default_dtype(given: list[DType], scales: bool) -> DType:
    dtype: DType = given[0] if len(given) == 1 and given[0].isnative else np.result_type(*given)
    if scales and dtype.kind in "biu":
        return dtypes.FLOATS[dtypes.float_type(dtypes.real_type(dtype, "arrays"))]
    return dtype


def _compute_type(terms: list[Number], total: Number, scales: bool) -> int:
    """Unscaled integers wrap in the result's type; every other sum follows the conversion rule."""
    scalar_types = [total.scalar_type, *[number.scalar_type for number in terms]]
    if not scales and max(scalar_types) <= dtypes.U64:
        return total.scalar_type
    return dtypes.float_type(*scalar_types)


def _as_complex(dtype: DType, arrays: tuple[Any, ...]) -> list[Any]:
    def widened(x: Any) -> Any:
        if dtype_of(x).kind == "c":
            return x
        if isinstance(x, BlockedArray):
            return BlockedArray(x.data.astype(dtype), x.layout, x.shape)
        return x.astype(dtype)

    return [widened(x) for x in arrays]


def _through_plain(layout: Layout | None, total: DType, *arguments: Any) -> Any:
    """Sum plain copies of the arrays, into `out` or a new array of this layout."""
    out, arrays, scales, _ = arguments
    plain = [np.asarray(x) for x in arrays]
    if out is None and layout is not None:
        shape = plain[0].shape
        out = BlockedArray(empty(layout._arrangement.physical_shape(shape), total), layout, shape)
    return _sum(out, plain, scales, total)


@planned(
    arrays=Role(EXTRA, _as_operands, many=True), scales=Role(SCALE, as_array, optional=True)
)  # fmt: skip
def _sum(out: Any, arrays: tuple[Any, ...], scales: Array | None, dtype: Any) -> Any:
    if not arrays:
        raise ValueError("arrays is empty, but a sum needs one array at least")
    unpacked = [unpack(x, "arrays") for x in arrays]
    shape = unpacked[0][2]
    layout = out._layout if isinstance(out, InLayout) else None
    forms: dict[tuple[Placement, DType], int] = {}  # Arrays that lie alike share a track.
    form_of = []
    for k, (data, arrangement, own) in enumerate(unpacked):
        if own != shape:
            raise ValueError(f"arrays[{k}] has shape {own}, but arrays[0] has {shape}")
        if out is None and layout is None and arrangement is not None:
            layout = arrays[k]._layout
        form_of.append(forms.setdefault(((arrangement, data.strides), data.dtype), len(forms)))

    given = [each for _, each in forms]
    terms = [dtypes.number(each) or dtypes.addable(each, "arrays") for each in given]
    if dtype is not None:
        dtype = np.dtype(dtype)
    else:
        dtype = _default_dtype(given, scales is not None) if out is None else dtype_of(out)
    total = dtypes.addable(dtype, "the sum")
    compute = _compute_type(terms, total, scales is not None)
    if any([number.is_complex != total.is_complex for number in terms]):
        if not total.is_complex:
            raise TypeError(f"dtype is {dtype}, which would drop the arrays' imaginary parts")
        raise Prepare(arrays=functools.partial(_as_complex, dtypes.COMPLEXES[compute]))
    if scales is not None:
        dtypes.real_type(scales.dtype, "scales")
        if scales.shape != (len(arrays),):
            raise ValueError(f"scales has shape {scales.shape}, but there are {len(arrays)} arrays")
        require_contiguous(scales, dtypes.FLOATS[compute], "scales")

    target_layout = layout and layout._arrangement
    result = Result(
        out, shape, dtype, [scales, *[data for data, own, _ in unpacked if own != target_layout]],
        in_place=[data for data, own, _ in unpacked if own == target_layout], layout=layout,
        blocked_class=BlockedArray,
    )  # fmt: skip
    if result.is_empty:
        return result.plan()
    placements = {TARGET: (target_layout, result.strides)}
    for (placement, _), form in forms.items():
        placements[EXTRA + form] = placement
    try:
        nests, lanes = cut(shape, placements, dtype.itemsize, fuse_lanes=scales is None)
    except TooManyPiecesError:
        return functools.partial(_through_plain, layout, dtype)
    sizes = [number.size for number in terms]
    if total.is_complex:
        steps = {TARGET: total.size} | dict(enumerate(sizes, EXTRA))
        nests = [loops.with_parts(steps) for loops in nests]
    summer = Summer(form_of, terms, total, compute, scales is not None)
    pipeline = Pipeline(total.size, 0, combiner=summer, extra_items=sizes)
    return result.plan([Piece(pipeline, *loops) for loops in nests] + lanes)


@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: BlockedArray,
) -> BlockedArray: ...
@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array,
) -> Array: ...
@overload
def add_n(
    arrays: Iterable[BlockedArray],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> BlockedArray: ...
@overload
def add_n(
    arrays: Iterable[Array],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array: ...
@overload
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | BlockedArray | None = None,
) -> Array | BlockedArray: ...
def add_n(
    arrays: Iterable[ArrayLike],
    scales: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | BlockedArray | None = None,
) -> Array | BlockedArray:
    """Compute ``scales[0] * arrays[0] + scales[1] * arrays[1] + ...``, left to right.

    Parameters
    ----------
    arrays : sequence of array_like or BlockedArray
        One or more, of one logical shape, in any mix of layouts.
    scales : sequence of float, optional
        One real number for each array.
    dtype : dtype, optional
        By default `out`'s, else the arrays' common type. Unscaled integers wrap in an integer
        type; every other sum converts as in `to_plain`.
    out : ndarray or BlockedArray, optional
        It may be any or all of the arrays.

    Returns
    -------
    ndarray or BlockedArray
        In `out`'s layout, else the first blocked array's, else plain.

    Examples
    --------
    >>> fo.add_n([np.ones(2), np.arange(2.0)], [0.5, 10])
    array([ 0.5, 10.5])
    """
    return _sum(out, arrays, scales, dtype)
