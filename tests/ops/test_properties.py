"""Every operator against the reference, on each instruction set and at several thread counts."""

import random

import awkward
import calls
import modes
import numpy as np
import plans
import pytest
import reference
import tile_calls
from hypothesis import given
from hypothesis import strategies as st

import fastops as fo

seeds = st.integers(0, 2**32)


@pytest.mark.parametrize("name", calls.DRAWS)
@given(seed=seeds, large=st.booleans())
def test_matches_reference(name, instruction_set, threads, seed, large):
    with modes.as_if_large(large):
        calls.check(name, random.Random(f"{seed} {instruction_set} {threads}"))


@given(seed=seeds, into_out=st.booleans())
def test_stitcher_matches_reference(instruction_set, threads, seed, into_out):
    draw = random.Random(f"{seed} {instruction_set} {threads}")
    shape, axes, origins, batch = calls.tiles(draw)
    origins = origins[origins[:, 0].argsort()] if into_out else origins
    patches = awkward.array(draw, batch, draw.choice(awkward.REALS), "real")
    size = tuple(batch[1 + axis] for axis in axes)
    weights = draw.choice([None, awkward.generator(draw).random(size)])
    options = {"axes": axes, "weights": weights, "argmax": tile_calls.class_axis(draw, shape, axes)}
    dtype, cut = draw.choice(awkward.REALS), draw.randint(0, len(origins))
    with np.errstate(all="ignore"), modes.thin_bands():
        expected = reference.stitch(shape, dtype, patches, origins, **options)
        out = awkward.buffer(draw, expected.shape, expected.dtype) if into_out else None
        stitcher = fo.Stitcher(shape, dtype, **options, out=out)
        stitcher.add(patches[:cut], origins[:cut])
        if not into_out:
            stitcher.result()
        stitcher.add(patches[cut:], origins[cut:])
        calls.assert_same(stitcher.result(), expected)
    if into_out:
        awkward.assert_untouched(out)


@pytest.mark.parametrize("name", ["pad_grad", "sliding_window_transpose"])
@given(seed=seeds)
def test_border_sums_have_the_same_bits_everywhere(name, instruction_set, threads, seed):
    draw = random.Random(seed)
    (first, *args), options = calls.DRAWS[name](draw)
    options.pop("dtype", None)
    x = awkward.values(draw, first.shape, np.dtype("f4"), "real")
    result = getattr(fo, name)(awkward.view(draw, x), *args, **options)
    with modes.instruction_set("baseline"), fo.num_threads(1):
        calls.assert_same(result, getattr(fo, name)(x, *args, **options))


@pytest.mark.parametrize("half", awkward.FLOATS[:2])
def test_every_16_bit_float_converts_like_numpy(half, instruction_set):
    halves = np.arange(2**16, dtype="u2").view(half)
    with np.errstate(all="ignore"):
        singles = halves.astype("f4")
        calls.assert_same(fo.to_plain(halves, dtype="f4"), singles)
        ties = (singles[1:].astype("f8") / 2 + singles[:-1] / np.float64(2)).astype("f4")
        for x in (singles, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)):
            calls.assert_same(fo.to_plain(x, dtype=half), x.astype(half))


@pytest.mark.parametrize("order", ["uniform", "sorted", "Zipf", "equal"])
@pytest.mark.parametrize("row", [(), (2,), (40,), (3000,)])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_long_scatters_add_in_index_order(order, row, dtype, instruction_set, threads):
    rng = np.random.default_rng(0)
    count, length = (300, 700) if row == (3000,) else (5000, 20_000)
    indices = {
        "uniform": rng.integers(0, length // 9, count),
        "sorted": np.sort(rng.integers(0, length // 9, count)),
        "Zipf": rng.zipf(1.3, count) % length,
        "equal": np.full(count, 5),
    }[order]
    target, values = (rng.random((n, *row), "f4").astype(dtype) for n in (length, count))
    expected = target.astype("f4")
    np.add.at(expected, indices, values.astype("f4"))
    with modes.as_if_large():
        np.testing.assert_array_equal(
            fo.scatter_add(target, indices, values), expected.astype(dtype)
        )


def test_ascending_indices_of_several_batches_are_each_added_by_one_thread(threads):
    count = 200_000
    indices = np.stack([np.arange(count) // 2000, np.full(count, 100), np.full(count, 100)])
    for _ in range(5):
        sums = fo.gather_grad(np.ones((3, count), "f4"), indices, (3, 101), 1, batch_dims=1)
        assert sums[:, 100].tolist() == [0, count, count]


@pytest.mark.parametrize("row", [16, 32, 48, 64, 96, 528, 2064])
@pytest.mark.parametrize("offset", [0, 4, 16, 32])
def test_streamed_stores_respect_the_alignment_of_out(row, offset, instruction_set):
    x = np.random.default_rng(0).integers(0, 256, (6, 10, row), "u1")
    out = awkward.fenced(x.size + offset, False)[offset:].reshape(x.shape)
    with modes.as_if_large():
        np.testing.assert_array_equal(fo.gather(x, range(9, -1, -1), 1, out=out), x[:, ::-1])
        np.testing.assert_array_equal(fo.to_plain(x[::-1, ::-1], out=out), x[::-1, ::-1])
        np.testing.assert_array_equal(fo.add_n([x, x], out=out), x + x)


@pytest.mark.parametrize(("channels", "dtype"), [(3, "u1"), (3, "u2"), (5, "u1"), (7, "u1")])
def test_odd_pixels_transpose_through_planes(channels, dtype, instruction_set):
    image = awkward.fenced(203 * 331 * channels * np.dtype(dtype).itemsize, True).view(dtype)
    image[:] = np.random.default_rng(0).integers(0, 256, image.size)
    for turns in (1, 3):
        turned = np.rot90(image.reshape(203, 331, channels), turns)
        result, plan = plans.run_and_describe(fo.to_plain, turned)
        np.testing.assert_array_equal(result, turned)
        # With narrower vectors, or seven planes, moving pixel by pixel costs less.
        assert ("planes" in plan) == (instruction_set == "avx512" and channels < 7), plan


def test_large_narrowing_conversions_may_follow_the_source(instruction_set, threads):
    planes = np.random.default_rng(0).random((3, 301, 403), "f4")
    scale = np.float32([255, 100, 50])
    pixels, plan = plans.run_and_describe(
        fo.transpose, planes[::-1], (1, 2, 0), scale=scale, dtype="u1"
    )
    # It pays only with shuffles, which a baseline may lack.
    assert "follows the source" in plan or instruction_set == "baseline", plan
    np.testing.assert_array_equal(pixels, np.rint(planes[::-1].transpose(1, 2, 0) * scale))
