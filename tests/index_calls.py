"""Draws valid calls of the reductions by index, and of `scatter`; see calls.py."""

import math

import awkward
import calls
import numpy as np
import reference

BOOL = np.dtype(bool)
MOST_TERMS = 40_000  # elements that one call reduces


def _terms(draw, shape, dtype):
    """Draw an input with ties or without, and now and then with NaN and infinities."""
    style = draw.choice(["real", "small"])
    if dtype.kind in "biu" or draw.random() < 0.5:
        return awkward.operand(draw, shape, dtype, style)
    x, rng = awkward.values(draw, shape, dtype, style), awkward.generator(draw)
    for special in draw.sample([np.nan, np.nan, np.inf, -np.inf], 2):
        x[rng.random(shape) < draw.choice([0.002, 0.05, 0.7])] = special
    return (awkward.blocked if draw.random() < 0.15 else awkward.view)(draw, x)


def _reduction(draw):
    """Return `reduce`, the dtype of its terms, and its options."""
    reduce, options = draw.choice(["sum", "mean", "max", "min"]), {}
    extreme = reduce in ("max", "min")
    dtype = draw.choice([*(awkward.REALS if extreme else awkward.ADDABLE), BOOL])
    if draw.random() < 0.25:
        options["dtype"] = draw.choice(awkward.COMPLEX if dtype.kind == "c" else awkward.REALS)
    if draw.random() < 0.4:
        options["empty"] = calls._number(draw)
    if draw.random() < 0.4:
        options["ignore_nan"] = True
    if extreme and draw.random() < 0.5:
        options["return_indices"] = True
    return reduce, dtype, options


def _offsets(draw, count, most):
    """Draw the edges of bags: short and long ones, empty ones, and now and then none."""
    cuts = awkward.generator(draw).integers(0, count + 1, min(most, draw.choice([0, 3, 40, 900])))
    edges = [0] if not count and draw.random() < 0.5 else [0, *sorted(cuts), count]
    return awkward.view(draw, np.array(edges, draw.choice(["i8", "i8", "i4", "u2", ">u8"])))


def _bags(draw, weighted):
    """Return a table's shape, indices, offsets, the options, and the shape of the reduced bags."""
    shape = awkward.shape(draw, draw.randint(1, 4), draw.choice([60, 3000, 12000]))
    most = max(1, MOST_TERMS // max(1, math.prod(shape[1:])))
    mode = draw.choice(calls.INDEX_MODES)
    form = draw.choice(["offsets", "offsets", "last axis", "runs"])
    if form == "last axis":
        listed = awkward.shape(draw, draw.randint(1, 3), most)
    else:
        listed = (draw.randint(0, min(most, draw.choice([10, 100, 3000, 20_000]))),)
    if form == "runs":
        listed, indices = shape[:1], None
    else:
        listed = listed if shape[0] or mode == "drop" else (0, *listed[1:])
        indices = calls._indices(draw, listed, shape[0], mode)
    offsets = None if form == "last axis" else _offsets(draw, listed[0], most)
    options = {"mode": mode}
    if weighted and draw.random() < 0.5:
        own = listed + shape[1 : draw.choice([1, draw.randint(1, len(shape))])]
        dtype = draw.choice([*awkward.FLOATS, np.dtype(">f4"), np.dtype("i1"), BOOL])
        options["weights"] = awkward.operand(draw, own, dtype, "real", 0.05)
    bags = listed[:-1] if offsets is None else (len(offsets) - 1,)
    return shape, indices, offsets, options, bags + shape[1:]


def gather_reduce(draw):
    reduce, dtype, reduction = _reduction(draw)
    shape, indices, offsets, options, _ = _bags(draw, reduce in ("sum", "mean"))
    return [_terms(draw, shape, dtype), indices, offsets, reduce], options | reduction


def gather_reduce_grad(draw):
    shape, indices, offsets, options, reduced = _bags(draw, True)
    grad = awkward.operand(draw, reduced, draw.choice(awkward.ADDABLE), "real")
    return [grad, indices, offsets, shape, draw.choice(["sum", "mean"])], options | {"add": False}


def _groups(draw, length, most):
    """Draw group numbers, shuffled, sorted or skewed, and a `count` that may be None."""
    count = min(draw.choice([1, 2, 5, 40, 120, 5000]), most)
    rng, dtype = awkward.generator(draw), draw.choice(awkward.INTEGERS + [np.dtype("i8")] * 8)
    least = draw.choice([0, 0, -1, -3]) if dtype.kind == "i" else 0
    largest = min(count - 1, np.iinfo(dtype).max)
    groups = rng.integers(least, largest, length, endpoint=True)
    if draw.random() < 0.3:
        groups[rng.random(length) < 0.6] = largest // 2
    groups[:1] = largest  # Other data must give a result of the same shape.
    groups = np.sort(groups) if draw.random() < 0.25 else rng.permutation(groups)
    groups = groups.astype(draw.choice([dtype, dtype, dtype.newbyteorder()]))
    return awkward.view(draw, groups), draw.choice([None, count, count + 2])


def group_reduce(draw):
    reduce, dtype, options = _reduction(draw)
    shape = awkward.shape(draw, draw.choice([1, 1, 2, 2, 3, 4]))
    axis = draw.choice([0, draw.randrange(len(shape))])
    others = max(1, math.prod(shape[:axis] + shape[axis + 1 :]))
    groups, count = _groups(draw, shape[axis], max(1, MOST_TERMS // others))
    options |= {"count": count, "axis": axis - draw.choice([0, len(shape)])}
    return [_terms(draw, shape, dtype), groups, reduce], options


def group_indices(draw):
    return [*_groups(draw, awkward.shape(draw, 1)[0], 5000)], {}


def scatter(draw):
    reduce = draw.choice(["set", "set", "sum", "max", "min"])
    if reduce == "sum":
        args, options = calls.scatter_add(draw)
        return args, options | {"reduce": reduce}
    shape, indices, axis, options, gathered = calls._lookup(draw)
    dtype = own = draw.choice(awkward.MOVABLE if reduce == "set" else [*awkward.REALS, BOOL])
    if dtype in awkward.ADDABLE and draw.random() < 0.3:
        own = draw.choice([d for d in [*awkward.ADDABLE, BOOL] if reference.same_kind(d, dtype)])
    if draw.random() < 0.3:
        gathered = calls._broadcastable(draw, gathered)
    if reduce == "set":
        values = awkward.operand(draw, gathered, own, "bits" if own == dtype else "real")
    else:
        values = _terms(draw, gathered, own) if gathered else awkward.array(draw, (), own, "real")
    if dtype in awkward.ADDABLE and draw.random() < 0.1:
        values = calls._number(draw)
    target = awkward.values(draw, shape, dtype, "bits" if reduce == "set" else "real")
    target = (awkward.blocked if draw.random() < 0.15 else awkward.view)(draw, target)
    return [target, indices, values, axis], options | {"reduce": reduce}


DRAWS = {
    function.__name__: function
    for function in (gather_reduce, gather_reduce_grad, group_reduce, group_indices, scatter)
}
