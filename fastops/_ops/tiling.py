"""Tile, predict, stitch."""

from __future__ import annotations

import functools
import math
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._core import dtypes, indexing, transfer
from fastops._core.arguments import LARGEST, bounded, flat, option, per_axis, windowed_axes
from fastops._core.arrays import as_array, deliver, destination
from fastops._core.blocked import plain
from fastops._core.borders import MODES, check_extendable, window_fill
from fastops._core.caching import cached
from fastops._core.checks import integers
from fastops._kernels import lookup, stitch
from fastops._kernels.boxes import Boxes
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._core.typing import Array, DType, Ints, Shape

_LEAST_WEIGHT = 1e-20  # keeps a named weight positive in float32, however many axes multiply
_ONE = {kind: np.ones(1, dtype) for kind, dtype in dtypes.FLOATS.items()}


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


class _Tiling:
    """Patches of one size on an array of one shape."""

    __slots__ = ("columns", "highs", "lows", "patch_shape", "shape", "size", "windowed")

    def __init__(self, shape: Shape, size: Shape, axes: Any) -> None:
        self.shape, self.size = shape, size
        self.windowed = windowed = windowed_axes(axes, len(size), len(shape))
        self.columns = tuple([windowed.index(k) if k in windowed else -1 for k in range(len(shape))])
        self.patch_shape = tuple([size[c] if c >= 0 else n for n, c in zip(shape, self.columns)])
        # With default axes, a patch wholly outside most likely means the wrong axes.
        self.lows = tuple([-tile if axes is None else -LARGEST for tile in size])
        self.highs = tuple([max(shape[k], 1) if axes is None else LARGEST for k in windowed])

    def place(self, origins: Array) -> Array:
        """Return the origins as the kernels' own copy, one row a patch."""
        count = len(self.size)
        if origins.ndim == 1 and (count == 1 or not origins.size):
            origins = origins.reshape(-1, count)
        if origins.ndim != 2 or origins.shape[1] != count:
            raise ValueError(f"origins has shape {origins.shape}, but must be (n, {count})")
        if origins.dtype == dtypes.INTP:
            rows = origins.copy()
        else:
            rows = transfer.dense(origins, dtypes.INTP)
        bad = stitch.first_outside(rows, self.lows, self.highs)
        if bad < 0:
            return rows
        origin = origins[bad].tolist()
        if max(map(abs, origin)) >= LARGEST:
            raise ValueError(f"origins[{bad}] is {origin}, but must be smaller than 2**60")
        raise ValueError(
            f"origins[{bad}] is {origin}, so the patch lies wholly outside the last axes of shape "
            f"{self.shape}; pass axes, such as axes=(0, 1) for an HWC image"
        )


@cached
def _tiling(shape: Shape, size: Any, axes: Any, columns: int) -> _Tiling:
    count = columns if type(size) is int else len(flat(size, "size"))
    return _Tiling(shape, per_axis(size, "size", count), axes)


@cached
def _plan(tiling: _Tiling, strides: Shape, to: Shape, item: int, mode: int) -> Boxes:
    for axis in tiling.windowed:
        check_extendable(axis, tiling.shape[axis], mode)
    axes = zip(tiling.shape, strides, [0] * len(strides), tiling.patch_shape, to[1:], tiling.columns)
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
    source = plain(x, "x")
    given, _ = indexing.as_indices(origins, "origins")
    rule = option(mode, "mode", MODES)
    columns = given.shape[1] if given.ndim == 2 else 1
    tiling = _tiling(source.shape, integers(size, "size"), integers(axes, "axes"), columns)
    rows = tiling.place(given)
    filler = window_fill(constant_values, source.dtype, rule)
    result = destination(out, (len(rows), *tiling.patch_shape), source.dtype, (source,))
    if result.nbytes:
        plan = _plan(tiling, source.strides, result.strides, source.itemsize, rule)
        plan.run(result, source, filler, rows)
    return result if out is None else deliver(result, out)


def _named_weights(name: str, size: Shape) -> Array:
    if name == "hann":
        lines = [np.hanning(length + 2)[1:-1] for length in size]
    else:
        lines = [np.exp(-32 * ((np.arange(n) - (n - 1) / 2) / n) ** 2) for n in size]
    tile: Array = np.maximum(functools.reduce(np.multiply.outer, lines), _LEAST_WEIGHT)
    return tile


def _zeros(shape: Shape, dtype: DType) -> Array:
    array = empty(shape, dtype)
    lookup.clear(array)
    return array


