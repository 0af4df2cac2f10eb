"""Sliding windows, reductions over them, and the positions of extremes."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo
from random_calls.draw import ADDED, MOVED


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


def sliding_window_transpose(draw):
    dtype = draw.choice(ADDED)
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    padded_shape = [n + sum(pair) for n, pair in zip(shape, widths)]
    windows = draw.array(view(np.empty(padded_shape, dtype)).shape, dtype)

    def numpy():
        padded = np.zeros(padded_shape, dtype)
        target = view(padded)
        for offset in np.ndindex(*kernel):
            index = (*[slice(None)] * first, *offset)
            target[index] += windows[index]
        return np.ascontiguousarray(
            padded[tuple(slice(b, b + n) for n, (b, _) in zip(shape, widths))]
        )

    sizes = [shape[axis] for axis in options["axes"]]
    return partial(fo.sliding_window_transpose, windows, sizes, kernel, **options), numpy


def window_reduce(draw):
    dtype, reduce = draw.choice(ADDED), draw.note(draw.choice(["sum", "max"]))
    shape, kernel, options, widths, view, first = _windows(draw, dtype)
    x, over = draw.array(shape, dtype), tuple(range(first, first + len(kernel)))
    options = {key: value for key, value in options.items() if key != "order"}
    reduce = "sum" if x.dtype.kind == "c" else reduce
    return partial(
        fo.window_reduce, x, kernel, reduce, mode="constant", **options
    ), lambda: getattr(view(np.pad(x, widths) if options["padding"] else x), reduce)(over)


def argmax(draw):
    dtype = draw.choice(ADDED)
    x = draw.array(draw.shape(dtype, 2), dtype)
    axis = draw.note(draw.randrange(x.ndim))
    return partial(fo.argmax, x, axis), partial(np.argmax, x, axis)
