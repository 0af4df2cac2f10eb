"""Indices, as the gathers and scatters take them."""

from typing import Any, NoReturn

import numpy as np

from fastops._core import dtypes, transfer
from fastops._core.arguments import one_axis
from fastops._core.arrays import as_array
from fastops._core.caching import cached
from fastops._core.typing import Array, Shape
from fastops._kernels import scan

MODES = {"raise": 0, "wrap": 1, "clip": 2}  # as in _kernels/table.pxd
RAISE = MODES["raise"]


def _from_python(indices: Any, name: str) -> Any:
    """NumPy makes floats or objects of no integers, of mixed kinds, and of huge ones."""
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


def as_indices(indices: Any, name: str) -> tuple[Array, int]:
    """Return C-contiguous native integers, and their kind."""
    if type(indices) is not np.ndarray and isinstance(indices, list | tuple | range | int):
        indices = _from_python(indices, name)
    array = as_array(indices, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}, but must be integers")
    number = dtypes.addable(array.dtype, name)
    return transfer.dense(array, number.native), number.kind


@cached
def gathered_shape(
    shape: Shape, index_shape: Shape, axis: Any, batch_dims: Any
) -> tuple[Shape, int]:
    """Return the shape of a gather, and its axis counted from the front."""
    axis = one_axis(axis, len(shape))
    if type(batch_dims) is not int:
        raise TypeError(f"batch_dims is {batch_dims!r}, but must be one integer")
    if not 0 <= batch_dims <= min(axis, len(index_shape)):
        raise ValueError(
            f"batch_dims is {batch_dims}, but must be from 0 to the axis ({axis}) and to the "
            f"indices' rank ({len(index_shape)})"
        )
    if shape[:batch_dims] != index_shape[:batch_dims]:
        raise ValueError(
            f"indices has shape {index_shape}, but with batch_dims={batch_dims} it must start "
            f"with {shape[:batch_dims]}"
        )
    return shape[:axis] + index_shape[batch_dims:] + shape[axis + 1 :], axis


def refuse(indices: Array, axis: int, length: int) -> NoReturn:
    """Raise the error for the first index that is outside the axis."""
    outside = indices >= length
    if indices.dtype.kind == "i":
        outside |= indices < -length
    place = np.unravel_index(np.argmax(outside), indices.shape)
    name = f"indices[{', '.join(map(str, place))}]" if place else "indices"
    raise IndexError(f"{name} is {indices[place]}, but axis {axis} has length {length}")


def check(indices: Array, kind: int, axis: int, length: int, mode: int, used: bool) -> int:
    """Refuse bad indices before anything is written; return the survey's findings.

    `used`: the result is not empty, so even wrapped or clipped indices need a row.
    """
    valid, findings = scan.survey(indices, kind, length)
    if not valid and (mode == RAISE or (used and not length)):
        refuse(indices, axis, length)
    return findings
