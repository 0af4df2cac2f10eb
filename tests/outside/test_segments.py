"""The reductions by index beside torch, SciPy's sparse products and pandas' group-by."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo

REDUCTIONS = ["sum", "mean", "max", "min"]
OFFSETS = np.array([0, 0, 1, 8, 8, 300, 320])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judge(torch, forward, x):
    """Return torch's result, a gradient for that, and torch's gradient of `x`."""
    tensor = torch.tensor(x, requires_grad=True)
    y = forward(tensor)
    grad = np.random.default_rng(1).random(y.shape)
    return y.detach().numpy(), grad, torch.autograd.grad(y, tensor, torch.tensor(grad))[0].numpy()


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "weighted sum", "mean", "max"])
def test_embedding_bag(torch, rng, reduce, ragged, padded):
    x, indices = rng.normal(size=(30, 7)), rng.integers(0, 30, 320 if ragged else (40, 8))
    offsets = OFFSETS if ragged else None
    weights = rng.random(indices.shape) if reduce == "weighted sum" else None
    reduce = reduce.split()[-1]
    i, o, w = (None if a is None else torch.tensor(a) for a in (indices, offsets, weights))
    options = {"mode": reduce, "per_sample_weights": w, "include_last_offset": ragged}
    options["padding_idx"] = 3 if padded else None
    y, grad, back = judge(torch, lambda t: torch.nn.functional.embedding_bag(i, t, o, **options), x)
    if padded:
        indices = np.where(indices == 3, -1, indices)
    options = {"weights": weights, "mode": "drop" if padded else "raise"}
    assert_allclose(fo.gather_reduce(x, indices, offsets, reduce, **options), y)
    if reduce == "max":
        _, rows = fo.gather_reduce(x, indices, offsets, reduce, return_indices=True, **options)
        ours = fo.gather_grad(grad, rows, x.shape, elementwise=True, mode="drop")
    else:
        ours = fo.gather_reduce_grad(grad, indices, offsets, x.shape, reduce, **options)
    assert_allclose(ours, back)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_scatter_reduce_of_groups(torch, rng, reduce, axis):
    x = rng.normal(size=(50, 60))
    groups = rng.integers(0, 40, x.shape[axis])
    index = torch.tensor(np.expand_dims(groups, 1 - axis)).expand(x.shape)
    zeros = torch.zeros((40, 60) if axis == 0 else (50, 40), dtype=torch.float64)
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    y, grad, back = judge(
        torch, lambda t: zeros.scatter_reduce(axis, index, t, name, include_self=False), x
    )
    assert_allclose(fo.group_reduce(x, groups, reduce, count=40, axis=axis), y)
    if reduce in ("max", "min"):
        _, at = fo.group_reduce(x, groups, reduce, count=40, axis=axis, return_indices=True)
        ours = fo.gather_grad(grad, at, x.shape, axis, elementwise=True, mode="drop")
    else:
        bags = fo.group_indices(groups, 40)
        ours = fo.gather_reduce_grad(
            grad.swapaxes(0, axis), *bags, x.swapaxes(0, axis).shape, reduce
        )
        ours = ours.swapaxes(0, axis)
    assert_allclose(ours, back)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_elementwise_gather_and_scatters(torch, rng, axis):
    x = rng.normal(size=(4, 5, 6))
    indices = rng.integers(0, x.shape[axis], [9 if k == axis else n for k, n in enumerate(x.shape)])
    index = torch.tensor(indices)
    y, grad, back = judge(torch, lambda t: t.gather(axis, index), x)
    assert_array_equal(fo.gather(x, indices, axis, elementwise=True), y)
    assert_allclose(fo.gather_grad(grad, indices, x.shape, axis, elementwise=True), back)
    for reduce, name in [("sum", "sum"), ("max", "amax"), ("min", "amin")]:
        expected = torch.tensor(x).scatter_reduce(axis, index, torch.tensor(grad), name)
        result = fo.scatter(x.copy(), indices, grad, axis, reduce=reduce, elementwise=True)
        assert_allclose(result, expected)


def test_indices_on_two_axes(torch, rng):
    x, rows, columns = (
        rng.normal(size=(3, 4, 5, 2)),
        rng.integers(-4, 4, (9, 1)),
        np.array([4, 0, 4]),
    )
    y, grad, back = judge(torch, lambda t: t[:, torch.tensor(rows), torch.tensor(columns)], x)
    assert_array_equal(fo.gather(x, (rows, columns), (1, 2)), y)
    assert_allclose(fo.gather_grad(grad, (rows, columns), x.shape, (1, 2)), back)


@pytest.mark.parametrize("row", [(), (1,), (33,)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-5), ("f8", 1e-13)])
def test_sparse_products(rng, row, dtype, tolerance):
    sparse = pytest.importorskip("scipy.sparse")
    dense = rng.random((200, 700)) * (rng.random((200, 700)) < rng.random((200, 1)) ** 6)
    a = sparse.csr_array(dense.astype(dtype))
    x, y = (rng.random((n, *row)).astype(dtype) for n in (700, 200))
    assert_allclose(fo.gather_reduce(x, a.indices, a.indptr, weights=a.data), a @ x, tolerance)
    back = fo.gather_reduce_grad(y, a.indices, a.indptr, x.shape, weights=a.data)
    assert_allclose(back, a.T @ y, tolerance)


@pytest.mark.parametrize("skipna", [False, True])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_group_by_with_missing_keys_and_values(rng, reduce, skipna):
    pd = pytest.importorskip("pandas", "2.3")
    keys = pd.Categorical(rng.choice(["a", "b", "d", "e", None], 2000), [*"abcdef"])
    x = rng.normal(size=(2000, 3))
    x[(keys == "b") & (rng.random(2000) < 0.1), 1] = x[keys == "d", 2] = np.nan
    grouped = pd.DataFrame(x).groupby(keys, observed=False)
    empty = 0 if reduce == "sum" else np.nan
    result = fo.group_reduce(x, keys.codes, reduce, count=6, empty=empty, ignore_nan=skipna)
    assert_allclose(result, getattr(grouped, reduce)(skipna=skipna), 1e-11)
    order, offsets = fo.group_indices(keys.codes, 6)
    for key, rows in zip(keys.categories, np.split(order, offsets[1:-1]), strict=True):
        assert rows.tolist() == list(grouped.indices.get(key, []))
