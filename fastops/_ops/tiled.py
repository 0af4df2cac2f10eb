"""The whole loop of tiled inference: cut a batch, call the function, stitch what it returns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._ops.outlet import along, as_out, label_dtype, note, without
from fastops._ops.stitch import Stitcher, form_of
from fastops._ops.stored import band_rows, is_stored, shares_storage
from fastops._ops.tiling import extract_patches, grid_of, origins_of
from fastops._plan import dtypes
from fastops._plan.arguments import integers, per_axis
from fastops._plan.arrays import as_operand
from fastops._plan.borders import border_mode
from fastops._plan.copies import as_plain, copy
from fastops._plan.tiles import Tiling, tiling_of
from fastops._plan.weights import checked_weights
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Ints, Shape


class _StoredTiles:
    """Cuts tiles in order from a band of a store, which is read by whole chunks, each once."""

    def __init__(self, x: Any, tiling: Tiling, mode: str, end: int) -> None:
        """`end` is where the last tile ends along the first windowed axis."""
        self.x, self.tiling, self.mode, self.last = x, tiling, mode, end
        self.axis, self.extent = tiling.windowed[0], tiling.size[0]
        row_bytes = math.prod(without(tiling.shape, self.axis)) * getattr(x.dtype, "itemsize", 1)
        self.grain, self.spare = band_rows(x, self.axis, row_bytes, 2 * self.extent)
        self.band: Array | None = None
        self.begin = self.end = 0

    def _advance(self, begin: int) -> Array:
        """Make the band begin at this row, and hold a tile or more."""
        parts, first = [], begin
        if self.band is not None and begin < self.end:
            kept = along(self.axis, begin - self.begin, self.end - self.begin)
            parts, first = [copy(self.band[kept])], self.end
        self.band = None
        end = -(-(begin + self.extent + self.spare) // self.grain) * self.grain
        if end >= self.tiling.shape[self.axis]:  # The padding goes with the chunks that it shows.
            end = self.last
        rows = extract_patches(self.x, [first], end - first, axes=self.axis, mode=self.mode)[0]
        self.band = np.concatenate([*parts, rows], self.axis) if parts else rows
        self.begin, self.end = begin, end
        return self.band

    def cut(self, origins: Array) -> Array:
        at, batch = 0, None
        while batch is None or at < len(origins):
            if self.band is None or origins[at, 0] + self.extent > self.end:
                self._advance(int(origins[at, 0]))
            assert self.band is not None
            if batch is None:
                batch = empty((len(origins), *self.tiling.patch_shape), self.band.dtype)
            end = int(np.searchsorted(origins[:, 0], self.end - self.extent, "right"))
            rows = origins[at:end].copy()
            rows[:, 0] -= self.begin
            extract_patches(
                self.band, rows, self.tiling.size, axes=self.tiling.windowed, mode=self.mode,
                out=batch[at:end],
            )  # fmt: skip
            at = end
        return batch


def _spacing(size: Shape, margin: Any, stride: Any) -> tuple[Shape, Shape, Shape]:
    """Return the margins, the size of what they leave of a tile, and the strides."""
    margins = per_axis(integers(margin, "margin"), "margin", len(size), 0)
    kept = tuple([length - 2 * each for length, each in zip(size, margins)])
    if min(kept) < 1:
        raise ValueError(f"margin is {margin}, which leaves nothing of a tile of size {size}")
    if stride is None:
        steps = [length if each else max(3 * length // 4, 1) for length, each in zip(kept, margins)]
        return margins, kept, tuple(steps)
    strides = per_axis(integers(stride, "stride"), "stride", len(size))
    if any([step > length for step, length in zip(strides, kept)]):
        raise ValueError(
            f"stride is {stride}, which leaves gaps between tiles that each give {kept} elements"
        )
    return margins, kept, strides


class _Results:
    """What the first batch settles: how much the function enlarges, and the result's shape."""

    def __init__(self, first: Array, tiling: Tiling, margins: Shape) -> None:
        self.patch_shape = shape = first.shape[1:]
        if len(shape) != len(tiling.shape) or any(
            [shape[k] % n or not shape[k] for k, n in zip(tiling.windowed, tiling.size)]
        ):
            raise ValueError(
                f"function returned shape {first.shape} for tiles of shape {tiling.patch_shape}, "
                f"but must keep the rank, and keep axes {tiling.windowed} of a tile or enlarge "
                "them by a whole factor"
            )
        self.size = tuple([shape[axis] for axis in tiling.windowed])
        self.factors = [own // length for own, length in zip(self.size, tiling.size)]
        whole, self.kept = list(shape), [slice(None)] * len(shape)
        for axis, factor, margin in zip(tiling.windowed, self.factors, margins):
            whole[axis] = tiling.shape[axis] * factor
            self.kept[axis] = slice(margin * factor, shape[axis] - margin * factor)
        self.shape, self.windowed = tuple(whole), tiling.windowed

    def _cropped_weights(self, weights: Array) -> Array:
        cuts = tuple([self.kept[axis] for axis in self.windowed])
        if weights.shape == self.size:
            return weights[cuts]
        inner = tuple([cut.stop - cut.start for cut in cuts])
        if weights.shape != inner:
            raise ValueError(
                f"weights has shape {weights.shape}, but function returns tiles of size {self.size}"
                + ("" if inner == self.size else f", or {inner} without their margins")
            )
        return weights

    def stitcher(self, first: Array, weights: Any, dtype: Any, argmax: Any, out: Any) -> Stitcher:
        dtypes.real_type(first.dtype, "what function returned")
        if dtype is None and out is not None and argmax is None:
            dtype = as_out(out).dtype
            if dtype == np.dtype(bool):
                raise TypeError("out has dtype bool, but means are integers or floats")
        elif dtype is None:
            dtype = np.float32 if first.dtype == bool else first.dtype
        if isinstance(weights, np.ndarray):
            weights = self._cropped_weights(weights)
        if out is None:
            form = form_of(self.shape, dtype, self.windowed, None, argmax)
            own = form.dtype if form.classes is None else label_dtype(self.shape[form.classes])
            out = empty(without(self.shape, form.classes), own)
        return Stitcher(
            self.shape, dtype, axes=self.windowed, weights=weights, argmax=argmax, out=out
        )

    def cropped(self, batch: Array, count: int) -> Array:
        if batch.shape != (count, *self.patch_shape):
            raise ValueError(
                f"function returned shape {batch.shape}, but for {count} tiles it must return "
                f"{(count, *self.patch_shape)}"
            )
        return batch[(slice(None), *self.kept)]


def map_tiles(
    function: Callable[[Array], ArrayLike],
    x: ArrayLike,
    size: Ints,
    *,
    stride: Ints | None = None,
    margin: Ints = 0,
    axes: Ints | None = None,
    batch_size: int = 8,
    mode: str = "reflect",
    weights: str | ArrayLike | None = "gaussian",
    dtype: DTypeLike | None = None,
    argmax: int | None = None,
    out: Any = None,
    progress: Callable[[range], Iterable[int]] | None = None,
) -> Any:
    """Call a function on batches of tiles, and stitch what it returns, band by band.

    Parameters
    ----------
    function : callable
        Takes and returns ``(n, *tile)``. It keeps the rank, may change the unwindowed axes, and
        may enlarge the windowed ones by a whole factor, which enlarges the result.
    x : array_like
        Or anything with `shape`, `dtype` and slicing, such as a zarr or h5py array.
    size : int or sequence of int
        Of a tile as `function` sees it, with its margins. Without `axes`, one integer windows
        only the last axis.
    stride : int or sequence of int, optional
        By default the tile less its margins, or with no margin, three quarters of the tile.
    margin : int or sequence of int
        Context on each side of a tile, which the result drops.
    axes : sequence of int, optional
        The windowed axes, ascending; by default the last ones.
    batch_size : int
    mode : str
        What lies outside `x`, as in `pad`.
    weights : {None, "gaussian", "hann"} or array_like
        As for `Stitcher`, over what the margins leave of a returned tile. An array may also
        cover the margins.
    dtype : dtype, optional
        Of the means. By default that of an `out` that takes them, else of the first batch.
    argmax, out : optional
        As for `Stitcher`. `out` may not overlap `x`.
    progress : callable, optional
        Wraps the sized iterable of batches, as `tqdm` does.

    Returns
    -------
    ndarray or `out`

    Examples
    --------
    >>> fo.map_tiles(lambda tiles: tiles.repeat(2, 1), [1, 2, 3], 2)
    array([1, 1, 2, 2, 3, 3])
    """
    if not callable(function):
        raise TypeError(f"function is {function!r:.80}, but must be callable")
    if progress is not None and not callable(progress):
        raise TypeError(f"progress is {progress!r:.80}, but must be callable, as tqdm is")
    source: Any = x if is_stored(x) else as_plain(as_operand(x, "x"))
    tiling = tiling_of(tuple(map(int, source.shape)), size, axes, None)
    margins, kept, strides = _spacing(tiling.size, margin, stride)
    step, weights = integers(batch_size, "batch_size"), checked_weights(weights)
    if type(step) is not int or step < 1:
        raise ValueError(f"batch_size is {batch_size}, but must be one positive integer")
    border_mode(mode)
    if out is not None and shares_storage(x, source, out, as_out(out)):
        raise ValueError("out overlaps x, whose rows are still needed after theirs are written")
    if 0 in tiling.shape:  # One tile of zeros tells the result's channels.
        mode = "constant"
    grid = grid_of(tuple([tiling.shape[axis] for axis in tiling.windowed]), kept, strides)
    stored = None
    if is_stored(source):
        stored = _StoredTiles(source, tiling, mode, grid.lasts[0] + kept[0] + margins[0])
    count, shift = math.prod(grid.counts), np.array(margins)
    batches, results, stitcher = range(0, count, step), None, None
    for first in batches if progress is None else progress(batches):
        origins = origins_of(grid, first, min(step, count - first))
        try:
            if stored is None:
                tiles = extract_patches(
                    source, origins - shift, tiling.size, axes=tiling.windowed, mode=mode
                )
            else:
                tiles = stored.cut(origins - shift)
            batch = as_plain(as_operand(function(tiles), "what function returned"))
            del tiles
            results = results or _Results(batch, tiling, margins)
            batch = results.cropped(batch, len(origins))
            stitcher = stitcher or results.stitcher(batch, weights, dtype, argmax, out)
            stitcher.add(batch, origins * results.factors)
            del batch  # before the next is made
        except Exception as error:
            note(error, f"in the batch of tiles at {(origins - shift).tolist()}")
            raise
    if stitcher is None or first != batches[-1]:
        raise ValueError("progress must yield every batch that it is given")
    try:
        return stitcher.result()
    except Exception as error:
        note(error, f"after the last tile, at {(origins[-1] - shift).tolist()}")
        raise
