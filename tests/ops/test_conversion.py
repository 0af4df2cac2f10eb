"""Conversion in every operator, against NumPy expressions; which hold the reference to it too."""

import tracemalloc

import numpy as np
import pytest
import reference
from calls import assert_same
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (9, 11, 3), "u1")
WAVE = RNG.normal(size=(9, 11, 3)) + 1j * RNG.normal(size=(9, 11, 3))
WIDTHS = [(1, 2), (2, 0), (0, 0)]

# Each operator on an HWC array, and the same in NumPy. All keep the channels last.
COPIES = {
    "to_plain": (lambda ops, x, **c: ops.to_plain(x[::-1], **c), lambda x: x[::-1]),
    "transpose": (lambda ops, x, **c: ops.transpose(x, (1, 0, 2), **c), lambda x: x.swapaxes(0, 1)),
    "reorder": (lambda ops, x, **c: ops.reorder(x, "bac", **c).data, lambda x: x.swapaxes(0, 1)),
}
MOVES = {
    "gather": (lambda ops, x, **c: ops.gather(x, [4, 0, 4], 1, **c), lambda x: x[:, [4, 0, 4]]),
    "pad": (
        lambda ops, x, **c: ops.pad(x, WIDTHS, "reflect", **c),
        lambda x: np.pad(x, WIDTHS, "reflect"),
    ),
    "pad_spatial": (
        lambda ops, x, **c: ops.pad_spatial(x, [2, 0, 1, 2], "edge", data_format="HWC", **c),
        lambda x: np.pad(x, WIDTHS, "edge"),
    ),
    "sliding_window": (
        lambda ops, x, **c: ops.sliding_window(x, (2, 3), axes=(0, 1), order="patches", **c),
        lambda x: np.moveaxis(sliding_window_view(x, (2, 3), (0, 1)), 2, -1),
    ),
    "extract_patches": (
        lambda ops, x, **c: ops.extract_patches(x, [[0, 1], [3, 2]], (4, 5), axes=(0, 1), **c),
        lambda x: np.stack([x[:4, 1:6], x[3:7, 2:7]]),
    ),
}
# Each adjoint, adding up all of a 1-D array in its order.
TOTALS = {
    "gather_grad": lambda ops, x, **c: ops.gather_grad(x, [0] * len(x), (1,), **c),
    "pad_grad": lambda ops, x, **c: ops.pad_grad(x, (0, len(x) - 1), "edge", **c),
    "sliding_window_transpose": lambda ops, x, **c: ops.sliding_window_transpose(
        x[None], (1,), (len(x),), padding=[(0, len(x) - 1)], mode="edge", **c
    ),
}


@pytest.fixture(params=[reference, fo], ids=["reference", "package"])
def ops(request):
    return request.param


@pytest.mark.parametrize("name", MOVES)
def test_moves_convert_as_to_plain_does(ops, name):
    call, moved = MOVES[name]
    x, scale, shift = moved(IMAGE), np.float32([0.1, 0.7, 3]), np.float32([-1, 0.5, -9])
    assert_same(call(ops, IMAGE, dtype="f2"), x.astype("f2"))
    assert_same(call(ops, IMAGE, dtype="i1"), np.minimum(x, 127).astype("i1"))
    assert_same(call(ops, IMAGE, scale=1 / 255), x * np.float32(1 / 255))
    assert_same(call(ops, IMAGE.astype("i4"), shift=0.1), x + 0.1)
    assert_same(call(ops, IMAGE, scale=scale, shift=shift), x * scale + shift)
    pixels = np.clip(np.rint(x * scale + shift), 0, 255).astype("u1")
    assert_same(call(ops, IMAGE, scale=scale, shift=shift, dtype="u1"), pixels)
    each = RNG.random(x.shape, "f4")
    assert_same(call(ops, IMAGE, scale=each), x * each)


