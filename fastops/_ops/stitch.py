"""Puts patches back together: checks arguments and weights, and hands batches to a `Canvas`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._plan import dtypes
from fastops._plan.arguments import bounded, flat, integers, option, windowed_axes
from fastops._plan.arrays import as_array, as_operand
from fastops._plan.canvas import Canvas, Layers, Tile
from fastops._plan.copies import as_plain
from fastops._plan.indices import as_indices
from fastops._plan.tiles import tiling_of
from fastops._runtime.locks import fork_safe_lock

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, Shape

_FORMAT = 2  # of the pickled state; the first format had no number
_LEAST_WEIGHT = 1e-280  # of the largest; divided by any total, it is still a normal float64
# How far below 0 rounding may leave a weight, as a share of the largest: four units in the last
# place. A float64 window gets float32's allowance, since it may have been computed in that.
_NOISE = {dtypes.F16: 2.0**-8, dtypes.BF16: 2.0**-5, dtypes.F32: 2.0**-21, dtypes.F64: 2.0**-21}


def _named_weights(name: str, size: Shape) -> Array:
    if name == "hann":
        lines = [np.hanning(length + 2)[1:-1] for length in size]
    else:
        lines = [np.exp(-32 * ((np.arange(n) - (n - 1) / 2) / n) ** 2) for n in size]
    tile: Array = functools.reduce(np.multiply.outer, lines)
    return tile


def _given_weights(weights: ArrayLike) -> Array:
    """Check an array of weights, and return them as float64 below 1."""
    given = as_array(weights, "weights")
    scalar_type = dtypes.real_type(given.dtype, "weights")
    tile = given.astype(np.float64, order="C")
    least, largest = float(tile.min(initial=0)), float(tile.max(initial=0))
    if not (largest < np.inf and least >= -_NOISE.get(scalar_type, 0) * largest):
        raise ValueError("weights has a negative, infinite or NaN entry")
    # In an outer product of windows, two negative ends make a positive corner. It is noise too.
    noise = tile <= (2 * least * (least / largest) if least else 0)
    with np.errstate(under="ignore"):
        # Only the ratios matter, and a power of two changes no bits of those.
        np.ldexp(tile, -np.frexp(largest)[1], out=tile)
    np.maximum(tile, _LEAST_WEIGHT, out=tile)
    tile[noise] = 0
    return tile


def _from_first_format(state: dict[str, Any]) -> dict[str, Any]:
    """That state was the stitcher's attributes, with weighted sums in place of means."""
    old = dict(state)
    new = {name: old.pop(f"_{name}") for name in ("shape", "dtype", "axes", "weights")}
    means, totals, count = old.pop("_sums"), old.pop("_totals"), old.pop("_count")
    if totals is not None:  # They had the rank of the sums, and length 1 on unwindowed axes.
        with np.errstate(all="ignore"):
            means = np.where(totals != 0, means / totals, 0)
        totals = totals.reshape(
            [means.shape[k] for k in windowed_axes(new["axes"], count, means.ndim)]
        )
    del old["_kind"], old["_tile"], old["_lock"]
    return new | {"format": _FORMAT, "canvas": {"means": means, "totals": totals}, "extras": old}


