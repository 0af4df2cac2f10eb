"""`scatter_add` narrows no value before adding it, and writes only the rows that it is given."""

import concurrent.futures
import sys

import awkward
import ml_dtypes
import modes
import numpy as np
import pytest
import reference
from calls import assert_same

import fastops as fo

F16, BF16 = np.dtype("f2"), np.dtype(ml_dtypes.bfloat16)
LENGTHS = [4, 100_000]  # A target may be short or long beside the number of indices.
SIGNALLING_NANS = {"float16": 0x7C01, "bfloat16": 0x7F81, "float32": 0x7F80_0001}
TARGETS = [F16, BF16, np.dtype("f4"), F16.newbyteorder(), np.dtype("f4").newbyteorder()]
LAYOUTS = [None, "ba", "aB4b", "Ab4a"]


@pytest.fixture(params=[reference, fo], ids=["reference", "package"])
def ops(request):
    return request.param


def stored_as(layout, x):
    return (
        x if layout is None else fo.BlockedArray(reference.block(x, layout).data, layout, x.shape)
    )


def test_a_tuple_of_indices_is_refused():
    target = np.zeros((3, 3))
    for indices in [([0, 1], [1, 2]), (np.array([0]),), (0, 1), ()]:
        with pytest.raises(TypeError, match=r"tuple.*list"):
            fo.scatter_add(target, indices, 1)
    assert not target.any()
    assert fo.gather([5, 6, 7], (2, 0)).tolist() == [7, 5]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(
    ("dtype", "start", "values", "total"),
    [
        (F16, -60000, np.float32([70000]), 10000),
        (F16, -60000, np.int32([70000]), 10000),
        (F16, -60000, 70000.0, 10000),
        (F16, -60000, 70000, 10000),
        (F16, 0, np.full(100_000, 2e-8, "f4"), 0.002),
        (F16, 1, np.float64([2**-11, 2**-40]), 1 + 2**-10),
        (F16, 1, 2**-11 + 2**-40, 1),  # The scalar is float32, and the tie goes to even.
        (F16, 0, np.int64([2**40 + 1, -(2**40)]), 1),
        (F16.newbyteorder(), -60000, np.float32([70000]), 10000),
        (BF16, -256, np.float32([257]), 1),
        (BF16, -256, F16.type([257]), 1),
        (BF16, 1, np.float64([2**-8, 2**-40]), 1 + 2**-7),
        ("f4", -1, np.float64([1 + 2**-40]), 2**-40),
        ("f4", -1, np.float64(1 + 2**-40), 2**-40),
        ("f4", -1, 1 + 2**-40, 0),  # A Python scalar takes the target's dtype.
        ("f4", 1, np.float64([2**-40, -1]), 0),  # Each addition is rounded to the target.
        ("f4", -(2**24), np.int32([2**24 + 1]), 1),
        ("c8", -1j, np.complex128([(1 + 2**-40) * 1j]), 2**-40 * 1j),
        ("c8", -1, np.float64([1 + 2**-40]), 2**-40),
    ],
)
def test_values_are_not_narrowed(ops, dtype, start, values, total, length):
    target = np.full(length, start, dtype)
    expected = target.copy()
    expected[2] = total
    assert_same(ops.scatter_add(target, np.full(np.size(values), 2), values), expected)


