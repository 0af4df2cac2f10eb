"""Where patches lie in an array, as extraction and stitching both take it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from fastops._plan import dtypes
from fastops._plan.arguments import LARGEST, flat, integers, per_axis, windowed_axes
from fastops._plan.copies import copy

if TYPE_CHECKING:
    from fastops._plan.typing import Array, Shape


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

    def count(self, origins: Array, patches: int | None = None) -> int:
        """Check the shape of the origins, and return their number."""
        columns = len(self.size)
        if origins.shape[1:] != (columns,) and (
            origins.ndim != 1 or (columns > 1 and origins.size)
        ):
            raise ValueError(f"origins has shape {origins.shape}, but must be (n, {columns})")
        if patches not in (None, len(origins)):
            raise ValueError(f"there are {patches} patches, but {len(origins)} origins")
        return len(origins)

    def place(self, origins: Array, patches: int | None = None) -> Array:
        """Return a checked copy of the origins, as intp, one row a patch."""
        rows = copy(origins.reshape(self.count(origins, patches), len(self.size)), dtypes.INTP)
        if self.outside(rows).any():
            self.refuse(origins)
        return rows

    def outside(self, origins: Array) -> Array:
        """Tell which entries of the origins are out of bounds."""
        rows = origins.reshape(len(origins), len(self.size))
        outside: Array = (rows <= self.lows) | (rows >= self.highs)
        return outside

    def refuse(self, origins: Array) -> NoReturn:
        """Raise the error for the first origin that is out of bounds."""
        bad = self.outside(origins).any(1).argmax()
        origin = origins[bad : bad + 1].ravel().tolist()
        if max(map(abs, origin)) >= LARGEST:
            raise ValueError(f"origins[{bad}] is {origin}, but must be smaller than 2**60")
        raise ValueError(
            f"origins[{bad}] is {origin}, so the patch lies wholly outside the last axes of shape "
            f"{self.shape}; pass axes, such as axes=(0, 1) for an HWC image"
        )


def tiling_of(shape: Shape, size: Any, axes: Any, columns: int | None) -> Tiling:
    """A bare `size` serves as many axes as `origins` has `columns`, or `axes` has entries."""
    size, axes = integers(size, "size"), integers(axes, "axes")
    count = len(flat(size, "size"))
    if type(size) is int:
        count = columns or (1 if axes is None else len(flat(axes, "axes")))
    return Tiling(shape, per_axis(size, "size", count), axes)
