"""Joining: exact values, errors, the plan cache, and the ways that only large calls take."""

import concurrent.futures
import sys

import awkward
import calls
import fuzz
import modes
import numpy as np
import plans
import pytest
import reference
from numpy.testing import assert_array_equal

import fastops as fo

rng = np.random.default_rng(0)


def pixels(*shape, dtype="u1"):
    """Return an array that ends at a page which cannot be read."""
    x = awkward.fenced(np.prod(shape) * np.dtype(dtype).itemsize, True).view(dtype).reshape(shape)
    x[...] = rng.integers(0, 256, shape)
    return x


@pytest.mark.parametrize(
    ("align", "rows"),
    [
        ("start", [[1, 0, 0, 0], [1, 2, 3, 4]]),
        ("center", [[0, 1, 0, 0], [2, 3, 4, 5]]),
        ("end", [[0, 0, 0, 1], [4, 5, 6, 7]]),
    ],
)
def test_align_places_and_crops(align, rows):
    assert fo.pad_stack([[1], range(1, 8)], 4, align=align, crop=True).tolist() == rows


def test_fills_are_neither_scaled_nor_shifted():
    batch = fo.pad_stack([[1], [2, 3]], constant_values=7, scale=2.0, shift=1.0)
    assert batch.tolist() == [[3, 7], [5, 7]]


@pytest.mark.parametrize(
    "rows", [[[1, 2], [3]], [[1], []], [[True], [2]], [[1, 2.5]], [[2**63], [1]], [[1, -(2**63)]]]
)
def test_lists_are_read_as_numpy_reads_them(rows):
    calls.assert_same(fo.concatenate(rows), np.concatenate(rows))


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("name", "bad", "options", "message"),
    [
        ("concatenate", np.ones((2, 4)), {}, r"\(2, 4\).*must match, except along axis 0"),
        ("concatenate", np.ones(3), {}, r"\(3,\).*same number of dimensions"),
        ("stack", np.ones((1, 3)), {}, r"\(1, 3\).*same shape"),
        ("pad_stack", np.ones((5, 1)), {"shape": (4, None)}, r"\(5, 1\).*fit in \(4, 3\)"),
        ("pad_stack", np.ones((0, 3)), {"mode": "edge"}, r"\(0, 3\).*only mode 'constant'"),
    ],
)
def test_an_error_names_the_array_even_on_a_cached_plan(name, bad, options, message):
    join = getattr(fo, name)
    out = np.zeros_like(join([ONES] * 3, **options))
    join([ONES] * 3, **options, out=out.copy())
    for target in (None, out):
        with pytest.raises(ValueError, match=r"arrays\[2\] has shape " + message):
            join([ONES, ONES, bad], **options, out=target)
    assert not out.any()


def test_other_errors():
    for join in (fo.concatenate, fo.stack, fo.pad_stack):
        with pytest.raises(ValueError, match="arrays is empty"):
            join([])
        with pytest.raises(TypeError, match=r"arrays\[2\] has shape \(2, 3\).*no common dtype"):
            join([ONES, ONES, np.zeros((2, 3), "M8[s]")])
        with pytest.raises(TypeError, match=r"arrays\[1\] is a masked array"):
            join([ONES, np.ma.ones((2, 3))])
    huge = np.broadcast_to(np.uint8(0), 2**62)
    fo.concatenate([huge[:1]])
    with pytest.raises(ValueError, match="too large"):
        fo.concatenate([huge] * 4)


