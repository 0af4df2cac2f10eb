"""Turns arrays in any layouts into nests of loops that are plain strides in all of them.

Along one logical axis, an array's offset is a sum of digits. The axis is covered by pieces,
each a few loops within which no array's digits carry: whole blocks, then a ragged last one;
or, for blocks that do not divide each other, the stretches between their edges. The pieces of
all axes combine freely.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from fastops._engine.piece import Piece, Pipeline
from fastops._engine.strided import Zeros
from fastops._plan.layout import Arrangement
from fastops._plan.tracks import TARGET, Loops
from fastops._plan.typing import Shape

Digits = list[tuple[int, int, int]]  # (period, size, stride), the outermost first
Loop = tuple[int, int, Shape]  # (count, how many are not padding, each array's stride)
Nest = tuple[Sequence[int], list[Loop]]  # (each array's offset, loops)
Placement = tuple[Arrangement | None, Shape]  # with the physical strides

_MAX_PIECES = 4096  # enough for any one layout: each of 12 blocks doubles them
_FUSED_LANES_BYTES = 2048  # padding lanes this close together are written with their block


class TooManyPiecesError(Exception):
    """The layouts' blocks fit so badly that a detour through a plain array is quicker."""


def _digits(placement: Placement, axis: int, length: int) -> Digits:
    arrangement, strides = placement
    if arrangement is None:
        return [(1, length, strides[axis])]
    order, blocks = arrangement
    period, digits = 1, []
    for k in range(len(blocks) - 1, -1, -1):
        if blocks[k][1] == axis:
            digits.append((period, blocks[k][0], strides[len(order) + k]))
            period *= blocks[k][0]
    digits.append((period, -(-length // period), strides[order.index(axis)]))
    return digits[::-1]


def _offset(digits: Digits, index: int) -> int:
    return sum([index // period % size * stride for period, size, stride in digits])


def _cover(low: int, high: int, periods: list[int]) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Cover a range of indices with pieces (start, [(count, step), ...])."""
    if low == high:
        return
    periods = [period for period in periods if low // period != (high - 1) // period]
    if not periods:
        yield low, [(high - low, 1)]
        return
    span = math.lcm(*periods)
    first = low + -low % span
    repeats = (high - first) // span
    if repeats > 1:
        yield from _cover(low, first, periods)
        for start, loops in _cover(first, first + span, periods):
            yield start, [(repeats, span), *loops]
        yield from _cover(first + repeats * span, high, periods)
    else:
        longest = max(periods)
        for start in range(low - low % longest, high, longest):
            yield from _cover(max(start, low), min(start + longest, high), periods)


def _pieces(arrays: list[Digits], low: int, high: int) -> list[Nest]:
    periods = list({period for digits in arrays for period, _, _ in digits if period > 1})
    pieces: list[Nest] = []
    for start, steps in itertools.islice(_cover(low, high, periods), _MAX_PIECES + 1):
        offsets = [_offset(digits, start) for digits in arrays]
        loops = [
            (count, count, tuple([_offset(d, start + step) - at for d, at in zip(arrays, offsets)]))
            for count, step in steps
        ]
        pieces.append((offsets, loops))
    return pieces


def _take_in_lanes(piece: Nest, target: Digits, length: int) -> int:
    """Lengthen an axis's last piece over the padding lanes after it; return where it then ends."""
    offsets, loops = piece
    covered = math.prod([count for count, _, _ in loops])
    start, (valid, _, strides) = length - covered, loops[0]
    _, size, stride = target[-1]
    lanes, step = -length % size, covered // valid
    if (
        len(target) == 1
        or lanes % step
        or start < length - length % size
        or offsets[0] != _offset(target, start)
        or (valid > 1 and strides[0] != step * stride)
        or size * stride > _FUSED_LANES_BYTES
    ):
        return length
    loops[0] = (valid + lanes // step, valid, (step * stride, *strides[1:]))
    return length + lanes


def _lanes(target: list[Digits], axis: int, begin: int) -> list[Nest]:
    """Cover the padding lanes of one axis from `begin` on, and all of every other axis."""
    others = [
        (size, 0, (stride,))
        for digits in target[:axis] + target[axis + 1 :]
        for _, size, stride in digits
    ]
    period, size, _ = target[axis][0]
    return [
        (offsets, [*others, *loops, (1, 0, (0,))])
        for offsets, loops in _pieces([target[axis]], begin, period * size)
    ]


def _as_loops(nest: Nest, tracks: Sequence[int]) -> Loops:
    offsets, loops = nest
    counts, valid, strides = zip(*loops or [(1, 1, (0,) * len(tracks))])
    return Loops(counts, dict(zip(tracks, zip(*strides))), dict(zip(tracks, offsets)), valid)


def clearing(counts: Shape, strides: Shape, item: int, offset: int = 0) -> Piece:
    """Return the piece that writes zeros to a target."""
    return Piece(Pipeline(item, item, reader=Zeros()), counts, {TARGET: strides}, {TARGET: offset})


def _clearing(lanes: list[Nest], item: int) -> list[Piece]:
    nests = [(_as_loops(nest, [TARGET]), nest[0][0]) for nest in lanes]
    return [clearing(loops.counts, loops.strides[TARGET], item, at) for loops, at in nests]


def clear_lanes(shape: Shape, placement: Placement, item: int) -> list[Piece]:
    """Return the pieces that write zeros to the padding lanes of a target."""
    target = [_digits(placement, axis, length) for axis, length in enumerate(shape)]
    lanes = [nest for axis, length in enumerate(shape) for nest in _lanes(target, axis, length)]
    return _clearing(lanes, item)


def cut(
    shape: Shape, placements: dict[int, Placement], item: int, fuse_lanes: bool
) -> tuple[list[Loops], list[Piece]]:
    """Cover a non-empty shape. `placements` has each track's, and the target's first.

    Also returns the pieces that clear those padding lanes of the target which no nest has.
    With `fuse_lanes`, the nests take in lanes where they can.
    """
    if not any([arrangement for arrangement, _ in placements.values()]):
        return [Loops(shape, {track: strides for track, (_, strides) in placements.items()})], []
    first, *others = placements.values()
    target = [_digits(first, axis, length) for axis, length in enumerate(shape)]
    nests: list[Nest] = [([0] * len(placements), [])]
    lanes: list[Nest] = []
    for axis, length in enumerate(shape):
        arrays = [target[axis], *[_digits(other, axis, length) for other in others]]
        if max(map(len, arrays)) == 1:
            for _, loops in nests:
                loops.append((length, length, tuple([digits[0][2] for digits in arrays])))
            continue
        along = _pieces(arrays, 0, length)
        if len(nests) * len(along) > _MAX_PIECES:
            raise TooManyPiecesError
        if length % target[axis][0][0]:
            fuses = fuse_lanes and _is_dense(first[1], item)
            end = _take_in_lanes(along[-1], target[axis], length) if fuses else length
            lanes += _lanes(target, axis, end)
        nests = [
            ([a + b for a, b in zip(offsets, more_offsets)], loops + more_loops)
            for offsets, loops in nests
            for more_offsets, more_loops in along
        ]
    tracks = list(placements)
    return [_as_loops(nest, tracks) for nest in nests], _clearing(lanes, item)


def _is_dense(strides: Shape, item: int) -> bool:
    return strides[-1] == item and list(strides) == sorted(strides, reverse=True)
