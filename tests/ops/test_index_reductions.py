"""Bags, groups and scatters where random draws do not reach: long, skewed, changing, or bad.

`checked` holds a call to the documentation and the reference.
"""

import random

import awkward
import calls
import fuzz
import index_calls
import ml_dtypes
import modes
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REDUCTIONS = ["sum", "mean", "max", "min"]
NAN, INF = np.nan, np.inf


def checked(name, *args, **options):
    assert fuzz.try_call(name, list(args), options) == "checked"


def normal(*shape, dtype="f4"):
    return np.random.default_rng(shape).normal(1, 3, shape).astype(dtype)


def as_runs(x, reduce, **options):
    return fo.gather_reduce(x, None, [0, len(x)], reduce, **options)


def as_bag(x, reduce, **options):
    return fo.gather_reduce(x, np.arange(len(x))[None], None, reduce, **options)


def as_group(x, reduce, **options):
    return fo.group_reduce(x, np.zeros(len(x), "i1"), reduce, count=1, **options)


each_way = pytest.mark.parametrize("reduce_all", [as_runs, as_bag, as_group])


@each_way
@pytest.mark.parametrize(
    ("terms", "reduce", "options", "expected"),
    [
        (np.uint8([200, 100]), "sum", {}, np.uint64(300)),
        (np.int8([-100, -100]), "sum", {}, np.int64(-200)),
        (np.array([True, True]), "sum", {}, np.int64(2)),
        (np.array([True, False]), "min", {}, np.False_),
        (np.array([True, False]), "mean", {}, np.float32(0.5)),
        (np.int16([1, 2]), "mean", {}, np.float32(1.5)),
        (np.int32([1, 2]), "mean", {}, np.float64(1.5)),
        (np.int64([2**62, 2**62]), "mean", {}, np.float64(2**62)),
        (np.int64([2**62 + 1, 2**62]), "max", {}, np.int64(2**62 + 1)),
        (np.uint64([2**63, 1]), "max", {}, np.uint64(2**63)),
        (np.uint8([200, 100]), "sum", {"dtype": "u1"}, np.uint8(255)),
        (np.int8([100, 100, -100]), "sum", {"dtype": "i1"}, np.int8(100)),
        (np.uint8([1, 2, 2]), "mean", {"dtype": "u1"}, np.uint8(2)),
        (np.float16([2048, 1, 1]), "sum", {}, np.float16(2050)),
        (np.float16([6e4, 6e4]), "mean", {}, np.float16(6e4)),
        (np.float32([2**24, 1]), "sum", {"dtype": "f8"}, np.float64(2**24 + 1)),
        (np.full(41, 3, "f4"), "mean", {}, np.float32(3)),
        (np.float32([1, NAN, 3]), "max", {}, np.float32(NAN)),
        (np.float32([1, NAN, 3]), "mean", {"ignore_nan": True}, np.float32(2)),
        (np.float32([NAN, NAN]), "sum", {"ignore_nan": True, "empty": 7}, np.float32(7)),
        (np.float32([NAN, -INF]), "max", {"ignore_nan": True}, np.float32(-INF)),
        (np.float32([INF, *[1] * 9000]), "sum", {}, np.float32(INF)),
        (np.complex64([1j, complex(5, NAN), 3]), "mean", {"ignore_nan": True}, np.csingle(1.5+.5j)),
        (np.float32([]), "max", {}, np.float32(0)),
        (np.float32([]), "mean", {"empty": NAN}, np.float32(NAN)),
        (np.int64([]), "min", {"empty": 2**63 - 1}, np.int64(2**63 - 1)),
        (np.float32([]), "sum", {"empty": 2**24 + 1, "dtype": "i4"}, np.int32(2**24 + 1)),
    ],
)  # fmt: skip
def test_the_shared_rule(reduce_all, terms, reduce, options, expected):
    assert_array_equal(reduce_all(terms, reduce, **options), expected[None], strict=True)


@each_way
@pytest.mark.parametrize(
    ("terms", "ignore_nan", "position"),
    [
        ([1, 5, 5], False, 1),
        ([-0.0, 0.0], False, 0),
        ([9, NAN, NAN], False, 1),
        ([NAN, -INF, -INF], True, 1),
        ([NAN, NAN], True, -1),
        ([], False, -1),
    ],
)
def test_the_first_extreme_wins(reduce_all, terms, ignore_nan, position):
    for reduce, sign in [("max", 1), ("min", -1)]:
        x = sign * np.float32(terms)
        value, at = reduce_all(x, reduce, ignore_nan=ignore_nan, return_indices=True)
        assert_array_equal(at, np.int64([position]), strict=True)
        calls.assert_same(value, np.append(x, np.float32(0))[[position]])


