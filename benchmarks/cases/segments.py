"""Reductions by index: graphs, sparse products, group-bys, and the other ways to scatter."""

from functools import partial

import numpy as np
import peers
from drawing import MB, Shapes
from peers import compiled, jax, numbagg, sparse, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case

UFUNCS = {"sum": np.add, "mean": np.add, "max": np.maximum}
TORCH_NAMES = {"sum": "sum", "mean": "mean", "max": "amax"}


def _graph(draw, width, edges=None, dtype="float32", skewed=False):
    """Return features, and each node's neighbours, of which it has one or more."""
    nodes = draw.length((80_000, 130_000))
    x = draw.array((nodes, *[draw.length(each) for each in width]), dtype)
    sizes = draw.rng.integers(1, edges or (24 if x[0].size < 100 else 10), nodes)
    if skewed:
        sizes[nodes // 3] = sizes.sum()
    offsets = np.concatenate([[0], sizes.cumsum()])
    return x, draw.indices(nodes, int(offsets[-1])), offsets


def _matrix(x, indices, offsets, weights):
    parts = (weights, indices.astype("i4"), offsets.astype("i4"))
    return sparse.csr_array(parts, (len(offsets) - 1, len(x)))


def _bags(draw, width, reduce, weighted=False, skewed=False):
    x, indices, offsets = _graph(draw, width, skewed=skewed)
    rows, sizes = x.reshape(len(x), -1), np.diff(offsets)
    weights = draw.array(indices.shape) if weighted else None

    def numpy():
        taken = rows.take(indices, 0) * weights[:, None] if weighted else rows.take(indices, 0)
        reduced = UFUNCS[reduce].reduceat(taken, offsets[:-1])
        return (reduced / sizes[:, None].astype("f4") if reduce == "mean" else reduced).reshape(
            x.shape
        )

    def scipy(_):
        factors = np.ones(len(indices), "f4") if weights is None else weights
        factors = factors / sizes.repeat(sizes).astype("f4") if reduce == "mean" else factors
        return partial(_matrix(x, indices, offsets, factors).__matmul__, x)

    def embedding_bag(_):
        call = partial(
            torch.nn.functional.embedding_bag, tensor(indices), tensor(rows), tensor(offsets),
            mode=reduce, include_last_offset=True, per_sample_weights=tensor(weights),
        )  # fmt: skip
        return lambda: call().view(x.shape)

    def numba(out):
        if x.ndim == 1 and weighted:
            return partial(peers.loops.sparse_times_vector, x, indices, offsets, weights, out)
        loop = peers.loops.bag_max if reduce == "max" else peers.loops.bag_sum
        return partial(loop, x, indices, offsets, reduce == "mean", out)

    ours = partial(fo.gather_reduce, x, indices, offsets, reduce, weights=weights)
    case = Case(ours, x[0].nbytes * len(indices) + indices.nbytes, tolerance=2e-2)
    case.against("NumPy", lambda _: numpy, ALLOCATES).against("torch", embedding_bag, ALLOCATES)
    case.against("numba", numba)
    return case if reduce == "max" else case.against("SciPy", scipy, ALLOCATES)


def _heads(draw):
    x, indices, offsets = _graph(draw, [(3, 8), (12, 24)], edges=12)
    weights = draw.array((len(indices), x.shape[1]))
    ours = partial(fo.gather_reduce, x, indices, offsets, weights=weights)
    case = Case(ours, x[0].nbytes * len(indices) + indices.nbytes + weights.nbytes)
    case.against(
        "NumPy",
        lambda out: lambda: np.add.reduceat(x[indices] * weights[..., None], offsets[:-1], out=out),
    )
    return case.against(
        "numba", lambda out: partial(peers.loops.bag_heads, x, indices, offsets, weights, out)
    )


def _quantised(draw):
    x, indices, offsets = _graph(draw, [(48, 96)], dtype="int8")
    weights = draw.array(indices.shape)
    ours = partial(fo.gather_reduce, x, indices, offsets, weights=weights)
    case = Case(ours, x[0].nbytes * len(indices) + indices.nbytes, tolerance=1e-2)
    case.against(
        "SciPy", lambda _: partial(_matrix(x, indices, offsets, weights).__matmul__, x), ALLOCATES
    )
    lined_up = (x[:, None], indices, offsets, weights[:, None])
    return case.against(
        "numba", lambda _: lambda: peers.loops.bag_heads(*lined_up, None)[:, 0], ALLOCATES
    )


def _gradient(draw, width):
    grad, indices, offsets = _graph(draw, width)
    weights, bags = draw.array(indices.shape), np.arange(len(grad)).repeat(np.diff(offsets))

    def index_add():
        rows = tensor(grad).index_select(0, tensor(bags))
        rows *= tensor(weights).view(-1, *[1] * len(width))
        return torch.zeros(grad.shape).index_add_(0, tensor(indices), rows)

    ours = partial(fo.gather_reduce_grad, grad, indices, offsets, grad.shape, weights=weights)
    case = Case(ours, grad[0].nbytes * len(indices) + indices.nbytes)
    case.against("torch", lambda _: index_add, ALLOCATES)
    return case.against(
        "SciPy",
        lambda _: partial(_matrix(grad, indices, offsets, weights).T.__matmul__, grad),
        ALLOCATES,
    )


def _groups(draw, shapes, count, reduce, spread, dtype):
    x, count = draw.array(shapes, dtype), draw.note(draw.length(count))
    groups = draw.rng.permutation(len(x)) % count
    groups = np.sort(groups) if spread == "sorted" else groups
    column = (-1, *[1] * (x.ndim - 1))

    def numpy():
        if spread == "sorted":
            starts = groups.searchsorted(np.arange(count))
            reduced = UFUNCS[reduce].reduceat(x, starts)
            sizes = np.diff(starts, append=len(x))
        elif x.ndim == 1 and reduce != "max":
            reduced = np.bincount(groups, x, count)
        else:
            reduced = np.zeros((count, *x.shape[1:]), x.dtype)
            UFUNCS[reduce].at(reduced, groups, x)
        if reduce == "mean":
            reduced /= (sizes if spread == "sorted" else np.bincount(groups)).reshape(column)
        return reduced.astype(x.dtype, copy=False)

    def scatter_reduce():
        lined_up, zeros = tensor(groups).view(column).expand(x.shape), tensor(x).new_zeros
        return zeros(count, *x.shape[1:]).scatter_reduce_(
            0, lined_up, tensor(x), TORCH_NAMES[reduce], include_self=reduce != "mean"
        )

    def xla(values, numbers):
        segment = jax.ops.segment_max if reduce == "max" else jax.ops.segment_sum
        reduced = segment(values, numbers, count, indices_are_sorted=spread == "sorted")
        return reduced / segment(values * 0 + 1, numbers, count) if reduce == "mean" else reduced

    def grouped(_):
        function = getattr(numbagg, f"group_nan{reduce}")
        return lambda: function(x, groups, axis=0, num_labels=count).T

    ours = partial(fo.group_reduce, x, groups, reduce, count=count)
    case = Case(ours, x.nbytes + groups.nbytes, tolerance=1e-2)
    case.against("NumPy", lambda _: numpy, ALLOCATES).against("numbagg", grouped, ALLOCATES)
    case.against("torch", lambda _: scatter_reduce, ALLOCATES)
    if dtype == "float32":
        case.against("XLA", lambda _: compiled(xla, x, groups), ALLOCATES)
    if reduce == "sum":
        loop = partial(peers.loops.group_sum, x, groups, count) if peers.loops else None
        case.against("numba", lambda _: loop, ALLOCATES)
    return case


def _sorting(draw, count):
    count = draw.note(draw.length(count))
    groups = draw.indices(count, (1_500_000, 2_500_000))
    case = Case(lambda: fo.group_indices(groups, count)[0], groups.nbytes, takes_out=False)
    case.against("NumPy", lambda _: partial(groups.argsort, stable=True), ALLOCATES)
    case.against("torch", lambda _: partial(tensor(groups).argsort, stable=True), ALLOCATES)
    return case.against("numba", lambda _: partial(peers.loops.sort, groups, count), ALLOCATES)


def _assigning(draw, shapes):
    target = draw.array(shapes)
    indices = draw.rng.permutation(len(target))[: len(target) // 2]
    values = draw.array((len(indices), *target.shape[1:]))
    ours = partial(fo.scatter, target, indices, values)
    case = Case(ours, values.nbytes + indices.nbytes, values.nbytes, target)
    case.against("NumPy", lambda _: partial(target.__setitem__, indices, values))
    return case.against(
        "torch", lambda _: partial(tensor(target).index_copy_, 0, tensor(indices), tensor(values))
    )


def _elementwise(draw, axis, scatters):
    x = draw.array(Shapes((90, 170), ..., (90, 170), size=8 * MB))
    indices = draw.rng.integers(0, x.shape[axis], x.shape)
    if scatters:
        values = draw.array(x.shape)
        ours = partial(fo.scatter_add, x, indices, values, axis, elementwise=True)
        case = Case(ours, 2 * x.nbytes + indices.nbytes, x.nbytes, x, tolerance=1e-2)
        return case.against(
            "torch",
            lambda _: partial(tensor(x).scatter_add_, axis, tensor(indices), tensor(values)),
        )
    case = Case(partial(fo.gather, x, indices, axis, elementwise=True), x.nbytes + indices.nbytes)
    case.against("NumPy", lambda _: partial(np.take_along_axis, x, indices, axis), ALLOCATES)
    case.against(
        "ORT", lambda out: peers.session("GatherElements", [x, indices], out=out, axis=axis)
    )
    return case.against(
        "torch",
        lambda out: partial(torch.gather, tensor(x), axis, tensor(indices), out=tensor(out)),
    )


def segments():
    widths = {"1": [], "3 to 7": [(3, 7)], "12 to 40": [(12, 40)], "120 to 256": [(120, 256)]}
    for name, width in widths.items():
        for reduce in UFUNCS:
            yield f"graph {reduce}, width {name}", partial(_bags, width=width, reduce=reduce)
        yield f"bags' gradient, width {name}", partial(_gradient, width=width)
    yield "graph sum, one bag has half", partial(_bags, width=[(12, 40)], reduce="sum", skewed=True)
    yield "sparse times vector", partial(_bags, width=[], reduce="sum", weighted=True)
    yield "weights for each head", _heads
    yield "int8 table", _quantised
    counts = {"about 10": (7, 15), "about 1000": (700, 1500), "about 1e6": (700_000, 1_100_000)}
    scalars, rows = Shapes(..., size=32 * MB), Shapes(..., (12, 40), size=32 * MB)
    for name, count in counts.items():
        for reduce, spread, dtype in [
            ("sum", "random", "float32"),
            ("mean", "random", "float64"),
            ("max", "random", "float32"),
            ("sum", "sorted", "float64"),
        ]:
            build = partial(_groups, reduce=reduce, spread=spread, dtype=dtype)
            kind = f"group {reduce}, {spread} {dtype}"
            yield f"{kind} scalars into {name}", partial(build, shapes=scalars, count=count)
            if count[1] < 10_000:
                yield f"{kind} rows into {name}", partial(build, shapes=rows, count=count)
        yield f"group_indices into {name}", partial(_sorting, count=count)
    narrow = partial(_groups, reduce="sum", spread="random", dtype="float32", count=(700, 1500))
    yield "group sum, rows of 3 to 7", partial(narrow, shapes=Shapes(..., (3, 7), size=32 * MB))
    yield "assigning rows", partial(_assigning, shapes=rows)
    yield "assigning scalars", partial(_assigning, shapes=Shapes(..., size=16 * MB))
    for axis in range(3):
        yield f"elementwise gather, axis {axis}", partial(_elementwise, axis=axis, scatters=False)
        yield f"elementwise scatter, axis {axis}", partial(_elementwise, axis=axis, scatters=True)
