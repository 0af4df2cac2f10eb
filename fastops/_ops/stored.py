"""Cuts patches from an array that is not in memory: zarr, h5py, dask, or anything that slices.

1. Under the border rule, each patch shows one box of the array. Only a patch that wraps around
   an edge shows several, and it is split into one part for each.
2. Boxes that overlap or lie close together are grouped, and each group's hull is read once.
3. The ordinary `extract_patches` cuts the group's patches from that piece. A patch that reaches
   past an edge of the array has that edge in its piece, so the border rule gives the same there.
"""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastops._engine.border import BORDER_MODES
from fastops._plan.arrays import as_array, overlaps
from fastops._plan.blocked import BlockedArray
from fastops._plan.borders import CONSTANT, check_extendable

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from fastops._plan.tiles import Tiling
    from fastops._plan.typing import Array, DType, Shape

_READ_BYTES = 1 << 16  # Starting a read takes at least as long as reading this much more.
_HULL_BYTES = 1 << 26  # A hull that is mostly gaps between patches is held only up to this size.
_BAND_SPARE_BYTES = 1 << 18  # A band gets this much more, so that short rows go many at a time.
_BAND_CHUNK_BYTES = 1 << 24  # A band may always grow by this much to hold whole chunks.
# Tensors (`__dlpack__`) and pandas (`iloc`) are in memory, and sparse arrays are refused.
_NOT_STORED = ("__dlpack__", "iloc", "todense")


def is_stored(x: Any) -> bool:
    """Whether `x` should be read by slices, since making an array of it would load it all."""
    kind = type(x)
    if kind is np.ndarray or isinstance(x, BlockedArray) or not hasattr(kind, "__getitem__"):
        return False
    if any(hasattr(kind, name) for name in _NOT_STORED) or not hasattr(x, "dtype"):
        return False
    shape = getattr(x, "shape", None)  # Dask has NaN for a length that it does not know yet.
    return bool(shape) and all(isinstance(length, int | np.integer) for length in shape or ())


class _Parts(NamedTuple):
    """Patches, or parts of them, one a row; all but `patch` have a column a windowed axis."""

    patch: Array  # its number in the batch
    offset: Array  # where the part starts in its patch
    size: Array
    low: Array  # the box of the array that it shows
    high: Array
    start: Array  # the coordinate of its first element, within the box if the border rule repeats
    backward: Array  # it starts in a mirror image of the array


def _mirror(lengths: Array, mode: int) -> Array:
    """Beyond the end of a mirrored axis, coordinate `c` shows element `_mirror(...) - c`."""
    mirror: Array = 2 * lengths - (2 if mode == BORDER_MODES["reflect"] else 1)
    return mirror


def _parts(origins: Array, size: Array, lengths: Array, mode: int) -> _Parts:
    backward = np.zeros(origins.shape, bool)
    if mode in (CONSTANT, BORDER_MODES["edge"]):
        start = np.clip(origins, -size, lengths)
        shown = int(mode != CONSTANT)  # A patch wholly outside still shows the edge.
        low, high = np.clip(start, 0, lengths - shown), np.clip(start + size, shown, lengths)
    elif mode == BORDER_MODES["wrap"]:
        start = origins % lengths
        low = np.where(size < lengths, start, 0)
        high = np.where(size < lengths, start + size, lengths)  # `_unwrapped` mends the excess.
    else:
        mirror = _mirror(lengths, mode)
        start = origins % np.maximum(mirror + (mode == BORDER_MODES["symmetric"]), 1)
        backward = start >= lengths
        start = np.where(backward, mirror - start, start)
        # Measured from the end that the patch walks away from, it turns at the other end.
        first = np.where(backward, lengths - 1 - start, start)
        low = np.clip(mirror - (first + size - 1), 0, first)
        high = np.minimum(first + size, lengths)
        low, high = np.where(backward, lengths - high, low), np.where(backward, lengths - low, high)
    sizes = np.tile(size, (len(origins), 1))
    parts = _Parts(np.arange(len(origins)), 0 * sizes, sizes, low, high, start, backward)
    return _unwrapped(parts, lengths) if mode == BORDER_MODES["wrap"] else parts