def test_positions_are_rows_of_the_table_in_the_order_of_the_indices():
    _, at = fo.gather_reduce([7, 0, 7], [[-1, 0], [0, 2]], None, "max", return_indices=True)
    assert at.tolist() == [2, 0]


@each_way
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-13), ("c8", 1e-5)])
@pytest.mark.parametrize("shape", [(5_000_000,), (1_000_000, 3), (200_000, 32)])
def test_accuracy_does_not_depend_on_the_length(reduce_all, dtype, tolerance, shape):
    x = np.full(shape, 290.15, dtype)
    for ignore_nan in (False, True):
        assert_allclose(reduce_all(x, "mean", ignore_nan=ignore_nan), x.item(0), tolerance)
    assert_allclose(reduce_all(x, "sum"), x.item(0) * len(x), tolerance)


@pytest.mark.parametrize("row", [(), (20,)])
@pytest.mark.parametrize("count", [1, 3, 100_000])
def test_one_long_bag_or_row_among_many_is_accurate(row, count):
    n, value = 5_000_000, np.float32(290.15)
    x, first = np.broadcast_to(value, (n, *row)), np.zeros(n, "i4")
    table, ones = x[:count].copy(), np.ones(n, "f4")
    for sums in (
        fo.gather_sum(table, first, [0, *[n] * count]),
        fo.gather_sum(table, first, [0, *[n] * count], weights=ones),
        fo.group_reduce(x, first, count=count),
        fo.gather_reduce_grad(table[:1], first, [0, n], table.shape),
        fo.gather_reduce_grad(table[:1], first, [0, n], table.shape, out=0 * table, add=True),
    ):
        assert_allclose(sums[0], float(value) * n, 1e-5)
        assert not sums[1:].any()


@pytest.mark.parametrize("poison", [1e30, INF, NAN])
def test_a_term_affects_only_its_own_group(poison):
    x = np.ones(30_000, "f4")
    x[:10_000] = poison
    offsets, groups = np.arange(0, 30_001, 5000), np.arange(30_000) // 5000
    assert_array_equal(fo.gather_reduce(x, None, offsets)[2:], 5000)
    assert_array_equal(fo.group_reduce(x, groups - 1)[1:], 5000)
    assert fo.gather_reduce(x[::-1], [0, -1, 1], weights=[1, poison, 1], mode="drop") == 2


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("dtype", "row"), [("f4", ()), ("f4", (17,)), ("f2", (3,)), ("f8", (2,)), ("i1", (5,))]
)
def test_long_bags(reduce, dtype, row, threads):
    sizes = [255, 256, 257, 0, 4095, 4097, 1, 65_537, 513]
    rng, offsets = np.random.default_rng(0), np.cumsum([0, *sizes])
    x, indices = normal(3000, *row, dtype=dtype), rng.integers(-1, 3000, offsets[-1])
    options = {"return_indices": True} if reduce in ("max", "min") else {}
    weights = None if options else normal(len(indices))
    checked("gather_reduce", x, indices, offsets, reduce, **options)
    if x.dtype.kind == "f":
        x[rng.random(x.shape) < 0.001] = NAN
    groups = np.repeat(np.arange(len(sizes)), sizes)
    options |= {"ignore_nan": threads != 2, "empty": 9}
    checked("gather_reduce", x, indices, offsets, reduce, weights=weights, mode="drop", **options)
    checked("gather_reduce", x[indices], None, offsets, reduce, **options)
    checked("group_reduce", x[indices], rng.permutation(groups), reduce, **options)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8"])
@pytest.mark.parametrize("row", [(), (3,), (64,)])
def test_bags_of_256_rows_are_added_in_order(dtype, row, instruction_set, threads):
    x, offsets = normal(500, *row, dtype=dtype), np.cumsum([0, 256, 3000, 255, 256, 17])
    indices = np.random.default_rng(0).integers(0, 500, offsets[-1])
    for weights in (None, normal(len(indices))):
        checked("gather_sum", x, indices, offsets, weights=weights)
        sums = fo.gather_sum(x, indices, offsets, weights=weights)
        calls.assert_same(fo.gather_reduce(x, indices, offsets, weights=weights), sums)


