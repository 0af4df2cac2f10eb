"""Inputs that have broken other libraries."""

import threading
import tracemalloc

import awkward
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal

import fastops as fo

pytestmark = pytest.mark.usefixtures("threads")


def counting(*shape, dtype="f4"):
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tag", ["nchw", "nhwc", "nChw8c", "OIhw4i16o4i"])
def test_empty_channels_in_every_layout(tag):
    x = fo.reorder(np.empty((2, 0, 4, 5), "f4"), tag)
    assert x.data.size == 0
    assert fo.to_plain(x).shape == fo.add_n([x, x]).shape == (2, 0, 4, 5)
    assert fo.transpose(x).shape == (5, 4, 0, 2)
    assert fo.gather(x, [1, 1, 0]).shape == (3, 0, 4, 5)
    assert fo.pad_spatial(x, [1, 1, 1, 1], "reflect").shape == (2, 0, 6, 7)
    assert fo.pad_grad(x, {3: 1}, "edge").shape == (2, 0, 4, 3)
    windows = fo.sliding_window(x, 3, padding=1)
    assert windows.shape == (2, 0, 4, 5, 3, 3)
    assert fo.sliding_window_transpose(windows, (4, 5), 3, padding=1).shape == (2, 0, 4, 5)
    assert fo.extract_patches(x, [[0, 0]], 2).shape == (1, 2, 0, 2, 2)


def test_no_rows():
    x = np.empty((0, 3), "f4")
    assert fo.reorder(x, "Nc8n").data.shape == (0, 3, 8)
    assert fo.batch_gather(x, [2]).shape == (0, 1)
    assert fo.batch_gather_grad(x, [0, 0, 1], (0, 2)).shape == (0, 2)
    assert fo.scatter_add(x, [], 1).shape == fo.Stitcher((0, 3)).result().shape == (0, 3)
    assert_array_equal(fo.gather_sum(x, [], [0, 0]), np.zeros((1, 3)))
    assert fo.pad(x, {1: 2}, "reflect").shape == (0, 7)
    with pytest.raises(ValueError, match="empty axis 0"):
        fo.pad(x, 1, "reflect")


def test_no_indices():
    assert fo.gather(counting(3, 10, 20), []).shape == (0, 10, 20)


def test_uint64_indices():
    assert_array_equal(fo.gather([5, 6, 7], np.array([2, 0], "u8")), [7, 5])
    with pytest.raises(IndexError, match=r"indices\[0\] is 18446744073709551615"):
        fo.gather([5, 6, 7], np.array([2**64 - 1], "u8"))


def test_late_bad_index_changes_nothing():
    indices = np.zeros(50_000, "i4")
    indices[49_990] = 12
    out, target = np.ones((50_000, 2), "f4"), counting(10, 2)
    for call in (
        lambda: fo.gather(target, indices),
        lambda: fo.gather(target, indices, out=out),
        lambda: fo.gather_sum(target, indices, np.arange(50_001), out=out),
        lambda: fo.scatter_add(target, indices, out),
        lambda: fo.gather_grad(out, indices, (10, 2), out=target),
    ):
        with pytest.raises(IndexError, match=r"indices\[49990\] is 12, but axis 0 has length 10"):
            call()
    assert_array_equal(out, 1)
    assert_array_equal(target, counting(10, 2))


@pytest.mark.parametrize("order", "CF")
def test_few_rows_of_a_huge_file_cost_few_rows(order, tmp_path):
    table = np.memmap(tmp_path / "table", "f2", "w+", shape=(1_000_000, 64), order=order)
    rows = np.arange(200) * 4999
    table[rows] = values = counting(200, 64, dtype="f2")
    for call, expected in [
        (lambda: fo.gather(table, rows), values),
        (lambda: fo.gather_sum(table, rows, np.arange(201)), values),
        (lambda: fo.extract_patches(table, rows, 1, axes=0)[:, 0], values),
    ]:
        assert peak_bytes(call) < 200_000
        assert_array_equal(call(), expected)
    assert peak_bytes(lambda: fo.scatter_add(table, rows, values)) < 200_000
    assert_array_equal(table[rows], 2 * values)


def test_int32_index_whose_offset_overflows_int32(tmp_path):
    table = np.memmap(tmp_path / "table", "u1", "w+", shape=(262_144, 8960))
    table[239_674] = row = counting(8960, dtype="u1")
    assert_array_equal(fo.gather(table, np.array([239_674], "i4"))[0], row)


def test_indices_rewritten_during_calls_stay_inside():
    table = awkward.fenced(4096, True).view("f4").reshape(-1, 1)
    table[:] = 1
    indices, values, stop = np.zeros(100_000, "i8"), np.zeros((100_000, 1), "f4"), threading.Event()

    def rewrite():
        while not stop.is_set():
            for value in (1024, 5, -(2**40), 7, 1023):
                indices[::7] = value

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(30):
            for call in (
                lambda: fo.gather(table, indices),
                lambda: fo.scatter_add(table, indices, values),
                lambda: fo.gather_sum(table, indices, np.arange(100_001)),
            ):
                try:
                    result = call()
                except IndexError:
                    continue
                assert_array_equal(result, 1)
    finally:
        stop.set()
        writer.join()


