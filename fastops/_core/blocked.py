"""Arrays that are stored in a layout."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._core import transfer
from fastops._core.arguments import bounded
from fastops._core.arrays import as_array
from fastops._core.checks import integers
from fastops._core.layout import Arrangement, Layout, place

if TYPE_CHECKING:
    from types import EllipsisType

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._core.typing import Array, DType, Ints, Shape


class BlockedArray:
    """An array with a logical shape, stored in a `Layout`.

    ``np.asarray(b)`` copies out the logical array. ``b[i:j]``, with slices on unblocked axes,
    is a view.

    Parameters
    ----------
    data : array_like
        The stored elements, flat or in their physical shape. They are not copied.
    layout : str or Layout
    shape : tuple of int
        The logical shape.

    Examples
    --------
    >>> pixels = np.zeros((2, 5, 7, 3), np.uint8)
    >>> fo.BlockedArray(pixels, "nhwc", (2, 3, 5, 7))
    BlockedArray(shape=(2, 3, 5, 7), dtype=uint8, layout='nhwc')
    """

    __slots__ = ("__weakref__", "_data", "_layout", "_physical", "_shape")

    def __init__(self, data: ArrayLike, layout: str | Layout, shape: Ints) -> None:
        shape = bounded(integers(shape, "shape"), "shape", 0)
        layout, physical = place(Layout(layout).tag, shape)
        array = as_array(data, "data")
        if array.shape != physical:
            if array.shape != (math.prod(physical),):
                raise ValueError(
                    f"data has shape {array.shape}, but shape {shape} in layout {layout.tag!r} "
                    f"needs {physical} or ({math.prod(physical)},)"
                )
            array = array.reshape(physical)
        self._data, self._layout, self._shape, self._physical = array, layout, shape, physical

    @property
    def data(self) -> Array:
        """The physical array: the outer axes in the tag's order, then the blocks."""
        return self._data

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def shape(self) -> Shape:
        """The logical shape."""
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    def __len__(self) -> int:
        return self._shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the logical array of a BlockedArray is always a copy; see .data")
        data, arrangement, shape = operand(self, "the array")
        array = transfer.copy(data, data.dtype, shape, arrangement)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __getitem__(
        self, key: slice | EllipsisType | tuple[slice | EllipsisType, ...]
    ) -> BlockedArray:
        parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
        if not all(part is ... or isinstance(part, slice) for part in parts):
            raise TypeError(f"the index is {key!r}, but a BlockedArray takes slices only")
        at = parts.index(...) if ... in parts else len(parts)
        given = len(parts) - (... in parts)
        parts[at : at + 1] = [slice(None)] * (self.ndim - given)
        if len(parts) != self.ndim or ... in parts:
            raise IndexError(f"the index is {key!r}, but the array has {self.ndim} axes")
        arrangement = self._layout._arrangement
        kept = [range(length)[part] for length, part in zip(self._shape, parts)]
        for axis, length in enumerate(self._shape):
            if arrangement.block_of(axis) > 1 and kept[axis] != range(length):
                raise IndexError(
                    f"axis {axis} is blocked in {self._layout.tag!r}, so it cannot be sliced"
                )
        index = [
            parts[a] if arrangement.block_of(a) == 1 else slice(None) for a in arrangement.order
        ]
        return BlockedArray(self._data[tuple(index)], self._layout, tuple(map(len, kept)))

    def __reduce__(self) -> tuple[type, tuple[Array, str, Shape], dict[str, bool]]:
        state = {"writeable": self._data.flags.writeable}
        return BlockedArray, (self._data, self._layout.tag, self._shape), state

    def __setstate__(self, state: dict[str, bool]) -> None:
        """Data that could be written still can, even if it was unpickled from read-only buffers."""
        if state["writeable"] and not self._data.flags.writeable:
            self._data = transfer.copy(self._data, self.dtype, self._physical)

    def __sizeof__(self) -> int:
        """Count the data, which is what Dask goes by when it spills and moves results."""
        return object.__sizeof__(self) + self._data.nbytes

    def __repr__(self) -> str:
        return f"BlockedArray(shape={self._shape}, dtype={self.dtype}, layout={self._layout.tag!r})"


def operand(x: Any, name: str) -> tuple[Array, Arrangement | None, Shape]:
    """Take in a plain or blocked array: its data, arrangement and logical shape."""
    if not isinstance(x, BlockedArray):
        array = as_array(x, name)
        return array, None, array.shape
    if x._data.shape != x._physical:
        raise ValueError(f"{name}.data was changed to shape {x._data.shape} from {x._physical}")
    return x._data, x._layout._arrangement, x._shape


def plain(x: Any, name: str) -> Array:
    """Take in an array for an operator that knows no blocks; without any, this is a view."""
    if isinstance(x, BlockedArray) and not x._layout._arrangement.blocks:
        return operand(x, name)[0].transpose(np.argsort(x._layout._arrangement.order))
    return as_array(x, name)


def blocked_out(out: Any, layout: Layout, shape: Shape) -> Array | None:
    """Check the `out=` of a blocked result, and return its data."""
    if out is None:
        return None
    if not isinstance(out, BlockedArray):
        raise TypeError(f"out is a {type(out).__name__}, but must be a BlockedArray")
    if out._layout._arrangement != layout._arrangement:
        raise ValueError(f"out has layout {out._layout.tag!r}, but the result has {layout.tag!r}")
    if out._shape != shape:
        raise ValueError(f"out has shape {out._shape}, but the result has shape {shape}")
    return out._data


def wrap(data: Array, layout: Layout, shape: Shape) -> BlockedArray:
    """Make a BlockedArray from parts that are known to agree."""
    result = object.__new__(BlockedArray)
    result._data, result._layout, result._shape, result._physical = data, layout, shape, data.shape
    return result
