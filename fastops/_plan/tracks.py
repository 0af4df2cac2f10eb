"""Nests of loops, as planners describe them to the engine, and arithmetic on strides.

A track is anything that advances by a stride along each loop: the offset in one of a call's
operands, or from EXTRA on, something of a stage's own, such as a coordinate.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fastops._engine.piece import TRACKS
from fastops._plan.typing import Array, Shape

TARGET, SOURCE, SCALE, SHIFT = TRACKS["target"], TRACKS["source"], TRACKS["scale"], TRACKS["shift"]
FILL, INDICES, OFFSETS, EXTRA = (
    TRACKS["fill"],
    TRACKS["indices"],
    TRACKS["offsets"],
    TRACKS["extra"],
)
POSITIONS = TRACKS["positions"]

Axes = tuple[int | None, ...]  # for each axis of an array, the loop that runs along it, if any


class Loops(NamedTuple):
    """The arguments of a `Piece`, after its pipeline. The outermost loop comes first."""

    counts: Shape
    strides: dict[int, Shape]
    offsets: dict[int, int] | None = None
    valid: Shape | None = None  # the steps of each loop that are not padding lanes

    def with_parts(self, steps: dict[int, int]) -> "Loops":
        """Add an innermost loop over the two parts of a complex number; some tracks follow it."""
        strides = {track: (*own, steps.get(track, 0)) for track, own in self.strides.items()}
        return Loops((*self.counts, 2), strides, self.offsets, self.valid and (*self.valid, 2))


def unlooped(ndim: int, k: int = 0) -> int:
    """Number a free length that has no loop: past `ndim` loops, and one over complex parts."""
    return ndim + 1 + k


def broadcast_axes(array: Array, shape: Shape, name: str) -> Axes:
    """Line an array's axes up with the last of `shape`, to which it must broadcast."""
    first = len(shape) - array.ndim
    if first < 0 or any([own not in (1, n) for own, n in zip(array.shape, shape[first:])]):
        raise ValueError(f"{name} has shape {array.shape}, which does not broadcast to {shape}")
    return tuple([None if own == 1 else first + axis for axis, own in enumerate(array.shape)])


def strides_along(strides: Shape, axes: Sequence[int | None], count: int) -> Shape:
    """Return an array's stride along each of `count` loops, given the loop of each of its axes."""
    along = [0] * count
    for loop, stride in zip(axes, strides):
        if loop is not None and loop < count:
            along[loop] = stride
    return tuple(along)


def broadcast_strides(array: Array, shape: Shape, name: str) -> Shape:
    return strides_along(array.strides, broadcast_axes(array, shape, name), len(shape))


def memory_order(array: Array) -> Shape | None:
    """Return the axes from the longest stride to the shortest, or None if they are so already."""
    if array.flags.c_contiguous:
        return None
    strides = array.strides
    moving = [axis for axis, length in enumerate(array.shape) if length > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    order = tuple([next(ranked) if axis in moving else axis for axis in range(array.ndim)])
    return None if order == tuple(range(array.ndim)) else order
