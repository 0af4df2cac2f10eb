"""Train a two-layer graph convolutional network, forward and backward, beside SciPy.

Each layer replaces a node's features with a weighted sum of its neighbours'. That is a sparse
matrix times a dense one, and its gradient is the same product with the sparse matrix transposed.
"""

import time

import numpy as np
import scipy.sparse

import fastops as fo

NODES, FEATURES, HIDDEN, CLASSES = 20_000, 32, 64, 16
STEPS, RATE = 10, 4

# Nodes link within their class, and their own features say little: the neighbours have to help.
rng = np.random.default_rng(0)
labels = np.arange(NODES) % CLASSES
features = rng.standard_normal((NODES, FEATURES), np.float32)
features[np.arange(NODES), labels] += 1
degrees = rng.integers(5, 40, NODES)
offsets = np.concatenate([[0], np.cumsum(degrees)])  # where each node's neighbours start
neighbours = rng.integers(0, NODES // CLASSES, offsets[-1]) * CLASSES + labels.repeat(degrees)
weights = (1 / np.sqrt(degrees.repeat(degrees) * degrees[neighbours])).astype(np.float32)
start_layers = [
    rng.standard_normal(shape, np.float32) / 8 for shape in [(FEATURES, HIDDEN), (HIDDEN, CLASSES)]
]


def with_fastops():
    return (
        lambda x: fo.gather_reduce(x, neighbours, offsets, weights=weights),
        lambda grad: fo.gather_reduce_grad(grad, neighbours, offsets, grad.shape, weights=weights),
    )


def with_scipy():
    matrix = scipy.sparse.csr_array((weights, neighbours, offsets), (NODES, NODES))
    transposed = matrix.T.tocsr()
    return (lambda x: matrix @ x), (lambda grad: transposed @ grad)


def step(first, second, aggregate, aggregate_grad):
    """Update both layers in place, and return the cross-entropy before the update."""
    hidden = np.maximum(aggregate(features @ first), 0)
    logits = aggregate(hidden @ second)
    chances = np.exp(logits - logits.max(1, keepdims=True))
    chances /= chances.sum(1, keepdims=True)
    loss = -np.log(chances[np.arange(NODES), labels]).mean()

    chances[np.arange(NODES), labels] -= 1  # now the gradient of the logits, times NODES
    second_grad = aggregate_grad(chances / NODES)
    first_grad = aggregate_grad((second_grad @ second.T) * (hidden > 0))
    second -= RATE * (hidden.T @ second_grad)
    first -= RATE * (features.T @ first_grad)
    return loss


trained = []
for library in (with_fastops, with_scipy):
    layers, products = [layer.copy() for layer in start_layers], library()
    start = time.perf_counter()
    losses = [step(*layers, *products) for _ in range(STEPS)]
    ms = (time.perf_counter() - start) / STEPS * 1e3
    print(f"{library.__name__}: {ms:.1f} ms a step, loss {losses[0]:.2f} to {losses[-1]:.2f}")
    assert losses[-1] < losses[0] / 2
    trained.append(layers)
for ours, theirs in zip(*trained):
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
