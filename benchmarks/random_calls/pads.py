"""Pads, and their adjoint."""

import math
from functools import partial

import numpy as np

import fastops as fo
from random_calls.draw import ADDED, MODES, MOVED


def _widths(draw, shape):
    chosen = draw.sample(range(len(shape)), draw.randint(1, min(3, len(shape))))
    widths = [
        [min(draw.choice([0, 1, 2, 9]), n - 1) * (k in chosen) for _ in "ab"]
        for k, n in enumerate(shape)
    ]
    return draw.note(widths), draw.note(draw.choice(MODES))


def pad(draw):
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, 2), dtype)
    arguments = x, *_widths(draw, x.shape)
    return partial(fo.pad, *arguments), partial(np.pad, *arguments)


def pad_spatial(draw):
    dtype = draw.choice(MOVED)
    shape = draw.shape(dtype, 2, least_rank=3)
    shape = (math.prod(shape[:-4]), *shape[-4:]) if len(shape) > 5 else shape
    spatial = ["L", "HW", "DHW"][len(shape) - 3]
    letters = draw.note(draw.choice([f"NC{spatial}", f"N{spatial}C"]))
    widths = [
        [min(draw.choice([0, 1, 2, 9]), n - 1) * (letter in spatial) for _ in "ab"]
        for letter, n in zip(letters, shape)
    ]
    last_first = [n for letter in spatial[::-1] for n in widths[letters.index(letter)]]
    x, mode = draw.array(shape, dtype), draw.note(draw.choice(MODES))
    ours = partial(fo.pad_spatial, x, draw.note(last_first), mode, data_format=letters)
    return ours, partial(np.pad, x, widths, mode)


def pad_grad(draw):
    dtype = draw.choice(ADDED)
    shape = draw.shape(dtype, 2)
    widths, mode = _widths(draw, shape)
    grad = draw.array([n + sum(pair) for n, pair in zip(shape, widths)], dtype)

    def numpy():
        sums = grad if mode == "constant" else grad.copy()
        for axis, (n, (before, after)) in enumerate(zip(shape, widths)):
            lines = np.moveaxis(sums, axis, 0)
            if mode != "constant" and before + after:
                for outside in (*range(-before, 0), *range(n, n + after)):
                    mirror = -1 - outside if outside < 0 else 2 * n - 1 - outside
                    inside = {
                        "edge": min(max(outside, 0), n - 1),
                        "wrap": outside % n,
                        "symmetric": mirror,
                    }
                    lines[before + inside.get(mode, mirror + (1 if outside < 0 else -1))] += lines[
                        before + outside
                    ]
            sums = np.moveaxis(lines[before : before + n], 0, axis)
        return sums.copy()

    return partial(fo.pad_grad, grad, widths, mode), numpy
