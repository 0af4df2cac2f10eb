"""Less usual ways to spell an argument, and less usual dtypes."""

import array
import collections
import copy
import pickle
import types

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastops as fo


@pytest.mark.parametrize(
    ("x", "fills"),
    [
        (np.zeros(2, "M8[s]"), [np.array(["2021", "2022"], "M8[ns]")]),
        (np.ones(2, [("a", "S2"), ("b", "i4")]), 0),
        (np.ones(2, "U3"), (1, 2.5)),
        (np.ones(2, "i4"), np.longdouble(2.5)),
        (np.ones(2, "u8"), (2**64 - 1, 2**63 + 1)),
        (np.ones((2, 2)), None),
        (np.ones((2, 2)), [[1], [2]]),
    ],
)
def test_fills_are_cast_as_numpy_casts_them(x, fills):
    expected = np.pad(x, 1, constant_values=fills)
    assert_array_equal(fo.pad(x, 1, constant_values=fills), expected, strict=True)


@pytest.mark.parametrize(
    "widths",
    [
        array.array("i", [1, 2]),
        collections.deque([1, 2]),
        range(1, 3),
        types.MappingProxyType({np.int8(-1): (1, 2)}),
        np.array([[1, 2]], "u8"),
    ],
)
def test_widths(widths):
    assert fo.pad([7], widths).tolist() == [0, 7, 0, 0]


def test_fills_of_narrow_integers_are_checked():
    assert fo.pad(np.zeros(1, ml_dtypes.int4), (1, 0), constant_values=-8).tolist() == [-8, 0]
    for dtype, value in [(ml_dtypes.int4, 8), (ml_dtypes.uint4, 16)]:
        with pytest.raises(ValueError, match="cannot hold"):
            fo.pad(np.zeros(1, dtype), 1, constant_values=value)


@pytest.mark.parametrize("dtype", ["S0", "U0", "V0"])
def test_items_of_no_bytes(dtype):
    x = np.ndarray(3, dtype)
    for result, length in [
        (fo.to_plain(x), 3),
        (fo.pad(x, 1, "edge"), 5),
        (fo.gather(x, [0, 2]), 2),
        (fo.sliding_window(x, 2, padding=1).ravel(), 8),
        (fo.extract_patches(x, [0], 2)[0], 2),
    ]:
        assert result.tolist() == [x.item(0)] * length


def test_lists_of_indices_that_numpy_would_not_keep_integral():
    assert fo.gather([5, 6, 7], [np.uint64(1), -1]).tolist() == [6, 7]
    for indices in ([0, -1, 2**64 - 1], [2**70]):
        with pytest.raises(IndexError, match="indices"):
            fo.gather([5, 6, 7], indices)


def test_a_list_of_masked_arrays_is_refused():
    with pytest.raises(TypeError, match="mask"):
        fo.to_plain([np.ma.ones(2)] * 2)


def test_no_origins():
    assert fo.extract_patches(np.ones((5, 5)), [], 2, axes=(0, 1)).shape == (0, 2, 2)
    stitcher = fo.Stitcher((3, 3))
    stitcher.add(np.zeros((0, 2, 2)), [])
    assert not stitcher.result().any()


def test_extreme_weights_and_copies_of_a_stitcher():
    stitcher = fo.Stitcher((3,), weights=[1e39, 1, 1e-50])
    stitcher.add(np.float32([[1, 2, 4]]), [0])
    for other in (copy.deepcopy(stitcher), pickle.loads(pickle.dumps(stitcher))):
        other.add(np.float32([[1, 2, 4]]), [0])
        assert other.result().tolist() == [1, 2, 4]


def test_folds_skip_the_padding_that_no_window_holds():
    """Visiting it would take 3**16 regions for one element, and then 10**10 kernel offsets."""
    options = {"padding": 1, "stride": 3, "mode": "edge"}
    assert fo.sliding_window_transpose(np.ones((1,) * 32), (1,) * 16, 1, **options).item() == 1
    kernel, options = (1, 200_000), {"padding": (2, 100_000), "mode": "wrap"}
    windows = fo.sliding_window(np.ones((1, 2)), kernel, **options)
    assert fo.sliding_window_transpose(windows, (1, 2), kernel, **options).sum() == windows.size
