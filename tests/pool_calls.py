"""Draws valid calls of the reductions by window; see calls.py."""

import math

import awkward
import calls
import numpy as np
import reference

BOOL = np.dtype(bool)


def geometry(draw):
    """Return an array's shape, a kernel, the options, and the result's shape."""
    shape, kernel, options, windows = calls._windows(draw)
    at = reference.kernel_axes_of(options["axes"], len(shape), options.pop("order"))
    if draw.random() < 0.5:
        options["mode"] = "ignore"
    return shape, kernel, options, windows[: at[0]] + windows[at[-1] + 1 :]


def operand(draw, shape, dtype, ties):
    """Draw values whose sums are exact, perhaps with NaNs, and if asked with many `ties`."""
    x, rng = awkward.values(draw, shape, dtype, "small"), awkward.generator(draw)
    is_float = dtype.kind not in "biu"
    if ties and draw.random() < 0.5:
        limits = None if is_float or dtype == BOOL else np.iinfo(dtype)
        pool = (
            [0.0, -0.0, -np.inf, np.inf]
            if is_float
            else [limits.min, limits.max]
            if limits
            else [0, 1]
        )
        x = rng.choice(
            np.array(pool, dtype.newbyteorder("=") if not dtype.isnative else dtype), shape
        ).astype(dtype)
    elif ties:
        x = awkward.values(draw, shape, dtype, "real")
    if is_float:
        x[rng.random(shape) < draw.choice([0, 0, 0.01, 0.6])] = np.nan
    return (awkward.blocked if shape and draw.random() < 0.15 else awkward.view)(draw, x)


def window_reduce(draw, reductions=("sum", "mean", "max", "min")):
    shape, kernel, options, positions = geometry(draw)
    reduce = draw.choice(reductions)
    extreme = reduce in ("max", "min")
    dtype = draw.choice([*(awkward.REALS if extreme else awkward.ADDABLE), BOOL])
    if draw.random() < 0.3:
        options["dtype"] = draw.choice(awkward.COMPLEX if dtype.kind == "c" else awkward.REALS)
    shared = [1 if axis in options["axes"] else n for axis, n in enumerate(positions)]
    options["constant_values"] = calls._fill(draw, shared, dtype)
    options |= {"empty": draw.choice([0, 7]), "ignore_nan": draw.random() < 0.3}
    return [operand(draw, shape, dtype, extreme), kernel, reduce], options


def window_reduce_grad(draw):
    """A mean's gradient is not exact, so it has a test of its own."""
    shape, kernel, options, positions = geometry(draw)
    reduce, lengths = draw.choice(["sum", "sum", "max", "min"]), [shape[k] for k in options["axes"]]
    dtype = draw.choice(awkward.ADDABLE if reduce == "sum" else awkward.REALS)
    if reduce != "sum":
        indices = awkward.generator(draw).integers(-1, math.prod(lengths), positions)
        options["indices"] = awkward.view(draw, indices.astype(draw.choice(["i8", "i4"])))
    return [awkward.operand(draw, positions, dtype, "small"), lengths, kernel, reduce], options


def argmax(draw):
    """Results have an axis at least, as the shared checks expect of an array."""
    shape = tuple(max(n, 1) for n in awkward.shape(draw, draw.randint(2, 4)))
    axis = draw.randrange(-len(shape), len(shape))
    dtypes = [d for d in awkward.INTEGERS if np.iinfo(d).max >= shape[axis] - 1]
    options = {"dtype": draw.choice(dtypes)} if draw.random() < 0.5 else {}
    return [operand(draw, shape, draw.choice([*awkward.REALS, BOOL]), True), axis], options


DRAWS = {
    "window_reduce": window_reduce,
    "window_reduce_grad": window_reduce_grad,
    "argmax": argmax,
    "argmin": argmax,
}
