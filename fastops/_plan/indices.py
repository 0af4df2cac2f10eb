"""Indices, as the gathers and scatters take them."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fastops._engine.intake import INDEX_MODES, IndexCheck, Indices
from fastops._engine.sorting import flatten
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import flag, integers, one_axis, option
from fastops._plan.arrays import as_array, from_nested
from fastops._plan.copies import copy, copy_as
from fastops._plan.operators import Prepare, Role
from fastops._plan.tracks import Axes
from fastops._plan.typing import Array, DType, Shape
from fastops._runtime.memory import empty

RAISE, DROP = INDEX_MODES["raise"], INDEX_MODES["drop"]


def _from_python(indices: Any, name: str, if_ragged: str) -> Any:
    """NumPy infers float or object for empty, mixed or huge lists; make those int64."""
    array = from_nested(indices, name, if_ragged)
    if array.dtype.kind not in "fO":
        return array
    objects = np.array(indices, object)
    if not all(isinstance(entry, int | np.integer) for entry in objects.flat):
        return array
    for entry in objects.flat:
        if not -(1 << 63) <= int(entry) < 1 << 63:
            raise IndexError(f"{name} has the entry {entry}, which is outside any axis")
    return objects.astype(np.int64)


def as_indices(indices: Any, name: str, if_ragged: str = "") -> Array:
    if type(indices) is not np.ndarray and isinstance(indices, list | tuple | range | int):
        indices = _from_python(indices, name, if_ragged)
    array = as_array(indices, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}, but must be integers")
    return array


INDICES = Role(tracks.INDICES, as_indices, free=True)


def require_contiguous(array: Array, dtype: DType, name: str) -> None:
    """Have an argument copied first, unless it is C-contiguous and of this dtype."""
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise Prepare(**{name: copy_as(dtype)})


def refuse(indices: Array, axis: int, length: int, name: str = "indices") -> NoReturn:
    """Raise the error for the first index that is outside the axis."""
    outside = indices >= length
    if indices.dtype.kind == "i":
        outside |= indices < -length
    place = np.unravel_index(np.argmax(outside), indices.shape)
    name += f"[{', '.join(map(str, place))}]" if place else ""
    raise IndexError(f"{name} is {indices[place]}, but axis {axis} has length {length}") from None


def intake_of(indices: Array | None, mode: int, table: int = 0, axis: int = 0) -> Indices:
    """Describe native indices to the engine, and for a plan, which operand and axis they index."""
    return Indices(
        dtypes.real_type(dtypes.INTP if indices is None else indices.dtype, "indices"),
        mode,
        table,
        axis,
    )


def as_contiguous(indices: Array) -> Array:
    native = indices.dtype.isnative and indices.flags.c_contiguous
    return indices if native else copy(indices, indices.dtype.newbyteorder("="))


def rows_of(
    indices: Array, mode: int, axis: int, length: int, *, step: int = 1, onto: Array | None = None,
    name: str = "indices",
) -> Array:  # fmt: skip
    """Return the intp rows that indices choose, or -1 for none; or add `step` times them `onto`."""
    indices = as_contiguous(indices)
    flat = empty(indices.shape, dtypes.INTP) if onto is None else onto
    if (indices.size and not length and mode != DROP) or flatten(
        flat, indices, intake_of(indices, mode), length, step, onto is None
    ) is None:
        refuse(indices, axis, length, name)
    return flat


class Lookup:
    """A valid way to index one axis of a table. Its loops are the axes of the gather's `shape`."""

    __slots__ = ("axis", "batch_dims", "elementwise", "index_axes", "mode", "shape", "table_axes")

    def __init__(
        self, table: Shape, indices: Array, axis: Any, batch_dims: Any, mode: Any,
        elementwise: Any = False,
    ) -> None:  # fmt: skip
        self.mode = option(mode, "mode", INDEX_MODES)
        self.axis = axis = one_axis(integers(axis, "axis"), len(table))
        self.batch_dims = batch = check_batch(table, indices.shape, axis, batch_dims)
        self.elementwise = flag(elementwise, "elementwise")
        require_contiguous(indices, dtypes.addable(indices.dtype, "indices").native, "indices")
        if not self.elementwise:
            self.shape = table[:axis] + indices.shape[batch:] + table[axis + 1 :]
            after = axis + indices.ndim - batch
            self.index_axes: Axes = (*range(batch), *range(axis, after))
        else:
            if indices.ndim != len(table) or any(
                [k != axis and n not in (1, table[k]) for k, n in enumerate(indices.shape)]
            ):
                raise ValueError(
                    f"indices has shape {indices.shape}, but to be elementwise it must match "
                    f"{table}, or have length 1, on every axis but {axis}"
                )
            self.shape, after = (*table[:axis], indices.shape[axis], *table[axis + 1 :]), axis + 1
            self.index_axes = tuple(
                [k if n != 1 or k == axis else None for k, n in enumerate(indices.shape)]
            )
        ndim = len(self.shape)
        self.table_axes: Axes = (*range(axis), tracks.unlooped(ndim), *range(after, ndim))

    @property
    def is_shared(self) -> bool:
        """Whether all the other axes of the table share the same indices."""
        return not self.batch_dims and not self.elementwise

    def options(
        self, indices: Array, table: int, table_length: Callable[..., int], checks: bool = True,
        item: int = 1,
    ) -> dict[str, Any]:  # fmt: skip
        """Return the options of a `Plan` whose `table` operand is indexed by its third argument.

        `table_length` gets the call's arguments. A plan that `checks` does so before it writes.
        """
        intake, axis = intake_of(indices, self.mode, table, self.axis), self.axis
        check = IndexCheck(intake, needs_rows=0 not in self.shape and item > 0)
        return {
            "indices": intake,
            "checks": [check] * checks,
            "refuse": lambda *arguments: refuse(arguments[2], axis, table_length(*arguments)),
        }

    def strides(self, table: int, table_strides: Shape, indices: Array) -> dict[int, Shape]:
        ndim = len(self.shape)
        return {
            table: tracks.strides_along(table_strides, self.table_axes, ndim),
            tracks.INDICES: tracks.strides_along(indices.strides, self.index_axes, ndim),
        }


def check_batch(table: Shape, indices: Shape, axis: int, batch_dims: Any) -> int:
    batch = integers(batch_dims, "batch_dims")
    if type(batch) is not int:
        raise TypeError(f"batch_dims is {batch_dims!r}, but must be one integer")
    if not 0 <= batch <= min(axis, len(indices)):
        raise ValueError(
            f"batch_dims is {batch}, but must be from 0 to the axis ({axis}) and to the "
            f"indices' rank ({len(indices)})"
        )
    if table[:batch] != indices[:batch]:
        raise ValueError(
            f"indices has shape {indices}, but with batch_dims={batch} it must start "
            f"with {table[:batch]}"
        )
    return batch
