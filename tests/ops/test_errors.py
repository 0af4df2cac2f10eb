"""Bad input gets an error that names it, and changes nothing."""

import sys

import numpy as np
import pytest
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import as_strided

import fastops as fo

X = np.arange(120, dtype="f4").reshape(2, 3, 4, 5)
B = fo.reorder(X, "nChw2c")
BYTES = np.zeros(4, "u1")
NEAR_LIMIT = 2**63 - 1
DATES, WORDS = np.zeros(2, "M8[D]"), np.array(["one", "two"])
RAGGED = [[0, 1], [1]]
FAR_GROUPS = np.array([0, 2**64 - 1], "u8")

REFUSED = [
    (lambda: fo.transpose(X, (0, 1, 2)), ValueError, "axes"),
    (lambda: fo.transpose(X, (0, 1, 2, 2)), ValueError, "axes"),
    (lambda: fo.transpose(X, (0, 1, 2, 4)), AxisError, "axis 4"),
    (lambda: fo.transpose(X, (0, 1, 2, 3.0)), TypeError, "axes"),
    (lambda: fo.reorder(X, "ncw"), ValueError, "3 axes"),
    (lambda: fo.reorder(X, 5), TypeError, "layout"),
    (lambda: fo.reorder(X, f"nchw{10**17}c{10**17}c"), ValueError, "too big|too large"),
    (lambda: fo.reorder(X, "nChw2c", out=X.copy()), TypeError, "BlockedArray"),
    (lambda: fo.reorder(X, "nhwc", out=B), ValueError, "layout"),
    (lambda: fo.to_plain(X, out=B), TypeError, "out"),
    (lambda: fo.to_plain(X, dtype=bool), TypeError, "bool"),
    (lambda: fo.to_plain(X, dtype="c8"), TypeError, "complex64"),
    (lambda: fo.to_plain(X, scale=1j), TypeError, "scale"),
    (lambda: fo.to_plain(X, shift=[1, 2, 3]), ValueError, "shift"),
    (lambda: fo.to_plain(X, dtype="f8", out=X.copy()), TypeError, "out has dtype"),
    (lambda: fo.add_n([]), ValueError, "empty"),
    (lambda: fo.add_n([X, X[0]]), ValueError, r"arrays\[1\]"),
    (lambda: fo.add_n([X, X], [1]), ValueError, "scales"),
    (lambda: fo.add_n([X > 0]), TypeError, "bool"),
    (lambda: fo.add_n([X * 1j], dtype="f4"), TypeError, "imaginary"),
    (lambda: fo.gather(X, [0.0]), TypeError, "indices"),
    (lambda: fo.gather(X, [True]), TypeError, "indices"),
    (lambda: fo.gather(X, [-3]), IndexError, r"indices\[0\] is -3"),
    (lambda: fo.gather(X[:0], [0], mode="wrap"), IndexError, "length 0"),
    (lambda: fo.gather(X, [0], 4), AxisError, "axis 4"),
    (lambda: fo.gather(X, [0], True), TypeError, "axis"),
    (lambda: fo.gather(X, [0], mode="edge"), ValueError, "mode"),
    (lambda: fo.gather(X, [[0]] * 2, 0, batch_dims=1), ValueError, "batch_dims"),
    (lambda: fo.gather(X, [[0]] * 3, 1, batch_dims=1), ValueError, "batch_dims"),
    (lambda: fo.gather_grad(X, [0], X.shape), ValueError, "grad has shape"),
    (lambda: fo.scatter_add([1.0], [0], 1), TypeError, "in place"),
    (lambda: fo.scatter_add(BYTES, [0], 1.5), TypeError, "values"),
    (lambda: fo.scatter_add(BYTES, [0], 300), ValueError, "300"),
    (lambda: fo.scatter_add(BYTES, [0], np.ones(1)), TypeError, "same kind"),
    (lambda: fo.scatter_add(BYTES, [0], BYTES), ValueError, "broadcast"),
    (lambda: fo.gather_sum(X, [0, 1], [1, 2]), ValueError, r"offsets\[0\] is 1"),
    (lambda: fo.gather_sum(X, [0, 1], [0, 2, 1, 2]), ValueError, r"offsets\[2\] is 1"),
    (lambda: fo.gather_sum(X, [0, 1], [0, 5, 2]), ValueError, r"offsets\[1\] is 5"),
    (lambda: fo.gather_sum(X, [0, 1], [0, 1]), ValueError, r"offsets\[1\] is 1"),
    (lambda: fo.gather_sum(X, [0, 1], []), ValueError, "offsets"),
    (lambda: fo.gather_sum(X, [0, 1], [0, 2], weights=[1]), ValueError, "weights"),
    (lambda: fo.pad(BYTES, 1, constant_values=300), ValueError, "300"),
    (lambda: fo.pad(BYTES, 1, constant_values=(0, -1)), ValueError, "-1"),
    (lambda: fo.pad(BYTES, 1, constant_values=np.nan), ValueError, "nan"),
    (lambda: fo.pad(BYTES, 1.0), TypeError, "pad_width"),
    (lambda: fo.pad(BYTES, (1, 2, 3)), ValueError, "pad_width"),
    (lambda: fo.pad(BYTES, -3), ValueError, "crops"),
    (lambda: fo.pad(BYTES, NEAR_LIMIT), ValueError, "pad_width"),
    (lambda: fo.pad(X, 2**40), ValueError, "too big|too large"),
    (lambda: fo.pad(BYTES, 2**55), MemoryError, ""),
    (lambda: fo.pad(BYTES, 1, "median"), ValueError, "mode"),
    (lambda: fo.pad_grad(BYTES, 3), ValueError, "grad has shape"),
    (lambda: fo.pad_spatial(X, [1] * 6), ValueError, "use fastops.pad"),
    (lambda: fo.pad_spatial(X, [1] * 3), ValueError, "pair"),
    (lambda: fo.pad_spatial(X, [1] * 2, data_format="NHWC"), ValueError, "pair"),
    (lambda: fo.pad_spatial(X, [1] * 2, data_format="NCL"), ValueError, "data_format"),
    (lambda: fo.sliding_window(X[0], 2), ValueError, "axes"),
    (lambda: fo.sliding_window(X, 6), ValueError, "spans 6"),
    (lambda: fo.sliding_window(X, 2, axes=(3, 2)), ValueError, "ascending"),
    (lambda: fo.sliding_window(X, 2, order="rows"), ValueError, "order"),
    (lambda: fo.sliding_window(X, NEAR_LIMIT), ValueError, "kernel_size"),
    (lambda: fo.sliding_window(X, 2, padding=NEAR_LIMIT), ValueError, "padding"),
    (lambda: fo.sliding_window(X, 2, padding=-1), ValueError, "padding"),
    (lambda: fo.sliding_window(X, 2, stride=NEAR_LIMIT), ValueError, "stride"),
    (lambda: fo.sliding_window(X, 2, stride=0), ValueError, "stride"),
    (lambda: fo.sliding_window(X, 2, stride=-1), ValueError, "stride"),
    (lambda: fo.sliding_window(BYTES, 2, padding=1, constant_values=300), ValueError, "300"),
    (lambda: fo.sliding_window_transpose(X, (5, 7), (4, 4)), ValueError, "windows has shape"),
    (lambda: fo.tile_origins((4, 4), (2, 2, 2)), ValueError, "size"),
    (lambda: fo.extract_patches(X, [[0, 9]], 2), ValueError, "axes"),
    (lambda: fo.extract_patches(X, [[0, 2**62]], 2, axes=(2, 3)), ValueError, "origins"),
    (lambda: fo.extract_patches(X, [[0, 0]], (2,)), ValueError, "origins"),
    (lambda: fo.Stitcher((4,), weights="box"), ValueError, "weights"),
    (lambda: fo.Stitcher((4,), weights=[-1, 1]), ValueError, "weights"),
    (lambda: fo.scatter(DATES, [0], DATES[0], reduce="max"), TypeError, "target .* be reduced"),
    (lambda: fo.scatter(WORDS, [0], "a", reduce="min"), TypeError, "target .* be reduced"),
    (lambda: fo.scatter(BYTES, (0, 1), 1), TypeError, "a tuple, which NumPy"),
    (lambda: fo.concatenate([WORDS], dtype="U5"), TypeError, "^arrays has dtype"),
    (lambda: fo.stack([DATES], scale=2), TypeError, "^arrays has dtype"),
    (lambda: fo.pad_stack([X], dtype="c8"), TypeError, "^arrays has dtype"),
    (lambda: fo.gather_reduce(X, RAGGED), ValueError, "^indices is ragged.* offsets"),
    (lambda: fo.gather_reduce_grad(X, RAGGED, None, X.shape), ValueError, "ragged.* offsets"),
    (lambda: fo.gather_reduce(X, [0], RAGGED), ValueError, "^offsets is ragged.* shape$"),
    (lambda: fo.gather(X, RAGGED), ValueError, "^indices is ragged.* shape$"),
    (lambda: fo.transpose(RAGGED), ValueError, "^x is ragged"),
    (lambda: fo.stack([X, RAGGED]), ValueError, r"^arrays\[1\] is ragged"),
    (lambda: fo.scatter(BYTES, [0, 1], RAGGED), ValueError, "^values is ragged"),
    (lambda: fo.group_reduce([1, 2], FAR_GROUPS), ValueError, r"^groups\[1\] is 18446"),
    (lambda: fo.group_reduce([1], [0], empty=RAGGED), ValueError, "^empty is ragged"),
    (lambda: fo.pad_spatial(X, [1] * 4, value=RAGGED), ValueError, "^value is ragged"),
    (lambda: fo.group_indices(FAR_GROUPS), ValueError, r"^groups\[1\] is 18446"),
    (lambda: fo.group_reduce([[], []], FAR_GROUPS, count=1), IndexError, r"^groups\[1\]"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED)
def test_refused(call, error, message):
    with pytest.raises(error, match=message or None):
        call()
    assert not BYTES.any()


def test_failing_calls_keep_no_references():
    before = [sys.getrefcount(each) for each in (X, B, BYTES, X.dtype)]
    for call, error, _ in REFUSED * 30:
        with pytest.raises(error):
            call()
    growth = np.subtract([sys.getrefcount(each) for each in (X, B, BYTES, X.dtype)], before)
    assert growth[:3].tolist() == [0, 0, 0] and growth[3] < 30


WITH_OUT = [
    fo.to_plain,
    fo.transpose,
    lambda x, **out: fo.add_n([x], **out),
    lambda x, **out: fo.gather(x, [0, 1], **out),
    lambda x, **out: fo.pad(x, 0, **out),
    lambda x, **out: fo.sliding_window(x[0], 2, padding=[(0, 1)], **out),
]


@pytest.mark.parametrize("call", WITH_OUT)
def test_inputs_that_hold_references_or_masks(call):
    with pytest.raises(TypeError, match="mask"):
        call(np.ma.ones((2, 2)))
    with pytest.raises(TypeError, match="object"):
        call(np.ones((2, 2), object))
    if hasattr(np.dtypes, "StringDType"):
        with pytest.raises(TypeError, match="StringDType"):
            call(np.ones((2, 2), "T"))


@pytest.mark.parametrize("call", WITH_OUT)
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((2, 3)), ValueError, "shape"),
        (np.broadcast_to(np.zeros((2, 2)), (2, 2)), ValueError, "read-only"),
        (as_strided(np.zeros(4), (2, 2), (8, 8)), ValueError, "overlaps itself"),
        (as_strided(np.zeros(4), (2, 2), (16, 4)), ValueError, "overlaps itself"),
        ([[0.0, 0.0], [0.0, 0.0]], TypeError, "in place"),
    ],
)
def test_bad_out(call, out, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 2)), out=out)
    assert not np.any(out)


def test_interleaved_out_does_not_count_as_overlapping():
    out = as_strided(np.zeros(9), (3, 2), (16, 24))
    assert fo.to_plain([[1, 2], [3, 4], [5, 6]], out=out).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_plans_are_not_shared_between_equal_values_of_other_types():
    fo.pad(BYTES, 1)
    for width in (True, 1.0):
        with pytest.raises(TypeError, match="pad_width"):
            fo.pad(BYTES, width)
