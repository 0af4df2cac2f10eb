"""Puts patches back together: checks arguments and weights, and hands batches to a `Canvas`."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastops._ops.band import Band
from fastops._ops.outlet import Outlet, finished, label_dtype, without
from fastops._plan import dtypes
from fastops._plan.arguments import bounded, flat, integers, one_axis, windowed_axes
from fastops._plan.arrays import as_operand
from fastops._plan.canvas import Canvas, Layers, tile_of
from fastops._plan.copies import as_plain, copy, zeros
from fastops._plan.indices import as_indices
from fastops._plan.operators import remembered
from fastops._plan.weights import UNIFORM, TileWeights, checked_weights
from fastops._runtime.locks import fork_safe_lock
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, Shape

_FORMAT = 2  # of the pickled state; the first format had no number


class _Form(NamedTuple):
    """A stitcher's options, checked."""

    shape: Shape
    dtype: DType
    axes: Any
    columns: int | None  # the number of windowed axes, if the options tell it
    means_dtype: DType
    classes: int | None  # the axis of `argmax`


@remembered
def form_of(shape: Any, dtype: Any, axes: Any, weights_rank: int | None, argmax: Any) -> _Form:
    shape, dtype = bounded(integers(shape, "shape"), "shape", 0), np.dtype(dtype)
    scalar_type = dtypes.real_type(dtype, "the result")
    if scalar_type == dtypes.BOOL:
        raise TypeError("dtype is bool, but a mean needs an integer or floating-point type")
    axes, columns = integers(axes, "axes"), weights_rank
    if columns is None and axes is not None:
        columns = len(flat(axes, "axes"))
    windowed = windowed_axes(axes, 1 if columns is None else columns, len(shape))
    classes = None if argmax is None else one_axis(integers(argmax, "argmax"), len(shape), "argmax")
    _check_classes(classes, windowed)
    if classes is not None and not shape[classes]:
        raise ValueError(f"argmax is {argmax}, but that axis of shape {shape} is empty")
    return _Form(
        shape, dtype, axes, columns, dtypes.FLOATS[dtypes.float_type(scalar_type)], classes
    )


def _check_classes(classes: int | None, windowed: Shape) -> None:
    if classes in windowed:
        raise ValueError(f"argmax names axis {classes}, but axes {windowed} are windowed")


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
    argmax : int, optional
        An unwindowed axis. The result lacks it, and holds the position of the largest mean, in
        the smallest unsigned type that fits, or `out`'s. `dtype` is then that of the means.
    out : array, optional
        Or anything with `shape`, `dtype` and slice assignment, such as a zarr or h5py array.
        Only a band is then held, and origins must not decrease along the first windowed axis.

    Examples
    --------
    >>> stitcher = fo.Stitcher((4,))
    >>> stitcher.add([[1, 1], [3, 3]], [[0], [1]])
    >>> stitcher.result()
    array([1., 2., 3., 0.], dtype=float32)
    """

    # Other attributes, such as a subclass's, go in `__dict__` and are pickled as they are.
    __slots__ = (
        "__dict__", "__weakref__", "_band", "_canvas", "_form", "_lock", "_tile_weights",
        "_weights",
    )  # fmt: skip

    def __init__(
        self,
        shape: Ints,
        dtype: DTypeLike = "float32",
        *,
        axes: Ints | None = None,
        weights: str | ArrayLike | None = None,
        argmax: int | None = None,
        out: Any = None,
    ) -> None:
        self._start(shape, dtype, axes, checked_weights(weights), argmax)
        form = self._form
        if out is None:
            self._canvas = Canvas(Layers(zeros(form.shape, form.means_dtype)))
            return
        outlet = Outlet(out, form.shape, form.dtype, form.classes)
        self._band: Band | None = Band(outlet, form.shape, form.means_dtype)
        # A fork must not wait for this lock, whose holder may be waiting for a store's own.
        self._canvas, self._lock = self._band.canvas, threading.RLock()

    def _start(
        self, shape: Any, dtype: Any, axes: Any, weights: str | Array | None, argmax: Any
    ) -> None:
        self._form = form_of(shape, dtype, axes, getattr(weights, "ndim", None), argmax)
        self._weights, self._tile_weights, self._lock = weights, UNIFORM, fork_safe_lock()
        self._band = None

    def __getstate__(self) -> dict[str, Any]:
        if self._band is not None:
            raise TypeError("a Stitcher that writes to out cannot be pickled or copied")
        with self._lock:  # A copy, since pickle reads the arrays after the lock is gone.
            canvas = self._canvas.copy()
        return {
            "format": _FORMAT,
            "shape": self._form.shape,
            "dtype": self._form.dtype,
            "axes": self._form.axes,
            "weights": self._weights,
            "argmax": self._form.classes,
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
        # Unpickled arrays may be read-only, or lie in buffers that their owner goes on using.
        weights = state["weights"]
        if isinstance(weights, np.ndarray):
            weights = np.array(weights, np.float64, order="C")
        self._start(state["shape"], state["dtype"], state["axes"], weights, state.get("argmax"))
        self._canvas = Canvas(Layers(**state["canvas"])).copy()

    def __repr__(self) -> str:
        weights = "array" if isinstance(self._weights, np.ndarray) else repr(self._weights)
        argmax = "" if self._form.classes is None else f", argmax={self._form.classes}"
        return (
            f"Stitcher(shape={self._form.shape}, dtype={self._form.dtype}, axes={self._form.axes}, "
            f"weights={weights}{argmax})"
        )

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
        given, form = as_indices(origins, "origins"), self._form
        band = self._band
        if band is not None:
            band.check_process()
        with self._lock:
            if band is not None:
                band.check_open()
            if not given.size and given.shape == batch.shape[:1]:
                return
            totals = self._canvas.layers.totals
            known = form.columns if totals is None else totals.ndim
            columns = given.shape[1] if given.ndim == 2 else known or 1
            if batch.ndim != len(form.shape) + 1 or known not in (None, columns):
                raise ValueError(
                    f"patches of shape {batch.shape[1:]} with origins of {columns} columns "
                    f"do not fit {self!r}"
                )
            tile = tile_of(form.shape, form.axes, columns, batch.shape[1:], batch.dtype)
            if form.classes is not None:
                _check_classes(form.classes, tile.tiling.windowed)
            if self._weights is not None and self._tile_weights.size != tile.tiling.size:
                self._tile_weights = TileWeights(self._weights, tile.tiling.size)
            if batch.size:
                (band or self._canvas).add(batch, given, tile, self._tile_weights)
            else:
                tile.tiling.place(given, len(batch))

    def result(self) -> Any:
        """Return the weighted mean so far; elements that no patch has covered are 0.

        With `out`, write the rest of it. Nothing can be added after that.

        Returns
        -------
        ndarray or `out`
        """
        form, band = self._form, self._band
        if band is not None:
            band.check_process()
        with self._lock:
            if band is not None:
                band.close()
                return band.outlet.given
            if form.classes is None:
                return copy(self._canvas.layers.means, form.dtype)
            labels = empty(without(form.shape, form.classes), label_dtype(form.shape[form.classes]))
            return finished(self._canvas.layers.means, form.dtype, form.classes, labels)