@pytest.mark.parametrize("name", COPIES | MOVES)
def test_complex_data_converts_part_by_part(ops, name):
    call, moved = (COPIES | MOVES)[name]
    narrow, scale = WAVE.astype("c8"), np.float32([0.1, 0.7, 3])
    assert_same(call(ops, WAVE, dtype="c8"), moved(narrow))
    assert_same(call(ops, narrow, dtype="c16"), moved(narrow).astype("c16"))
    assert_same(call(ops, narrow, scale=scale, shift=0.3), moved(narrow) * scale + np.float32(0.3))
    assert_same(call(ops, WAVE, scale=0.1, dtype="c8"), (moved(WAVE) * 0.1).astype("c8"))
    # A complex product would make this part NaN, and adding a complex shift would make it +0.
    imaginary = call(ops, np.full_like(narrow, complex(np.inf, -0.0)), scale=2, shift=1).imag
    assert not imaginary.any() and np.signbit(imaginary).all()


@pytest.mark.parametrize("name", COPIES | MOVES)
def test_real_and_complex_do_not_convert_to_each_other(name):
    for x, options in [(WAVE, {"dtype": "f8"}), (IMAGE, {"dtype": "c8"}), (WAVE, {"scale": 1j})]:
        with pytest.raises(TypeError):
            (COPIES | MOVES)[name][0](fo, x, **options)


@pytest.mark.parametrize("name", MOVES)
def test_out_of_another_dtype_needs_a_conversion_to_be_asked_for(name):
    call, moved = MOVES[name]
    out = np.zeros(moved(IMAGE).shape, "f8")
    for options in ({}, {"dtype": "f4"}, {"dtype": "f4", "scale": 2}):
        with pytest.raises(TypeError, match="out"):
            call(fo, IMAGE, out=out, **options)
        assert not out.any()
    assert_same(call(fo, IMAGE, out=out, dtype="f8"), moved(IMAGE) * 1.0)
    assert_same(call(fo, IMAGE, out=out, scale=0.1), moved(IMAGE) * 0.1)
    assert_same(call(fo, IMAGE, out=out, shift=0.1), moved(IMAGE) + 0.1)


FILLED = {
    "pad": lambda ops, x, fill, **c: ops.pad(x, (1, 0), constant_values=fill, **c),
    "pad_spatial": lambda ops, x, fill, **c: ops.pad_spatial(
        x[None, None], [1, 0], value=fill, **c
    ),
    "sliding_window": lambda ops, x, fill, **c: ops.sliding_window(
        x, (3,), padding=[(1, 0)], constant_values=fill, **c
    ),
    "extract_patches": lambda ops, x, fill, **c: ops.extract_patches(
        x, [[-1]], (3,), constant_values=fill, **c
    ),
}


@pytest.mark.parametrize("name", FILLED)
def test_fills_are_stored_as_given_in_the_dtype_of_the_result(ops, name):
    x = np.uint8([2, 4])
    for fill in (0, -0.25, 300, np.nan):
        result = FILLED[name](ops, x, fill, scale=3, shift=1)
        assert_same(result.ravel(), np.float32([fill, 7, 13]))
    assert_same(FILLED[name](ops, x, 2**53 + 1, dtype="i8").ravel(), np.int64([2**53 + 1, 2, 4]))


@pytest.mark.parametrize("name", FILLED)
def test_a_fill_must_fit_the_dtype_of_the_result(name):
    for fill in (300, [300], np.array([-1]), [np.nan]):
        with pytest.raises(ValueError, match="value"):
            FILLED[name](fo, np.ones(2), fill, dtype="u1")


def test_a_fill_for_each_channel(ops):
    colour = (124, 116, 104)
    framed = np.full((12, 13, 3), colour, "u1")
    framed[1:10, 2:] = IMAGE
    assert_same(ops.pad_spatial(IMAGE, [2, 0, 1, 2], value=colour, data_format="HWC"), framed)
    planes, framed_planes = IMAGE.transpose(2, 0, 1)[None], framed.transpose(2, 0, 1)[None]
    assert_same(ops.pad_spatial(planes, [2, 0, 1, 2], value=colour), framed_planes)
    options = {"axes": (0, 1), "constant_values": colour}
    assert_same(ops.extract_patches(IMAGE, [[-1, -2]], (12, 13), **options), framed[None])
    windows = ops.sliding_window(IMAGE, (2, 3), padding=WIDTHS[:2], order="patches", **options)
    assert_same(windows, MOVES["sliding_window"][1](framed))


