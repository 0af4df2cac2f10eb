import random
import tracemalloc

import awkward
import calls
import modes
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo


@pytest.mark.parametrize("weights", ["gaussian", "hann"])
def test_named_weights(weights):
    origins = fo.tile_origins((20, 30), (8, 11), 5)
    patches = np.random.default_rng(0).random((len(origins), 2, 8, 11))
    stitcher = fo.Stitcher((2, 20, 30), "f8", weights=weights)
    stitcher.add(patches, origins)
    expected = reference.stitch((2, 20, 30), "f8", patches, origins, weights=weights)
    assert_allclose(stitcher.result(), expected)


@pytest.mark.parametrize(
    ("shape", "origins"),
    [
        ((2, 3, 2, 2), [[0, 0], [1, 1]]),
        ((2, 2, 2, 3), [[0, 0], [1, 1]]),
        ((2, 2, 2), [[0, 0], [1, 1]]),
        ((2, 2, 2, 2), [[0, 0]]),
        ((2, 2, 2, 2), [[0, 0, 0], [0, 1, 1]]),
        ((2, 2, 2, 2), [[0, 0], [9, 9]]),
    ],
)
def test_misfits_leave_the_canvas_alone(shape, origins):
    stitcher = fo.Stitcher((2, 4, 4), weights=np.ones((2, 2)))
    stitcher.add(np.ones((1, 2, 2, 2)), [[1, 1]])
    before = stitcher.result()
    with pytest.raises(ValueError, match=r"patches|origins"):
        stitcher.add(np.full(shape, 5), origins)
    assert_array_equal(stitcher.result(), before)


def test_tiles_of_several_sizes_and_dtypes():
    stitcher = fo.Stitcher((5,))
    stitcher.add(np.full((1, 2), 2, "u1"), [0])
    stitcher.add(np.full((1, 3), 5.0), [1])
    assert stitcher.result().tolist() == [2, 3.5, 5, 5, 0]


def stitched(shape, dtype, patches, origins, batch_size=None, **options):
    stitcher = fo.Stitcher(shape, dtype, **options)
    step = batch_size or len(origins)
    for start in range(0, len(origins), step):
        stitcher.add(patches[start : start + step], origins[start : start + step])
    return stitcher.result()


def in_a_row(values, weights, dtype):
    """The mean of `values` under `weights`, which meet in one position of 37 channels."""
    count = len(values)
    patches = np.zeros((count, count, 37), dtype)
    patches[range(count), range(count)] = np.array(values, dtype)[:, None]
    result = stitched((1, 37), dtype, patches, -np.arange(count), axes=0, weights=weights)
    assert_array_equal(result, result[0, 0])
    return result[0, 0]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 60_000])
def test_a_value_of_weight_zero_takes_no_part(instruction_set, dtype, junk):
    patches = np.array([[1, junk], [2, junk]], dtype)
    assert stitched((3,), dtype, patches, [0, 1], weights=[1, 0]).tolist() == [1, 2, 0]
    assert in_a_row([junk, 3, junk, 5], [0, 1, 0, 1], dtype) == 4
    assert in_a_row([np.inf, junk], [1, 0], dtype) == np.inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1e-20, 1e-25], [1e-25, 1e-10, 1]])
@pytest.mark.parametrize(
    ("values", "mean"),
    [
        ([np.inf, np.inf, np.inf], np.inf),
        ([-np.inf, 1, 2], -np.inf),
        ([1, 2, np.inf], np.inf),
        ([np.inf, 1, -np.inf], np.nan),
        ([1, np.nan, 2], np.nan),
        ([np.nan, np.inf, 2], np.nan),
    ],
)
def test_infinities_and_nans_of_positive_weight_count(
    instruction_set, dtype, weights, values, mean
):
    assert_array_equal(in_a_row(values, weights, dtype), mean)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_largest_floats_do_not_overflow(instruction_set, dtype):
    most = np.finfo(dtype).max
    assert in_a_row([-most, -most], [1, 1], dtype) == -most
    assert in_a_row([-most, most], [1, 1], dtype) == 0
    assert_allclose(in_a_row([-most, most], [1, 3], dtype), most / 2, rtol=1e-6)
    assert_allclose(in_a_row([-most, most], [3, 1], dtype), -most / 2, rtol=1e-6)


def test_a_large_value_of_little_weight_does_not_swamp_a_small_one():
    assert in_a_row([1e10, 1], [1e-20, 1], "f4") == in_a_row([1, 1e10], [1, 1e-20], "f4") == 1


@pytest.mark.parametrize(
    "weights", [[1e-40, 3e-40, 1], [1e-200, 3e-200, 1], [5e-324, 1.5e-323, 2e-323], [1, 3, 1e250]]
)
def test_tiny_weights_keep_their_ratio(weights):
    patches = np.float32([[4, 0, 0], [0, 8, 0]])
    assert stitched((1,), "f4", patches, [0, -1], weights=weights).item() == 7


def test_no_positive_weight_becomes_zero():
    patches = np.float32([[1, 2]])
    assert stitched((2,), "f4", patches, [0], weights=[1e300, 1e-300]).tolist() == [1, 2]


@pytest.mark.parametrize("weights", [None, "hann", "gaussian"])
@pytest.mark.parametrize(
    "value",
    [
        *np.float32([-9999, 0.1, 1e-36, 1e-45, np.finfo("f4").min, np.inf]),
        *np.float64([0.1, 5e-324, np.finfo("f8").max]),
        np.float16(65504),
        np.uint16(65535),
        np.int32(2**31 - 1),
    ],
    ids=repr,
)
def test_equal_values_come_back_exactly(instruction_set, weights, value):
    origins = fo.tile_origins((13, 14, 30), (8, 8, 19), 3)
    patches = np.broadcast_to(value, (len(origins), 8, 8, 19))
    result = stitched((13, 14, 30), value.dtype, patches, origins, weights=weights)
    assert_array_equal(result, value)


