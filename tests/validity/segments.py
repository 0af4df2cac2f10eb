"""Reductions by bag or group."""

import math

import numpy as np
import reference

from validity.gathers import INDEX_MODES, lookup_of
from validity.results import Call, converted
from validity.spellings import (
    as_array,
    as_dtype,
    as_fill,
    as_indices,
    as_lengths,
    axis_of,
    choice,
    flag,
    integer,
    is_complex,
    is_real,
    require,
)


def _reduction(
    source, reduce, weighted, dtype=None, empty=0, ignore_nan=False, return_indices=False, out=None
):
    """Return the reference's options, by the rule that all reductions share."""
    extreme = choice(reduce, ("sum", "mean", "max", "min")) in ("max", "min")
    require(is_real(source) or (is_complex(source) and not extreme), "no such reduction")
    require(not (weighted and extreme), "weights go with sums and means")
    require(extreme or not flag(return_indices), "only a max or min has a position")
    usual = reference.usual_dtype(source, reduce, weighted)
    if dtype is None:
        dtype = usual if out is None else out.dtype
    dtype = converted(usual, (), as_dtype(dtype))[2]
    options = {"dtype": dtype, "empty": as_fill(empty, dtype), "ignore_nan": flag(ignore_nan)}
    return options | {"return_indices": flag(return_indices)}


def _bags(shape, indices, offsets, weights, mode):
    """Return the indices, offsets and weights as arrays, and the shape of the reduced bags."""
    require(shape, "a table has rows")
    choice(mode, INDEX_MODES)
    require(indices is not None or offsets is not None, "nothing says what the bags are")
    listed = shape[:1]
    if indices is not None:
        indices = lookup_of(shape, indices, 0, 0, mode)[0]
        listed = indices.shape
    if offsets is None:
        require(listed, "the last axis of the indices is the bag")
        bags = listed[:-1]
    else:
        offsets = as_indices(offsets)
        require(len(listed) == offsets.ndim == 1 and offsets.size, "two lists are needed")
        edges, bags = offsets.tolist(), (offsets.size - 1,)
        require(edges == sorted(edges), "offsets must not decrease")
        require((edges[0], edges[-1]) == (0, listed[0]), "offsets must span the indices")
    if weights is not None:
        weights = as_array(weights)
        shapes = [listed + shape[1:end] for end in range(1, len(shape) + 1)]
        require(is_real(weights.dtype) and weights.shape in shapes, "real weights for each index")
    return indices, offsets, weights, bags + shape[1:]


def gather_reduce(x, indices, offsets=None, reduce="sum", *, weights=None, mode="raise", **options):
    x = as_array(x)
    indices, offsets, weights, shape = _bags(x.shape, indices, offsets, weights, mode)
    options = _reduction(x.dtype, reduce, weights is not None, **options)
    options |= {"weights": weights, "mode": mode}
    terms = math.prod(x.shape[1:]) * (x.shape[0] if indices is None else indices.size)
    terms *= terms > 2**24  # The reference holds them all at once, as long doubles.
    return Call([x, indices, offsets, reduce], options, shape, options["dtype"], terms=terms)


def gather_sum(x, indices, offsets, *, weights=None, out=None):
    call = gather_reduce(x, indices, offsets, weights=weights, out=out)
    options = {key: call.options[key] for key in ("weights", "dtype")}
    return call._replace(args=call.args[:3], options=options)


def gather_reduce_grad(
    grad, indices, offsets, shape, reduce="sum", *, weights=None, mode="raise", out=None, add=False
):
    grad, shape = as_array(grad), as_lengths(shape)
    indices, offsets, weights, reduced = _bags(shape, indices, offsets, weights, mode)
    require(grad.shape == reduced, "grad must have the shape of the reduced bags")
    choice(reduce, ("sum", "mean"))
    require(not flag(add) or out is not None, "there is nothing to add to")
    dtype = _reduction(grad.dtype, reduce, weights is not None, out=out)["dtype"]
    options = {"weights": weights, "mode": mode, "dtype": dtype, "add": add, "out": out}
    return Call([grad, indices, offsets, shape, reduce], options, shape, dtype)


def _groups(groups, count):
    groups = as_indices(groups)
    require(groups.ndim == 1, "groups must be a list")
    needed = max(int(groups.max()) + 1, 0) if groups.size else 0
    (count,) = as_lengths(needed if count is None else integer(count))
    require(needed <= count, "a bad group")
    return groups, count


def group_reduce(x, groups, reduce="sum", *, count=None, axis=0, **options):
    x, (groups, count) = as_array(x), _groups(groups, count)
    axis = axis_of(axis, x.ndim)
    require(len(groups) == x.shape[axis], "each slice needs a group")
    options = _reduction(x.dtype, reduce, False, **options) | {"count": count, "axis": axis}
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return Call([x, groups, reduce], options, shape, options["dtype"])


def group_indices(groups, count=None):
    groups, count = _groups(groups, count)
    return Call([groups, count], {}, (count + 1,), np.dtype(np.intp), part=1)