def test_fills_may_differ_by_patch_and_by_place_in_the_window(ops):
    patches = ops.extract_patches([1, 2], [[-1], [1]], (2,), constant_values=[[7], [8]])
    assert patches.tolist() == [[7, 1], [2, 8]]
    windows = ops.sliding_window([1, 2], (3,), padding=1, constant_values=[7, 8, 9])
    assert windows.tolist() == [[7, 1, 2], [1, 2, 9]]


def test_fills_that_do_not_broadcast_are_refused():
    with pytest.raises(ValueError, match="value"):
        fo.pad_spatial(IMAGE, [1] * 4, value=(1, 2), data_format="HWC")
    for name in ("sliding_window", "extract_patches"):
        with pytest.raises(ValueError, match="constant_values"):
            FILLED[name](fo, np.ones(2), [1, 2])


@pytest.mark.parametrize("name", TOTALS)
@pytest.mark.parametrize(
    ("terms", "dtype", "total"),
    [
        (np.ones(300, bool), "i2", 300),
        (np.ones(3000, bool), "f2", 3000),
        (np.uint8([200, 100]), "i4", 300),
        (np.uint8([200, 100]), "f4", 300),
        (np.int16([200, 300]), "u1", 500 % 256),
        (np.float16([60000, 60000]), "f4", 120_000),
        (np.float32([1, 2**-40]), "f8", 1 + 2**-40),
        (np.float32([70000, -60000]), "f2", 10_000),
        (np.float64([1 + 2**-40, -1]), "f4", 2**-40),
        (np.float64([1, 2**-11, 2**-40]), "f2", 1 + 2**-10),
        (np.int32([2**24 + 1, -(2**24)]), "f4", 0),
        (np.float32([1, 2]), "c8", 3),
        (np.complex64([1j, 2**-40 * 1j]), "c16", (1 + 2**-40) * 1j),
        (np.complex128([1 + 2**-40, -1]), "c8", 2**-40),
    ],
)
def test_the_dtype_in_which_an_adjoint_sums(ops, name, terms, dtype, total):
    assert_same(TOTALS[name](ops, terms, dtype=dtype), np.array([total], dtype))


@pytest.mark.parametrize("name", TOTALS)
def test_sums_that_are_refused(name):
    out = np.zeros(1, "f8")
    for terms, options in [
        ("f4", {"dtype": "i4"}),
        ("c8", {"dtype": "f8"}),
        ("?", {}),
        ("?", {"dtype": "?"}),
        ("f4", {"out": out}),
        ("f4", {"out": out, "dtype": "f4"}),
    ]:
        with pytest.raises(TypeError):
            TOTALS[name](fo, np.ones(3, terms), **options)
    assert not out.any()
    assert TOTALS[name](fo, np.ones(3, "f4"), out=out, dtype="f8") is out and out[0] == 3


@pytest.mark.parametrize(
    ("source", "dtype", "compute", "result"),
    [
        ("i2", None, "f4", "f4"),
        ("i4", None, "f8", "f8"),
        ("f2", None, "f4", "f2"),
        ("f4", "f8", "f8", "f8"),
        ("f8", "f4", "f8", "f4"),
        ("f4", "i1", "f4", "i1"),
    ],
)
def test_tapered_overlap_add(ops, source, dtype, compute, result):
    frames, taper = RNG.normal(0, 90, (20, 16)).astype(source), np.hanning(18)[1:-1]
    terms, sums = frames.astype(compute) * taper.astype(compute), np.zeros(19 * 4 + 16, compute)
    for k in range(16):
        sums[k : k + 80 : 4] += terms[:, k]
    expected = np.clip(np.rint(sums), -128, 127) if result == "i1" else sums
    audio = ops.sliding_window_transpose(frames, (92,), (16,), stride=4, scale=taper, dtype=dtype)
    assert_same(audio, expected.astype(result))


def test_a_scaled_overlap_add_takes_the_dtype_of_out():
    out = np.zeros(3, "f8")
    fo.sliding_window_transpose(np.ones((2, 2), "f4"), (3,), (2,), scale=[0.1, 0.2], out=out)
    assert out.tolist() == [0.1, 0.1 + 0.2, 0.2]