@pytest.mark.parametrize("row", [(), (3,), (70,)])
@pytest.mark.parametrize(
    ("dtype", "source"),
    [("f4", source) for source in ("f8", ">f8", "f2", "i2", "i4", "u8", "?")]
    + [(">f4", "f8"), ("f8", "i8"), ("c8", "c16"), ("c8", "f8"), ("c16", "c8")],
)
def test_the_bits_are_those_of_add_at(ops, dtype, source, row, threads):
    rng = np.random.default_rng(0)
    target, indices = rng.normal(size=(50, *row)).astype(dtype), rng.integers(0, 50, 900)
    values = rng.random((900, *row)) * (30_000 if source[-1] == "2" else 2**30)
    values = (values * (1 + 0.3j) if source[0] == "c" else values).astype(source)
    expected = target.copy()
    np.add.at(expected, indices, values)
    assert_same(ops.scatter_add(target, indices, values), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", TARGETS, ids=str)
def test_other_rows_keep_their_bits(ops, dtype, length, layout):
    bits = np.dtype(f"u{dtype.itemsize}").newbyteorder(dtype.byteorder)
    x = np.full((length, 3), SIGNALLING_NANS[dtype.name], bits).view(dtype)
    x[[1, 3]] = 1
    expected = x.copy()
    expected[[1, 3]] = [[3], [2]]
    with np.errstate(invalid="ignore"):
        result = ops.scatter_add(stored_as(layout, x), [1, 3, 1], np.ones((3, 3), "f4"))
    assert_same(reference.logical(result), expected, exact_nans=True)


def add_beside_read_only_rows():
    """Add to targets whose first half lies on read-only pages, where a write ends the process."""
    for dtype in TARGETS:
        for layout in (None, "ab", "aB4b", "Ab4a"):
            for length, count in [(8, 1), (8, 100), (4096, 1), (4096, 100)]:
                half = length * 4 * dtype.itemsize // 2
                locked = -(-half // awkward.PAGE) * awkward.PAGE
                memory = awkward.fenced(locked + half, False)
                awkward.protect(memory[:locked], awkward.READ_ONLY)
                flat = memory[locked - half :].view(dtype)
                shape = (length, 4)
                target = fo.BlockedArray(flat, layout, shape) if layout else flat.reshape(shape)
                fo.scatter_add(target, np.full(count, length // 2), np.ones((count, 4), "f4"))
                expected = np.zeros(shape, dtype)
                expected[length // 2] = count
                assert_same(reference.logical(target), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_other_rows_may_be_read_only():
    modes.run_python("from ops.test_scatter import *; add_beside_read_only_rows()")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", TARGETS, ids=str)
def test_two_threads_on_disjoint_rows_lose_no_update(dtype, layout):
    target = stored_as(layout, np.zeros((4, 4096), dtype))

    def count_up(rows):
        for _ in range(250):  # bfloat16 counts exactly up to 256.
            fo.scatter_add(target, rows * 2, np.float32([[2], [2], [-1], [-1]]))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(count_up, ([0, 2], [1, 3])))
    finally:
        sys.setswitchinterval(interval)
    assert_same(reference.logical(target), np.full((4, 4096), 250, dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i8,f4", (2**60 + 1, 2.5)),
        ("u1,U3", (1, "one")),
        ([("pair", "i2,i2"), ("row", "f4", 2)], ((1, 2), [3, 4])),
        ("M8[s]", "2020-02-29"),
        ("m8[s]", "NaT"),
    ],
)
def test_one_record_or_date_is_set_as_numpy_sets_it(dtype, value):
    target, expected = np.zeros((2, 3, 2), dtype)
    expected[[0, 2]] = expected[1, 1] = value
    fo.scatter(target, [0, 2], value)
    fo.scatter(target, ([1], [1]), value, (0, 1))
    assert target.tobytes() == expected.tobytes()


def test_other_tuples_list_their_values():
    records = np.array([(1, 2.5), (3, 4.5)], "i4,f4")
    assert fo.scatter(np.zeros(2), [1, 0], (1, 2)).tolist() == [2, 1]
    assert fo.scatter(np.zeros_like(records), [1, 0], tuple(records)).tolist() == [
        (3, 4.5),
        (1, 2.5),
    ]


@pytest.mark.parametrize(("dtype", "value"), [("i4,f4", (1, 2, 3)), ("M8[s]", "soon")])
def test_a_bad_record_or_date_is_refused(dtype, value):
    with pytest.raises(ValueError, match=r"values is .* cannot hold"):
        fo.scatter(np.zeros(2, dtype), [0], value)


@pytest.mark.parametrize(
    ("shape", "axis", "batch_dims", "listed"),
    [
        ((23, 9, 3, 1301), 1, 0, (2, 5)),
        ((1301, 3, 9, 23), 2, 0, (11,)),
        ((3, 29, 9001), 1, 1, (3, 31)),
    ],
)
def test_a_narrow_gradient_of_a_transposed_array(shape, axis, batch_dims, listed):
    rng = np.random.default_rng(0)
    indices, options = rng.integers(0, shape[axis], listed), {"batch_dims": batch_dims}
    gathered = (*shape[:axis], *listed[batch_dims:], *shape[axis + 1 :])
    grad = rng.random(gathered, "f4").astype("f2", order="F")
    expected = fo.gather_grad(grad.astype("f4"), indices, shape, axis, **options).astype("f2")
    for out in (None, np.ones(shape, "f2"), np.ones(shape, "f2", "F")):
        result = fo.gather_grad(grad, indices, shape, axis, **options, out=out)
        np.testing.assert_array_equal(result, expected)
    indices.flat[-1] = shape[axis]
    with pytest.raises(IndexError):
        fo.gather_grad(2 * grad, indices, shape, axis, **options, out=out)
    np.testing.assert_array_equal(out, expected)
