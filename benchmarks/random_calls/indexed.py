"""Gathers, scatters, and reductions by bag or group."""

import operator
from functools import partial

import numpy as np

import fastops as fo
from random_calls.draw import ADDED, MOVED, ORDERED, UFUNCS, VIEWS


def _lookup(draw, dtype, batched=False):
    shape = draw.shape(dtype, least_rank=1 + batched)
    axis = 1 if batched else draw.note(draw.randrange(len(shape)))
    count = draw.note(max(1, round(shape[axis] * draw.choice([0.3, 1, 1]))))
    indices = draw.rng.integers(0, shape[axis], count, draw.choice(["i4", "i8"]))
    return (
        shape,
        axis,
        indices,
        (*[slice(None)] * axis, indices),
        (*shape[:axis], count, *shape[axis + 1 :]),
    )


def gather(draw, batched=False):
    dtype = draw.choice(MOVED)
    shape, axis, indices, index, _ = _lookup(draw, dtype, batched)
    x = draw.array(shape, dtype)
    return (
        partial(fo.batch_gather, x, indices) if batched else partial(fo.gather, x, indices, axis),
        partial(np.take, x, indices, axis),
        lambda: np.ascontiguousarray(x[index]),
    )


def batch_gather(draw):
    return gather(draw, batched=True)


def scatter_add(draw):
    dtype = draw.choice(ADDED)
    shape, axis, indices, index, gathered = _lookup(draw, dtype)
    make_target, values = draw.recipe(shape, dtype, VIEWS[:-1]), draw.array(gathered, dtype)
    ours, numpys = make_target(), make_target()
    return (
        lambda: fo.scatter_add(ours, indices, values, axis),
        lambda: np.add.at(numpys, index, values) or numpys,
    )


def gather_grad(draw, batched=False):
    dtype = draw.choice(ADDED)
    shape, axis, indices, index, gathered = _lookup(draw, dtype, batched)
    grad = draw.array(gathered, dtype)

    def numpy():
        result = np.zeros(shape, dtype)
        np.add.at(result, index, grad)
        return result

    if batched:
        return partial(fo.batch_gather_grad, grad, indices, shape), numpy
    return partial(fo.gather_grad, grad, indices, shape, axis), numpy


def batch_gather_grad(draw):
    return gather_grad(draw, batched=True)


def gather_sum(draw):
    dtype, size = draw.choice(["f2", "f4", "f8"]), draw.note(draw.choice([2, 5, 30]))
    x = draw.array(draw.shape(dtype), dtype)
    offsets = np.arange(0, len(x) + size, size)
    indices = draw.rng.integers(0, len(x), offsets[-1])
    return partial(fo.gather_sum, x, indices, offsets), lambda: np.add.reduceat(
        x[indices], offsets[:-1]
    )


def _indexing(draw, dtype):
    """Draw the other ways to index: a shape, our arguments, NumPy's index, the gather's shape."""
    shape = draw.shape(dtype, least_rank=2)
    axis = draw.note(draw.randrange(len(shape) - 1))
    if draw.note(draw.choice(["elementwise", "two axes"])) == "elementwise":
        axis += draw.note(draw.randrange(2))
        index = list(np.indices(shape, sparse=True))
        index[axis] = draw.rng.integers(0, shape[axis], shape)
        return shape, index[axis], {"axis": axis, "elementwise": True}, tuple(index), shape
    count = shape[axis] * shape[axis + 1]
    pair = tuple(draw.rng.integers(0, n, count) for n in shape[axis : axis + 2])
    gathered = (*shape[:axis], count, *shape[axis + 2 :])
    return shape, pair, {"axis": (axis, axis + 1)}, (*[slice(None)] * axis, *pair), gathered


def gather_elements(draw):
    dtype = draw.choice(MOVED)
    shape, indices, options, index, _ = _indexing(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.gather, x, indices, **options), lambda: np.ascontiguousarray(x[index])


def gather_or_drop(draw):
    dtype = draw.choice(MOVED)
    shape, axis, indices, _, _ = _lookup(draw, dtype)
    x, indices[::7] = draw.array(shape, dtype), -1

    def numpy():
        result = np.take(x, indices, axis)
        np.moveaxis(result, axis, 0)[indices < 0] = np.zeros((), dtype)
        return result

    return partial(fo.gather, x, indices, axis, mode="drop"), numpy


