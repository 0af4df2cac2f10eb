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
from fastops._plan.reductions import MAX, MEAN, Reduction
from fastops._plan.taps import Pass, passes_of
from fastops._plan.tracks import EXTRA, SOURCE, TARGET, Loops
from fastops._plan.typing import Array, DType, Shape

_LEAST_SCAN = 7  # elements of a window
_WORTH_PEELING = 1 << 18  # bytes of a source
# Bytes. Shorter rows are mostly rim, and of longer ones, most blocks meet no padding anyway.
_PEELED_ROWS = range(512, 1 << 16)
_LEAST_CORE = 0.75  # of the windows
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
    first_position: int = 0  # in the result, if these are only some of the windows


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


def _span(axis: PooledAxis, begin: int, end: int) -> PooledAxis:
    """Keep only some of the windows along an axis."""
    own = axis.geometry
    return axis._replace(
        geometry=own._replace(before=own.before - begin * own.stride, positions=end - begin),
        first_origin=axis.first_origin + begin * axis.advance,
        first_position=axis.first_position + begin,
    )


def peeled(
    axes: list[PooledAxis], data: Array, rule: Reduction, skips_padding: bool
) -> tuple[list[PooledAxis], list[list[PooledAxis]]]:
    """Part the core, whose windows have no padding, from rims that cover all others.

    That pays if the core can be read where it lies, or if it is spared counting. Otherwise the
    core is empty, and one rim is the whole.
    """
    inner = min(axes, key=lambda axis: abs(axis.source_stride))
    row = abs(inner.source_stride) * inner.geometry.length
    is_read_in_place = rule.source == rule.accumulator and len(axes[-1].passes) == 1
    if (
        data.nbytes < _WORTH_PEELING
        or row not in _PEELED_ROWS
        or rule.return_indices
        or rule.ignore_nan
        or not (is_read_in_place or (skips_padding and rule.kind == MEAN))
    ):
        return [], [axes]
    core, rims, share = list(axes), [], 1.0
    for k in sorted(range(len(axes)), key=lambda k: -abs(axes[k].source_stride)):
        own = axes[k].geometry
        begin = -(-own.before // own.stride)
        end = (own.before + own.length - 1 - (own.kernel - 1) * own.dilation) // own.stride + 1
        end = min(end, own.positions)
        share *= (end - begin) / own.positions
        if share < _LEAST_CORE:
            return [], [axes]
        for rim in (0, begin), (end, own.positions):
            if rim[0] < rim[1]:
                rims.append([*core[:k], _span(axes[k], *rim), *core[k + 1 :]])
        core[k] = _span(axes[k], begin, end)
    return core, rims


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
    """Make the pieces of a part of the result that has this `shape`, each with a new `reader()`."""
    windowed, made = [axis.number for axis in axes], []
    others = tuple([1 if k in windowed else length for k, length in enumerate(shape)])
    for nest in nests_around(x, name, others, plain):
        count, still = len(nest.counts), (0,) * len(windowed)
        strides, offsets = {SOURCE: nest.strides[SOURCE] + still}, dict(nest.offsets or {})
        for track, own in plain.items():
            strides[track] = (*nest.strides[track], *[own[k] for k in windowed])
            skipped = sum([axis.first_position * own[axis.number] for axis in axes])
            offsets[track] = offsets.get(track, 0) + skipped
        for k in range(len(windowed)):
            strides[EXTRA + k] = (0,) * (count + k) + (1,) + still[k + 1 :]
        loops = in_memory_order(
            Loops((*nest.counts, *[shape[k] for k in windowed]), strides, offsets),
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
