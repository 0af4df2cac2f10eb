"""Gathers and scatters."""

from functools import partial

import numpy as np
from peers import session, torch

import fastops as fo
from cases import Case, random, tensor, text

LOOKUPS = [
    ((10_000, 10, 20), 5000, 0),
    ((1_000_000, 64), 200_000, 0),
    ((10_000_000,), 4_000_000, 0),
    ((50_000,), 1_000_000, 0),
    ((256, 4000, 2), 2000, 1),
    ((2000, 2000), 1000, 1),
]


def _indices(length, count, spread="uniform"):
    rng = np.random.default_rng(1)
    if spread == "Zipf":
        return rng.permutation(length)[(rng.zipf(1.2, count) - 1) % length]
    indices = rng.integers(0, length, count)
    return np.sort(indices) if spread == "sorted" else indices


def _gather(shape, count, axis):
    x, indices = random(shape), _indices(shape[axis], count)
    case = Case(
        partial(fo.gather, x, indices, axis), x.nbytes // shape[axis] * count + indices.nbytes
    )
    case.against("NumPy", lambda: partial(np.take, x, indices, axis))
    case.against("torch", lambda: partial(torch.index_select, tensor(x), axis, tensor(indices)))
    return case.against("ORT", lambda: session("Gather", [x, indices], axis=axis))


def gather():
    for shape, count, axis in LOOKUPS:
        yield f"{text(shape)} by {count} on axis {axis}", partial(_gather, shape, count, axis)


def _gather_sum(shape, bags, size, weighted=False, dtype="float32"):
    x, indices = random(shape, dtype), _indices(shape[0], bags * size)
    offsets = np.arange(bags + 1) * size
    weights = random(indices.shape, dtype) if weighted else None

    def numpy():
        rows = np.take(x, indices, 0)
        if weighted:
            rows *= weights[:, None]
        return np.add.reduceat(rows, offsets[:-1])

    def embedding_bag():
        return partial(
            torch.nn.functional.embedding_bag, tensor(indices), tensor(x), tensor(offsets),
            mode="sum", include_last_offset=True,
            per_sample_weights=tensor(weights) if weighted else None,
        )  # fmt: skip

    ours = partial(fo.gather_sum, x, indices, offsets, weights=weights)
    case = Case(ours, x[0].nbytes * len(indices) + indices.nbytes, tolerance=2e-2)
    return case.against("NumPy", lambda: numpy).against("torch", embedding_bag)


def gather_sum():
    for shape, bags, size in [((1_000_000, 64), 10_000, 20), ((20_000, 128), 2048, 40)]:
        name = f"{text(shape)}, {bags} bags of {size}"
        yield name, partial(_gather_sum, shape, bags, size)
        yield f"{name}, weighted", partial(_gather_sum, shape, bags, size, True)
        for dtype in ("float16", "float64"):
            yield f"{name}, {dtype}", partial(_gather_sum, shape, bags, size, False, dtype)


def _scatter(shape, count, axis, spread):
    target, indices = np.zeros(shape, "f4"), _indices(shape[axis], count, spread)
    values = random((*shape[:axis], count, *shape[axis + 1 :]))
    index = (*[slice(None)] * axis, indices)
    ours = partial(fo.scatter_add, target, indices, values, axis)
    case = Case(ours, 2 * values.nbytes + indices.nbytes, written=values.nbytes, tolerance=1e-2)
    case.reset = partial(target.fill, 0)
    case.against("NumPy", lambda: lambda: np.add.at(target, index, values) or target)
    t, i, v = tensor(target), tensor(indices), tensor(values)
    case.against("torch: index_add_", lambda: partial(t.index_add_, axis, i, v))
    lined_up = [-1 if k == axis else 1 for k in range(len(shape))]
    return case.against(
        "torch: scatter_add_",
        lambda: partial(t.scatter_add_, axis, i.view(lined_up).expand_as(v), v),
    )


def scatter():
    for shape, count, axis in LOOKUPS:
        for spread in ("uniform", "Zipf", "sorted"):
            name = f"{text(shape)} by {count} on axis {axis}, {spread}"
            yield name, partial(_scatter, shape, count, axis, spread)
