"""Lays out tiles, and cuts patches."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastops._engine.boxes import BoxReader
from fastops._engine.intake import OriginCheck
from fastops._engine.origins import lay_out
from fastops._ops.stored import is_stored, read_patches
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import bounded, integers, per_axis
from fastops._plan.arrays import as_target
from fastops._plan.borders import Border, border_mode, broadcast_fill, check_extendable, reading
from fastops._plan.conversion import Conversion, result_dtype
from fastops._plan.copies import plain
from fastops._plan.indices import INDICES, as_indices, require_contiguous
from fastops._plan.operators import FILL, OUT, planned
from fastops._plan.results import Result, check_out, deliver
from fastops._plan.tiles import tiling_of
from fastops._plan.tracks import EXTRA, SOURCE, TARGET, Loops
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, Shape


class Grid(NamedTuple):
    """The origins of tiles along each axis."""

    counts: Shape
    strides: Shape
    lasts: Shape


def grid_of(lengths: Shape, sizes: Shape, strides: Shape) -> Grid:
    lasts = tuple([max(length - tile, 0) for length, tile in zip(lengths, sizes)])
    return Grid(tuple([-(-last // step) + 1 for last, step in zip(lasts, strides)]), strides, lasts)


def origins_of(grid: Grid, first: int, count: int, *ignored: Any) -> Array:
    origins = empty((count, len(grid.counts)), dtypes.INTP)
    lay_out(origins, grid.counts, grid.strides, grid.lasts, first)
    return origins


@planned()
def _tile_origins(out: None, shape: Any, size: Any, stride: Any) -> Any:
    lengths = bounded(integers(shape, "shape"), "shape", 0)
    if not lengths:
        raise ValueError("shape is empty, but must have one entry for each windowed axis")
    strides = sizes = per_axis(integers(size, "size"), "size", len(lengths))
    if stride is not None:
        strides = per_axis(integers(stride, "stride"), "stride", len(lengths))
    grid = grid_of(lengths, sizes, strides)
    return functools.partial(origins_of, grid, 0, math.prod(grid.counts))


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
    return _tile_origins(None, shape, size, stride)


@planned(out=OUT.freed(), origins=INDICES, constant_values=FILL)
def _extract_patches(
    out: Any, x: Any, origins: Array, size: Any, axes: Any, mode: Any, constant_values: Any,
    dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    x, rule = plain(x, "x"), border_mode(mode)
    tiling = tiling_of(x.shape, size, axes, origins.shape[1] if origins.ndim == 2 else None)
    shape, columns = (tiling.count(origins), *tiling.patch_shape), len(tiling.size)
    require_contiguous(origins, dtypes.INTP, "origins")
    convert = Conversion(x.dtype, shape, out, dtype, scale, shift)
    fill = broadcast_fill(constant_values, convert.dtype, shape, rule)
    result = Result(out, shape, convert.dtype, (x, origins, scale, shift, constant_values))
    options: dict[str, Any] = {
        "checks": [OriginCheck(tiling.lows, tiling.highs)],
        "refuse": lambda _, x, origins, *others: tiling.refuse(origins),
    }
    if result.is_empty:
        return result.plan(**options)
    strides = {TARGET: result.strides} | fill.tracks() | convert.factors.strides
    source, borders = [0, *x.strides], []
    for column, axis in enumerate(tiling.windowed):
        check_extendable(axis, x.shape[axis], rule)
        borders.append(Border(x.shape[axis], x.strides[axis], column))
        strides[EXTRA + column] = tracks.strides_along((1,), (1 + axis,), len(shape))
        source[1 + axis] = 0
    strides[SOURCE] = tuple(source)
    strides[tracks.INDICES] = (columns * origins.itemsize, *[0] * x.ndim)
    # The number of patches is free, unless a factor or the fill may have an entry for each.
    each_its_own = [
        getattr(each, "ndim", 0) > x.ndim for each in (scale, shift, constant_values, fill.constant)
    ]
    if (out is None or (result.is_out and out.flags.c_contiguous)) and not any(each_its_own):
        of_columns = len(shape) + 1  # beyond the numbers of the loops, with one for complex parts
        options["axes"] = {
            TARGET: tuple(range(len(shape))),
            tracks.INDICES: (0, of_columns)[: origins.ndim],
        }
        options["fixed"] = dict(enumerate(tiling.patch_shape, 1))
        options["fixed"] |= {of_columns: columns} if origins.ndim == 2 else {}
    pieces = reading(BoxReader, borders, rule, Loops(shape, strides), fill, convert)
    return result.plan(pieces, **convert.operands(fill.constant, fill.cast), **options)


def _extract_from_store(
    out: Any, x: Any, origins: Any, size: Any, axes: Any, mode: Any, fill: Any, dtype: Any,
    scale: Any, shift: Any,
) -> Any:  # fmt: skip
    given = as_indices(origins, "origins")
    tiling = tiling_of(
        tuple(map(int, x.shape)), size, axes, given.shape[1] if given.ndim == 2 else None
    )
    rows, target = tiling.place(given), None if out is None else as_target(out, "out")
    scales = scale is not None or shift is not None

    def allocate(source: DType) -> Array:
        own = result_dtype(source, target if scales else None, dtype, scales)
        return empty((len(rows), *tiling.patch_shape), own)

    def cut(
        piece: Array, starts: Array, size: Any, result: Array, place: tuple[slice, ...]
    ) -> None:
        def part(value: Any) -> Any:
            is_record = result.dtype.names and type(value) is tuple
            whole = is_record or value is None or not np.ndim(value)
            return value if whole else np.broadcast_to(value, result.shape)[place]

        _extract_patches(
            result[place], piece, starts, size, tiling.windowed, mode,
            part(fill) if mode == "constant" else None, result.dtype, part(scale), part(shift),
        )  # fmt: skip

    result = read_patches(x, tiling, rows, border_mode(mode), allocate, cut)
    if target is None:
        return result
    check_out(target, result.shape, result.dtype)
    deliver(result, target)  # A read may fail, so `out` is written only after the last.
    return out


def extract_patches(
    x: ArrayLike,
    origins: ArrayLike,
    size: Ints,
    *,
    axes: Ints | None = None,
    mode: str = "constant",
    constant_values: Any = None,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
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
    constant_values : scalar or array_like, optional
        The fill in constant mode, which broadcasts against the result; by default all zero bytes.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result. Fills are stored
        as given.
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
    operator = (
        _extract_patches if type(x) is np.ndarray or not is_stored(x) else _extract_from_store
    )
    return operator(out, x, origins, size, axes, mode, constant_values, dtype, scale, shift)
