"""Cutting tiles, and stitching them."""

from functools import partial

import numpy as np
from drawing import Shapes
from peers import sklearn

import fastops as fo
from cases.case import ALLOCATES, Case

# The array, its tiled axes, a tile's side, the stride over the side, and the dtype.
_TILINGS = {
    "planes": (Shapes(3, (1300, 1900), (2100, 2900)), (1, 2), (190, 330), 0.75, "float32"),
    "RGB": (Shapes((1300, 1900), (2100, 2900), 3), (0, 1), (190, 330), 0.5, "uint8"),
    "small tiles": (Shapes((400, 650), (400, 650), 3), (0, 1), (23, 45), 0.5, "float32"),
    "volume": (Shapes(2, (110, 170), (150, 210), (150, 210)), (1, 2, 3), (50, 75), 0.75, "float32"),
}


def _tiles(draw, shapes, axes, side, step, dtype):
    x, size = draw.array(shapes, dtype), draw.length(side)
    stride = round(size * step)
    draw.note(f"tile {size} stride {stride}")
    origins = fo.tile_origins([x.shape[axis] for axis in axes], size, stride)
    places = [
        (*[slice(None)] * axes[0], *[slice(start, start + size) for start in origin])
        for origin in origins.tolist()
    ]
    return x, axes, size, origins, places


def _extract(draw, tiling):
    x, axes, size, origins, places = _tiles(draw, *tiling)
    ours = partial(fo.extract_patches, x, origins, size, axes=axes)
    case = Case(ours, len(places) * x[places[0]].nbytes)
    return case.against("NumPy", lambda out: lambda: np.stack([x[at] for at in places], out=out))


def _stitched(shape, axes, weights, patches, origins):
    stitcher = fo.Stitcher(shape, axes=axes, weights=weights)
    stitcher.add(patches, origins)
    return stitcher.result()


def _stitch(draw, tiling):
    x, axes, size, origins, places = _tiles(draw, *tiling)
    shape, patches = x.shape, draw.array((len(places), *x[places[0]].shape), x.dtype)
    tile = draw.array((size,) * len(axes)) + 0.1
    weights = np.expand_dims(tile, [axis for axis in range(x.ndim) if axis not in axes])

    def numpy():
        sums = np.zeros(shape, "f4")
        totals = np.zeros([n if axis in axes else 1 for axis, n in enumerate(shape)], "f4")
        for patch, place in zip(patches, places):
            sums[place] += patch * weights
            totals[place] += weights
        sums /= totals
        return sums

    ours = partial(_stitched, shape, axes, tile, patches, origins)
    return Case(ours, patches.nbytes, takes_out=False).against("NumPy", lambda _: numpy, ALLOCATES)


def _reconstruct(draw):
    shape, size = draw.shape(Shapes((190, 290), (190, 290), 3)), draw.note(draw.length((6, 9)))
    origins = fo.tile_origins(shape[:2], size, 1)
    patches = draw.array((len(origins), size, size, 3))

    def loop(_):
        return partial(sklearn.feature_extraction.image.reconstruct_from_patches_2d, patches, shape)

    ours = partial(_stitched, shape, (0, 1), None, patches, origins)
    case = Case(ours, patches.nbytes, takes_out=False)
    return case.against("sklearn", loop, ALLOCATES, tuned=False)


def extract():
    for name, tiling in _TILINGS.items():
        yield name, partial(_extract, tiling=tiling)


def stitch():
    for name, tiling in _TILINGS.items():
        yield name, partial(_stitch, tiling=tiling)
    yield "every patch", _reconstruct
