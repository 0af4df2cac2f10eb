"""Describes reduced windows to the engine: their axes, their padding and their loops."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastops._engine.border import BORDER_MODES
from fastops._engine.piece import Piece, Pipeline
from fastops._plan import dtypes, pieces
from fastops._plan.arguments import option
from fastops._plan.arrays import unpack
from fastops._plan.copies import copy
from fastops._plan.dtypes import Number
from fastops._plan.geometry import Geometry, WindowAxis
from fastops._plan.operators import Prepare
from fastops._plan.reductions import MAX, Reduction
from fastops._plan.taps import Pass, passes_of
from fastops._plan.tracks import EXTRA, SOURCE, TARGET, Loops
from fastops._plan.typing import Array, DType, Shape

_LEAST_SCAN = 7  # elements of a window
_MODES = {"ignore": BORDER_MODES["constant"]} | BORDER_MODES


class PooledAxis(NamedTuple):
    geometry: WindowAxis
    source_stride: int
    flat_stride: int  # among the flat positions
    first_origin: int  # the coordinate at which the result's first element begins to read
    advance: int  # and how much further each next one does
    passes: list[Pass]
    number: int  # among the array's axes
    may_scan: bool = False  # in place of the passes, since both give the same bits


def pool_mode(mode: Any) -> int:
    """Return the border rule; padding that is ignored is a constant that changes nothing."""
    return option(mode, "mode", _MODES)


def neutral_fill(rule: Reduction, dtype: DType) -> Array:
    value: Any = rule.kind != MAX and rule.is_extreme
    if rule.ignore_nan:
        value = math.nan
    elif rule.source.scalar_type >= dtypes.F16:
        zero = complex(-0.0, -0.0) if rule.source.is_complex else -0.0
        value = zero if not rule.is_extreme else -math.inf if rule.kind == MAX else math.inf
    elif rule.is_extreme and dtype.kind != "b":
        value = np.iinfo(dtype).min if rule.kind == MAX else np.iinfo(dtype).max
    return np.array(value, dtype)


def may_miss_the_array(axis: WindowAxis) -> bool:
    """Tell whether some window might lie wholly in the padding."""
    span = axis.dilation * (axis.kernel - 1) + 1
    return max(axis.before, axis.after) >= span or axis.dilation > axis.length


def lane_number(number: Number, positions: int) -> Number:
    """Widen a type until an integer of its size can hold so many positions."""
    size = 4 if positions < 2**31 else 8
    if number.size >= size:
        return number
    kind = "f" if number.scalar_type >= dtypes.F16 else "i"
    return dtypes.convertible(np.dtype(f"{kind}{size}"), "x")


def pooled_axes(
    geometry: Geometry, x: Any, name: str, overlaps: bool, adjoint: bool = False
) -> list[PooledAxis]:
    """Describe the windowed axes, as they lie in `x`, which for the adjoint is the gradient."""
    data, arrangement, _ = unpack(x, name)
    strides = list(data.strides)
    if arrangement is not None:
        if any([axis in geometry.kernel_at for _, axis in arrangement.blocks]):
            raise Prepare(**{name: copy})
        strides = [strides[arrangement.order.index(k)] for k in range(len(geometry.axes))]
    pooled, flat = [], 1
    for k in reversed(geometry.kernel_at):
        axis = geometry.axes[k]
        origin, advance = -axis.before, axis.stride
        if adjoint:
            origin, advance = axis.before - axis.dilation * (axis.kernel - 1), 1
        apart = axis.kernel if axis.positions == 1 and not adjoint else advance
        passes = passes_of(axis, apart, overlaps)
        pooled.append(PooledAxis(axis, strides[k], flat, origin, advance, passes, k))
        flat *= axis.length
    return pooled[::-1]


def _is_exact(axes: list[PooledAxis], rule: Reduction) -> bool:
    """Tell whether every grouping of a window's terms gives the same bits."""
    if rule.is_extreme or rule.accumulator.scalar_type <= dtypes.U64:
        return not rule.return_indices
    largest = math.prod([axis.geometry.kernel for axis in axes]) << 8 * rule.source.size
    digits = 24 if rule.accumulator.size == 4 else 53
    return rule.source.scalar_type < dtypes.F16 and largest <= 1 << digits


