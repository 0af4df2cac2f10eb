"""Lays out tiles, and cuts patches."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from fastops._core import dtypes, indexing
from fastops._core.arguments import bounded, option, per_axis
from fastops._core.arrays import checked_out, deliver, destination
from fastops._core.blocked import plain
from fastops._core.borders import MODES, check_extendable, window_fill
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._core.tiles import Tiling, tiling_of
from fastops._kernels import stitch
from fastops._kernels.boxes import Boxes
from fastops._ops.stored import is_stored, read_patches
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastops._core.typing import Array, Ints, Shape


@cached
def _grid(shape: Any, size: Any, stride: Any) -> tuple[Shape, Shape, Shape]:
    """Return, for each axis, the number of tiles, their stride, and the last origin."""
    lengths = bounded(shape, "shape", 0)
    if not lengths:
        raise ValueError("shape is empty, but must have one entry for each windowed axis")
    sizes = per_axis(size, "size", len(lengths))
    strides = sizes if stride is None else per_axis(stride, "stride", len(lengths))
    lasts = tuple([max(length - tile, 0) for length, tile in zip(lengths, sizes)])
    return tuple([-(-last // step) + 1 for last, step in zip(lasts, strides)]), strides, lasts


def tile_origins(shape: Ints, size: Ints, stride: Ints | None = None) -> Array:
    """List the origins of tiles that cover a shape, the last flush with the edge.

    Parameters
    ----------
    shape : sequence of int
        The windowed axes' lengths. An axis shorter than the tile gets origin 0.
    size : int or sequence of int
    stride : int or sequence of int, optional
        By default `size`.

    Returns
    -------
    ndarray
        One row for each tile, in row-major order.

    Examples
    --------
    >>> fo.tile_origins((4, 10), (4, 4)).tolist()
    [[0, 0], [0, 4], [0, 6]]
    """
    grid = _grid(integers(shape, "shape"), integers(size, "size"), integers(stride, "stride"))
    origins = empty((math.prod(grid[0]), len(grid[0])), dtypes.INTP)
    stitch.lay_out(origins, *grid)
    return origins


@cached
def _plan(tiling: Tiling, strides: Shape, to: Shape, item: int, mode: int) -> Boxes:
    for axis in tiling.windowed:
        check_extendable(axis, tiling.shape[axis], mode)
    axes = zip(
        tiling.shape, strides, [0] * len(strides), tiling.patch_shape, to[1:], tiling.columns
    )
    return Boxes(list(axes), item, mode, to[0])


def extract_patches(
    x: ArrayLike,
    origins: ArrayLike,
    size: Ints,
    *,
    axes: Ints | None = None,
    mode: str = "constant",
    constant_values: Any = None,
    out: Array | None = None,
) -> Array:
    """Cut one patch at each origin. Only those parts of `x` are read.

    Parameters
    ----------
    x : array_like
        Or anything with `shape`, `dtype` and slicing, such as a zarr, h5py or dask array.
    origins : array_like of int
        One row for each patch, one column for each windowed axis. They may be negative.
    size : int or sequence of int
    axes : sequence of int, optional
        Ascending; by default the last ones. An HWC image needs ``axes=(0, 1)``.
    mode : str
        What lies outside `x`, as in `pad`.
    constant_values : scalar, optional
        The fill in constant mode; by default all zero bytes.
    out : ndarray, optional

    Returns
    -------
    ndarray
        Of shape ``(n, *x.shape)``, with the windowed axes cut to `size`.

    Examples
    --------
    >>> fo.extract_patches([1, 2, 3, 4], [[-1], [2]], (3,), mode="edge").tolist()
    [[1, 1, 2], [3, 4, 4]]
    """
    stored = is_stored(x)
    source: Any = x if stored else plain(x, "x")
    shape = tuple(map(int, source.shape)) if stored else source.shape
    given, _ = indexing.as_indices(origins, "origins")
    rule = option(mode, "mode", MODES)
    columns = given.shape[1] if given.ndim == 2 else None
    tiling = tiling_of(shape, integers(size, "size"), integers(axes, "axes"), columns)
    rows = tiling.place(given)
    if stored:
        cut = functools.partial(
            extract_patches, axes=tiling.windowed, mode=mode, constant_values=constant_values
        )
        # A read may fail, so `out` is written only after the last.
        result = read_patches(x, tiling, rows, rule, cut)
        if out is not None:
            checked_out(out, result.shape, result.dtype)
        return deliver(result, out)  # type: ignore[no-any-return]
    filler = window_fill(constant_values, source.dtype, rule)
    result = destination(out, (len(rows), *tiling.patch_shape), source.dtype, (source,))
    if result.nbytes:
        plan = _plan(tiling, source.strides, result.strides, source.itemsize, rule)
        plan.run(result, source, filler, rows)
    return result if out is None else deliver(result, out)
