"""Windows that each cover one run of an array's rows, as in a global pool, are bags."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._ops.embedding import gather_reduce
from fastops._plan import dtypes
from fastops._plan.results import reshaping

if TYPE_CHECKING:
    from collections.abc import Callable

    from fastops._plan.geometry import Geometry
    from fastops._plan.reductions import Reduction
    from fastops._plan.typing import Array, Shape

_LEAST_RUN = 12  # rows; fewer are quicker as the taps of one pass
_LEAST_ROW = 8  # items, unless there is only one


def _by_bags(shape: Shape, rows: Array, run: int, out: Any, *arguments: Any) -> Any:
    _, reduce, *_, dtype, empty, ignore_nan, _ = arguments
    offsets = np.arange(0, len(rows) + 1, run)
    call = functools.partial(
        gather_reduce, rows, None, offsets, reduce, dtype=dtype, empty=empty, ignore_nan=ignore_nan
    )
    return reshaping(lambda flat: call(out=flat), out, shape, (len(offsets) - 1, *rows.shape[1:]))


def as_runs(x: Any, geometry: Geometry, rule: Reduction) -> Callable[..., Any] | None:
    """Return the detour for a `window_reduce`, if its windows are long runs of floats."""
    windowed = list(geometry.kernel_at)
    if type(x) is not np.ndarray or not windowed or geometry.is_padded or rule.return_indices:
        return None
    first, *others = axes = [geometry.axes[k] for k in windowed]
    run, row = math.prod([axis.kernel for axis in axes]), math.prod(x.shape[windowed[-1] + 1 :])
    if (
        rule.source.scalar_type < (dtypes.F32 if row == 1 else dtypes.F16)
        or run < _LEAST_RUN
        or 1 < row < _LEAST_ROW
        or windowed[-1] - windowed[0] != len(others)
        or first.positions * first.kernel != first.length
        or (first.positions > 1 and first.stride != first.kernel)
        or any([axis.dilation > 1 for axis in axes])
        or any([axis.kernel != axis.length for axis in others])
    ):
        return None
    shape = geometry.windows_shape[: x.ndim]
    if x.flags.c_contiguous:
        return lambda out, x, *rest: _by_bags(shape, x.reshape(-1, row), run, out, *rest)
    if not others and first.positions == 1 and row > 1 and x.strides[-1] == x.itemsize:
        axis = windowed[0]  # One bag, whose rows have all the other axes.
        return lambda out, x, *rest: _by_bags(shape, np.moveaxis(x, axis, 0), run, out, *rest)
    return None
