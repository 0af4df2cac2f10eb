"""Arrays that `np.asarray` cannot read, and arrays with labels."""

import array
import sys
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal
from test_interop import WRITES

import fastops as fo

X = np.arange(24, dtype="f4").reshape(4, 6)
writable_dlpack = pytest.mark.skipif(
    not np.from_dlpack(X).flags.writeable, reason="this NumPy imports DLPack read-only"
)


class OnlyDLPack:
    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class Sequence(OnlyDLPack):
    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        raise AssertionError("read element by element")


class Unversioned(OnlyDLPack):
    """Before 1.0, DLPack could not say whether memory may be written."""

    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


class Copying(OnlyDLPack):
    def __dlpack__(self, **options):
        return self.data.copy().__dlpack__(**options)


def tensor(values):
    return pytest.importorskip("torch").from_numpy(values.astype("f4")).bfloat16()


def stitched(x):
    stitcher = fo.Stitcher((9,))
    stitcher.add(x, [0, 1, 2, 3])
    return stitcher.result()


READS = {
    "to_plain": lambda x: fo.to_plain(x, dtype="f8"),
    "scale": lambda x: fo.to_plain(X, scale=x, shift=x),
    "transpose": fo.transpose,
    "reorder": lambda x: fo.reorder(x, "aB4b").data,
    "BlockedArray": lambda x: fo.BlockedArray(x, "ab", X.shape).data,
    "add_n": lambda x: fo.add_n([x, x]),
    "concatenate": lambda x: fo.concatenate([x, x], 1),
    "stack": lambda x: fo.stack([x, x]),
    "pad_stack": lambda x: fo.pad_stack([x, x], (5, 7)),
    "gather": lambda x: fo.gather(x, [3, 0]),
    "gather_grad": lambda x: fo.gather_grad(x, [1, 0, 1, 1], (2, 6)),
    "gather_reduce": lambda x: fo.gather_reduce(x, [[0, 2]], None, "max"),
    "weights": lambda x: fo.gather_reduce(X, np.ones(X.shape, int), weights=x),
    "gather_reduce_grad": lambda x: fo.gather_reduce_grad(x, [[0]] * 4, None, (2, 6)),
    "group_reduce": lambda x: fo.group_reduce(x, [1, 0, 1, 1], "mean"),
    "scatter_add": lambda x: fo.scatter_add(X.copy(), [1, 0, 1, 1], x),
    "pad": lambda x: fo.pad(x, 2, "reflect"),
    "pad_spatial": lambda x: fo.pad_spatial(x, [1, 2], data_format="HW"),
    "pad_grad": lambda x: fo.pad_grad(x, 1, "edge"),
    "sliding_window": lambda x: fo.sliding_window(x, (2, 2)),
    "sliding_window_transpose": lambda x: fo.sliding_window_transpose(x, (9,), (6,)),
    "extract_patches": lambda x: fo.extract_patches(x, [[1, 1]], (2, 2)),
    "Stitcher": stitched,
    "map_tiles": lambda x: fo.map_tiles(lambda tiles: tiles, x, (4, 4)),
    "window_reduce": lambda x: fo.window_reduce(x, (2, 2), "mean"),
    "argmax": lambda x: fo.argmax(x, 0),
}


@pytest.mark.parametrize("kind", [OnlyDLPack, Sequence, Unversioned])
@pytest.mark.parametrize("name", READS)
def test_dlpack_is_read(name, kind):
    for x in (X, X[::-1], np.asfortranarray(X)):
        assert_array_equal(READS[name](kind(x)), READS[name](x), strict=True)


@pytest.mark.parametrize("name", READS)
def test_a_bfloat16_tensor_is_read(name):
    for x in (tensor(X), tensor(X.T.copy()).T):
        assert_array_equal(READS[name](x), READS[name](X.astype(bfloat16)), strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3)])
@pytest.mark.parametrize("wrap", [OnlyDLPack, tensor])
def test_scalars_and_empty_arrays(wrap, shape):
    x = np.full(shape, 3, "f4")
    assert_array_equal(fo.to_plain(wrap(x), dtype="f4"), x, strict=True)


def test_indices_through_dlpack():
    indices, offsets = OnlyDLPack(np.int32([3, 0, 1])), OnlyDLPack(np.array([0, 2, 3]))
    assert_array_equal(fo.gather(X, indices), X[[3, 0, 1]])
    assert_array_equal(fo.gather_sum(X, indices, offsets), [X[3] + X[0], X[1]])


