"""What torch, Dask, SciPy and pickle need of fastops."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastops as fo

X = np.ones((2, 4), "f4")


def blocked(data):
    return fo.BlockedArray(data, "ab", (2, 4))


WRITES = {
    "to_plain": lambda out: fo.to_plain(X, out=out),
    "transpose": lambda out: fo.transpose(X.T, out=out),
    "add_n": lambda out: fo.add_n([X, X], out=out),
    "gather": lambda out: fo.gather(X, [1, 0], out=out),
    "gather_sum": lambda out: fo.gather_sum(X, [1, 0], [0, 1, 2], out=out),
    "gather_grad": lambda out: fo.gather_grad(X, [1, 0], (2, 4), out=out),
    "gather_reduce": lambda out: fo.gather_reduce(X, [[1], [0]], None, "max", out=out),
    "gather_reduce_grad": lambda out: fo.gather_reduce_grad(X, [[1], [0]], None, X.shape, out=out),
    "group_reduce": lambda out: fo.group_reduce(X, [1, 0], out=out),
    "scatter": lambda out: fo.scatter(out, [1, 0], X),
    "scatter_add": lambda out: fo.scatter_add(out, [1, 0], X),
    "pad": lambda out: fo.pad(X[:, :2], [(0, 0), (1, 1)], out=out),
    "pad_spatial": lambda out: fo.pad_spatial(X, [0] * 4, "edge", 0, "HW", out=out),
    "pad_grad": lambda out: fo.pad_grad(np.ones((4, 6), "f4"), 1, out=out),
    "sliding_window": lambda out: fo.sliding_window(np.ones(5, "f4"), 4, out=out),
    "sliding_window_transpose": lambda out: fo.sliding_window_transpose(
        X[..., None], 4, 1, out=out
    ),
    "extract_patches": lambda out: fo.extract_patches(X[0], [0, 0], 4, out=out),
    "a NumPy view": lambda out: fo.to_plain(X[0], out=np.asarray(out)[1]),
    "blocked reorder": lambda out: fo.reorder(X, "ab", out=blocked(out)),
    "blocked slice": lambda out: fo.reorder(X[:1], "ab", out=blocked(out)[1:]),
    "blocked add_n": lambda out: fo.add_n([X, X], out=blocked(out)),
    "blocked pad": lambda out: fo.pad(blocked(X), 0, out=blocked(out)),
    "blocked scatter_add": lambda out: fo.scatter_add(blocked(out), [1, 0], X),
}


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("name", WRITES)
def test_torch_notices_a_write_between_forward_and_backward(name, strided):
    torch = pytest.importorskip("torch")
    saved = torch.zeros(4, 2).T if strided else torch.zeros(2, 4)
    loss = (torch.ones(2, 4, requires_grad=True) * saved).sum()
    WRITES[name](saved)
    assert saved.any()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_reads_and_refused_calls_leave_a_tensors_version_alone():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(2, 4)
    fo.add_n([tensor, tensor])
    with pytest.raises(ValueError, match="shape"):
        fo.transpose(X, out=tensor)
    with pytest.raises(IndexError):
        fo.scatter_add(tensor, [5], 1)
    assert tensor._version == 0


def test_an_inference_tensor_can_be_written():
    torch = pytest.importorskip("torch")
    with torch.inference_mode():
        tensor = torch.zeros(2, 4)
    assert fo.to_plain(X, out=tensor).all()


@pytest.mark.parametrize(
    "kind", ["csr_array", "coo_matrix", "dok_array", "bsr_array", "lil_matrix"]
)
@pytest.mark.parametrize(
    "call",
    [
        fo.transpose,
        lambda x: fo.to_plain([x, x]),
        lambda x: fo.add_n([x, x]),
        lambda x: fo.gather(x, [0]),
        lambda x: fo.gather(X, x),
        lambda x: fo.scatter_add(x, [0], 1),
        lambda x: fo.scatter_add(X.copy(), [0, 1], x),
        lambda x: fo.pad(x, 1),
        lambda x: fo.to_plain(X, out=x),
        lambda x: fo.extract_patches(x, [[0, 0]], 1),
        lambda x: fo.Stitcher((4,)).add(x, [0, 0]),
    ],
)
def test_a_sparse_array_is_refused_by_its_name(kind, call):
    sparse = getattr(pytest.importorskip("scipy.sparse"), kind)(X)
    with pytest.raises(TypeError, match=f"{kind}.*toarray"):
        call(sparse)


@pytest.mark.parametrize("x", [{1, 2}, {1: 2}, iter([1]), None])
def test_other_objects_are_refused_by_their_name(x):
    with pytest.raises(TypeError, match=f"x is an object of type {type(x).__name__}"):
        fo.transpose(x)


def test_dask_counts_the_data_of_a_blocked_array():
    sizeof = pytest.importorskip("dask.sizeof").sizeof
    array = fo.reorder(np.ones((100, 9, 100)), "aBc8b")
    assert array.data.nbytes <= sizeof(array) < array.data.nbytes + 1000


def test_a_blocked_array_from_read_only_buffers_can_be_written():
    original, buffers = fo.reorder(X, "aB8b"), []
    stream = pickle.dumps(original, 5, buffer_callback=buffers.append)
    lent = [bytes(buffer) for buffer in buffers]
    array = pickle.loads(stream, buffers=lent)
    fo.add_n([array, array], out=array)
    assert_array_equal(array, 2 * X)
    assert lent == [original.data.tobytes()]


def test_a_blocked_array_from_a_read_only_memory_map_can_be_written(tmp_path):
    joblib = pytest.importorskip("joblib")
    joblib.dump(fo.reorder(X, "aB8b"), tmp_path / "array")
    array = joblib.load(tmp_path / "array", mmap_mode="r")
    assert_array_equal(fo.scatter_add(array, [0, 1], X), 2 * X)


def test_a_read_only_blocked_array_is_not_copied():
    array = blocked(np.broadcast_to(X, X.shape))
    assert np.shares_memory(copy.copy(array).data, X)
