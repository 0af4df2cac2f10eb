"""Indices, as the gathers and scatters take them."""

from typing import Any, NoReturn

import numpy as np

from fastops._engine.intake import INDEX_MODES, IndexCheck, Indices
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import integers, one_axis, option
from fastops._plan.arrays import as_array
from fastops._plan.copies import copy_as
from fastops._plan.operators import Prepare, Role
from fastops._plan.tracks import Axes
from fastops._plan.typing import Array, DType, Shape

RAISE = INDEX_MODES["raise"]


def _from_python(indices: Any, name: str) -> Any:
    """NumPy infers float or object for empty, mixed or huge lists; make those int64."""
    array = np.asarray(indices)
    if array.dtype.kind not in "fO":
        return array
    objects = np.array(indices, object)
    if not all(isinstance(entry, int | np.integer) for entry in objects.flat):
        return array
    for entry in objects.flat:
        if not -(1 << 63) <= int(entry) < 1 << 63:
            raise IndexError(f"{name} has the entry {entry}, which is outside any axis")
    return objects.astype(np.int64)


def as_indices(indices: Any, name: str) -> Array:
    if type(indices) is not np.ndarray and isinstance(indices, list | tuple | range | int):
        indices = _from_python(indices, name)
    array = as_array(indices, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}, but must be integers")
    return array


INDICES = Role(tracks.INDICES, as_indices, free=True)


def require_contiguous(array: Array, dtype: DType, name: str) -> None:
    """Have an argument copied first, unless it is C-contiguous and of this dtype."""
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise Prepare(**{name: copy_as(dtype)})


def refuse(indices: Array, axis: int, length: int) -> NoReturn:
    """Raise the error for the first index that is outside the axis."""
    outside = indices >= length
    if indices.dtype.kind == "i":
        outside |= indices < -length
    place = np.unravel_index(np.argmax(outside), indices.shape)
    name = f"indices[{', '.join(map(str, place))}]" if place else "indices"
    raise IndexError(f"{name} is {indices[place]}, but axis {axis} has length {length}") from None


class Lookup:
    """A valid way to index one axis of a table. Its loops are the axes of the gather's `shape`."""

    __slots__ = ("axis", "batch_dims", "index_axes", "mode", "number", "shape", "table_axes")

    def __init__(self, table: Shape, indices: Array, axis: Any, batch_dims: Any, mode: Any) -> None:
        self.mode = option(mode, "mode", INDEX_MODES)
        self.axis = axis = one_axis(integers(axis, "axis"), len(table))
        self.batch_dims = batch = integers(batch_dims, "batch_dims")
        if type(batch) is not int:
            raise TypeError(f"batch_dims is {batch_dims!r}, but must be one integer")
        if not 0 <= batch <= min(axis, indices.ndim):
            raise ValueError(
                f"batch_dims is {batch}, but must be from 0 to the axis ({axis}) and to the "
                f"indices' rank ({indices.ndim})"
            )
        if table[:batch] != indices.shape[:batch]:
            raise ValueError(
                f"indices has shape {indices.shape}, but with batch_dims={batch} it must start "
                f"with {table[:batch]}"
            )
        self.number = dtypes.addable(indices.dtype, "indices")
        require_contiguous(indices, self.number.native, "indices")
        self.shape = table[:axis] + indices.shape[batch:] + table[axis + 1 :]
        after, ndim = axis + indices.ndim - batch, len(self.shape)
        self.index_axes: Axes = (*range(batch), *range(axis, after))
        # The indexed axis has no loop. Its number leaves room for one over complex parts.
        self.table_axes: Axes = (*range(axis), ndim + 1, *range(after, ndim))

    def stage(self, table: int) -> Indices:
        """Return the engine's description, given which operand the table is."""
        return Indices(self.number.scalar_type, self.mode, table, self.axis)

    def check(self, stage: Indices, item: int = 1) -> IndexCheck:
        return IndexCheck(stage, needs_rows=0 not in self.shape and item > 0)

    def strides(self, table: int, table_strides: Shape, indices: Array) -> dict[int, Shape]:
        ndim = len(self.shape)
        return {
            table: tracks.strides_along(table_strides, self.table_axes, ndim),
            tracks.INDICES: tracks.strides_along(indices.strides, self.index_axes, ndim),
        }
