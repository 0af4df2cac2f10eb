"""Puts patches back together."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._core import dtypes, indexing, transfer
from fastops._core.arguments import bounded, flat, option, windowed_axes
from fastops._core.arrays import as_array
from fastops._core.blocked import plain
from fastops._core.checks import integers
from fastops._core.tiles import tiling_of
from fastops._kernels import scan, stitch
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._core.typing import Array, DType, Ints, Shape

_LEAST_WEIGHT = 1e-30  # of the largest; keeps a positive weight positive in float32


def _named_weights(name: str, size: Shape) -> Array:
    if name == "hann":
        lines = [np.hanning(length + 2)[1:-1] for length in size]
    else:
        lines = [np.exp(-32 * ((np.arange(n) - (n - 1) / 2) / n) ** 2) for n in size]
    tile: Array = np.maximum(functools.reduce(np.multiply.outer, lines), _LEAST_WEIGHT)
    return tile


def _zeros(shape: Shape, dtype: DType) -> Array:
    array = empty(shape, dtype)
    scan.clear(array)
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
            # Only their ratios matter, and a power of two changes no bits of those.
            given = np.ldexp(given, -np.frexp(given.max(initial=0))[1])
            self._weights = np.where(given > 0, np.maximum(given, _LEAST_WEIGHT), 0)
            self._count = given.ndim
        windowed_axes(self._axes, 1 if self._count is None else self._count, len(self._shape))
        self._kind = dtypes.float_kind(kind)
        self._sums = _zeros(self._shape, dtypes.FLOATS[self._kind])
        self._totals: Array | None = None  # of the weights; unwindowed axes have length 1
        self._tile: tuple[Any, ...] = (None,)
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_tile": (None,)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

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
                f"patches of shape {patch_shape} with origins of {count} columns "
                f"do not fit {self!r}"
            )
        windowed = windowed_axes(self._axes, count, len(self._shape))
        tiling = tiling_of(
            self._shape, tuple([patch_shape[k] for k in windowed]), self._axes, count
        )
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
        spread = None
        if tile is None:  # One row of ones stands for all.
            strides = [dtype.itemsize * (k == windowed[-1]) for k in range(len(column))]
            alone = np.ndarray(column, dtype, np.ones(tiling.size[-1], dtype), 0, strides)
        else:  # Spelled out over trailing channels, so that rows stay long.
            alone = tile.astype(dtype).reshape(column)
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
        if given.shape == batch.shape[:1] == (0,):
            return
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
                sums, totals = (
                    transfer.dense(sums, alone.dtype),
                    transfer.dense(totals, alone.dtype),
                )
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