@pytest.mark.parametrize("wrap", [OnlyDLPack, tensor])
def test_nothing_is_copied(wrap):
    x = wrap(X.copy())
    view = fo.BlockedArray(x, "ab", X.shape).data
    x.data[1, 2] = -5
    assert view[1, 2] == -5

    table = wrap(np.ones((1000, 1000), "f4"))
    tracemalloc.start()
    try:
        fo.gather(table, [7])
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()


@writable_dlpack
@pytest.mark.parametrize("name", [name for name in WRITES if name != "a NumPy view"])
def test_dlpack_is_written(name):
    out, expected = np.zeros((2, 4), "f4"), np.zeros((2, 4), "f4")
    WRITES[name](OnlyDLPack(out))
    WRITES[name](expected)
    assert out.any()
    assert_array_equal(out, expected)


@writable_dlpack
def test_overlap_is_seen_through_dlpack():
    x = np.arange(64.0).reshape(8, 8)
    expected, out = x.T.copy(), OnlyDLPack(x)
    assert fo.transpose(OnlyDLPack(x), out=out) is out
    assert_array_equal(x, expected)


@writable_dlpack
def test_dlpack_that_may_not_be_written_is_refused():
    out = np.zeros_like(X)
    for target in (OnlyDLPack(np.broadcast_to(out, out.shape)), Unversioned(out)):
        with pytest.raises(ValueError, match="out is read-only"):
            fo.to_plain(X, out=target)
    with pytest.raises(TypeError, match="out is a Copying, which cannot be written in place"):
        fo.to_plain(X, out=Copying(out))
    assert not out.any()


def test_a_buffer_is_preferred_to_dlpack():
    class Both(array.array):
        def __dlpack__(self, stream=None):
            raise AssertionError("this would be read-only")

    assert fo.to_plain(X[0], out=Both("f", [0] * 6)).tolist() == X[0].tolist()


def test_what_dlpack_cannot_bring_is_a_type_error():
    for data in (X.astype("M8[s]"), tensor(X)):
        with pytest.raises(TypeError, match=r"x is a OnlyDLPack.*through DLPack"):
            fo.transpose(OnlyDLPack(data))


@pytest.mark.parametrize(
    "write",
    [
        lambda out: fo.to_plain(X, out=out),
        lambda out: fo.add_n([out, X], out=out),
        lambda out: fo.gather(X, [0, 1, 2, 3], dtype=bfloat16, out=out),
        lambda out: fo.scatter_add(out, [0, 1, 2, 3], X),
        lambda out: fo.map_tiles(tensor, X, (4, 4), out=out),
    ],
)
def test_a_bfloat16_tensor_is_written_and_torch_notices(write):
    saved = tensor(np.zeros((6, 4))).T
    loss = (tensor(X).requires_grad_() * saved).sum()
    assert write(saved) is saved
    assert saved.tolist() == X.tolist()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_bfloat16_tensor_does_not_leave_the_graph_silently():
    torch = pytest.importorskip("torch")
    parameter = tensor(X).requires_grad_()
    with pytest.raises(TypeError, match=r"x .* requires grad.*detach"):
        fo.transpose(parameter)
    with pytest.raises(TypeError, match=r"target .* requires grad"):
        fo.scatter_add(parameter, [0], 1)
    with torch.no_grad():  # as for other floats, and as an optimiser needs
        fo.scatter_add(parameter, [0], 1)
    assert parameter[0].tolist() == (X[0] + 1).tolist()


def test_a_bfloat16_tensor_needs_ml_dtypes(monkeypatch):
    x = tensor(X)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match=r"x is a bfloat16 tensor.*ml_dtypes"):
        fo.transpose(x)


def test_jax_arrays_are_read_but_not_written():
    x = pytest.importorskip("jax.numpy").asarray(X, bfloat16)
    assert_array_equal(fo.transpose(x), X.T.astype(bfloat16), strict=True)
    with pytest.raises(ValueError, match="read-only"):
        fo.scatter_add(x, [0], 1)


def test_labels_are_ignored():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    series = pd.Series([1, 2], index=[1, 0])
    assert fo.gather(series, [0]).tolist() == [1]
    assert fo.add_n([series, series.sort_index()]).tolist() == [3, 3]
    square = xr.DataArray(X[:, :4], dims=("y", "x"))
    assert_array_equal(fo.add_n([square, square.T]), X[:, :4] + X[:, :4].T, strict=True)
