"""Cutting tiles, and stitching them."""

import functools
from functools import partial

import numpy as np

import fastops as fo
from random_calls.draw import MOVED


def _tiles(draw, dtype):
    shape = draw.shape(dtype, 2)
    axes = draw.note(sorted(draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape))))))
    size = draw.note([max(1, shape[axis] // draw.choice([1, 2, 5])) for axis in axes])
    origins = fo.tile_origins(
        [shape[axis] for axis in axes], size, [max(1, 3 * n // 4) for n in size]
    )
    places = []
    for origin in origins.tolist():
        cuts = {axis: slice(start, start + n) for axis, start, n in zip(axes, origin, size)}
        places.append(tuple(cuts.get(axis, slice(None)) for axis in range(len(shape))))
    return shape, axes, size, origins, places


def extract_patches(draw):
    dtype = draw.choice(MOVED)
    shape, axes, size, origins, places = _tiles(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.extract_patches, x, origins, size, axes=axes), lambda: np.ascontiguousarray(
        np.stack([x[place] for place in places])
    )


def stitch(draw):
    shape, axes, _, origins, places = _tiles(draw, "f4")
    patches = draw.array(
        (len(places), *np.empty(shape, "V0")[places[0]].shape), draw.choice(["u1", "f2", "f4"])
    )

    def ours():
        stitcher = fo.Stitcher(shape, axes=axes)
        stitcher.add(patches, origins)
        return stitcher.result()

    def numpy():
        sums = np.zeros(shape, "f4")
        totals = np.zeros([n if axis in axes else 1 for axis, n in enumerate(shape)], "f4")
        for patch, place in zip(patches, places):
            sums[place] += patch
            totals[place] += 1
        return np.divide(sums, totals, out=sums)

    return ours, numpy


def map_tiles(draw):
    """The model costs one pass over a tile, and the weights are Gaussian."""
    shape, axes, size, _, places = _tiles(draw, "f4")
    x = draw.array(shape, draw.choice(["u1", "f2", "f4"]))
    model = partial(np.multiply, 2, dtype="f4")

    def numpy():
        lines = [np.exp(-32 * ((np.arange(n) - (n - 1) / 2) / n) ** 2) for n in size]
        weights = functools.reduce(np.multiply.outer, lines).astype("f4")
        weights = np.expand_dims(weights, [axis for axis in range(x.ndim) if axis not in axes])
        sums = np.zeros(shape, "f4")
        totals = np.zeros([n if axis in axes else 1 for axis, n in enumerate(shape)], "f4")
        for place in places:
            tile = model(x[place])
            sums[place] += np.multiply(tile, weights, out=tile)
            totals[place] += weights
        return np.divide(sums, totals, out=sums)

    return partial(fo.map_tiles, model, x, size, axes=axes), numpy


def tile_origins(draw):
    counts = draw.shape(np.intp, 3)[-3:]
    size, stride = draw.note(draw.choice([(16, 16), (64, 48)]))
    shape = draw.note([size + stride * (count - 1) - 5 * (count > 1) for count in counts])

    def numpy():
        lines = [np.append(np.arange(0, n - size, stride), n - size) for n in shape]
        grids = np.meshgrid(*lines, indexing="ij", copy=False)
        return np.stack(grids, -1).reshape(-1, len(shape))

    return lambda: fo.tile_origins(shape, size, stride), numpy
