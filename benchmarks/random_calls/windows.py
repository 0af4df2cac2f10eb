"""Sliding windows, reductions over them, and the positions of extremes."""

import math
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo
from random_calls.draw import ADDED, MOVED, UFUNCS


def _windows(draw, dtype):
    count, size, step = (
        draw.choice([1, 2, 2, 3]),
        draw.choice([2, 3, 3, 5]),
        draw.choice([1, 1, 2, 3]),
    )
    shape = draw.shape(dtype, (size / step) ** count if size > step else 1, count)
    axes = sorted(draw.sample(range(len(shape)), count))
    kernel = [min(size, shape[axis]) for axis in axes]
    order, padding = draw.choice(["windows", "columns", "patches"]), draw.choice([0, 1])
    options = draw.note({"stride": step, "padding": padding, "axes": axes, "order": order})
    first = {"windows": len(shape), "columns": axes[0], "patches": axes[-1] + 1}[order]
    widths = [(padding * (axis in axes),) * 2 for axis in range(len(shape))]
    index = tuple(slice(None, None, step if axis in axes else 1) for axis in range(len(shape)))

    def view(padded):
        windows = sliding_window_view(padded, kernel, axes, writeable=padded.flags.writeable)[index]
        return np.moveaxis(windows, range(-count, 0), range(first, first + count))

    return shape, draw.note(kernel), options, widths, view, first


def sliding_window(draw):
    dtype = draw.choice(MOVED[:-2])
    shape, kernel, options, widths, view, _ = _windows(draw, dtype)
    x = draw.array(shape, dtype)
    return partial(fo.sliding_window, x, kernel, **options), lambda: view(
        np.pad(x, widths) if options["padding"] else x
    ).copy()


def _overlap_add(windows, shape, kernel, widths, view, first):
    """Add windows into zeros, one position of the kernel at a time."""
    padded = np.zeros([n + sum(pair) for n, pair in zip(shape, widths)], windows.dtype)
    target = view(padded)
    for offset in np.ndindex(*kernel):
        index = (*[slice(None)] * first, *offset)
        target[index] += windows[index]
    return np.ascontiguousarray(padded[tuple(slice(b, b + n) for n, (b, _) in zip(shape, widths))])


def _shape_of_windows(shape, widths, view):
    return view(np.empty([n + sum(pair) for n, pair in zip(shape, widths)], "u1")).shape


def sliding_window_transpose(draw):
    dtype = draw.choice(ADDED)
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    windows = draw.array(_shape_of_windows(shape, widths, view), dtype)
    sizes = [shape[axis] for axis in options["axes"]]
    return (
        partial(fo.sliding_window_transpose, windows, sizes, kernel, **options),
        partial(_overlap_add, windows, shape, kernel, widths, view, first),
    )


def window_reduce(draw):
    dtype, reduce = draw.choice(ADDED), draw.note(draw.choice(["sum", "max"]))
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    x, over = draw.array(shape, dtype), tuple(range(first, first + len(kernel)))
    options = {key: value for key, value in options.items() if key != "order"}
    reduce = "sum" if x.dtype.kind == "c" else reduce
    result_type, ufunc = getattr(np, reduce)(np.ones(1, dtype)).dtype, UFUNCS[reduce]

    def over_a_view():
        return getattr(view(np.pad(x, widths) if options["padding"] else x), reduce)(over)

    def by_shifted_slices():
        """One axis at a time, with one pass for each position of the kernel along it."""
        result = np.pad(x, widths) if options["padding"] else x
        for axis, size in zip(options["axes"], kernel):
            starts, before = result.shape[axis] - size + 1, [slice(None)] * axis
            terms = [
                result[(*before, slice(k, k + starts, options["stride"]))] for k in range(size)
            ]
            if size == 1:
                result = terms[0].astype(result_type)
            else:
                result = ufunc(*terms[:2], dtype=result_type)
            for term in terms[2:]:
                ufunc(result, term, out=result)
        return result

    ours = partial(fo.window_reduce, x, kernel, reduce, mode="constant", **options)
    return ours, over_a_view, by_shifted_slices


def _max_pool_grad(draw, dtype, shape, kernel, options):
    if 1 in kernel:  # A window of padding alone has no winner.
        options["padding"] = 0
    _, winners = fo.window_reduce(
        draw.array(shape, "u1", ["C"]), kernel, "max", **options, return_indices=True
    )
    grad, axes = draw.array(winners.shape, dtype), options["axes"]
    # Flat positions in the result, as a part along the windowed axes plus one along the others.
    # They depend only on the shape, so NumPy is not charged for them.
    steps = [
        grid * math.prod(shape[k + 1 :]) for k, grid in enumerate(np.indices(shape, sparse=True))
    ]
    windowed = sum(steps[axis] for axis in axes).ravel()
    others = sum(step for axis, step in enumerate(steps) if axis not in axes)

    def at():
        result = np.zeros(math.prod(shape), dtype)
        np.add.at(result, (windowed[winners] + others).ravel(), grad.ravel())
        return result.reshape(shape)

    def by_counting():
        sums = np.bincount((windowed[winners] + others).ravel(), grad.ravel(), math.prod(shape))
        return sums.astype(dtype, copy=False).reshape(shape)

    sizes = [shape[axis] for axis in axes]
    ours = partial(fo.window_reduce_grad, grad, sizes, kernel, "max", indices=winners, **options)
    return ours, at, by_counting


def window_reduce_grad(draw):
    dtype = draw.choice(["f2", "f4", "f4", "f8"])
    reduce = draw.note(draw.choice(["sum", "mean", "max", "max"]))
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    del options["order"]
    if reduce == "max":
        return _max_pool_grad(draw, dtype, shape, kernel, options)
    windows, over = _shape_of_windows(shape, widths, view), range(first, first + len(kernel))
    grad = draw.array([n for axis, n in enumerate(windows) if axis not in over], dtype)

    def numpy():
        shares = grad / math.prod(kernel) if reduce == "mean" else grad
        spread = np.broadcast_to(np.expand_dims(shares, tuple(over)), windows)
        return _overlap_add(spread, shape, kernel, widths, view, first)

    sizes = [shape[axis] for axis in options["axes"]]
    ours = partial(fo.window_reduce_grad, grad, sizes, kernel, reduce, mode="constant", **options)
    return ours, numpy


def _position_of_extreme(draw, ours, numpy):
    dtype = draw.choice(ADDED)
    x = draw.array(draw.shape(dtype, 2), dtype)
    axis = draw.note(draw.randrange(x.ndim))
    return partial(ours, x, axis), partial(numpy, x, axis)


def argmax(draw):
    return _position_of_extreme(draw, fo.argmax, np.argmax)


def argmin(draw):
    return _position_of_extreme(draw, fo.argmin, np.argmin)