def in_order_of_work(axes: list[PooledAxis], rule: Reduction) -> list[PooledAxis]:
    """Mark the axes that may be scanned, and order them for a reader, which reduces the last first.

    Along the last axis there is no scan, and skipping wastes vectors, so it is best left until the
    others have shrunk the band. But only row-major order finds the first of equal extremes.
    """
    if _is_exact(axes, rule):
        axes = [
            axis._replace(may_scan=True)
            if axis.advance == axis.geometry.dilation == 1 and axis.geometry.kernel >= _LEAST_SCAN
            else axis
            for axis in axes
        ]
    if rule.return_indices or (rule.is_extreme and rule.source.scalar_type >= dtypes.F16):
        return axes
    if any([axis.may_scan for axis in axes]):
        return sorted(axes, key=lambda axis: abs(axis.source_stride))
    return axes[::-1] if all([axis.advance > 1 for axis in axes]) else axes


def in_memory_order(loops: Loops, strides: Shape) -> Loops:
    """Sort loops from the longest of `strides` to the shortest; those that stay still go first."""
    order = sorted(range(len(strides)), key=lambda loop: -abs(strides[loop] or math.inf))
    return Loops(
        tuple([loops.counts[loop] for loop in order]),
        {track: tuple([own[loop] for loop in order]) for track, own in loops.strides.items()},
        loops.offsets,
    )


def nests_around(x: Any, name: str, shape: Shape, plain: dict[int, Shape]) -> list[Loops]:
    """Cover the axes of `x` that are longer than 1 in `shape`. `plain` has the other tracks."""
    data, arrangement, _ = unpack(x, name)
    placements: dict[int, pieces.Placement] = {track: (None, own) for track, own in plain.items()}
    placements[SOURCE] = (arrangement, data.strides)
    try:
        return pieces.cut(shape, placements, 1, fuse_lanes=False)[0]
    except pieces.TooManyPiecesError:
        raise Prepare(**{name: copy}) from None


def pool_pieces(
    x: Any, name: str, axes: list[PooledAxis], shape: Shape,
    plain: dict[int, Shape], source: Number, result: Number, reader: Any, converter: Any,
) -> list[Piece]:  # fmt: skip
    """Make the pieces of a result of this `shape`, each with a new `reader()`."""
    windowed, made = [axis.number for axis in axes], []
    others = tuple([1 if k in windowed else length for k, length in enumerate(shape)])
    for nest in nests_around(x, name, others, plain):
        count, still = len(nest.counts), (0,) * len(windowed)
        strides = {SOURCE: nest.strides[SOURCE] + still}
        for track, own in plain.items():
            strides[track] = (*nest.strides[track], *[own[k] for k in windowed])
        for k in range(len(windowed)):
            strides[EXTRA + k] = (0,) * (count + k) + (1,) + still[k + 1 :]
        loops = in_memory_order(
            Loops((*nest.counts, *[shape[k] for k in windowed]), strides, nest.offsets),
            (*nest.strides[SOURCE], *[axis.source_stride for axis in axes]),
        )
        if source.is_complex:  # One more track keeps the loop over the parts to itself.
            parts = EXTRA + len(windowed)
            loops.strides[parts] = (0,) * len(loops.counts)
            loops = loops.with_parts({TARGET: result.size, SOURCE: source.size, parts: 1})
        pipeline = Pipeline(
            result.size, source.size, reader=reader(), converter=converter,
            extra_items=(0,) * (len(windowed) + 1),
        )  # fmt: skip
        made.append(Piece(pipeline, *loops))
    return made