class Stitcher:
    """Puts overlapping patches back together, as their weighted mean.

    Parameters
    ----------
    shape : tuple of int
        Of the result, with its own number of channels.
    dtype : dtype
        Of the result. Means are kept in float32, or in float64 where that is not enough.
    axes : sequence of int, optional
        The windowed axes, ascending; by default the last ones.
    weights : {None, "gaussian", "hann"} or array_like
        An array has the tile's size, and no negative or infinite entry. A value whose weight is
        0 takes no part, even if it is NaN.

    Examples
    --------
    >>> stitcher = fo.Stitcher((4,))
    >>> stitcher.add([[1, 1], [3, 3]], [[0], [1]])
    >>> stitcher.result()
    array([1., 2., 3., 0.], dtype=float32)
    """

    # Other attributes, such as a subclass's, go in `__dict__` and are pickled as they are.
    __slots__ = (
        "__dict__", "__weakref__", "_axes", "_canvas", "_dtype", "_latest", "_lock", "_shape",
        "_weights",
    )  # fmt: skip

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
        scalar_type = dtypes.real_type(self._dtype, "the result")
        if scalar_type == dtypes.BOOL:
            raise TypeError("dtype is bool, but a mean needs an integer or floating-point type")
        self._axes = integers(axes, "axes")
        self._weights: str | Array | None = None
        if isinstance(weights, str):
            option(weights, "weights", {"gaussian": 0, "hann": 1})
            self._weights = weights
        elif weights is not None:
            self._weights = _given_weights(weights)
        count = self._declared_count()
        windowed_axes(self._axes, 1 if count is None else count, len(self._shape))
        self._start(Canvas.blank(self._shape, dtypes.float_type(scalar_type)))

    def _start(self, canvas: Canvas) -> None:
        self._canvas, self._lock = canvas, fork_safe_lock()
        self._latest: tuple[object, Tile] | None = None  # the latest batch's form, and its tile

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # A copy, since pickle reads the arrays after the lock is gone.
            canvas = self._canvas.copy()
        return {
            "format": _FORMAT,
            "shape": self._shape,
            "dtype": self._dtype,
            "axes": self._axes,
            "weights": self._weights,
            "canvas": canvas.layers._asdict(),
            "extras": vars(self),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_sums" in state:
            state = _from_first_format(state)
        if state["format"] != _FORMAT:
            raise ValueError(
                f"this Stitcher was pickled in format {state['format']}, but this release of "
                f"fastops reads formats up to {_FORMAT}"
            )
        vars(self).update(state["extras"])
        self._shape, self._dtype, self._axes = state["shape"], state["dtype"], state["axes"]
        # Unpickled arrays may be read-only, or lie in buffers that their owner goes on using.
        weights = state["weights"]
        is_array = isinstance(weights, np.ndarray)
        self._weights = np.array(weights, np.float64, order="C") if is_array else weights
        self._start(Canvas(Layers(**state["canvas"])).copy())

    def __repr__(self) -> str:
        weights = "array" if isinstance(self._weights, np.ndarray) else repr(self._weights)
        return (
            f"Stitcher(shape={self._shape}, dtype={self._dtype}, axes={self._axes}, "
            f"weights={weights})"
        )

    def _declared_count(self) -> int | None:
        """The number of windowed axes, if the constructor's arguments tell it."""
        if isinstance(self._weights, np.ndarray):
            return self._weights.ndim
        return None if self._axes is None else len(flat(self._axes, "axes"))

    def _tile(self, patch_shape: Shape, count: int, patch_dtype: DType) -> Tile:
        """Check patches of a new shape or dtype, and lay out their weights."""
        scalar_type = dtypes.real_type(patch_dtype, "patches")
        windowed = windowed_axes(self._axes, count, len(self._shape))
        tiling = tiling_of(
            self._shape, tuple([patch_shape[k] for k in windowed]), self._axes, count
        )
        if tiling.patch_shape != patch_shape:
            raise ValueError(
                f"patches have shape {patch_shape}, but the stitcher needs {tiling.patch_shape} "
                f"for axes {windowed}"
            )
        weights = self._weights
        if isinstance(weights, str):
            weights = _named_weights(weights, tiling.size)
        elif weights is not None and weights.shape != tiling.size:
            raise ValueError(f"patches have size {tiling.size}, but weights has {weights.shape}")
        return Tile(tiling, scalar_type, weights)

    def add(self, patches: ArrayLike, origins: ArrayLike) -> None:
        """Add a batch of patches, in whole or not at all. What lies outside the result is dropped.

        Parameters
        ----------
        patches : array_like
            Of shape ``(n, *shape)``, with the windowed axes cut to the tile's size.
        origins : array_like of int
            As for `extract_patches`.
        """
        batch = as_plain(as_operand(patches, "patches"), "patches")
        given = as_indices(origins, "origins")
        if given.shape == batch.shape[:1] == (0,):
            return
        with self._lock:
            totals = self._canvas.layers.totals
            known = self._declared_count() if totals is None else totals.ndim
            count = given.shape[1] if given.ndim == 2 else known or 1
            form = (batch.shape[1:], count, batch.dtype)
            if batch.ndim != len(self._shape) + 1 or known not in (None, count):
                raise ValueError(
                    f"patches of shape {form[0]} with origins of {count} columns "
                    f"do not fit {self!r}"
                )
            if self._latest is None or self._latest[0] != form:
                self._latest = form, self._tile(*form)
            tile = self._latest[1]
            rows = tile.tiling.place(given)
            if len(rows) != len(batch):
                raise ValueError(f"there are {len(batch)} patches, but {len(rows)} origins")
            if batch.size:
                self._canvas.add(batch, rows, tile)

    def result(self) -> Array:
        """Return the weighted mean so far; elements that no patch has covered are 0.

        Returns
        -------
        ndarray
        """
        with self._lock:
            return self._canvas.means(self._dtype)