@pytest.mark.parametrize("row", [(), (3,), (40,)])
@pytest.mark.parametrize("count", [4, 700, 50_000])
def test_skewed_sums_have_the_same_bits_everywhere(row, count, instruction_set):
    rng, n = np.random.default_rng(0), 150_001
    groups = np.where(rng.random(n) < 0.5, 2, rng.integers(0, count, n))
    x, weights, grad = normal(n, *row), normal(n), normal(count, *row)
    order, offsets = reference.group_indices(groups, count)

    def results():
        return (
            *fo.group_indices(groups, count),
            fo.group_reduce(x, groups, count=count),
            fo.group_reduce(x.T, groups, "mean", count=count, axis=-1),
            *fo.group_reduce(x.round(), groups, "max", count=count, return_indices=True),
            fo.gather_reduce(x, order, offsets, "mean", weights=weights),
            fo.gather_reduce(x, None, offsets),
            *fo.gather_reduce(x.round(), order, offsets, "min", return_indices=True),
            fo.gather_reduce_grad(grad, groups, offsets, grad.shape, "mean", weights=weights),
            fo.scatter(grad.copy(), groups, x),
        )

    with modes.instruction_set("baseline"), fo.num_threads(1):
        expected = results()
    for threads in (2, 7, 64):
        with modes.always_parallel(threads):
            calls.assert_same(results(), expected)


@pytest.mark.parametrize("name", ["gather_reduce", "gather_reduce_grad", "group_reduce"])
@given(seed=st.integers(0, 2**32))
def test_drawn_sums_have_the_same_bits_everywhere(name, instruction_set, seed):
    draw = random.Random(f"{seed} {instruction_set}")
    (x, *args), options = calls.DRAWS[name](draw)
    with modes.always_parallel(draw.choice([2, 7])):
        result = getattr(fo, name)(x, *args, **options)
    with modes.instruction_set("baseline"), fo.num_threads(1):
        calls.assert_same(result, getattr(fo, name)(x, *args, **options))


@given(seed=st.integers(0, 2**32))
def test_a_gradient_adds_to_any_out(threads, seed):
    draw = random.Random(f"{seed} {threads}")
    args, options = index_calls.gather_reduce_grad(draw)
    dtype = reference.gather_reduce_grad(*args, **options)
    dtype = getattr(dtype, "low", dtype).dtype
    if dtype.kind != "c" and dtype.kind not in "iu":
        dtype = draw.choice([dtype, draw.choice([*awkward.FLOATS, np.dtype(">f4")])])
    out = awkward.view(draw, awkward.values(draw, args[3], dtype, "real"))
    checked("gather_reduce_grad", *args, **options | {"out": out, "add": True})
    awkward.assert_untouched(out)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4"])