def _unwrapped(parts: _Parts, lengths: Array) -> _Parts:
    """Split each box that runs past the end of an axis; the rest goes on at 0."""
    for axis, length in enumerate(lengths):
        over = parts.high[:, axis] > length
        rest = _Parts(*[field[over] for field in parts])
        excess = rest.high[:, axis] - length
        parts.high[over, axis] = length
        parts.size[over, axis] -= excess
        rest.offset[:, axis] = parts.size[over, axis]
        rest.low[:, axis] = rest.start[:, axis] = 0
        rest.high[:, axis] = rest.size[:, axis] = excess
        parts = _Parts(*[np.concatenate(fields) for fields in zip(parts, rest)])
    return parts


def _chunks(x: Any, windowed: Shape) -> list[int]:
    """The lengths of the chunks that `x` loads whole, or ones if it names none."""
    chunks = getattr(x, "chunksize", None) or getattr(x, "chunks", None)  # dask; zarr and h5py
    if not isinstance(chunks, tuple | list) or len(chunks) != len(x.shape):
        return [1] * len(windowed)
    return [max(int(np.max(chunks[axis])), 1) for axis in windowed]


def band_rows(x: Any, axis: int, row_bytes: int, affordable: int) -> tuple[int, int]:
    """Size a band that moves along an axis: return the rows to align it to, and its spare rows.

    It is aligned to the chunks, unless they are very large, and deeper than `affordable` rows.
    """
    chunk, row_bytes = _chunks(x, (axis,))[0], max(row_bytes, 1)
    is_held = chunk <= affordable or chunk * row_bytes <= _BAND_CHUNK_BYTES
    return chunk if is_held else 1, _BAND_SPARE_BYTES // row_bytes


def _file_bytes(x: Any) -> range:
    """Return the bytes of its file that the whole of a memory map shows."""
    while isinstance(x.base, np.memmap):
        x = x.base
    return range(x.offset, x.offset + x.nbytes)


def shares_storage(x: Any, source: Any, out: Any, target: Any) -> bool:
    """Tell whether two arguments, which were taken in as `source` and `target`, overlap."""
    if isinstance(x, np.memmap) and isinstance(out, np.memmap) and x.filename and out.filename:
        one, two = _file_bytes(x), _file_bytes(out)
        is_remapped = x._mmap is not out._mmap and os.path.exists(x.filename)  # type: ignore[attr-defined]
        if (
            is_remapped
            and os.path.exists(out.filename)
            and os.path.samefile(x.filename, out.filename)
        ):
            return one.start < two.stop and two.start < one.stop
    source, target = (  # xarray would load data that is not in memory, if asked for it.
        np.asarray(each) if getattr(each, "_in_memory", False) else each
        for each in (source, target)
    )
    if isinstance(source, np.ndarray) and isinstance(target, np.ndarray):
        return overlaps(source, target)
    if hasattr(x, "store_path") and hasattr(out, "store_path"):  # zarr
        return str(x.store_path) == str(out.store_path)
    return x is out or (type(x) is type(out) and hasattr(x, "id") and x.id == out.id)  # h5py


def _volume(low: Array, high: Array) -> float:
    return float(np.prod(high - low, axis=-1, dtype=float).sum())


def _split(low: Array, high: Array, chunks: Array, position_bytes: int) -> list[Array]:
    """Split boxes into sets that are better read apart, or return none if one read is best."""
    first, end = low // chunks * chunks, -(-high // chunks) * chunks  # what reading them loads
    spans = end.max(0) - first.min(0)
    loaded, worth_a_read = _volume(first.min(0), end.max(0)), _READ_BYTES / position_bytes
    for axis, span in enumerate(spans):
        order = np.argsort(first[:, axis])
        gaps = first[order[1:], axis] - np.maximum.accumulate(end[order[:-1], axis])
        wide = np.flatnonzero(gaps * (loaded / span) > worth_a_read)
        if len(wide):
            return np.split(order, wide + 1)
    # No gap runs all the way across, but the hull may still be mostly empty, as for a diagonal.
    boxes = np.unique(np.stack([first, end], 1), axis=0)
    worth_loading = 2 * _volume(boxes[:, 0], boxes[:, 1]) + len(boxes) * worth_a_read
    worth_holding = max(2 * _volume(low, high), _HULL_BYTES / position_bytes)
    if loaded <= worth_loading and _volume(low.min(0), high.max(0)) <= worth_holding:
        return []
    starts = first[:, np.argmax(np.ptp(first, axis=0))]
    later = starts > (starts.min() + starts.max()) // 2
    return [np.flatnonzero(~later), np.flatnonzero(later)] if later.any() else []


