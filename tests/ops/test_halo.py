"""Pads whose input already lies in place inside `out`."""

import tracemalloc

import numpy as np
import pytest
from plans import run_and_describe

import fastops as fo

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def noise(rng, shape, dtype="float32"):
    return rng.integers(1, 250, shape).astype(dtype)


def inside(grid, pairs):
    return grid[tuple(slice(a, n - b) for n, (a, b) in zip(grid.shape, pairs))]


@pytest.mark.parametrize("mode", MODES)
def test_random_grids_equal_numpy(mode, threads):
    rng = np.random.default_rng(threads)
    for _ in range(60):
        ndim = rng.integers(1, 5)
        pairs = rng.choice([0, 0, 1, 1, 2, 7], (ndim, 2))
        shape = rng.choice([1, 2, 3, 9, 70 if ndim < 4 else 5], ndim) + pairs.sum(1)
        order, steps = rng.permutation(ndim), rng.choice([1, 1, 1, -1, 2], ndim)
        base = noise(rng, (shape * abs(steps))[order], rng.choice(["u1", ">i2", "f4", "c16", "S3"]))
        wanted = base.copy()
        grid, wanted_grid = [
            each.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
            for each in (base, wanted)
        ]
        fills = rng.integers(1, 9, (ndim, 2)) if rng.integers(2) else 7
        options = {"constant_values": fills} if mode == "constant" else {}
        wanted_grid[...] = np.pad(inside(grid, pairs), pairs, mode, **options)
        assert fo.pad(inside(grid, pairs), pairs, mode, out=grid, **options) is grid
        np.testing.assert_array_equal(base, wanted)


@pytest.mark.parametrize("mode", MODES)
def test_spatial_pads_need_no_temporary(mode):
    grid = noise(np.random.default_rng(0), (2, 400, 500, 3))
    x, arguments = grid[:, 3:, 1:-2], ([1, 2, 3, 0], mode, [4, 5, 6], "NHWC")
    wanted = fo.pad_spatial(x.copy(), *arguments)
    tracemalloc.start()
    try:
        fo.pad_spatial(x, *arguments, out=grid)
        assert tracemalloc.get_traced_memory()[1] < grid.nbytes / 4
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(grid, wanted)


def test_no_border_is_no_work():
    grid = np.ones((5, 6))
    assert run_and_describe(fo.pad, grid, 0, out=grid)[1] == "nothing to do"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pairs", [((1, 1), (1, 1)), ((-2, 4), (3, -1)), ((2, -3), (-1, 0))])
@pytest.mark.parametrize("options", [{}, {"scale": 2.0}, {"dtype": "float32"}])
def test_every_placement_of_one_shape_has_its_own_plan(mode, pairs, options):
    rng = np.random.default_rng(0)
    for row, column in [*np.ndindex(8, 8), (20, 20)]:
        base = noise(rng, (30, 30))
        x, wanted = base[row : row + 9, column : column + 9], base.copy()
        padded = fo.pad(x.copy(), pairs, mode, **options)
        place = tuple(slice(3, 3 + length) for length in padded.shape)
        wanted[place] = padded
        fo.pad(x, pairs, mode, out=base[place], **options)
        np.testing.assert_array_equal(base, wanted)


def test_a_transposed_inside_is_not_in_place():
    grid = noise(np.random.default_rng(0), (8, 8))
    wanted = np.pad(grid[1:-1, 1:-1].T, 1, "wrap")
    np.testing.assert_array_equal(fo.pad(grid[1:-1, 1:-1].T, 1, "wrap", out=grid), wanted)


def test_a_read_only_grid_is_refused():
    grid = np.ones((5, 5))
    grid.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fo.pad(grid[1:-1, 1:-1], 1, out=grid)