@pytest.mark.parametrize("count", [4, 5000])
def test_a_sparse_update_touches_only_the_rows_used(dtype, count, threads):
    width = awkward.PAGE // np.dtype(dtype).itemsize
    table = awkward.fenced(4 * awkward.PAGE, True).view(dtype).reshape(4, width)
    for unused in table[1::2]:
        awkward.protect(unused, awkward.READ_ONLY)
    indices, grad = np.resize([0, 2, -1, 2], count), np.ones((1, width), dtype)
    fo.gather_reduce_grad(grad, indices, [0, count], table.shape, mode="drop", out=table, add=True)
    assert table[:, -1].tolist() == [count // 4, 0, count // 2, 0]
    for reduce, value in [("max", 4096), ("min", 5), ("set", 6)]:
        fo.scatter(table, indices, value, reduce=reduce, mode="drop")
        assert table[:, -1].tolist() == [value, 0, value, 0]


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_a_weight_for_each_head(reduce):
    x, weights, grad = normal(50, 4, 8), normal(300, 4), normal(3, 4, 8)
    indices, offsets = np.arange(300) % 50, [0, 100, 200, 300]
    terms = (x[indices] * weights[..., None].astype("f8")).reshape(3, 100, 4, 8)
    result = fo.gather_reduce(x, indices, offsets, reduce, weights=weights)
    assert_allclose(result, getattr(terms, reduce)(1), atol=1e-3)
    back = fo.gather_reduce_grad(grad, indices, offsets, x.shape, reduce, weights=weights)
    assert_allclose(np.vdot(back, x), np.vdot(grad, result), 1e-4)


def test_integers_that_the_target_cannot_hold_saturate_in_a_max_or_min():
    values = np.int32([70_000, -70_000])
    assert fo.scatter(np.int16([5, 5]), [0, 1], values, reduce="max").tolist() == [32767, 5]
    assert fo.scatter(np.uint8([5, 5]), [0, 1], values, reduce="min").tolist() == [5, 0]


def test_setting_items_that_are_no_numbers():
    checked("scatter", np.zeros(2, "V0"), [0], np.ones(1))
    assert fo.scatter(np.zeros(2, "U3"), [1], 2.5).tolist() == ["", "2.5"]
    with pytest.raises(ValueError, match="cannot hold"):
        fo.scatter(np.zeros(2, "u1,u1"), [0], INF)


@pytest.mark.parametrize("indices", [1, [1], [[1, 0]]])
def test_gathering_along_an_axis_in_blocks_of_one(indices):
    checked("gather", fo.reorder(normal(2, 3), "ab1a"), indices)


def test_an_empty_result_needs_no_memory_for_its_groups():
    checked("group_reduce", np.ones((2, 0)), [1, 0], count=2**59)
    checked("gather_reduce_grad", np.ones((1, 0)), [0], [0, 1], (2**59, 0))


def test_weights_dequantise_integer_rows():
    result = fo.gather_reduce(np.int8([[127, -128], [2, 4]]), [0, 1], weights=[0.5, 0.25])
    assert_array_equal(result, np.float32([64, -63]), strict=True)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_sorted_groups_are_bags(reduce):
    x, groups = normal(900, 3).round(), np.random.default_rng(0).integers(-1, 200, 900)
    bags = fo.gather_reduce(x, *fo.group_indices(groups), reduce)
    assert_array_equal(bags, fo.group_reduce(x, groups, reduce), strict=True)


@pytest.mark.parametrize("row", [(), (5,)])
@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_lengths_may_change_from_call_to_call(row, reduce, threads):
    rng, table = np.random.default_rng(0), normal(40, *row)
    for n, count in [(9, 3), (9, 4), (700, 4), (0, 4), (1, 1), (20_000, 2), (9, 3000), (9, 3)] * 2:
        offsets = np.array([0, *np.sort(rng.integers(0, n + 1, count - 1)), n])
        indices, groups = rng.integers(0, 40, n), rng.integers(0, count, n)
        x, weights = normal(n, *row), normal(n) if reduce == "mean" else None
        checked("gather_reduce", table, indices, offsets, reduce, weights=weights)
        checked("gather_reduce", table, indices[None], None, reduce)
        checked("gather_reduce", x, None, offsets, reduce)
        checked("gather_reduce_grad", normal(count, *row), indices, offsets, table.shape, "mean")
        checked("group_reduce", x, groups, reduce)
        checked("group_reduce", x, groups, reduce, count=count)
        checked("group_indices", groups)
        checked("scatter", table.copy(), indices, x, reduce="max" if reduce == "max" else "set")
        checked("gather", table, indices - 5, mode="drop")
        checked("gather", table, indices.reshape(-1, *[1] * len(row)), elementwise=True)
        checked("gather", table[None], (0 * indices, indices), (0, 1))


def test_an_option_is_not_remembered_from_the_call_before():
    x, groups = np.float32([[1, NAN], [2, 3], [5, 4]]), np.array([0, 0, 2])
    for options in [
        *[{"empty": empty} for empty in (0, -0.0, 1, NAN, 2)],
        *[{"ignore_nan": flag} for flag in (False, True)],
        *[{"return_indices": flag} for flag in (False, True)],
    ] * 2:
        checked("group_reduce", x, groups, "max", **options)
        checked("gather_reduce", x, groups, np.array([0, 2, 2, 3]), "max", **options)


N = 50_000
BAD_INDICES = {
    "bags": lambda i, out: fo.gather_reduce(out[:10] + 1, i, np.arange(N + 1), "max", out=out),
    "bags on the last axis": lambda i, out: fo.gather_reduce(out[:10] + 1, i[:, None], out=out),
    "gradient": lambda i, out: fo.gather_reduce_grad(
        out[:1] + 1, i, [0, N], out[:10].shape, out=out[:10]
    ),
    "update": lambda i, out: fo.gather_reduce_grad(
        out[:1] + 1, i, [0, N], out[:10].shape, out=out[:10], add=True
    ),
    "groups": lambda i, out: fo.group_reduce(out + 1, i, count=10, out=out[:10]),
    "sort": lambda i, out: fo.group_indices(i, 10),
    "set": lambda i, out: fo.scatter(out[:10], i, 5),
    "max": lambda i, out: fo.scatter(out[:10], i, out + 1, reduce="max"),
    "elementwise gather": lambda i, out: fo.gather(
        out[:10] + 1, i[:, None], elementwise=True, out=out
    ),
    "elementwise scatter": lambda i, out: fo.scatter(out[:10], i[:, None], 5, elementwise=True),
    "two axes, gather": lambda i, out: fo.gather(
        out[None, :10] + 1, (0 * i, i), (0, 1), out=out
    ),
    "two axes, scatter": lambda i, out: fo.scatter(
        out[:100].reshape(10, 10, -1), (0 * i, i), 5, (0, 1)
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", BAD_INDICES)
@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize(("dtype", "bad"), [("i4", 10), ("i8", 2**32), ("u8", 2**64 - 1)])
def test_a_late_bad_index_changes_nothing(name, width, dtype, bad, threads):
    indices, out = np.zeros(N, dtype), np.ones((N, width), "f4")
    BAD_INDICES[name](indices, out.copy())  # The bad call then meets a cached plan.
    indices[N - 10] = bad
    with pytest.raises(IndexError, match=f"{N - 10}.* is {bad}"):
        BAD_INDICES[name](indices, out)
    assert_array_equal(out, 1)


@pytest.mark.parametrize(
    ("at", "bad"), [(0, 1), (N - 9, 5), (N - 9, -1), (N - 9, 2**40), (N, N - 1)]
)
def test_a_late_bad_offset_changes_nothing(at, bad, threads):
    x, out = np.ones((2, N, 2), "f4")
    indices, offsets = np.arange(N), np.arange(N + 1)
    offsets[at] = bad
    for call in (
        lambda: fo.gather_reduce(x + 1, indices, offsets, "mean", out=out),
        lambda: fo.gather_reduce(x + 1, None, offsets, "max", out=out),
        lambda: fo.gather_reduce_grad(x + 1, indices, offsets, x.shape, out=out),
        lambda: fo.gather_reduce_grad(x, None, offsets, x.shape, out=out, add=True),
    ):
        with pytest.raises(ValueError, match=rf"offsets\[{at}\] is {bad}"):
            call()
        assert_array_equal(out, 1)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_out_may_be_an_input(dtype, threads):
    order, edges = np.arange(3000)[::-1] // 2, np.arange(3001)
    for call in (
        lambda x: checked("gather_reduce", x, order, edges, "max", out=x),
        lambda x: checked("gather_reduce", x[::-1], None, edges, out=x),
        lambda x: checked("gather_reduce_grad", x, order, edges, x.shape, out=x),
        lambda x: checked("gather_reduce_grad", x, order, edges, x.shape, out=x, add=True),
        lambda x: checked("group_reduce", x, order, count=3000, out=x),
        lambda x: checked("scatter", x, order, x),
        lambda x: checked("scatter", x, order, x, reduce="min"),
    ):
        call(normal(3000, 4, dtype=dtype))
    x = normal(3000, dtype=dtype)
    checked("gather_reduce", x + 1, order, edges, weights=x, out=x)
    for name, args in [("gather_reduce", [edges]), ("group_reduce", [])]:
        indices = np.arange(3000)[::-1].copy()
        checked(name, x, indices, *args, "max", out=indices)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1"])
def test_rows_of_every_width(dtype, instruction_set):
    rng = np.random.default_rng(0)
    for width in range(1, 200, 3):
        x, indices = rng.integers(-9, 9, (5, width)).astype(dtype), rng.integers(0, 5, (3, 4))
        assert_array_equal(fo.gather_reduce(x, indices, dtype="f4"), x[indices].sum(1))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("bags", "row"), [(3, (150, 70)), (701, (37,)), (1, (9001,))])
def test_bags_into_a_transposed_out(reduce, bags, row, threads):
    rng = np.random.default_rng(0)
    x, sizes = rng.random((20, *row), "f4"), rng.integers(0, 9, bags)
    sizes[bags // 2] = 40000 if len(row) == 1 < bags else 300
    offsets = np.append(0, sizes.cumsum())
    indices = rng.integers(0, len(x), offsets[-1])
    expected = fo.gather_reduce(x, indices, offsets, reduce)
    for out in (np.empty_like(expected, order="F"), np.empty_like(expected)[..., ::-1]):
        calls.assert_same(fo.gather_reduce(x, indices, offsets, reduce, out=out).copy(), expected)
