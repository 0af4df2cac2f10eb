"""What the drawn calls of the reductions by window do not cover."""

import functools
import random
from unittest import mock

import awkward
import calls
import modes
import numpy as np
import pool_calls
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import fastops as fo
from fastops._engine import cache
from fastops._plan import pools

seeds = st.integers(0, 2**32)


@given(seed=seeds)
def test_positions_match_the_reference(instruction_set, threads, seed):
    draw = random.Random(f"{seed} {instruction_set} {threads}")
    args, options = pool_calls.window_reduce(draw, ("max", "min"))
    with np.errstate(all="ignore"):
        values, positions = reference.window_reduce(*args, **options, return_indices=True)
        for out in (None, awkward.buffer(draw, values.shape, values.dtype)):
            result, found = fo.window_reduce(*args, **options, return_indices=True, out=out)
            assert out is None or result is out
            calls.assert_same(result, values)
            calls.assert_same(found, positions)


@given(seed=seeds)
def test_the_gradient_of_a_mean(instruction_set, seed):
    draw = random.Random(f"{seed} {instruction_set}")
    shape, kernel, options, positions = pool_calls.geometry(draw)
    grad = awkward.operand(draw, positions, np.dtype(draw.choice(["f4", "c16", "u1"])), "small")
    args = grad, [shape[axis] for axis in options["axes"]], kernel, "mean"
    result = fo.window_reduce_grad(*args, **options)
    expected = reference.window_reduce_grad(*args, **options)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, 1e-4)


