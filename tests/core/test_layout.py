import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastops as fo

DATA = Path(__file__).parents[1] / "data"
X = np.arange(2 * 20 * 5 * 7, dtype="f4").reshape(2, 20, 5, 7)


def test_every_onednn_alias():
    for name, meaning in json.loads((DATA / "onednn_aliases.json").read_text()).items():
        assert fo.Layout(name) == fo.Layout(meaning), name


def test_layouts_are_values():
    layout = fo.Layout("nChw8c")
    assert {layout, fo.Layout("aBcd8b"), fo.Layout("NCHW8c"), fo.Layout(layout)} == {layout}
    assert layout not in (fo.Layout("nChw16c"), fo.Layout("nhwC8c"), "nChw8c")
    assert pickle.loads(pickle.dumps(layout)) == layout
    assert (repr(layout), str(layout), layout.ndim) == ("Layout('nChw8c')", "nChw8c", 4)
    with pytest.raises(AttributeError):
        layout.tag = "nchw"


@pytest.mark.parametrize(
    "tag",
    [
        "",
        "nchh",
        "nchq",
        "nChw0c",
        "nChw8",
        "nChw8d",
        "8cnchw",
        "abcdefghijklm",
        "nchw\n",
        "a" + "2a" * 13,
    ],
)
def test_bad_tags(tag):
    with pytest.raises(ValueError, match="layout is"):
        fo.Layout(tag)


def test_constructor_wraps_without_copying():
    flat = np.zeros(2 * 3 * 5 * 7 * 8, "f4")
    b = fo.BlockedArray(flat, "nChw8c", X.shape)
    assert b.data.shape == (2, 3, 5, 7, 8) and np.shares_memory(b.data, flat)
    assert (b.shape, b.ndim, b.dtype, len(b)) == (X.shape, 4, X.dtype, 2)
    with pytest.raises(ValueError, match="data has shape"):
        fo.BlockedArray(X, "nChw8c", X.shape)


def test_data_resized_behind_its_back_is_refused():
    b = fo.reorder(X, "nChw8c")
    b._data.resize((3,), refcheck=False)
    with pytest.raises(ValueError, match="was changed"):
        fo.to_plain(b)


@pytest.mark.parametrize("key", [np.s_[1:], np.s_[..., ::-2], np.s_[:, :, 1:4], np.s_[5:, ..., :2]])
def test_slices_are_views(key):
    b = fo.reorder(X, "nhwC8c")
    assert b[key].data.base is b.data
    assert_array_equal(np.asarray(b[key]), X[key])


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (0, TypeError),
        (np.s_[:, 1:], IndexError),
        (np.s_[..., ...], IndexError),
        (np.s_[:, :, :, :, :], IndexError),
    ],
)
def test_other_indices_are_refused(key, error):
    with pytest.raises(error):
        fo.reorder(X, "nChw8c")[key]


def test_scatter_into_a_blocked_target():
    b = fo.reorder(X, "nChw8c")
    assert fo.scatter_add(b, [19, 19], 1, 1) is b
    assert_array_equal(np.asarray(b), X + 2 * (np.arange(20) == 19)[:, None, None])


def test_pickles_out_of_band():
    b, buffers = fo.reorder(X, "nChw8c"), []
    stream = pickle.dumps(b, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(stream, buffers=buffers)
    assert len(stream) < 400 and np.shares_memory(loaded.data, b.data)
    assert_array_equal(np.asarray(loaded), X)


def test_stored_pickle_opens():
    stored = (DATA / "blocked.pickle").read_bytes()
    b = pickle.loads(stored)
    assert b.layout == fo.Layout("nChw4c")
    assert_array_equal(np.asarray(b), np.arange(60, dtype="<i2").reshape(2, 5, 2, 3))
    assert b"fastops._" not in stored + pickle.dumps(b)


def test_functions_pickle():
    for name in set(fo.__all__) - {"__version__"}:
        assert pickle.loads(pickle.dumps(getattr(fo, name))) is getattr(fo, name)