def test_scatter_of_an_array_into_itself():
    a = np.array([1, 2, 3])
    assert_array_equal(fo.scatter_add(a, [1, 2, 0], a), [4, 3, 5])
    a = np.array([1, 2, 0])
    assert_array_equal(fo.scatter_add(a, a, 10), [11, 12, 10])


def test_scatter_into_a_reversed_view_with_broadcast_values():
    a = np.zeros((3, 2))
    fo.scatter_add(a[::-1, ::-1], [[0, 0], [1, 0]], np.array([2.0]))
    assert_array_equal(a, [[0, 0], [2, 2], [6, 6]])


@pytest.mark.parametrize("half", awkward.FLOATS[:2])
def test_3000_half_precision_ones(half):
    ones, place = np.ones(3000, half), np.zeros(3000, int)
    for total in (
        fo.add_n(list(ones[:, None])),
        fo.scatter_add(np.zeros(1, half), place, ones),
        fo.scatter_add(np.zeros(100_000, half), place, ones),
        fo.gather_grad(ones, place, (1,)),
        fo.gather_sum(ones, place, [0, 3000]),
        fo.pad_grad(ones, (0, 2999), "edge"),
        fo.sliding_window_transpose(ones[None], (1,), 3000, padding=[(0, 2999)], mode="wrap"),
    ):
        assert total[0] == half.type(3000)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_negative_zeros_sum_to_negative_zero(dtype):
    assert np.signbit(fo.add_n([-np.zeros(70, dtype)] * 11).real).all()


def test_blocked_sum_in_place():
    x = counting(4, 5, 3, 3)
    b = fo.reorder(x, "nChw8c")
    b.data[..., 5:] = np.nan
    assert fo.add_n([b, b], out=b) is b
    assert_array_equal(b.data, reference.block(2 * x, "nChw8c").data)
    fo.add_n([b[1:3], b[1:3]], out=b[1:3])
    assert_array_equal(
        b.data, reference.block(x * np.reshape([2, 4, 4, 2], (4, 1, 1, 1)), "nChw8c").data
    )


@pytest.mark.parametrize("offset", [0, 1, 8])
def test_blocked_sum_into_a_reshaped_or_offset_buffer(offset):
    x, memory = counting(2, 5, 3, 3), np.ones(152, "f4")
    b = fo.reorder(x, "nChw8c", out=fo.BlockedArray(memory[:144], "nChw8c", x.shape))
    out = fo.add_n([b, b], out=fo.BlockedArray(memory[offset : offset + 144], "nChw8c", x.shape))
    assert_array_equal(out.data, reference.block(2 * x, "nChw8c").data)


def test_sum_in_place_makes_no_temporary():
    x = counting(300_000)
    assert peak_bytes(lambda: fo.add_n([x] * 11, out=x)) < 50_000
    assert_array_equal(x, 11 * counting(300_000))


@pytest.mark.parametrize("shift", [-1, 0, 1])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, **out: fo.to_plain(x, **out),
        lambda x, **out: fo.to_plain(x, scale=x[::-1], shift=x, **out),
        lambda x, **out: fo.transpose(x, **out),
        lambda x, **out: fo.add_n([x, x.T, x], [1, 2, 3], **out),
        lambda x, **out: fo.gather(x, np.arange(70)[::-1], **out),
        lambda x, **out: fo.gather_grad(x, np.arange(70) // 2, x.shape, **out),
        lambda x, **out: fo.gather_sum(x, np.arange(70)[::-1], np.arange(71), **out),
        lambda x, **out: fo.pad(x, (3, -3), "reflect", **out),
        lambda x, **out: fo.pad_grad(x, (3, -3), "reflect", **out),
        lambda x, **out: fo.sliding_window(x[0], 70, padding=[(35, 34)], **out),
        lambda x, **out: fo.extract_patches(x[9], np.arange(70) - 30, 70, **out),
    ],
)
def test_out_shifted_against_its_input(call, shift):
    memory = counting(4902)
    x, out = (memory[start : start + 4900].reshape(70, 70) for start in (1, 1 + shift))
    expected = call(x.copy())
    assert_array_equal(call(x, out=out), expected)


@pytest.mark.parametrize(
    ("x", "widths", "mode", "expected"),
    [
        ([0, 1, 2, 3], (5, 2), "wrap", [3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1]),
        ([1, 2, 3], (1, 7), "reflect", [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]),
        ([0, 1, 2, 3], (-1, 2), "reflect", [1, 2, 3, 2, 1]),
        ([1, 2, 3], (-4, 2), "constant", [0]),
    ],
)
def test_wide_and_negative_pads(x, widths, mode, expected):
    assert fo.pad(x, widths, mode).tolist() == expected


