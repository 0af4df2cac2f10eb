"""Pools, filters and rolling statistics, as torch, SciPy and bottleneck compute them."""

import numpy as np
import pytest

import fastops as fo

X = np.random.default_rng(0).integers(0, 30, (2, 5, 37, 43)).astype("f8")


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(2, 2, 0), (3, 2, 1), (13, 1, 6)])
@pytest.mark.parametrize(
    ("reduce", "mode"), [("max", "ignore"), ("mean", "ignore"), ("mean", "constant")]
)
def test_torch(kernel, stride, padding, reduce, mode):
    torch = pytest.importorskip("torch")
    x, functional = torch.tensor(X, requires_grad=True), torch.nn.functional
    options, indices = {"stride": stride, "padding": padding, "mode": mode}, None
    if reduce == "max":
        theirs, positions = functional.max_pool2d(x, kernel, stride, padding, return_indices=True)
        ours, indices = fo.window_reduce(X, kernel, reduce, **options, return_indices=True)
        np.testing.assert_array_equal(indices, positions)
    else:
        theirs = functional.avg_pool2d(x, kernel, stride, padding, False, mode == "constant")
        ours = fo.window_reduce(X, kernel, reduce, **options)
    np.testing.assert_allclose(ours, theirs.detach())
    theirs.backward(torch.tensor(ours))
    grad = fo.window_reduce_grad(ours, X.shape[2:], kernel, reduce, indices=indices, **options)
    np.testing.assert_allclose(grad, x.grad)


@pytest.mark.parametrize("size", [3, 8, 31])
@pytest.mark.parametrize(
    ("theirs", "mode"),
    [
        ("reflect", "symmetric"),
        ("mirror", "reflect"),
        ("nearest", "edge"),
        ("wrap", "wrap"),
        ("constant", "constant"),
    ],
)
def test_ndimage(size, theirs, mode):
    ndimage, padding = pytest.importorskip("scipy.ndimage"), [(size // 2, (size - 1) // 2)] * 2
    for name, reduce in [("uniform", "mean"), ("maximum", "max"), ("minimum", "min")]:
        np.testing.assert_allclose(
            fo.window_reduce(X, size, reduce, padding=padding, mode=mode),
            getattr(ndimage, f"{name}_filter")(X, (1, 1, size, size), mode=theirs),
        )


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize(("size", "axis"), [(2, 3), (11, 2), (30, 3)])
def test_bottleneck(reduce, size, axis):
    move = getattr(pytest.importorskip("bottleneck"), f"move_{reduce}")
    x, options = np.where(X < 9, np.nan, X), {"axes": axis, "padding": [(size - 1, 0)]}
    np.testing.assert_allclose(
        fo.window_reduce(x, size, reduce, **options, ignore_nan=True, empty=np.nan),
        move(x, size, 1, axis),
    )
