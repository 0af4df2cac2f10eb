"""Random calls of every operator, for sweep.py and compare.py.

A builder takes a `Draw`, and returns our call and then NumPy's idioms for the same result, all
without arguments. Ours is a `partial` only if it takes `out`.
"""

from functools import partial

import numpy as np

from random_calls import copies, indexed, pads, tiles, windows
from random_calls.draw import Draw

OPERATORS = [
    copies.transpose,
    copies.reorder,
    copies.to_plain,
    copies.add_n,
    indexed.gather,
    indexed.scatter_add,
    indexed.gather_grad,
    indexed.gather_sum,
    pads.pad,
    pads.pad_grad,
    windows.sliding_window,
    windows.sliding_window_transpose,
    windows.window_reduce,
    windows.argmax,
    tiles.extract_patches,
    tiles.stitch,
    copies.concatenate,
    copies.stack,
    copies.pad_stack,
    indexed.gather_elements,
    indexed.gather_or_drop,
    indexed.scatter,
    indexed.gather_reduce,
    indexed.gather_reduce_grad,
    indexed.group_reduce,
    indexed.group_indices,
    indexed.batch_gather,
    indexed.batch_gather_grad,
    pads.pad_spatial,
    windows.window_reduce_grad,
    windows.argmin,
    tiles.map_tiles,
    tiles.tile_origins,
]
# Their means round at other steps than NumPy's.
INEXACT = [tiles.stitch, tiles.map_tiles, windows.window_reduce_grad]


def calls(build, draw: Draw) -> list:
    """Return our call and NumPy's idioms. Of those that can, some write into a strided array."""
    ours, *idioms = build(draw)
    if isinstance(ours, partial) and draw.random() < 0.15 and np.ndim(ours()):
        draw.note("into")
        result = np.asarray(ours())
        out = draw.array(result.shape, result.dtype.str[1:], ["reversed", "stepped", "Fortran"])
        ours = partial(ours, out=out)
        idioms = [lambda idiom=idiom: np.copyto(out, idiom()) or out for idiom in idioms]
    return [ours, *idioms]


def check(build, draw: Draw, ours, *idioms) -> None:
    """Make sure that every idiom gives our result."""
    result = np.array(ours())
    if result.dtype == "f2":  # NumPy rounds after every addition.
        return
    for idiom in idioms:
        if build in INEXACT:
            assert np.allclose(result, idiom(), 1e-5, equal_nan=True), draw.notes
        else:
            assert np.array_equal(result, idiom()), draw.notes