@pytest.mark.parametrize("kernel", [3, 11, 101])
def test_sums_have_the_same_bits_everywhere(kernel, instruction_set, threads):
    x = np.random.default_rng(0).normal(size=(431, 613)).astype("f4")
    arguments = {"kernel_size": (kernel, kernel), "reduce": "mean", "padding": kernel // 2}
    result = fo.window_reduce(np.asfortranarray(x), **arguments)
    with modes.instruction_set("baseline"), fo.num_threads(1):
        calls.assert_same(result, fo.window_reduce(x, **arguments))


@pytest.mark.parametrize("outlier", [1e30, np.inf, np.nan])
@pytest.mark.parametrize("kernel", [5, 101, 1000])
def test_a_value_outside_the_window_leaves_no_trace(outlier, kernel):
    x = np.random.default_rng(0).random(50_000, "f4")
    clean = fo.window_reduce(x, kernel, "mean")
    x[2000] = outlier
    changed = np.flatnonzero(fo.window_reduce(x, kernel, "mean") != clean)
    assert changed.tolist() == list(range(2001 - kernel, 2001))


def test_a_long_float32_sum_is_accurate():
    x = np.full(3_000_000, 0.1, "f4")
    np.testing.assert_allclose(fo.window_reduce(x, 2_000_003, "mean"), x[0], 1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i2", "i8", "?", "c8", "U2"])
@pytest.mark.parametrize("shape", [(), (5,), (701,), (1201, 1003)])
def test_argmax_over_all_axes(dtype, shape, instruction_set):
    x = np.random.default_rng(0).integers(0, 99, shape).astype(dtype)
    for last in (100, 0, np.nan if x.dtype.kind == "f" else 1):
        x.flat[-1] = last
        for view in (x, x.T):
            assert (fo.argmax(view), fo.argmin(view)) == (view.argmax(), view.argmin())
    assert type(fo.argmax(x)) is np.intp


def test_a_bad_position_changes_nothing():
    out = np.ones(4)
    for bad, target in [(4, out), (-2, out), (4, None)]:
        with pytest.raises(IndexError, match=f"indices has {bad}"):
            fo.window_reduce_grad(
                [1.0, 2.0], (4,), 2, "max", stride=2, indices=[0, bad], out=target
            )
    assert out.tolist() == [1] * 4


def test_options_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="too narrow"):
        fo.argmax(np.zeros(257), dtype="u1")
    with pytest.raises(ValueError, match="return_indices"):
        fo.window_reduce(np.zeros(4), 2, "sum", return_indices=True)
    with pytest.raises(ValueError, match="varies along a windowed axis"):
        fo.window_reduce(np.zeros(4), 2, "sum", mode="constant", constant_values=[1, 2, 3])


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize(
    ("shape", "view", "kernel", "axes"),
    [
        ((3, 5, 14, 9), ..., (14, 9), (2, 3)),
        ((3, 14, 9, 16), ..., (14, 9), (1, 2)),
        ((3, 14, 9, 16), ..., (7, 9), (1, 2)),
        ((4, 900), ..., (300,), (1,)),
        ((2, 84, 50), np.s_[:, 4:], (80,), (1,)),
    ],
)
def test_windows_that_are_runs(shape, view, kernel, axes, reduce, threads):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype("f4")[view]
    x.flat[5] = np.nan
    windows = fo.sliding_window(x, kernel, stride=kernel, axes=axes)
    call = functools.partial(fo.window_reduce, x, kernel, reduce, stride=kernel, axes=axes)
    for ignore_nan, name in enumerate([reduce, f"nan{reduce}"]):
        expected = getattr(np, name)(windows, tuple(range(x.ndim, windows.ndim)))
        out = np.empty(expected.shape[::-1], "f8").T
        for result in (
            call(ignore_nan=bool(ignore_nan)),
            call(ignore_nan=bool(ignore_nan), out=out),
        ):
            np.testing.assert_allclose(result, expected, 1e-6)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("seed", range(6))
def test_long_windows_across_wide_rows(dtype, seed, instruction_set, threads):
    draw, rng = random.Random(f"{seed} {dtype}"), np.random.default_rng(seed)
    shape = draw.randint(1, 3), draw.randint(40, 120), draw.choice([9, 17, 70, 150, 300])
    x = rng.integers(0, 100, shape).astype(dtype)
    options = {"mode": draw.choice(["ignore", "reflect", "constant"])}
    if x.dtype.kind == "f":  # Zeros of both signs tie for the maximum.
        x = np.where(x < 4, rng.choice([0.0, -0.0], shape), -x).astype(dtype)
        x[rng.random(shape) < draw.choice([0, 1e-3, 0.5])] = np.nan
        options["ignore_nan"] = draw.random() < 0.5
    x = draw.choice([x, x[:, ::-1], x[..., 1:], np.asfortranarray(x)])
    kernel = [draw.randint(7, 40), draw.choice([2, 7])][: draw.randint(1, 2)]
    options |= {"axes": (1, 2)[: len(kernel)], "padding": draw.choice([0, 5])}
    for reduce in ("max", "min", "sum", "mean")[: 2 if x.dtype.kind == "f" else 4]:
        expected = reference.window_reduce(x, kernel, reduce, **options)
        for out in (None, awkward.buffer(draw, expected.shape, expected.dtype)):
            calls.assert_same(fo.window_reduce(x, kernel, reduce, **options, out=out), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("mode", ["ignore", "constant", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("shape", "axes", "kernel", "options"),
    [
        ((3, 37, 41, 19), (1, 2), (3, 3), {"padding": 1, "stride": 2}),
        ((211, 353), (0, 1), (5, 2), {"padding": [(0, 7), (3, 1)], "dilation": (1, 2)}),
        ((15, 4, 1163), (0, 1, 2), (3, 3, 3), {"stride": 3}),
        ((151, 467), (1,), (11,), {"padding": [(10, 0)]}),
        ((23, 29, 131), (0, 1, 2), (2, 3, 3), {"padding": [(1, 0), (1, 1), (0, 4)]}),
    ],
)
def test_the_rims_of_a_large_pool(instruction_set, shape, axes, kernel, options, mode, reduce):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype("f4")
    options = options | {"axes": axes, "mode": mode, "empty": 7}
    expected = reference.window_reduce(x, kernel, reduce, **options)
    for source in (x, np.asfortranarray(x), x[::-1].copy()[::-1]):
        for out in (None, np.empty_like(expected, order="F")):
            calls.assert_same(
                fo.window_reduce(source, kernel, reduce, **options, out=out), expected
            )


@given(seed=seeds)
def test_rims_change_no_bits(instruction_set, seed):
    args, options = pool_calls.window_reduce(random.Random(f"{seed} {instruction_set}"))
    expected = fo.window_reduce(*args, **options)
    cache.clear()
    with mock.patch.multiple(
        pools, _WORTH_PEELING=0, _PEELED_ROWS=range(1 << 60), _LEAST_CORE=1e-9
    ):
        result = fo.window_reduce(*args, **options)
    cache.clear()
    calls.assert_same(result, expected)
