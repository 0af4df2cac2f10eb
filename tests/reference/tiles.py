"""Cutting tiles, and stitching them."""

import itertools
import math

import numpy as np

from reference.dtypes import arithmetic, convert, wide
from reference.layouts import logical
from reference.positions import axes_of, pick_or_fill, take_positions


def tile_origins(shape, size, stride=None):
    shape = np.ravel(shape)
    size = np.broadcast_to(size, len(shape))
    stride = size if stride is None else np.broadcast_to(stride, len(shape))
    lines = [[*range(0, n - t, s), max(n - t, 0)] for n, t, s in zip(shape, size, stride)]
    return np.array(list(itertools.product(*lines)), np.intp)


def _patch_positions(shape, origins, size, axes, mode):
    patch_shape = np.array(shape)
    patch_shape[axes] = size
    growth = patch_shape - shape  # Axes that shrink are cut first, to keep the steps small.
    result = np.empty((len(origins), *patch_shape), np.intp)
    for patch, origin in zip(result, origins.tolist()):
        positions = np.arange(math.prod(shape)).reshape(shape)
        for axis, start in sorted(zip(axes, origin), key=lambda item: growth[item[0]]):
            coordinates = np.arange(start, start + patch_shape[axis])
            positions = take_positions(positions, axis, coordinates, mode)
        patch[...] = positions
    return result


def extract_patches(
    x, origins, size, *, axes=None, mode="constant", constant_values=None, **conversion
):
    x, origins = logical(x), np.asarray(origins)
    if origins.ndim == 1:
        origins = origins.reshape(-1, np.size(size))
    axes = axes_of(axes, origins.shape[1], x.ndim)
    positions = _patch_positions(x.shape, origins, size, axes, mode)
    return pick_or_fill(x, positions, constant_values, **conversion)


def stitch(shape, dtype, patches, origins, *, axes=None, weights=None, argmax=None, labels=None):
    """What a Stitcher gives after one `add`, unless weights or overlaps call for float64.

    `labels` stands for the dtype of an `out` that takes them.
    """
    axes = axes_of(axes, origins.shape[1], len(shape))
    size = [patches.shape[1 + axis] for axis in axes]
    if isinstance(weights, str):
        grids = np.indices(size, sparse=True)
        lines = {
            "gaussian": [
                np.exp(-0.5 * ((g - (n - 1) / 2) / (n / 8)) ** 2) for g, n in zip(grids, size)
            ],
            "hann": [np.hanning(n + 2)[g + 1] for g, n in zip(grids, size)],
        }
        weights = math.prod(lines[weights])
    compute = arithmetic(np.dtype(dtype), patches.dtype)
    weights = np.ones(size) if weights is None else weights
    weights = np.expand_dims(weights, [k for k in range(len(shape)) if k not in axes])
    weights = np.broadcast_to(weights.astype(compute), patches.shape[1:])
    means, totals = np.zeros((2, math.prod(shape)), compute)
    for patch, positions in zip(patches, _patch_positions(shape, origins, size, axes, "constant")):
        counts = (positions >= 0) & (weights > 0)
        at, value, weight = positions[counts], patch[counts].astype(compute), weights[counts]
        mean, total = means[at], totals[at]
        # The mean moves from the heavier side toward the lighter, by the lighter one's share.
        heavy, light = np.where(weight > total, [value, mean], [mean, value])
        share = np.minimum(weight, total) / (total + weight)
        mixed = np.where(share > 0, heavy * (1 - share) + light * share, heavy)
        step = (value - mean) * np.where(weight > total, -share, share)
        means[at] = np.where(np.isfinite(value - mean), heavy + step, mixed)
        totals[at] += weight
    means = convert(means.reshape(shape), np.dtype(dtype))
    if argmax is None:
        return means
    labels = np.min_scalar_type(shape[argmax] - 1) if labels is None else labels
    return np.argmax(means.astype(wide(means.dtype)), argmax).astype(labels)


def default_stride(size, margin):
    return [n - 2 * each if each else max(3 * n // 4, 1) for n, each in zip(size, margin)]


def map_tiles(
    function, x, size, *, stride, margin, axes, mode, weights, dtype, argmax, labels=None,
    batch_size=None, progress=None,
):  # fmt: skip
    """Call the function once, on all the tiles."""
    x, size, margin = logical(x), np.array(size), np.array(margin)
    axes, kept = axes_of(axes, len(size), x.ndim), size - 2 * margin
    origins = tile_origins([x.shape[k] for k in axes], kept, stride or default_stride(size, margin))
    mode = mode if x.size else "constant"
    tiles = function(extract_patches(x, origins - margin, size, axes=axes, mode=mode))
    shape, own = np.array(tiles.shape[1:]), np.array(tiles.shape)[1:][axes]
    factors = own // size
    shape[axes] = factors * [x.shape[axis] for axis in axes]
    inner = [np.arange(cut, n - cut) for cut, n in zip(margin * factors, own)]
    for axis, rows in zip(axes, inner):
        tiles = tiles.take(rows, 1 + axis)
    if np.shape(weights) == tuple(own):
        weights = weights[np.ix_(*inner)]
    if dtype is None:
        dtype = "f4" if tiles.dtype == bool else tiles.dtype
    options = {"axes": axes, "weights": weights, "argmax": argmax, "labels": labels}
    return stitch(tuple(shape.tolist()), dtype, tiles, origins * factors, **options)