SIDE = 1200
ROWS = np.arange(SIDE)[::-1].copy()
SCALED = {"scale": np.float64([1, 2, 3]), "shift": 1, "dtype": "f2"}
TILES = {"axes": (0, 1), "constant_values": (1, 2, 3)}
LARGE = {
    "to_plain": lambda x, **out: fo.to_plain(x[::-1], **SCALED, **out),
    "transpose": lambda x, **out: fo.transpose(x, (1, 0, 2), **SCALED, **out),
    "reorder": lambda x, **out: fo.reorder(x, "aBc8b", **SCALED, **out),
    "gather": lambda x, **out: fo.gather(x, ROWS, **SCALED, **out),
    "gather of pixels": lambda x, **out: fo.gather(x, ROWS, 1, dtype="f4", **out),
    "pad": lambda x, **out: fo.pad(x, WIDTHS, "reflect", **SCALED, **out),
    "pad_spatial": lambda x, **out: fo.pad_spatial(
        x, [1] * 4, value=(1, 2, 3), data_format="HWC", **SCALED, **out
    ),
    "sliding_window": lambda x, **out: fo.sliding_window(
        x, 3, padding=1, stride=2, order="patches", **TILES, **SCALED, **out
    ),
    "extract_patches": lambda x, **out: fo.extract_patches(
        x, [[-5, -5]], SIDE, **TILES, **SCALED, **out
    ),
    "gather_grad": lambda x, **out: fo.gather_grad(x, ROWS, x.shape, dtype="f4", **out),
    "gather_grad to float16": lambda x, **out: fo.gather_grad(x, ROWS, x.shape, dtype="f2", **out),
    "pad_grad": lambda x, **out: fo.pad_grad(x, WIDTHS, "reflect", dtype="f2", **out),
    "sliding_window_transpose": lambda x, **out: fo.sliding_window_transpose(
        x, (2 * SIDE + 1,), (3,), stride=2, scale=SCALED["scale"], dtype="f2", **out
    ),
}


def result_and_peak(call, *args, **options):
    tracemalloc.start()
    try:
        return call(*args, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("source", ["u1", "f4", "f8"])
@pytest.mark.parametrize("name", LARGE)
def test_a_conversion_makes_no_full_size_temporary(name, source):
    x = np.ones((SIDE, SIDE, 3), source)
    allowance = x.size // 3  # bytes; the smallest full-size array has one for each element
    with fo.num_threads(1):
        result, peak = result_and_peak(LARGE[name], x)
        assert 0 <= peak - (result.data if name == "reorder" else result).nbytes < allowance
        assert result_and_peak(LARGE[name], x, out=result)[1] < allowance


def test_a_narrow_gradient_of_single_numbers_is_summed_in_bands():
    indices, out = np.arange(0, 4_000_000, 37), np.empty(4_000_000, "f2")
    grad = np.ones(len(indices), "f4")
    _, peak = result_and_peak(fo.gather_grad, grad, indices, out.shape, dtype="f2", out=out)
    assert peak < out.nbytes
    assert np.array_equal(np.flatnonzero(out), indices)


@pytest.mark.parametrize("mode", ["raise", "clip", "drop"])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_large_rows_are_gathered_and_converted_in_one_pass(axes, mode, instruction_set, threads):
    images = np.random.default_rng(0).integers(0, 256, (9, 41, 70, 3), "u1")[..., ::-1]
    x, indices = images.transpose(axes), np.array([[7, 0], [8, 9 if mode != "raise" else -2]])
    expected = x.take(indices, 0, mode="wrap" if mode == "raise" else "clip") * np.float32(2) + 1
    expected[1, 1] *= mode != "drop"
    assert np.array_equal(fo.gather(x, indices, mode=mode, scale=2, shift=1), expected)
    with pytest.raises(IndexError, match="is 9"):
        fo.gather(x, [0, 9], scale=2)


def test_a_broadcast_fill_of_another_dtype():
    x, fill = np.ones((1, 3, 2, 2), "f4"), np.broadcast_to(np.int16(7), (3,))
    expected = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=7)
    np.testing.assert_array_equal(fo.pad_spatial(x, [1] * 4, value=fill), expected)
    sides = np.broadcast_to(np.int16(7), (4, 2))
    np.testing.assert_array_equal(fo.pad(x, {2: 1, 3: 1}, constant_values=sides), expected)
