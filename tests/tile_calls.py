"""Draws valid calls of `map_tiles`; see calls.py."""

import math
from dataclasses import dataclass

import awkward
import calls
import numpy as np

MOST_TILES = 60
MOST_ELEMENTS = 40_000  # in all the tiles that the model returns


@dataclass
class Model:
    """Mirrors each tile, so that tiles disagree where they overlap, and may reshape it."""

    mirrored: int  # an axis of the tile
    repeats: list  # along each axis

    def __call__(self, tiles):
        for axis, times in enumerate(self.repeats, 1):
            tiles = tiles.repeat(times, axis)
        return np.flip(tiles, 1 + self.mirrored)


class Store:
    """Is read by slices, as a zarr array is. The reference reads it whole."""

    def __init__(self, array, chunks):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, chunks

    def __getitem__(self, place):
        return self.array[place].copy()

    def __array__(self, dtype=None, copy=None):
        return self.array


def _geometry(draw):
    """Return a shape, its windowed axes, a tile's size, margins and strides, and `repeats`."""
    shape = awkward.shape(draw, draw.randint(1, 4), draw.choice([200, 3000]))
    count = draw.randint(1, min(3, len(shape)))
    last = list(range(len(shape) - count, len(shape)))
    axes = draw.choice([last, sorted(draw.sample(range(len(shape)), count))])
    kept = [draw.randint(1, shape[axis] // draw.choice([1, 3, 8]) + 2) for axis in axes]
    margins = [draw.choice([0, 0, 0, 1, 2, 5]) for _ in axes]
    size = [n + 2 * margin for n, margin in zip(kept, margins)]
    strides = [draw.randint(1, max(3 * n // 4, 1)) if draw.random() < 0.7 else n for n in kept]
    repeats = [draw.choice([1, 1, 1, 2, 3]) for _ in shape]
    tiles = math.prod(shape[axis] // step + 1 for axis, step in zip(axes, strides))
    tile = [dict(zip(axes, size)).get(axis, n) for axis, n in enumerate(shape)]
    if tiles > MOST_TILES or tiles * math.prod(tile + repeats) > MOST_ELEMENTS:
        return _geometry(draw)
    return shape, axes, size, margins, strides, repeats


def _weights(draw, size, margins, factors):
    if draw.random() < 0.6:
        return draw.choice([None, "gaussian", "hann"])
    dropped = draw.choice([0, 2])  # An array may cover the margins, or not.
    shape = [(n - dropped * margin) * factor for n, margin, factor in zip(size, margins, factors)]
    weights = awkward.generator(draw).integers(0, 30, shape) / 7
    return awkward.view(draw, weights.astype(draw.choice(awkward.FLOATS)))


def class_axis(draw, shape, axes):
    """Draw an `argmax`, or None."""
    others = [axis for axis, n in enumerate(shape) if n and axis not in axes]
    if not others or draw.random() < 0.6:
        return None
    return draw.choice(others) - draw.choice([0, len(shape)])


def map_tiles(draw):
    shape, axes, size, margins, strides, repeats = _geometry(draw)
    x = awkward.operand(draw, shape, draw.choice([*awkward.REALS, np.dtype(bool)]), "real")
    if isinstance(x, np.ndarray) and draw.random() < 0.4:
        x = Store(x, draw.choice([None, tuple(draw.randint(1, n // 2 + 1) for n in shape)]))
    options = {
        "stride": draw.choice([None, strides, strides]),
        "margin": margins,
        "axes": None if axes[0] == len(shape) - len(axes) and draw.random() < 0.5 else axes,
        "batch_size": draw.choice([1, 2, 3, 8, 100]),
        "mode": draw.choice(calls.MODES),
        "weights": _weights(draw, size, margins, [repeats[axis] for axis in axes]),
        "dtype": draw.choice([None, draw.choice(awkward.REALS)]),
        "argmax": class_axis(draw, shape, axes),
        "progress": draw.choice([None, iter]),
    }
    return [Model(draw.choice(axes), repeats), x, size], options


DRAWS = {"map_tiles": map_tiles}
