"""The whole loop of tiled inference: cut a batch, call the function, stitch what it returns."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastops._ops.band import Band
from fastops._ops.outlet import Outlet, as_out, label_dtype, note, without
from fastops._ops.stitch import form_of
from fastops._ops.stored import band_rows, is_stored, shares_storage
from fastops._ops.tiling import Grid, extract_patches, grid_of, origins_of
from fastops._plan import dtypes
from fastops._plan.arguments import integers, per_axis
from fastops._plan.arrays import along, as_operand
from fastops._plan.borders import border_mode
from fastops._plan.canvas import tile_of
from fastops._plan.copies import as_plain, copy
from fastops._plan.operators import remembered
from fastops._plan.tiles import Tiling, tiling_of
from fastops._plan.weights import UNIFORM, TileWeights, checked_weights
from fastops._runtime.memory import empty

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, DType, Ints, Shape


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


class _Cuts(NamedTuple):
    """Where the tiles lie in the source."""

    tiling: Tiling
    margins: Shape
    grid: Grid  # of what the margins leave


@remembered
def _cuts_of(shape: Shape, size: Any, axes: Any, margin: Any, stride: Any) -> _Cuts:
    tiling = tiling_of(shape, size, axes, None)
    margins, kept, strides = _spacing(tiling.size, margin, stride)
    lengths = tuple([shape[axis] for axis in tiling.windowed])
    return _Cuts(tiling, margins, grid_of(lengths, kept, strides))


class _Results(NamedTuple):
    """What the first batch settles: how much the function enlarges, and the result's shape."""

    patch_shape: Shape  # of a tile that it returns
    size: Shape  # of that, along the windowed axes
    factors: Shape
    kept: tuple[slice, ...]  # of a batch
    shape: Shape


@remembered
def _results_of(
    returned: Shape, source: Shape, given: Shape, windowed: Shape, margins: Shape
) -> _Results:
    """The function has `returned` a batch for tiles of the `given` shape."""
    shape = returned[1:]
    if len(shape) != len(source) or any([shape[k] % given[k] or not shape[k] for k in windowed]):
        raise ValueError(
            f"function returned shape {returned} for tiles of shape {given}, but must keep the "
            f"rank, and keep axes {windowed} of a tile or enlarge them by a whole factor"
        )
    factors = tuple([shape[axis] // given[axis] for axis in windowed])
    whole, kept = list(shape), [slice(None)] * len(returned)
    for axis, factor, margin in zip(windowed, factors, margins):
        whole[axis] = source[axis] * factor
        kept[1 + axis] = slice(margin * factor, shape[axis] - margin * factor)
    size = tuple([shape[axis] for axis in windowed])
    return _Results(shape, size, factors, tuple(kept), tuple(whole))


def _cropped_weights(weights: Array, results: _Results, windowed: Shape) -> Any:
    cuts = tuple([results.kept[1 + axis] for axis in windowed])
    inner = tuple([cut.stop - cut.start for cut in cuts])
    if weights.shape == inner:
        return weights
    if weights.shape != results.size:
        raise ValueError(
            f"weights has shape {weights.shape}, but function returns tiles of size {results.size}"
            + ("" if inner == results.size else f", or {inner} without their margins")
        )
    return checked_weights(weights[cuts])


def _means_dtype(returned: DType, argmax: Any, out: Any) -> DType:
    if out is None or argmax is not None:
        return np.dtype(np.float32) if returned.kind == "b" else returned
    dtype = np.dtype(as_out(out).dtype)
    if dtype.kind == "b":
        raise TypeError("out has dtype bool, but means are integers or floats")
    return dtype


class _Sink:
    """Stitches what the function returns, of which it sees the `first` batch beforehand."""

    def __init__(
        self, first: Array, cuts: _Cuts, weights: Any, dtype: Any, argmax: Any, out: Any
    ) -> None:
        tiling = cuts.tiling
        self.windowed = windowed = tiling.windowed
        self.results = results = _results_of(
            first.shape, tiling.shape, tiling.patch_shape, windowed, cuts.margins
        )
        dtypes.real_type(first.dtype, "what function returned")
        if dtype is None:
            dtype = _means_dtype(first.dtype, argmax, out)
        if isinstance(weights, np.ndarray):
            weights = _cropped_weights(weights, results, windowed)
        form, is_private = form_of(results.shape, dtype, windowed, None, argmax), out is None
        if is_private:
            own = form.dtype if form.classes is None else label_dtype(form.shape[form.classes])
            out = empty(without(form.shape, form.classes), own)
        outlet = Outlet(out, form.shape, form.dtype, form.classes)
        self.band = Band(outlet, form.shape, form.means_dtype, is_private)
        self.given, self.weights = weights, UNIFORM

    def add(self, batch: Array, origins: Array) -> None:
        results, band = self.results, self.band
        if batch.shape != (len(origins), *results.patch_shape):
            raise ValueError(
                f"function returned shape {batch.shape}, but for {len(origins)} tiles it must "
                f"return {(len(origins), *results.patch_shape)}"
            )
        band.check_process()
        batch = batch[results.kept]
        tile = tile_of(band.shape, self.windowed, len(self.windowed), batch.shape[1:], batch.dtype)
        if self.weights is UNIFORM:
            self.weights = TileWeights(self.given, tile.tiling.size)
        if batch.size:
            enlarges = max(results.factors) > 1
            band.take(batch, origins * results.factors if enlarges else origins, tile, self.weights)


def _in_order(given: Iterable[int], batches: range) -> Iterator[int]:
    """A batch that came twice, late or never would leave wrong rows in the result."""
    for first, expected in itertools.zip_longest(given, batches):
        if first != expected:
            raise ValueError("progress must yield every batch that it is given, in order")
        yield first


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
    cuts = tiling, margins, grid = _cuts_of(
        tuple(map(int, source.shape)), size, axes, margin, stride
    )
    step, weights = integers(batch_size, "batch_size"), checked_weights(weights)
    if type(step) is not int or step < 1:
        raise ValueError(f"batch_size is {batch_size}, but must be one positive integer")
    border_mode(mode)
    if out is not None and shares_storage(x, source, out, as_out(out)):
        raise ValueError("out overlaps x, whose rows are still needed after theirs are written")
    if 0 in tiling.shape:  # One tile of zeros tells the result's channels.
        mode = "constant"
    stored = None
    if is_stored(source):
        stored = _StoredTiles(source, tiling, mode, grid.lasts[0] + tiling.size[0] - margins[0])
    count = math.prod(grid.counts)
    batches, sink = range(0, count, step), None
    for first in batches if progress is None else _in_order(progress(batches), batches):
        origins = origins_of(grid, first, min(step, count - first))
        starts = origins - margins if any(margins) else origins
        try:
            if stored is None:
                tiles = extract_patches(
                    source, starts, tiling.size, axes=tiling.windowed, mode=mode
                )
            else:
                tiles = stored.cut(starts)
            batch = as_plain(as_operand(function(tiles), "what function returned"))
            del tiles
            sink = sink or _Sink(batch, cuts, weights, dtype, argmax, out)
            sink.add(batch, origins)
            del batch  # before the next is made
        except Exception as error:
            note(error, f"in the batch of tiles at {starts.tolist()}")
            raise
    assert sink is not None
    try:
        sink.band.close()
    except Exception as error:
        note(error, f"after the last tile, at {starts[-1].tolist()}")
        raise
    return sink.band.outlet.given
