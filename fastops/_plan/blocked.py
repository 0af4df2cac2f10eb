"""Arrays that are stored in a layout."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fastops._engine.inlayout import InLayout
from fastops._plan.arguments import bounded, integers
from fastops._plan.arrays import as_array
from fastops._plan.copies import copy as plain_copy
from fastops._plan.layout import Layout, physical_shape

if TYPE_CHECKING:
    from types import EllipsisType

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, Shape


class BlockedArray(InLayout):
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

    __slots__ = ("__weakref__",)

    def __init__(self, data: ArrayLike, layout: str | Layout, shape: Ints) -> None:
        shape = bounded(integers(shape, "shape"), "shape", 0)
        layout = Layout(layout)
        physical = physical_shape(layout, shape)
        array = as_array(data, "data")
        if array.shape != physical:
            if array.shape != (math.prod(physical),):
                raise ValueError(
                    f"data has shape {array.shape}, but shape {shape} in layout {layout.tag!r} "
                    f"needs {physical} or ({math.prod(physical)},)"
                )
            array = array.reshape(physical)
        self._hold(array, layout, layout.tag, shape)

    @property
    def data(self) -> Array:
        """The physical array: the outer axes in the tag's order, then the blocks."""
        return self._data

    @property
    def layout(self) -> Layout:
        layout: Layout = self._layout
        return layout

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
        array = plain_copy(self)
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

    def __reduce__(self) -> tuple[Any, tuple[Array, str, Shape]]:
        parts = self._data, self._tag, self._shape
        return (BlockedArray._writable if self._data.flags.writeable else BlockedArray), parts

    @classmethod
    def _writable(cls, data: Array, tag: str, shape: Shape) -> BlockedArray:
        """Data that could be written still can, even if it is unpickled from read-only buffers.

        Pickles name this method, so it must stay.
        """
        return cls(data if data.flags.writeable else plain_copy(data), tag, shape)

    def __sizeof__(self) -> int:
        """Count the data, which is what Dask goes by when it spills and moves results."""
        return object.__sizeof__(self) + self._data.nbytes

    def __repr__(self) -> str:
        return f"BlockedArray(shape={self._shape}, dtype={self.dtype}, layout={self._layout.tag!r})"