def scatter(draw):
    reduce = draw.note(draw.choice(["set", "set", "sum", "max", "min"]))
    dtype = draw.choice({"set": MOVED, "sum": ADDED}.get(reduce, ORDERED))
    if draw.random() < 0.6:
        shape, axis, indices, index, gathered = _lookup(draw, dtype)
        options = {"axis": axis}
    else:
        shape, indices, options, index, gathered = _indexing(draw, dtype)
    make_target, values = draw.recipe(shape, dtype, VIEWS[:-1]), draw.array(gathered, dtype)
    ours, numpys = make_target(), make_target()
    write = operator.setitem if reduce == "set" else UFUNCS[reduce].at
    return (
        lambda: fo.scatter(ours, indices, values, reduce=reduce, **options),
        lambda: write(numpys, index, values) or numpys,
    )


def _bags(draw, dtype):
    """Draw a shape, indices and offsets. The bags' size is a power of two, so means are exact."""
    shape = draw.shape(dtype)
    size = min(draw.note(draw.choice([2, 4, 32, 1024])), 1 << shape[0].bit_length())
    offsets = np.arange(0, shape[0] + size, size)
    return shape, draw.rng.integers(0, shape[0], offsets[-1]), offsets, size


def gather_reduce(draw):
    reduce, dtype = draw.note(draw.choice(list(UFUNCS))), draw.choice(ORDERED)
    shape, indices, offsets, size = _bags(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.gather_reduce, x, indices, offsets, reduce), lambda: getattr(np, reduce)(
        x[indices.reshape(-1, size)], 1
    )


def gather_reduce_grad(draw):
    reduce, dtype = draw.note(draw.choice(["sum", "mean"])), draw.choice(["f2", "f4", "f4", "f8"])
    shape, indices, offsets, size = _bags(draw, dtype)
    grad = draw.array((len(offsets) - 1, *shape[1:]), dtype)

    def numpy():
        result = np.zeros(shape, dtype)
        np.add.at(result, indices, np.repeat(grad / size if reduce == "mean" else grad, size, 0))
        return result

    return partial(fo.gather_reduce_grad, grad, indices, offsets, shape, reduce), numpy


def _groups(draw, length):
    """Draw groups that are none of them empty, and whose sums float32 holds exactly."""
    count = max(length // draw.note(draw.choice([2, 30, 5000])), 1)
    groups = np.arange(length) % count
    in_order = draw.note(draw.choice(["sorted", "shuffled", "shuffled"])) == "sorted"
    return np.sort(groups) if in_order else draw.rng.permutation(groups), count


def group_reduce(draw):
    reduce, dtype = draw.note(draw.choice(["sum", "max", "min"])), draw.choice(ORDERED)
    x = draw.array(draw.shape(dtype), dtype)
    axis = draw.note(draw.randrange(x.ndim))
    groups, count = _groups(draw, x.shape[axis])
    result_type, ufunc = getattr(np, reduce)(np.ones(1, dtype)).dtype, UFUNCS[reduce]

    def at():
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        result = np.full(shape, 9 if reduce == "min" else 0, result_type)
        ufunc.at(result, (*[slice(None)] * axis, groups), x)
        return result

    def by_sorting():
        order = np.argsort(groups, kind="stable")
        starts = np.searchsorted(groups[order], np.arange(count))
        return ufunc.reduceat(np.take(x, order, axis), starts, axis, result_type)

    return partial(fo.group_reduce, x, groups, reduce, count=count, axis=axis), at, by_sorting


def group_indices(draw):
    groups, count = _groups(draw, round(draw.size / 8))

    def numpy():
        np.bincount(groups, minlength=count).cumsum()  # the offsets
        return np.argsort(groups, kind="stable")

    def by_search():
        order = np.argsort(groups, kind="stable")
        np.searchsorted(groups, np.arange(count + 1), sorter=order)
        return order

    return lambda: fo.group_indices(groups, count)[0], numpy, by_search