class Stitcher:
    """Puts overlapping patches back together, as their weighted mean.

    Parameters
    ----------
    shape : tuple of int
        Of the result, with its own number of channels.
    dtype : dtype
        Of the result. Sums are kept in float32, or float64 if this or the patches need it.
    axes : sequence of int, optional
        The windowed axes, ascending; by default the last ones.
    weights : {None, "gaussian", "hann"} or array_like
        An array has the tile's size, and no negative or infinite entry.

    Examples
    --------
    >>> stitcher = fo.Stitcher((4,))
    >>> stitcher.add([[1, 1], [3, 3]], [[0], [1]])
    >>> stitcher.result()
    array([1., 2., 3., 0.], dtype=float32)
    """

    def __init__(
        self,
        shape: Ints,
        dtype: DTypeLike = "float32",
        *,
        axes: Ints | None = None,
        weights: str | ArrayLike | None = None,
    ) -> None:
        self._shape = bounded(integers(shape, "shape"), "shape", 0)
        self._dtype: DType = np.dtype(dtype)
        kind = dtypes.real_kind(self._dtype, "the result")
        if kind == dtypes.BOOL:
            raise TypeError("dtype is bool, but a mean needs an integer or floating-point type")
        self._axes = integers(axes, "axes")
        self._count = None if axes is None else len(flat(self._axes, "axes"))
        self._weights: str | Array | None = None
        if isinstance(weights, str):
            option(weights, "weights", {"gaussian": 0, "hann": 1})
            self._weights = weights
        elif weights is not None:
            given = as_array(weights, "weights")
            dtypes.real_kind(given.dtype, "weights")
            given = given.astype(np.float64, order="C")
            if not (np.isfinite(given).all() and (given >= 0).all()):
                raise ValueError("weights has a negative, infinite or NaN entry")
            self._weights, self._count = given, given.ndim
        windowed_axes(self._axes, 1 if self._count is None else self._count, len(self._shape))
        self._kind = dtypes.float_kind(kind)
        self._sums = _zeros(self._shape, dtypes.FLOATS[self._kind])
        self._totals: Array | None = None  # of the weights; unwindowed axes have length 1
        self._tile: tuple[Any, ...] = (None,)
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        weights = "array" if isinstance(self._weights, np.ndarray) else repr(self._weights)
        return (
            f"Stitcher(shape={self._shape}, dtype={self._dtype}, axes={self._axes}, "
            f"weights={weights})"
        )

    def _prepare(self, patch_shape: Shape, count: int, patch_dtype: DType) -> tuple[Any, ...]:
        """Check patches of a new shape or dtype, and lay out their weights."""
        patch_kind = dtypes.real_kind(patch_dtype, "patches")
        if len(patch_shape) != len(self._shape) or self._count not in (None, count):
            raise ValueError(
                f"patches of shape {patch_shape} with origins of {count} columns do not fit {self!r}"
            )
        windowed = windowed_axes(self._axes, count, len(self._shape))
        tiling = _tiling(self._shape, tuple([patch_shape[k] for k in windowed]), self._axes, count)
        if tiling.patch_shape != patch_shape:
            raise ValueError(
                f"patches have shape {patch_shape}, but the stitcher needs {tiling.patch_shape} "
                f"for axes {windowed}"
            )
        tile = self._weights
        if isinstance(tile, str):
            tile = _named_weights(tile, tiling.size)
        elif tile is not None and tile.shape != tiling.size:
            raise ValueError(f"patches have size {tiling.size}, but weights has {tile.shape}")
        kind = dtypes.float_kind(self._kind, patch_kind)
        dtype = dtypes.FLOATS[kind]
        column = [n if c >= 0 else 1 for n, c in zip(patch_shape, tiling.columns)]
        alone = np.ndarray(column, dtype, _ONE[kind], 0, [0] * len(column)) if tile is None else tile.astype(dtype).reshape(column)
        spread = None
        if tile is not None:  # Spelled out over trailing channels, so that rows stay long.
            rows = np.broadcast_to(alone, (*column[: windowed[-1]], *patch_shape[windowed[-1] :]))
            spread = np.broadcast_to(np.ascontiguousarray(rows), patch_shape)
        return (patch_shape, count, patch_dtype), tiling, patch_kind, kind, alone, spread

    def add(self, patches: ArrayLike, origins: ArrayLike) -> None:
        """Add a batch of patches. What lies outside the result is dropped.

        Parameters
        ----------
        patches : array_like
            Of shape ``(n, *shape)``, with the windowed axes cut to the tile's size.
        origins : array_like of int
            As for `extract_patches`.
        """
        batch = plain(patches, "patches")
        given, _ = indexing.as_indices(origins, "origins")
        with self._lock:
            count = given.shape[1] if given.ndim == 2 else self._count or 1
            key = (batch.shape[1:], count, batch.dtype)
            tile = self._tile if self._tile[0] == key else self._prepare(*key)
            _, tiling, patch_kind, kind, alone, spread = tile
            rows = tiling.place(given)
            if len(rows) != len(batch):
                raise ValueError(f"there are {len(batch)} patches, but {len(rows)} origins")
            if not batch.size:
                return
            if not batch.dtype.isnative or not batch[:1].flags.c_contiguous:
                batch = transfer.dense(batch, batch.dtype.newbyteorder("="))
            sums, totals = self._sums, self._totals
            if totals is None:
                lengths = [n if c >= 0 else 1 for n, c in zip(self._shape, tiling.columns)]
                totals = _zeros(tuple(lengths), sums.dtype)
            if kind != self._kind:
                sums, totals = transfer.dense(sums, alone.dtype), transfer.dense(totals, alone.dtype)
            self._sums, self._totals, self._kind = sums, totals, kind
            self._tile, self._count = tile, count
            stitch.add(sums, kind, batch, patch_kind, spread, rows, tiling.columns)
            stitch.add(totals, kind, alone, kind, None, rows, tiling.columns)

    def result(self) -> Array:
        """Return the weighted mean so far; elements that no patch has covered are 0.

        Returns
        -------
        ndarray
        """
        with self._lock:
            if self._totals is None:
                return _zeros(self._shape, self._dtype)
            mean = empty(self._shape, self._dtype)
            transfer.write(mean, self._sums, self._shape, factors=(self._totals,))
            return mean
