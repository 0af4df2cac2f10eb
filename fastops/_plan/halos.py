"""A pad whose input already lies in place inside `out`, so that only the border is to be written.

The border is cut into slabs: for each padded axis, what lies before the input and what lies after
it, within the input's span on the earlier axes. Every slab is read from the input alone, which none
of them overlaps, so they can be written in any order.
"""

import operator
from collections.abc import Iterator
from typing import Any

from fastops._plan.arrays import same_place
from fastops._plan.tracks import Loops
from fastops._plan.typing import Array, Shape
from fastops._plan.widths import Widths


def _box(array: Array, starts: Shape, counts: Shape) -> Array:
    index: list[Any] = [slice(start, start + count) for start, count in zip(starts, counts)]
    return array[(*index, ...)]  # The ellipsis keeps a 0-d array an array.


def lies_in_place(x: Array, out: Array, widths: Widths) -> bool:
    """Tell whether what the pad keeps of `x` is at the very addresses that it would go to."""
    starts, kept, befores = widths.kept(x.shape)
    return 0 not in kept and same_place(_box(x, starts, kept), _box(out, befores, kept))


def slabs(loops: Loops, shape: Shape, widths: Widths) -> Iterator[Loops]:
    """Cut the loops over a whole padded array down to its border; `shape` is the input's."""
    _, kept, befores = widths.kept(shape)
    offsets = loops.offsets or {}
    for axis, length in enumerate(loops.counts):
        for begin, end in (0, befores[axis]), (befores[axis] + kept[axis], length):
            if begin < end:
                corner = (*befores[:axis], begin)
                moved = {
                    track: offsets.get(track, 0) + sum(map(operator.mul, corner, strides))
                    for track, strides in loops.strides.items()
                }
                counts = (*kept[:axis], end - begin, *loops.counts[axis + 1 :])
                yield Loops(counts, dict(loops.strides), moved)
