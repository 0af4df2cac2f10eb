"""Transposes, layouts, sums and joins."""

import functools
import operator
from functools import partial

import numpy as np

import fastops as fo
from random_calls.draw import ADDED, MOVED, VIEWS


def _copy(draw, shape, axes):
    dtype = draw.choice(MOVED)
    if draw.random() < 0.6:
        x = draw.array(shape(dtype), dtype)
        order = axes(x.ndim)
        return partial(fo.transpose, x, order), x.transpose(order).copy
    dtype = draw.choice(["u1", "i2", "f2", "f4", "f8"])
    x = draw.array(shape(dtype), dtype)
    order, to = axes(x.ndim), draw.note(draw.choice(["u1", "f2", "f4", "f4"]))
    compute = "f8" if dtype == "f8" else "f4"

    def numpy():
        scaled = np.multiply(x.transpose(order), 2, dtype=compute, order="C")
        if to == "u1":
            np.clip(np.rint(scaled, out=scaled), 0, 255, out=scaled)
        return scaled.astype(to, copy=False)

    return partial(fo.transpose, x, order, dtype=to, scale=2.0), numpy


def transpose(draw):
    return _copy(
        draw, partial(draw.shape, least_rank=2), lambda n: draw.note(draw.sample(range(n), n))
    )


def _blocks(draw, shape):
    """Return a tag, and NumPy's ways into and out of that layout."""
    axis = draw.choice([k for k, n in enumerate(shape) if n >= min(4, max(shape))])
    block, letters = draw.choice([4, 8, 16]), "abcdef"[: len(shape)]

    def into(x):
        if shape[axis] % block:
            x = np.pad(
                x,
                [(0, -n % block * (k == axis)) for k, n in enumerate(shape)],
                constant_values=np.zeros((), x.dtype),
            )
        return np.moveaxis(
            x.reshape(*shape[:axis], -1, block, *shape[axis + 1 :]), axis + 1, -1
        ).copy()

    def back(data):
        whole = np.moveaxis(data, -1, axis + 1).reshape(*shape[:axis], -1, *shape[axis + 1 :])
        x = whole[tuple(map(slice, shape))]
        return x.copy() if np.may_share_memory(x, data) else np.ascontiguousarray(x)

    return draw.note(f"{letters}{block}{letters[axis]}"), into, back


def reorder(draw):
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, least_rank=2), dtype)
    tag, into, _ = _blocks(draw, x.shape)
    return lambda: fo.reorder(x, tag).data, partial(into, x)


def to_plain(draw):
    if draw.random() < 0.5:
        return _copy(draw, draw.shape, lambda n: tuple(range(n)))
    dtype = draw.choice(MOVED)
    x = draw.array(draw.shape(dtype, least_rank=2), dtype, ["C"])
    tag, _, back = _blocks(draw, x.shape)
    blocked = fo.reorder(x, tag)
    return partial(fo.to_plain, blocked), partial(back, blocked.data)


def add_n(draw):
    dtype, count = draw.choice(ADDED), draw.choice([2, 3, 4, 8])
    shape = draw.shape(dtype)
    arrays = [draw.array(shape, dtype, ["C"] * 6 + VIEWS) for _ in range(count)]
    return partial(fo.add_n, arrays), lambda: functools.reduce(
        operator.iadd, arrays[2:], np.add(arrays[0], arrays[1], order="C")
    )


def _members(draw, ragged):
    """Draw a list of arrays that lie alike. `ragged(ndim)` says along which axes they differ."""
    dtype, count = draw.choice(MOVED), draw.note(draw.choice([2, 3, 4, 9, 40]))
    x = draw.array(draw.shape(dtype, count), dtype)
    axes = draw.note(ragged(x.ndim))
    lengths = [
        [draw.randint((n + 1) // 2, n) if axis in axes else n for axis, n in enumerate(x.shape)]
        for _ in range(count)
    ]
    return [x[tuple(map(slice, own))] for own in lengths], axes


def _in_c_order(join, arrays, axis):
    """NumPy's result follows the order of the arrays; where that is not ours, give it an `out`."""
    like = join(arrays, axis)
    if like.flags.c_contiguous:
        return partial(join, arrays, axis)
    return lambda: join(arrays, axis, out=np.empty(like.shape, like.dtype))


def concatenate(draw):
    arrays, (axis,) = _members(draw, lambda ndim: [draw.randrange(ndim)])
    return partial(fo.concatenate, arrays, axis), _in_c_order(np.concatenate, arrays, axis)


def stack(draw):
    arrays, _ = _members(draw, lambda _: [])
    axis = draw.note(draw.randint(0, arrays[0].ndim))
    return partial(fo.stack, arrays, axis), _in_c_order(np.stack, arrays, axis)


def pad_stack(draw):
    arrays, _ = _members(draw, lambda ndim: draw.sample(range(ndim), min(ndim, 2)))

    def numpy():
        shape = map(max, zip(*[x.shape for x in arrays]))
        batch = np.zeros((len(arrays), *shape), arrays[0].dtype)
        for x, slot in zip(arrays, batch):
            slot[tuple(map(slice, x.shape))] = x
        return batch

    return partial(fo.pad_stack, arrays), numpy
