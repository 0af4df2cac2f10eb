"""Cutting tiles, and stitching them."""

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