@pytest.mark.parametrize("key", ["scale", "shift", "constant_values", "out"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_cached_plan_checks_operands_against_new_lengths(key, dtype):
    verdicts = [
        fuzz.try_call("pad_stack", [[np.ones(1, "f4"), np.ones(n, "f4")]], {"dtype": "f4", key: x})
        for x in [np.ones((2, 3), "f4" if key == "out" else dtype)]
        for n in (3, 4, 2, 3)
    ]
    assert verdicts == ["checked", "refused", "refused", "checked"]


def test_out_may_be_among_the_arrays():
    for n in (3, 50_000, 3):
        x = np.arange(2 * n)
        assert fo.concatenate([x[n:], x[:n]], out=x) is x
        assert_array_equal(x, np.roll(np.arange(2 * n), n))


def python_calls(function):
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(events)


def batches(count):
    """Yield calls on `count` arrays, whose lengths are new each time."""
    lengths = rng.integers(2, 90, (count, 2))
    rows = [np.ones(n, "i4") for n, _ in lengths]
    lists, out = (
        [row.tolist() for row in rows],
        np.empty((count, 99), "i4")[:, : lengths[:, 0].max()],
    )
    planes = [np.ones((*own, 3), "u1")[..., ::-1].transpose(2, 0, 1) for own in lengths]
    columns, scale = [rows[0]] * count, np.ones((3, 1, 1))
    mixed = [rows[0].astype("f4"), *rows]
    yield lambda: fo.concatenate(rows)
    yield lambda: fo.concatenate(mixed)
    yield lambda: fo.stack(columns, -1)
    yield lambda: fo.pad_stack(lists, align="end")
    yield lambda: fo.pad_stack(rows, out=out)
    yield lambda: fo.pad_stack(planes, (3, 90, None), scale=scale, constant_values=0.5)


def test_new_lengths_and_counts_run_no_python_for_each_array():
    for call in batches(3):
        call()
    few, many = ([python_calls(call) for call in batches(count)] for count in (4, 300))
    assert few == many
    for one, other in zip(batches(5), batches(200)):
        assert plans.cache.plans_of(one)[-1] is plans.cache.plans_of(other)[-1]


def test_threads_share_a_plan_with_different_lengths():
    def join(n):
        columns = [np.arange(n) + k for k in range(2 + n % 3)]
        return all(np.array_equal(fo.stack(columns, 1), np.stack(columns, 1)) for _ in range(20))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(join, range(1, 20_000, 701)))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("count", [2, 3, 4, 5, 9, 37, 150])
def test_columns_interleave(count, dtype, instruction_set, threads):
    columns = [pixels(40_011 // count, dtype=dtype) for _ in range(count)]
    with modes.as_if_large():
        result, plan = plans.run_and_describe(fo.stack, columns, -1)
    assert_array_equal(result, np.stack(columns, -1))
    # Rows that are too long to zip and too short for a tile are put together in scratch.
    assert ("follows the source" in plan) == (count > 4 and result[0].nbytes < 16), plan
    for own in ([x[:200].reshape(2, 100)[:, :70] for x in columns], columns):
        wide = np.zeros((*own[0].shape, count + 1), "f4")
        fo.stack(own, -1, scale=2.0, out=wide[..., 1:])
        assert_array_equal(wide[..., 1:], 2.0 * np.stack(own, -1))
        assert_array_equal(fo.concatenate([x[..., None] for x in own], -1), np.stack(own, -1))


VIEWS = {
    "planes": lambda x: x[..., ::-1].transpose(2, 0, 1),
    "reversed channels": lambda x: x[..., ::-1],
    "two channels": lambda x: x[..., :2],
    "mirrored": lambda x: x[:, ::-1],
    "every other pixel": lambda x: x[:, ::2],
    "transposed": lambda x: x.reshape(len(x), -1).T,
    "pixels of planes": lambda x: x.reshape(3, len(x), -1).transpose(1, 2, 0),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("view", VIEWS)
def test_large_views(view, dtype, large, instruction_set, threads):
    arrays = [VIEWS[view](pixels(*own, 3, dtype=dtype)) for own in [(101, 223), (113, 5), (9, 170)]]
    widths = [(0, 0) if n <= 3 else (3, 70) for n in arrays[0].shape]
    with modes.as_if_large(large):
        for mode, scale in [("constant", None), ("constant", 0.5), ("reflect", 0.5)]:
            options = {"mode": mode, "constant_values": 9, "scale": scale}
            expected = reference.pad_stack(arrays, align="center", **options)
            calls.assert_same(fo.pad_stack(arrays, align="center", **options), expected)
            assert fuzz.try_call("pad", [arrays[0], widths], options) == "checked"
        for axis in range(arrays[0].ndim):
            assert_array_equal(
                fo.concatenate(arrays[:1] * 2, axis), np.concatenate(arrays[:1] * 2, axis)
            )


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("row", [5, 16, 37, 256, 403, 1100])
def test_scaled_rows_stream_at_any_alignment(row, dtype, instruction_set):
    x, scale = pixels(7, row + 1, dtype=dtype)[:, 1:], rng.random(row, "f4")
    for result_dtype in ("f4", "f2", "i2"):
        with modes.as_if_large():
            assert (
                fuzz.try_call("to_plain", [x], {"scale": scale, "dtype": result_dtype}) == "checked"
            )


def test_every_int16_scales_exactly(instruction_set):
    x = np.arange(-(2**15), 2**15).astype("i2")
    calls.assert_same(fo.to_plain(x, scale=0.5), x * np.float32(0.5))


@pytest.mark.parametrize("result_dtype", ["f4", "f2"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("width", [64, 65, 79, 200])
def test_one_colour_is_scaled_where_it_lies(width, channels, result_dtype, instruction_set):
    """Each image begins or ends at a page that cannot be read."""
    for at_end in (False, True):
        image = awkward.fenced(3 * width * channels, at_end).reshape(3, width, channels)
        image[...] = rng.integers(0, 256, image.shape)
        planes = image.transpose(2, 0, 1)
        options = {"scale": rng.random(width, "f4"), "shift": 0.5, "dtype": result_dtype}
        assert fuzz.try_call("to_plain", [planes], options) == "checked"
        options["scale"] = rng.random((channels, 1, width + 9), "f4")
        options |= {"constant_values": 3}
        widths = [(0, 0), (1, 2), (4, 5)]
        assert fuzz.try_call("pad", [planes, widths], options) == "checked"
        shape = (None, 5, width + 9)
        assert (
            fuzz.try_call("pad_stack", [[planes], shape], options | {"align": "end"}) == "checked"
        )


@pytest.mark.parametrize("shape", [(3,), (7, 3), (16,), (700, 1)])
def test_factors_that_repeat_along_a_long_row(shape, instruction_set):
    x = pixels(9000 // np.prod(shape), *shape[:-1], shape[-1] if shape[-1] > 1 else 3)
    options = {"scale": rng.random(shape, "f4"), "shift": rng.random(shape[-1], "f4")}
    assert fuzz.try_call("to_plain", [x], options) == "checked"


@pytest.mark.parametrize("other", [[], np.array([-1]), np.array([0.5])])
def test_an_integer_dtype_rounds_no_large_integer(other):
    large = np.array([2**62 + 1], "u8")
    assert fo.concatenate([large, other], dtype="i8")[0] == 2**62 + 1
    assert fo.pad_stack([large, other], dtype="i8")[0, 0] == 2**62 + 1


@pytest.mark.parametrize("name", ["scale", "shift", "constant_values"])
def test_a_broadcast_option_of_another_dtype_must_fit_each_call(name):
    row, options = np.ones(3, "f4"), {name: np.broadcast_to(np.int8(2), (2, 1))}
    assert fo.pad_stack([row] * 2, **options).shape == (2, 3)
    with pytest.raises(ValueError, match="broadcast"):
        fo.pad_stack([row] * 3, **options)


def test_fills_may_not_be_objects():
    with pytest.raises(TypeError, match="constant_values"):
        fo.pad_stack([[1], [2, 3]], constant_values=np.array([1, 2], object))