@pytest.mark.parametrize("weights", [None, [1, 1e-9]])
def test_a_million_overlaps(weights):
    origins, patches = np.full(10**6, -1), np.full((10**6, 2), 201, "u1")
    assert stitched((1,), "u1", patches, origins, weights=weights).item() == 201
    patches[:500_000], patches[500_000:] = 200, 202
    assert stitched((1,), "f4", patches, origins, weights=weights).item() == 201


def test_totals_grow_past_what_float32_counts():
    stitcher, origins = fo.Stitcher((1,)), np.zeros(2**20, int)
    for value in [0] * 17 + [1] * 3:
        stitcher.add(np.broadcast_to(np.float32(value), (2**20, 1)), origins)
    assert stitcher.result().item() == np.float32(3 / 20)


def test_many_patches_that_overlap_little_stay_in_float32():
    origins = fo.tile_origins((60, 60, 60), 12, 3)
    stitcher = fo.Stitcher((60, 60, 60))
    stitcher.add(np.broadcast_to(np.float32(1), (len(origins), 12, 12, 12)), origins)
    assert stitcher._canvas.layers.means.dtype == np.float32


def test_bits_do_not_depend_on_batches_when_overlaps_pile_up(instruction_set, threads):
    rng = np.random.default_rng(0)
    patches, origins = rng.random((2500, 2, 4, 19), "f4"), rng.integers(-2, 3, (2500, 2))
    origins[:50] += 8
    shape, options = (2, 14, 29), {"weights": "hann"}
    with modes.instruction_set("baseline"), fo.num_threads(1):
        expected = stitched(shape, "f4", patches, origins, 1, **options)
    for batch_size in (333, None):
        calls.assert_same(stitched(shape, "f4", patches, origins, batch_size, **options), expected)
    assert_allclose(expected, reference.stitch(shape, "f8", patches, origins, **options), rtol=3e-6)


def test_is_the_weighted_mean():
    rng = np.random.default_rng(0)
    weights, origins = rng.random((5, 7)) ** 8, rng.integers(0, 4, (60, 2))
    patches = rng.random((60, 3, 5, 7), "f4")
    sums, totals = np.zeros((3, 8, 10)), np.zeros((8, 10))
    for patch, (y, x) in zip(patches, origins):
        sums[:, y : y + 5, x : x + 7] += patch * weights
        totals[y : y + 5, x : x + 7] += weights
    result = stitched(sums.shape, "f4", patches, origins, weights=weights)
    assert_allclose(result, sums / totals, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_rounding_noise_in_weights_counts_as_zero(dtype):
    line = np.blackman(16)
    line[[0, -1]] = -np.finfo(dtype).eps / 4
    patches = np.full((1, 16, 16), np.nan)
    patches[0, 1:-1, 1:-1] = 5
    weights = np.outer(line, line).astype(dtype)
    result = stitched((16, 16), "f4", patches, [[0, 0]], weights=weights)
    assert_array_equal(result, np.nan_to_num(patches[0]))
    assert stitched((16,), "f4", np.ones((1, 16)), [0], weights=np.blackman(16)).sum() == 14


@pytest.mark.parametrize(
    "weights", [[-1e-5, 1], [-1e-30, 1e-30], [-1e-30, 0], [-1, 10**9], [np.nan, 1], [np.inf, 1]]
)
def test_weights_that_are_truly_negative_or_not_finite_are_refused(weights):
    with pytest.raises(ValueError, match="weights has a negative"):
        fo.Stitcher((4,), weights=weights)


@pytest.mark.parametrize(
    ("shape", "axes", "patch"),
    [
        ((2, 9000), [1], (2, 5000)),
        ((70, 90, 3), [0, 1], (60, 50, 3)),
        ((2, 50, 2, 30, 7), [1, 3], (2, 40, 2, 25, 7)),
        ((5, 9001), [0], (3, 9001)),
        ((4, 3, 3001, 2), [0], (3, 3, 3001, 2)),
        ((3, 1, 5), [1], (3, 2, 5)),
        ((6, 300, 4), [0, 1, 2], (5, 290, 4)),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "f2", ">i2", "?"])
def test_patches_of_several_pieces(instruction_set, shape, axes, patch, dtype):
    draw = random.Random(f"{shape} {dtype} {instruction_set}")
    origins = np.array([[draw.randint(-1, 1) for _ in axes] for _ in range(3)])
    weights = draw.choice([None, awkward.generator(draw).random([patch[a] for a in axes])])
    view = awkward.array(draw, (3, *patch), np.dtype(dtype), "real")
    with np.errstate(all="ignore"):
        expected = reference.stitch(shape, "f4", view, origins, axes=axes, weights=weights)
    for patches in (view, np.ascontiguousarray(view), np.asfortranarray(view)):
        with modes.as_if_large(draw.random() < 0.5):
            result = stitched(shape, "f4", patches, origins, axes=axes, weights=weights)
        calls.assert_same(result, expected)


def test_strided_patches_are_not_copied():
    patches = np.ones((8, 3, 200, 200), ">f4").transpose(0, 2, 3, 1)
    stitcher, origins = fo.Stitcher((200, 200, 3), axes=(0, 1)), np.zeros((8, 2), int)
    stitcher.add(patches, origins)
    tracemalloc.start()
    try:
        stitcher.add(patches, origins)
        assert tracemalloc.get_traced_memory()[1] < patches[0].nbytes / 4
    finally:
        tracemalloc.stop()
