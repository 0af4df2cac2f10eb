"""Narrow rows and single numbers, in enough of them to fill and merge several tables."""

import modes
import numpy as np
import pytest

import fastops as fo
from fastops._runtime import team


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i8"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_rows_of_every_width(reduce, dtype, instruction_set):
    rng = np.random.default_rng(0)
    for width in [*range(2, 19), 24, 31, 32]:
        x = rng.integers(-2, 3, (3000, width)).astype(dtype)
        groups = rng.integers(-1, 5, len(x))
        expected = [getattr(np, reduce)(x[groups == k].astype("f8"), 0) for k in range(5)]
        result = fo.group_reduce(x, groups, reduce, count=6, dtype="f8", empty=7)
        assert np.allclose(result, [*expected, [7] * width], rtol=1e-6, atol=0)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 21])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_gradient_of_narrow_bags(width, dtype, instruction_set, threads):
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], rng.choice([0, 1, 5, 31, 33, 70], 2000).cumsum()])
    indices, weights = rng.integers(0, 50, offsets[-1]), rng.integers(-3, 4, offsets[-1])
    grad = rng.integers(-3, 4, (len(offsets) - 1, width)).astype(dtype)
    expected = np.zeros((50, width), dtype)
    np.add.at(expected, indices, grad.repeat(np.diff(offsets), 0) * weights[:, None])
    result = fo.gather_reduce_grad(grad, indices, offsets, (50, width), weights=weights)
    assert np.array_equal(result, expected)


@pytest.mark.parametrize(("reduce", "sign"), [("max", 1), ("min", -1)])
def test_late_terms_still_win(reduce, sign):
    x, groups = np.full(9000, -sign, "f4"), np.arange(9000) % 3
    x[-6:] = [sign, np.nan, -0.0, -sign * np.inf, sign, 0.0]
    groups[-6:] = [0, 1, 2, 3, 1, 2]
    result = fo.group_reduce(x, groups, reduce, count=5, empty=7)
    assert np.array_equal(result, [sign, np.nan, 0, -sign * np.inf, 7], equal_nan=True)
    assert np.signbit(result[2])


@pytest.mark.skipif(not team.openmp_version, reason="needs OpenMP")
@pytest.mark.parametrize("width", [1, 16])
def test_a_huge_bag_gets_a_parallel_launch_of_its_own(width):
    def launches(offsets):
        before = team.statistics()[0]
        assert np.array_equal(fo.gather_reduce(x, None, offsets)[:, 0], np.diff(offsets))
        return team.statistics()[0] - before

    x, even = np.ones((400_000, width), "f4"), np.arange(0, 400_001, 10)
    with modes.always_parallel(4):
        assert launches(np.delete(even, slice(1, 20_000))) == launches(even) + 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_each_item_of_a_row_ignores_its_own_nans(reduce, dtype, instruction_set):
    rng = np.random.default_rng(0)
    for width in [2, 3, 4, 7, 8, 13, 16, 31]:
        x, groups = rng.integers(-9, 9, (3000, width)).astype(dtype), rng.integers(0, 4, 3000)
        x[rng.random(x.shape) < 0.2] = x[groups == 3, 1] = np.nan
        expected = np.full((5, width), 7.0)
        for group, item in np.ndindex(4, width):
            terms = x[(groups == group) & ~np.isnan(x[:, item]), item].astype("f8")
            expected[group, item] = getattr(np, reduce)(terms) if len(terms) else 7
        result = fo.group_reduce(x, groups, reduce, count=5, dtype="f8", empty=7, ignore_nan=True)
        assert np.allclose(result, expected, rtol=1e-6, atol=0)
