"""A graph convolution, forward and backward: weighted sums over neighbours around two matmuls.

The graph is fixed, so the rivals' sparse matrices and their transposes are built beforehand. So is
the reversed graph of one fastops form; the other needs none.
"""

import warnings

import numpy as np
from peers import jax, sparse, torch

import fastops as fo
from steps.stopwatch import matmul, untimed


def graph_layer(draw, scale):
    nodes, width = max(50, round(draw.length((30_000, 50_000)) * scale)), draw.length([48, 64, 96])
    degrees = np.ceil(draw.rng.lognormal(2.2, 0.9, nodes)).astype(np.int32)  # 14 on average
    offsets = np.concatenate([[0], degrees.cumsum()]).astype(np.int32)
    targets = np.arange(nodes, dtype=np.int32).repeat(degrees)
    sources = draw.rng.permutation(targets)  # a node sends as many edges as it receives
    weights = (1 / np.sqrt(degrees[sources] * degrees[targets])).astype(np.float32)
    draw.note(f"{nodes} nodes, {len(sources)} edges, {width} features")
    order = np.argsort(sources, kind="stable")
    graph, reverse = (weights, sources, offsets), (weights[order], targets[order], offsets)
    features, layer = draw.array((nodes, width)), draw.array((width, width)) / width

    def layer_with(forward, backward, adopt=np.asarray):
        held = adopt(layer)

        def form():
            with untimed:
                projected = matmul(features, held)
            output = forward(projected)
            with untimed:  # stands for the later layers, and their gradient
                grad = matmul(output, held)
            return output, backward(grad)

        return form

    def bags(weights, indices, offsets):
        return lambda x: fo.gather_reduce(x, indices, offsets, weights=weights)

    def bags_grad(grad):
        return fo.gather_reduce_grad(grad, sources, offsets, grad.shape, weights=weights)

    def torch_matrix(*parts):
        with warnings.catch_warnings():  # that sparse tensors are in beta
            warnings.simplefilter("ignore")
            return torch.sparse_csr_tensor(*map(torch.from_numpy, parts[::-1]), (nodes, nodes)).mm

    def torch_bags(*parts):
        weights, indices, offsets = map(torch.from_numpy, parts)
        return lambda x: torch.nn.functional.embedding_bag(
            indices, x, offsets[:-1], mode="sum", per_sample_weights=weights
        )

    def jax_segments(weights, indices, _):
        @jax.jit
        def product(x, weights, indices, targets):
            terms = x[indices] * weights[:, None]
            return jax.ops.segment_sum(terms, targets, nodes, indices_are_sorted=True)

        edges = jax.device_put((weights, indices, targets))
        return lambda x: product(x, *edges).block_until_ready()

    def both_ways(product, adopt=np.asarray):
        return layer_with(product(*graph), product(*reverse), adopt)

    forms = {
        "fastops, reversed graph": both_ways(bags),
        "fastops, gather_reduce_grad": layer_with(bags(*graph), bags_grad),
    }
    if sparse:
        forms["SciPy"] = both_ways(lambda *parts: sparse.csr_array(parts, (nodes, nodes)).dot)
    if torch:
        forms["torch, sparse CSR"] = both_ways(torch_matrix, torch.from_numpy)
        forms["torch, embedding_bag"] = both_ways(torch_bags, torch.from_numpy)
    if jax:
        forms["jax.jit"] = both_ways(jax_segments, jax.device_put)
    return forms
