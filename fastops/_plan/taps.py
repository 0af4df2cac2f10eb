"""Splits a window along one axis into a few passes, each of which combines a few taps.

A long window is a few shorter ones laid end to end, and those are split likewise, so the work grows
only with the logarithm of its length. Nothing is ever subtracted: a value outside a window cannot
affect it, and a sum is added up as a tree, which keeps it accurate. The split depends on the
window alone, so neither blocks nor layout change the bits.
"""

import math

from fastops._plan.geometry import WindowAxis
from fastops._plan.typing import Shape

# The offsets of the taps; how many of the first read the pass before, and not the band itself;
# and how far beyond its first element each value that the pass makes reaches.
Pass = tuple[Shape, int, int]

_FEW_TAPS = 7  # a second pass costs more than it saves
_MOST_TAPS = 64  # as the leaf takes; worth it where the windows hardly overlap
_PASS_COST = 2  # in taps: a pass also stores


def _split(kernel: int, gap: int, overlaps: bool) -> list[Pass]:
    if kernel <= _FEW_TAPS:
        return [_one_pass(kernel, gap)]

    def cost(parts: int) -> float:
        return (parts + (0 if overlaps else kernel % parts) + _PASS_COST) / math.log(parts)

    parts = min(range(3, 7), key=cost)
    part = -(-kernel // parts) if overlaps else kernel // parts
    starts = sorted({min(k * part, kernel - part) for k in range(parts)})
    offsets = tuple([gap * at for at in (*starts, *range(parts * part, kernel))])
    earlier = _split(part, gap, overlaps) if part > 1 else []
    return [*earlier, (offsets, len(starts), gap * (kernel - 1))]


def _one_pass(kernel: int, gap: int) -> Pass:
    return tuple(range(0, kernel * gap, gap)), 0, gap * (kernel - 1)


def passes_of(axis: WindowAxis, advance: int, overlaps: bool) -> list[Pass]:
    """Plan windows that are `advance` apart. With `overlaps`, parts may share elements."""
    if axis.kernel <= _MOST_TAPS and axis.kernel <= 3 * advance:
        return [_one_pass(axis.kernel, axis.dilation)]
    return _split(axis.kernel, axis.dilation, overlaps)
