"""Plans the adjoint of reading through borders, for pads and windows alike."""

from collections.abc import Sequence
from typing import NamedTuple

from fastops._engine.border import period
from fastops._engine.fold import FoldReader
from fastops._engine.piece import Piece, Pipeline
from fastops._plan.conversion import Accumulation, plain_converter
from fastops._plan.copies import copy
from fastops._plan.operators import Prepare
from fastops._plan.tracks import EXTRA, TARGET, Loops, memory_order
from fastops._plan.typing import Array, Shape


class FoldAxis(NamedTuple):
    """One axis of the result, and the windows along it."""

    length: int
    before: int
    padded: int  # the length with its padding
    positions: int
    kernel: int
    stride: int
    dilation: int
    window_strides: tuple[int, int]  # by position, and by kernel offset
    scale_strides: tuple[int, int] = (0, 0)


def require_c_order(windows: Array, name: str) -> None:
    if memory_order(windows):
        raise Prepare(**{name: copy})


def _without_whole_turns(axis: FoldAxis, mode: int) -> FoldAxis:
    """Shorten steps that go round a periodic border many times, since each turn costs time."""
    turn = period(axis.length, mode)
    if not turn or axis.padded // 4 <= axis.positions * axis.kernel + axis.length:
        return axis
    stride, dilation = (axis.stride - 1) % turn + 1, (axis.dilation - 1) % turn + 1
    padded = (axis.positions - 1) * stride + (axis.kernel - 1) * dilation + 1
    before = axis.before % turn
    padded = max(padded, before + axis.length)
    return axis._replace(before=before, padded=padded, stride=stride, dilation=dilation)


def fold_piece(
    axes: Sequence[FoldAxis], mode: int, sums: Accumulation, strides: Shape, offset: int = 0
) -> Piece:
    """Make the piece that folds into the part of the target with these strides and offset."""
    loops = Loops(
        tuple([axis.length for axis in axes]),
        {TARGET: strides, EXTRA: (1,) * len(axes)},
        {TARGET: offset},
    )
    axes = [
        _without_whole_turns(axis, mode) if axis.padded > 4 * axis.positions else axis
        for axis in axes
    ]
    if sums.source.is_complex:
        loops = loops.with_parts({TARGET: sums.result.size, EXTRA: 1})
        axes.append(FoldAxis(2, 0, 2, 2, 1, 1, 1, (sums.source.size, 0)))
    reader = FoldReader(axes, mode, sums.term_type, sums.source.size, sums.converter)
    converter = None if sums.sum == sums.result else plain_converter(sums.sum, sums.result)
    pipeline = Pipeline(
        sums.result.size, sums.sum.size, reader=reader, converter=converter, extra_items=(0,)
    )
    return Piece(pipeline, *loops)
