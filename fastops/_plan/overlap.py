"""Plans the overlap-add of a batch of patches into running means."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn

from fastops._engine.blend import OPERANDS, OverlapWriter
from fastops._engine.convert import SCALAR_TYPES
from fastops._engine.intake import OriginCheck
from fastops._engine.origins import COUNTS, OverlapCheck
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.plan import Plan, strides_of_new
from fastops._plan import dtypes, tracks
from fastops._plan.conversion import plain_converter
from fastops._plan.indices import INDICES, require_contiguous
from fastops._plan.operators import SOURCE, Role, planned
from fastops._plan.tiles import Tiling
from fastops._plan.tracks import EXTRA, TARGET, strides_along

if TYPE_CHECKING:
    from fastops._plan.typing import Array, Shape

# n overlaps are typically off by sqrt(n) / 6 units in the last place, and at worst by n / 4.
# At this many, the worst is still under one step of a 16-bit integer.
_FLOAT32_OVERLAPS = 1000
_WIDENED_BY_LEAF = (SCALAR_TYPES["uint8"], dtypes.F16, dtypes.BF16)  # to float32
_TOTALS, _WEIGHTS = OPERANDS["totals"], OPERANDS["weights"]


class TooManyOverlapsError(Exception):
    """float32 can take only the first `room` patches of a batch. None has been added."""

    def __init__(self, room: int) -> None:
        self.room = room


def _refuse(
    tiling: Tiling, overlaps: OverlapCheck | None, out: Array, patches: Array, origins: Array,
    counts: Array, *others: Any,
) -> NoReturn:  # fmt: skip
    if overlaps is None or tiling.outside(origins).any():
        tiling.refuse(origins)
    raise TooManyOverlapsError(overlaps.room(counts, origins))


@planned(
    patches=SOURCE.freed(), origins=INDICES, counts=Role(COUNTS), totals=Role(_TOTALS),
    weights=Role(_WEIGHTS),
)  # fmt: skip
def overlap_add(
    out: Array, patches: Array, origins: Array, counts: Array | None, totals: Array,
    weights: Array | None, size: Shape, axes: Any, shifts: Shape, phase: int,
) -> Plan:  # fmt: skip
    """Take patches that fit, and are not empty, into the means `out`: all of them, or none.

    `totals`, `weights` and `counts` are C-contiguous, and have the windowed axes only. Unless
    `counts` is None, the patches are counted in cells of `2**shifts` positions. Along the first
    windowed axis, `out` begins `phase` positions into a cell.
    """
    tiling = Tiling(out.shape, size, axes)
    tiling.count(origins, len(patches))
    require_contiguous(origins, dtypes.INTP, "origins")
    columns, ndim, item = len(size), patches.ndim, out.itemsize
    checks: list[Any] = [OriginCheck(tiling.lows, tiling.highs)]
    overlaps = None
    if counts is not None:
        phases, steps = (phase, *[0] * (columns - 1)), strides_of_new(counts.shape, 1, False)
        cells = list(zip(totals.shape, size, shifts, phases, steps))
        checks.append(overlaps := OverlapCheck(cells, _FLOAT32_OVERLAPS))

    given, means = dtypes.convertible(patches.dtype, "patches"), dtypes.convertible(out.dtype, "")
    reads, converter = given.scalar_type, None
    is_readable = reads == means.scalar_type or (item == 4 and reads in _WIDENED_BY_LEAF)
    if given.swapped or not is_readable:
        reads, converter = means.scalar_type, plain_converter(given, means)
    of_means, of_totals = out.strides, strides_of_new(totals.shape, item, False)
    windowed = list(zip(totals.shape, size, [of_means[k] for k in tiling.windowed], of_totals))
    writer = OverlapWriter(windowed, means.scalar_type, reads, weights is not None, out.nbytes)
    pipeline = Pipeline(
        item, given.size, converter=converter, writer=writer, extra_items=(0,) * columns
    )

    loops = [1 + axis for axis in tiling.windowed]
    strides = {
        TARGET: (0, *of_means),
        tracks.SOURCE: patches.strides,
        tracks.INDICES: (columns * origins.itemsize, *[0] * out.ndim),
        _TOTALS: strides_along(of_totals, loops, ndim),
    }
    if weights is not None:
        strides[_WEIGHTS] = strides_along(strides_of_new(size, item, False), loops, ndim)
    for column, loop in enumerate(loops):
        strides[EXTRA + column] = strides_along((1,), (loop,), ndim)
    free: dict[str, Any] = {}
    if patches.flags.c_contiguous:  # Then the number of patches is free.
        free["axes"] = {
            tracks.SOURCE: tuple(range(ndim)),
            tracks.INDICES: (0, ndim)[: origins.ndim],
        }
        free["fixed"] = dict(enumerate(tiling.patch_shape, 1))
        free["fixed"] |= {ndim: columns} if origins.ndim == 2 else {}
    return Plan(
        [[Piece(pipeline, patches.shape, strides)]], checks=checks,
        refuse=functools.partial(_refuse, tiling, overlaps), **free,
    )  # fmt: skip
