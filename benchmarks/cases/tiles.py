"""Cutting tiles, and stitching them."""

from functools import partial, reduce

import numpy as np
from drawing import Shapes
from peers import monai, sklearn, torch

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


def _infer(draw, shapes, side, classes, labels):
    """The model returns its tiles, or for labels, a copy of scores that are ready.

    All get MONAI's floored Gaussian, so that the results can be compared.
    """
    x, size = draw.array(shapes), draw.note(draw.length(side))
    tile, stride, batch = (size,) * (x.ndim - 1), int(size * 0.75), 4
    scores = draw.array((1, classes, *tile)).repeat(batch, 0)
    if labels:  # One class leads by far, so rounding decides no label.
        scores[:, draw.rng.integers(classes)] += 2
    line = np.exp(-32 * ((np.arange(size) - (size - 1) / 2) / size) ** 2)
    weights = np.maximum(reduce(np.multiply.outer, [line] * len(tile)), 1e-3).astype("f4")
    origins = fo.tile_origins(x.shape[1:], tile, stride).tolist()
    places = [(..., *[slice(at, at + size) for at in origin]) for origin in origins]

    def model(tiles):
        if not labels:
            return np.asarray(tiles)
        return fo.to_plain(scores[: len(tiles)])  # a copy, since MONAI weighs it in place

    def numpy():
        sums, totals = np.zeros((classes, *x.shape[1:]), "f4"), np.zeros(x.shape[1:], "f4")
        for first in range(0, len(places), batch):
            some = places[first : first + batch]
            for patch, place in zip(model(np.stack([x[place] for place in some])), some):
                sums[place] += patch * weights
                totals[place] += weights
        return sums.argmax(0) if labels else np.divide(sums, totals, out=sums)

    def sliding():
        means = monai.inferers.sliding_window_inference(
            torch.from_numpy(x[None]), tile, batch, lambda tiles: torch.from_numpy(model(tiles)),
            overlap=0.25, roi_weight_map=torch.from_numpy(weights),
        )[0]  # fmt: skip
        return means.max(0).indices if labels else means

    def ours():
        return fo.map_tiles(
            model, x, tile, batch_size=batch, weights=weights,
            argmax=0 if labels else None,
        )  # fmt: skip

    case = Case(ours, len(places) * scores[0].nbytes, takes_out=False)
    case.against("NumPy", lambda _: numpy, ALLOCATES)
    return case.against("MONAI", lambda _: sliding, ALLOCATES)


def tiles():
    plane, volume = (
        Shapes(3, (900, 1300), (1300, 1700)),
        Shapes(1, (90, 130), (130, 170), (130, 170)),
    )
    yield "2-D", partial(_infer, shapes=plane, side=(190, 330), classes=3, labels=False)
    yield "3-D", partial(_infer, shapes=volume, side=(50, 75), classes=1, labels=False)
    yield "2-D labels", partial(_infer, shapes=plane, side=(190, 330), classes=14, labels=True)
    yield "3-D labels", partial(_infer, shapes=volume, side=(50, 75), classes=14, labels=True)


def extract():
    for name, tiling in _TILINGS.items():
        yield name, partial(_extract, tiling=tiling)


def stitch():
    for name, tiling in _TILINGS.items():
        yield name, partial(_stitch, tiling=tiling)
    yield "every patch", _reconstruct
