"""Where patches lie in an array, as extraction and stitching both take it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastops._core import dtypes, transfer
from fastops._core.arguments import LARGEST, flat, per_axis, windowed_axes
from fastops._core.caching import cached
from fastops._kernels import stitch

if TYPE_CHECKING:
    from fastops._core.typing import Array, Shape


class Tiling:
    """Patches of one size on an array of one shape."""

    __slots__ = ("columns", "highs", "lows", "patch_shape", "shape", "size", "windowed")

    def __init__(self, shape: Shape, size: Shape, axes: Any) -> None:
        self.shape, self.size = shape, size
        self.windowed = windowed = windowed_axes(axes, len(size), len(shape))
        self.columns = tuple(
            [windowed.index(k) if k in windowed else -1 for k in range(len(shape))]
        )
        self.patch_shape = tuple([size[c] if c >= 0 else n for n, c in zip(shape, self.columns)])
        # With default axes, a patch wholly outside most likely means the wrong axes.
        self.lows = tuple([-tile if axes is None else -LARGEST for tile in size])
        self.highs = tuple([max(shape[k], 1) if axes is None else LARGEST for k in windowed])

    def place(self, origins: Array) -> Array:
        """Return the origins as the kernels' own copy, one row a patch."""
        count = len(self.size)
        if origins.ndim == 1 and (count == 1 or not origins.size):
            origins = origins.reshape(-1, count)
        if origins.ndim != 2 or origins.shape[1] != count:
            raise ValueError(f"origins has shape {origins.shape}, but must be (n, {count})")
        if origins.dtype == dtypes.INTP:
            rows = origins.copy()
        else:
            rows = transfer.dense(origins, dtypes.INTP)
        bad = stitch.first_outside(rows, self.lows, self.highs)
        if bad < 0:
            return rows
        origin = origins[bad].tolist()
        if max(map(abs, origin)) >= LARGEST:
            raise ValueError(f"origins[{bad}] is {origin}, but must be smaller than 2**60")
        raise ValueError(
            f"origins[{bad}] is {origin}, so the patch lies wholly outside the last axes of shape "
            f"{self.shape}; pass axes, such as axes=(0, 1) for an HWC image"
        )


@cached
def tiling_of(shape: Shape, size: Any, axes: Any, columns: int | None) -> Tiling:
    """A bare `size` serves as many axes as `origins` has `columns`, or `axes` has entries."""
    count = len(flat(size, "size"))
    if type(size) is int:
        count = columns or (1 if axes is None else len(flat(axes, "axes")))
    return Tiling(shape, per_axis(size, "size", count), axes)