def test_fills_keep_their_sign():
    x = np.ones(3)
    for fill in (0.0, -0.0, 0.0):
        for result in (
            fo.pad(x, 1, constant_values=fill),
            fo.sliding_window(x, 1, padding=1, constant_values=fill),
            fo.extract_patches(x, [-1], 2, constant_values=fill),
            fo.to_plain(x, scale=fill),
        ):
            assert np.signbit(result.flat[0]) == np.signbit(fill)


def test_padding_lane_is_zero_in_recycled_memory():
    for shape in [(1, 7, 1, 5), (1, 7, 100, 500)] * 2:
        data = fo.reorder(np.ones(shape, "f4"), "nChw8c", shift=2).data
        assert_array_equal(data, np.broadcast_to([3] * 7 + [0], data.shape))


@pytest.mark.parametrize(
    ("shape", "of", "to"),
    [
        ((2, 200, 3), "aBc48b", "aBc32b"),
        ((6,) * 7, "abcdefg" + "2a2b2c2d2e2f2g", "abcdefg3a3b3c3d3e3f3g"),
    ],
)
def test_blocks_that_do_not_divide_each_other(shape, of, to):
    x = counting(*shape)
    b = fo.reorder(x, of)
    moved = fo.reorder(b, to)
    assert_array_equal(moved.data, reference.block(x, to).data)
    assert_array_equal(fo.add_n([moved, b]).data, 2 * moved.data)


def test_float_to_integer_saturates(instruction_set):
    x = np.tile(np.array([2.0**31, np.inf, -np.inf, np.nan, 2.5, -3.5], "f4"), 20)
    assert fo.to_plain(x, dtype="i4").tolist() == [2**31 - 1, 2**31 - 1, -(2**31), 0, 2, -4] * 20


def test_conversions_round_once(instruction_set):
    assert int(fo.to_plain(np.array(2**53 + 2**29 + 1), dtype="f4")) == 2**53 + 2**30
    assert fo.to_plain(np.array(1 + 2**-11 + 2**-40), dtype="f2") == 1 + 2**-10


def test_per_channel_scale_with_reversed_channels_on_a_batch():
    images, scale = counting(3, 20, 30, 3, dtype="u1"), np.float32([1, 2, 4])[:, None, None]
    batch = fo.transpose(images[..., ::-1], (0, 3, 1, 2), scale=scale)
    for image, planes in zip(images, batch):
        assert_array_equal(planes, image[..., ::-1].transpose(2, 0, 1) * scale)


def test_read_only_unaligned_big_endian():
    def odd(values, dtype):
        return np.frombuffer(b"x" + np.asarray(values, dtype).tobytes(), dtype, offset=1)

    x, indices = odd([1.5, 2.5, 4], ">f8"), odd([2, 0, 2], ">i4")
    assert fo.gather(x, indices).tolist() == [4, 1.5, 4]
    assert fo.gather_grad(x, indices, 3).tolist() == [2.5, 0, 5.5]
    assert fo.gather_sum(x, indices, odd([0, 3], "i8"), weights=x).tolist() == [25.75]
    assert fo.add_n([x, x]).tolist() == [3, 5, 8]


@pytest.mark.parametrize("size", [(256, 256), (844, 256)])
@pytest.mark.parametrize("weights", [None, "gaussian", "hann"])
def test_tiles_stitch_back_to_the_image(size, weights):
    image = np.random.default_rng(0).integers(0, 256, (844, 1280, 3), "u1")
    origins = fo.tile_origins(image.shape[:2], size, 128)
    stitcher = fo.Stitcher(image.shape, "u1", axes=(0, 1), weights=weights)
    stitcher.add(fo.extract_patches(image, origins, size, axes=(0, 1)), origins)
    assert_array_equal(stitcher.result(), image)


def test_gaussian_stitching_of_float16_is_finite():
    origins = fo.tile_origins((40, 40, 40), 32)
    stitcher = fo.Stitcher((40, 40, 40), "f2", weights="gaussian")
    stitcher.add(np.full((8, 32, 32, 32), 60_000, "f2"), origins)
    assert_array_equal(stitcher.result(), 60_000)


@pytest.mark.parametrize("length", [12_800, 12_801, 4096])
def test_rows_of_round_and_odd_lengths(length):
    """Their speeds are compared by the benchmark's `strides` family."""
    x = counting(70, length)
    assert_array_equal(fo.transpose(x), x.T)


def test_windows_far_apart_in_wide_padding_return_at_once():
    options = {"padding": 2**40, "stride": 2**40, "mode": "wrap"}
    windows = fo.sliding_window([1, 2, 3], 1, **options)
    assert windows.tolist() == [[3], [1], [2]]
    assert fo.sliding_window_transpose(windows, 3, 1, **options).tolist() == [1, 2, 3]
