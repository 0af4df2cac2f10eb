"""torch's autograd as the judge of each gradient, and its tensors as inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastops as fo

torch = pytest.importorskip("torch")
F = torch.nn.functional


def judge(forward, shape):
    """Return an input, torch's result, a gradient for that, and torch's gradient of the input."""
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(shape, dtype=torch.float64, generator=generator, requires_grad=True)
    y = forward(x)
    grad = torch.rand(y.shape, dtype=torch.float64, generator=generator)
    return x.detach(), y.detach(), grad, torch.autograd.grad(y, x, grad)[0]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather(axis):
    indices = torch.tensor([3, 0, 3, 1, 3])
    x, y, grad, back = judge(lambda x: x.index_select(axis, indices), (4, 5, 6))
    assert_allclose(fo.gather(x, indices, axis), y)
    assert_allclose(fo.gather_grad(grad, indices, x.shape, axis), back)
    if axis == 1:
        assert_allclose(fo.batch_gather_grad(grad, indices, x.shape), back)


def test_gather_with_each_rows_own_indices():
    indices = torch.tensor([[4, 4, 0], [1, 2, 1]])
    x, y, grad, back = judge(lambda x: x.gather(1, indices), (2, 5))
    assert_allclose(fo.gather(x, indices, 1, batch_dims=1), y)
    assert_allclose(fo.gather_grad(grad, indices, x.shape, 1, batch_dims=1), back)


def test_gather_sum():
    indices, offsets = torch.tensor([3, 0, 3, 1, 3]), torch.tensor([0, 2, 2, 5])
    weights = torch.arange(1.0, 6, dtype=torch.float64)
    options = {"mode": "sum", "per_sample_weights": weights, "include_last_offset": True}
    x, y, grad, back = judge(lambda x: F.embedding_bag(indices, x, offsets, **options), (4, 7))
    assert_allclose(fo.gather_sum(x, indices, offsets, weights=weights), y)
    rows = np.repeat(grad.numpy(), np.diff(offsets.numpy()), 0) * weights.numpy()[:, None]
    assert_allclose(fo.gather_grad(rows, indices, x.shape), back)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(2, 3), (1, 2, 3, 0), (2, 1, 0, 3, 1, 1)])
def test_pad(mode, widths):
    x, y, grad, back = judge(
        lambda x: F.pad(x, widths, mode), (2, 3, 5, 6, 7)[: 2 + len(widths) // 2]
    )
    assert_allclose(fo.pad_spatial(x, widths, mode), y)
    pairs = {-1 - k: widths[2 * k : 2 * k + 2] for k in range(len(widths) // 2)}
    assert_allclose(fo.pad_grad(grad, pairs, mode), back)


@pytest.mark.parametrize("options", [{}, {"padding": (1, 2), "stride": (2, 1), "dilation": (1, 3)}])
def test_unfold(options):
    x, y, grad, back = judge(lambda x: F.unfold(x, (3, 2), **options), (2, 3, 9, 11))
    windows = fo.sliding_window(x, (3, 2), order="columns", **options)
    assert_allclose(windows.reshape(y.shape), y)
    grad = grad.reshape(windows.shape)
    assert_allclose(
        fo.sliding_window_transpose(grad, (9, 11), (3, 2), order="columns", **options), back
    )


def test_tensors_are_read_and_written_in_place():
    x, out = torch.arange(6.0).reshape(2, 3), torch.zeros(2, 3).T
    assert fo.transpose(x, out=out) is out and torch.equal(out, x.T)
    assert fo.scatter_add(x, [0], 1.0) is x and x[0].tolist() == [1, 2, 3]
    assert np.shares_memory(fo.BlockedArray(x, "nc", (2, 3)).data, x.numpy())


@pytest.mark.parametrize(("side", "align"), [("right", "start"), ("left", "end")])
@pytest.mark.parametrize("row", [(), (5,), (2, 3)])
def test_pad_sequence(row, side, align):
    sequences = [torch.rand(n, *row) for n in (4, 0, 31, 1)]
    expected = torch.nn.utils.rnn.pad_sequence(sequences, True, -2.5, side)
    batch = fo.pad_stack(sequences, align=align, constant_values=-2.5)
    np.testing.assert_array_equal(batch, expected.numpy(), strict=True)
