"""A small CNN learns which way stripes run. Its step is timed with fastops and with plain NumPy."""

import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo


class WithFastops:
    def columns(self, x):
        return fo.sliding_window(x, 3, padding=1, order="columns")

    def columns_grad(self, grad):
        return fo.sliding_window_transpose(grad, grad.shape[-2:], 3, padding=1, order="columns")

    def pool(self, x):
        return fo.window_reduce(x, 2, "max", stride=2, return_indices=True)

    def pool_grad(self, grad, where):
        size = [2 * n for n in grad.shape[2:]]
        return fo.window_reduce_grad(grad, size, 2, "max", stride=2, indices=where)


class WithNumPy:
    def columns(self, x):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        return sliding_window_view(padded, x.shape[2:], (2, 3)).copy()

    def columns_grad(self, grad):
        n, c, _, _, h, w = grad.shape
        padded = np.zeros((n, c, h + 2, w + 2), grad.dtype)
        for i, j in np.ndindex(3, 3):
            padded[..., i : i + h, j : j + w] += grad[:, :, i, j]
        return padded[..., 1:-1, 1:-1]

    def pool(self, x):
        corners = np.stack([x[..., i::2, j::2] for i, j in np.ndindex(2, 2)])
        return corners.max(0), corners.argmax(0)

    def pool_grad(self, grad, where):
        result = np.empty((*grad.shape[:2], *[2 * n for n in grad.shape[2:]]), grad.dtype)
        for corner, (i, j) in enumerate(np.ndindex(2, 2)):
            result[..., i::2, j::2] = grad * (where == corner)
        return result


def step(ops, weights, x, labels, rate=0.1):
    """Run two layers of convolution, max pool and ReLU, then a linear one; update the weights."""
    n, saved = len(x), []
    for weight in weights[:-1]:
        columns = ops.columns(x).reshape(n, weight.shape[1], -1)
        pooled, where = ops.pool((weight @ columns).reshape(n, -1, *x.shape[2:]))
        saved.append((weight, columns, where, pooled > 0, x.shape))
        x = np.maximum(pooled, 0)
    features = x.mean((2, 3))
    odds = np.exp(features @ weights[-1])
    error = odds / odds.sum(1, keepdims=True)
    loss = -np.log(error[range(n), labels]).mean()
    error[range(n), labels] -= 1
    grad = (error @ weights[-1].T)[..., None, None] / x[0, 0].size
    weights[-1] -= rate / n * features.T @ error
    for weight, columns, where, active, shape in saved[::-1]:
        above = ops.pool_grad(grad * active, where).reshape(n, len(weight), -1)
        if weight is not weights[0]:
            grad = ops.columns_grad((weight.T @ above).reshape(n, -1, 3, 3, *shape[2:]))
        weight -= rate / n * (above @ columns.transpose(0, 2, 1)).sum(0)
    return loss


rng = np.random.default_rng(0)
labels = rng.integers(0, 2, 32)
stripes = np.tile(np.sin(np.arange(32.0)), (32, 1))
images = np.stack([stripes, stripes.T])[labels, None] + rng.normal(0, 0.5, (32, 1, 32, 32))
images = images.astype("float32")
start = [rng.normal(0, 0.15, shape) for shape in [(8, 9), (16, 8 * 9), (16, 2)]]

for ops in (WithNumPy(), WithFastops()):
    weights, began = [weight.astype("float32") for weight in start], time.perf_counter()
    losses = [step(ops, weights, images, labels) for _ in range(60)]
    each = (time.perf_counter() - began) / len(losses)
    print(
        f"{type(ops).__name__}: {each * 1e3:.1f} ms/step; loss {losses[0]:.3f} to {losses[-1]:.3f}"
    )
    assert losses[-1] < losses[0] / 2
