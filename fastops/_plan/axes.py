"""Indexing several adjacent axes at once, as one axis with a flat index."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastops._engine.intake import INDEX_MODES
from fastops._plan.arguments import flag, flat, integers, one_axis, option
from fastops._plan.indices import DROP, as_indices, rows_of
from fastops._plan.operators import remembered
from fastops._plan.typing import Array, Shape


def names_several(axis: Any) -> bool:
    return isinstance(axis, tuple | list)


@remembered
def _options(shape: Shape, axes: Any, mode: Any, elementwise: Any) -> tuple[int, Shape, int, Shape]:
    """Return the first of the axes, their lengths, the mode, and the shape with them as one."""
    chosen = [one_axis(axis, len(shape)) for axis in flat(integers(axes, "axis"), "axis")]
    if not chosen or chosen != list(range(chosen[0], chosen[0] + len(chosen))):
        raise ValueError(f"axis is {axes}, but several axes must be adjacent and ascending")
    if flag(elementwise, "elementwise"):
        raise ValueError(f"axis is {axes}, but elementwise indices choose along one axis")
    first, end = chosen[0], chosen[-1] + 1
    joined = (*shape[:first], math.prod(shape[first:end]), *shape[end:])
    return first, shape[first:end], option(mode, "mode", INDEX_MODES), joined


class SeveralAxes:
    """A valid tuple of index arrays for adjacent axes of a table of one shape."""

    __slots__ = ("arrays", "first", "lengths", "mode", "shape")

    def __init__(self, shape: Shape, indices: Any, axes: Any, mode: Any, elementwise: Any) -> None:
        self.first, self.lengths, self.mode, self.shape = _options(shape, axes, mode, elementwise)
        if not isinstance(indices, tuple) or len(indices) != len(self.lengths):
            raise TypeError(
                f"indices is {indices!r:.80}, but for axis={axes} it must be a tuple of "
                f"{len(self.lengths)} arrays"
            )
        given = [as_indices(each, f"indices[{k}]") for k, each in enumerate(indices)]
        shapes = [each.shape for each in given]
        try:
            self.arrays = given if len(set(shapes)) == 1 else np.broadcast_arrays(*given)
        except ValueError:
            raise ValueError(f"indices has shapes {shapes}, which do not broadcast") from None

    @property
    def flat_mode(self) -> str:
        return "drop" if self.mode == DROP else "raise"

    def rows(self, steps: list[int] | None = None) -> Array:
        """Return the flat indices; by default, those of a table that is reshaped to `shape`."""
        rows = None
        for k, (indices, length) in enumerate(zip(self.arrays, self.lengths)):
            step = math.prod(self.lengths[k + 1 :]) if steps is None else steps[k]
            rows = rows_of(
                indices, self.mode, self.first + k, length, step=step, onto=rows,
                name=f"indices[{k}]",
            )  # fmt: skip
        assert rows is not None
        return rows

    def view(self, table: Array) -> tuple[Array, Array]:
        """Return a view of a table with the axes as one, and the indices into that.

        The axis steps by the strides' greatest common divisor. If the table has gaps, it thus has
        entries that are no rows of the table, and may overlap the other axes. None is chosen.
        """
        if not table.size or table.flags.c_contiguous:
            return table.reshape(self.shape), self.rows()
        first, last = self.first, self.first + len(self.lengths)
        strides = [s if n > 1 else 0 for s, n in zip(table.strides[first:last], self.lengths)]
        unit = math.gcd(*strides) or 1
        steps = [stride // unit for stride in strides]
        lowest = table[(*[slice(None)] * first, *[slice(-1 if s < 0 else 0, None) for s in steps])]
        length = 1 + sum([abs(step) * (n - 1) for step, n in zip(steps, self.lengths)])
        view = as_strided(
            lowest.view(f"V{table.itemsize}") if table.itemsize else lowest,
            (*table.shape[:first], length, *table.shape[last:]),
            (*table.strides[:first], unit, *table.strides[last:]),
        )
        return view.view(table.dtype), self.rows(steps)
