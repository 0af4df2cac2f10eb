"""The operators on more than 2**32 elements: pytest -m huge."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastops as fo

pytestmark = pytest.mark.huge
ROWS, COLUMNS = 65_540, 65_537
PROBED = [0, 32_768, 65_536, ROWS - 1]  # rows on both sides of 2**31 and 2**32 elements


@pytest.fixture(scope="module")
def x():
    line = np.random.default_rng(0).integers(1, 100, ROWS + COLUMNS, "u1")
    return np.lib.stride_tricks.sliding_window_view(line, COLUMNS)[:ROWS].copy()


def test_layouts(x):
    assert_array_equal(fo.transpose(x)[:, PROBED], x[PROBED].T)
    assert_array_equal(fo.to_plain(x, dtype="i1", scale=-1)[PROBED], -x[PROBED].view("i1"))
    blocked = fo.reorder(x, "Nc16n")
    assert_array_equal(blocked.data[-1, :, 3], x[-1])
    assert_array_equal(fo.to_plain(blocked)[PROBED], x[PROBED])


def test_add_n(x):
    assert_array_equal(fo.add_n([x, x[::-1]])[PROBED], x[PROBED] + x[::-1][PROBED])


def test_gathers(x):
    backwards = np.arange(ROWS, dtype="i4")[::-1]
    assert_array_equal(fo.gather(x, backwards)[PROBED], x[::-1][PROBED])
    assert_array_equal(fo.gather_grad(x, backwards, x.shape)[PROBED], x[::-1][PROBED])
    assert_array_equal(fo.batch_gather(x, backwards[3:])[PROBED], x[PROBED, ::-1])
    assert_array_equal(fo.batch_gather_grad(x, backwards[3:], x.shape)[PROBED], x[PROBED, ::-1])


def test_every_index_counts(x):
    assert_array_equal(fo.gather(np.arange(100, 200, dtype="u1"), x)[PROBED], x[PROBED] + 100)
    assert fo.scatter_add(np.zeros(100, "i8"), x, 1).sum() == x.size


def test_gather_sum(x):
    table = np.broadcast_to(x[0].astype("f4"), x.shape)
    sums = fo.gather_sum(table, np.arange(ROWS), [0, ROWS])
    assert_array_equal(sums[0], table[0] * ROWS)


def test_pads(x):
    padded = fo.pad_spatial(x, [1, 2, 0, 1], "wrap", data_format="HW")
    assert_array_equal(padded[PROBED], np.pad(x[PROBED], [(0, 0), (1, 2)], "wrap"))
    assert_array_equal(padded[-1], padded[0])
    del padded
    assert_array_equal(fo.pad(x.ravel(), 3, "edge")[-5:], x[-1, [-2, -1, -1, -1, -1]])
    back = fo.pad_grad(x, {0: (0, 1)}, "edge")
    assert_array_equal(back[-2:], [x[-3], x[-2] + x[-1]])


def test_windows(x):
    windows = fo.sliding_window(x.ravel(), 4, stride=4, padding=4, mode="edge")
    assert_array_equal(windows[-2:], [x[-1, -4:], x[-1, [-1] * 4]])
    back = fo.sliding_window_transpose(windows, x.size, 4, stride=4, padding=4)
    assert_array_equal(back.reshape(x.shape)[PROBED], x[PROBED])


def test_tiles(x):
    patches = fo.extract_patches(x, [[0, 0], [ROWS // 2, 0]], (ROWS // 2, COLUMNS))
    assert_array_equal(patches.reshape(x.shape)[PROBED], x[PROBED])
    del patches
    stitcher = fo.Stitcher((1, COLUMNS), "f8", axes=0)
    origins = np.full(ROWS, 5)
    origins[-1] = 0
    stitcher.add(x[:, None], origins)
    assert_array_equal(stitcher.result()[0], x[-1])


def test_reductions_by_index(x):
    pairs = np.reshape(PROBED, (2, 2))
    assert_array_equal(fo.gather_reduce(x, pairs, None, "max"), x[pairs].max(1))
    groups = np.full(ROWS, -1)
    groups[PROBED] = [0, 0, 1, 1]
    assert_array_equal(fo.group_reduce(x, groups), x[pairs].sum(1))
    assert_array_equal(fo.scatter(np.zeros(x.shape, "u1"), PROBED, x[:4])[PROBED], x[:4])


def test_joins_and_pools(x):
    assert_array_equal(fo.concatenate([x[:9], x[9:]])[PROBED], x[PROBED])
    assert_array_equal(fo.argmax(x, 1)[PROBED], x[PROBED].argmax(1))
    pooled = fo.window_reduce(x, (16,), "max", stride=16)
    assert_array_equal(pooled[PROBED], x[PROBED, :-1].reshape(4, -1, 16).max(2))
