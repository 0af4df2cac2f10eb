"""Folds with rows long enough to be summed in registers, and planes large enough to slide."""

import random

import modes
import numpy as np
import plans
import pytest

import fastops as fo


def _in_order_of_offsets(windows, size, kernel, padding, stride, dilation, axes):
    """Fold windows whose kernel axes are last, one kernel offset after another."""
    shape, inside = (
        list(windows.shape[: -len(kernel)]),
        [slice(None)] * (windows.ndim - len(kernel)),
    )
    for axis, length, (before, after) in zip(axes, size, padding):
        shape[axis], inside[axis] = before + length + after, slice(before, before + length)
    sums = np.zeros(shape, np.promote_types(windows.dtype, "f4"))
    for offsets in np.ndindex(*kernel):
        index = [slice(None)] * sums.ndim
        for axis, offset, step, gap in zip(axes, offsets, stride, dilation):
            index[axis] = slice(offset * gap, offset * gap + step * windows.shape[axis], step)
        sums[tuple(index)] += windows[(..., *offsets)]
    return sums[tuple(inside)].astype(windows.dtype)


def _check(rng, shape, kernel, order, dtype, flipped=False, **geometry):
    axes, last = geometry["axes"], range(-len(kernel), 0)
    size = [shape[axis] for axis in axes]
    windows = fo.sliding_window(np.zeros(shape, dtype), kernel, **geometry)
    windows[...] = rng.standard_normal(windows.shape, "f4")
    windows.flat[rng.integers(windows.size, size=3)] = [np.inf, -0.0, np.nan]
    first = {"windows": len(shape), "columns": axes[0], "patches": axes[-1] + 1}[order]
    given = np.moveaxis(windows, last, range(first, first + len(kernel))).copy()
    if flipped:  # The same values, with a negative stride.
        given = np.flip(np.flip(given, flipped).copy(), flipped)
    result, description = plans.run_and_describe(
        fo.sliding_window_transpose, given, size, kernel, order=order, **geometry
    )
    expected = _in_order_of_offsets(windows, size, kernel, **geometry)
    assert np.array_equal(result, expected, equal_nan=True)
    return description


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("order", ["windows", "columns", "patches"])
def test_terms_are_added_in_the_order_of_their_offsets(order, dtype, instruction_set, threads):
    draw, rng = random.Random(f"{order} {dtype} {threads}"), np.random.default_rng(0)
    for _ in range(20):
        count = draw.choice([1, 2, 2, 2, 3])
        lengths = [draw.randint(13, [300, 90, 24][count - 1]) for _ in range(count)]
        channels = draw.choice([[], [], [draw.randint(3, 20)]])
        with modes.as_if_large(draw.random() < 0.5):
            _check(
                rng, [2, *lengths, *channels], [draw.randint(1, 6 - count) for _ in lengths], order,
                dtype, flipped=draw.choice([0, 0, 1, 2]), axes=range(1, 1 + count),
                padding=[(draw.randint(0, 7), draw.randint(0, 7)) for _ in lengths],
                stride=[draw.choice([1, 1, 2, 3, 5]) for _ in lengths],
                dilation=[draw.choice([1, 1, 2, 3]) for _ in lengths],
            )  # fmt: skip


@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (3, 1), (1, 2)])
@pytest.mark.parametrize("shape", [(1, 301, 403), (2, 95, 67, 21)])
def test_large_planes_slide(shape, stride, dilation, instruction_set, threads):
    description = _check(
        np.random.default_rng(0), shape, (3, 3), "windows", "f4", axes=(1, 2),
        padding=[(1, 9), (2, 1)], stride=stride, dilation=(dilation, 1),
    )  # fmt: skip
    assert "sliding" in description


@pytest.mark.parametrize("far", [2**31, 2**59])
def test_windows_that_reach_very_far(far):
    result = fo.sliding_window_transpose(
        np.ones((300, 298, 3, 3), "f4"), (300, 300), (3, 3), padding=[(far, far), (0, 0)],
        dilation=(far, 1),
    )  # fmt: skip
    assert np.array_equal(result, [[1, 2, *[3] * 296, 2, 1]] * 300)