def _groups(parts: _Parts, chunks: Array, position_bytes: int) -> Iterator[_Parts]:
    """Yield the parts that show anything of the array, in groups that are each read at once."""
    pending = [np.flatnonzero((parts.low < parts.high).all(1))]
    while pending:
        rows = pending.pop()
        if len(rows) > 1 and (
            sets := _split(parts.low[rows], parts.high[rows], chunks, position_bytes)
        ):
            pending += [rows[chosen] for chosen in reversed(sets)]
        elif len(rows):
            yield _Parts(*[field[rows] for field in parts])


def _box(tiling: Tiling, low: Array, high: Array) -> tuple[slice, ...]:
    return tuple(
        slice(0, length) if column < 0 else slice(int(low[column]), int(high[column]))
        for length, column in zip(tiling.shape, tiling.columns)
    )


def _read(x: Any, box: tuple[slice, ...]) -> Array:
    piece = x[box if len(box) > 1 else box[0]]
    if isinstance(piece, np.ma.MaskedArray) and not np.ma.is_masked(piece):
        piece = piece.data  # netCDF4 returns masked arrays even where nothing is missing.
    array = as_array(piece, "x")
    if array.shape != tuple(part.stop - part.start for part in box):
        raise ValueError(f"x has shape {x.shape}, but its slice {box} has shape {array.shape}")
    return array


def read_patches(
    x: Any, tiling: Tiling, origins: Array, mode: int, allocate: Callable[[DType], Array],
    cut: Callable[..., None],
) -> Array:  # fmt: skip
    """Return a new batch. `cut(piece, origins, size, batch, place)` extracts to `batch[place]`.

    `allocate` gets the dtype of the slices, which is not `x.dtype` if the reader scales its data.
    """
    lengths = np.array([tiling.shape[axis] for axis in tiling.windowed])
    channels = math.prod(n for n, column in zip(tiling.shape, tiling.columns) if column < 0)
    position_bytes = max(channels * getattr(x.dtype, "itemsize", 1), 1)
    if len(origins) and channels:
        for axis in tiling.windowed:
            check_extendable(axis, tiling.shape[axis], mode)
    else:
        lengths = 0 * lengths  # The result is empty, so there is nothing to read.
        mode = CONSTANT
    parts = _parts(origins, np.array(tiling.size), lengths, mode)
    result = None
    for group in _groups(parts, np.array(_chunks(x, tiling.windowed)), position_bytes):
        low, high = group.low.min(0), group.high.max(0)
        piece = _read(x, _box(tiling, low, high))
        if result is None:
            result = allocate(piece.dtype)
        starts = group.start - low
        starts = np.where(group.backward, _mirror(high - low, mode) - starts, starts)
        whole = (group.size == tiling.size).all(1)
        # Patches that follow each other in the batch are cut in one call, straight into it.
        rows = np.flatnonzero(whole)[np.argsort(group.patch[whole])]
        for run in np.split(rows, np.flatnonzero(np.diff(group.patch[rows]) > 1) + 1):
            if len(run):
                first = group.patch[run[0]]
                cut(piece, starts[run], tiling.size, result, (slice(first, first + len(run)),))
        for row in np.flatnonzero(~whole):
            offset, size = group.offset[row], group.size[row]
            place = (
                slice(group.patch[row], group.patch[row] + 1),
                *_box(tiling, offset, offset + size),
            )
            cut(piece, starts[row, None], size, result, place)
        nothing = np.empty_like(piece[_box(tiling, 0 * lengths, 0 * lengths)])
        del piece  # before the next is read
    if result is None:  # No patch shows anything, so an empty slice serves.
        nothing = _read(x, _box(tiling, 0 * lengths, 0 * lengths))
        result = allocate(nothing.dtype)
        cut(nothing, origins, tiling.size, result, (slice(None),))
        return result
    for patch in parts.patch[(parts.low >= parts.high).any(1)]:
        cut(nothing, origins[:1], tiling.size, result, (slice(patch, patch + 1),))
    return result
