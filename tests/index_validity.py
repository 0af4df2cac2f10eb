"""Decides from the documentation whether a reduction by index is valid; see validity.py."""

import math

import index_reference
import numpy as np
import validity
from spellings import (
    as_array,
    as_dtype,
    as_fill,
    as_indices,
    axis_of,
    broadcasts,
    choice,
    flag,
    integer,
    is_blocked,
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
    usual = index_reference.usual_dtype(source, reduce, weighted)
    if dtype is None:
        dtype = usual if out is None else out.dtype
    dtype = validity._converted(usual, (), as_dtype(dtype))[2]
    options = {"dtype": dtype, "empty": as_fill(empty, dtype), "ignore_nan": flag(ignore_nan)}
    return options | {"return_indices": flag(return_indices)}


def _bags(shape, indices, offsets, weights, mode):
    """Return the indices, offsets and weights as arrays, and the shape of the reduced bags."""
    require(shape, "a table has rows")
    choice(mode, validity.INDEX_MODES)
    require(indices is not None or offsets is not None, "nothing says what the bags are")
    listed = shape[:1]
    if indices is not None:
        indices = validity._lookup(shape, indices, 0, 0, mode)[0]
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
    return validity.Call([x, indices, offsets, reduce], options, shape, options["dtype"])


def gather_reduce_grad(
    grad, indices, offsets, shape, reduce="sum", *, weights=None, mode="raise", out=None, add=False
):
    grad, shape = as_array(grad), validity._lengths(shape)
    indices, offsets, weights, reduced = _bags(shape, indices, offsets, weights, mode)
    require(grad.shape == reduced, "grad must have the shape of the reduced bags")
    choice(reduce, ("sum", "mean"))
    require(not flag(add) or out is not None, "there is nothing to add to")
    dtype = _reduction(grad.dtype, reduce, weights is not None, out=out)["dtype"]
    options = {"weights": weights, "mode": mode, "dtype": dtype, "add": add, "out": out}
    return validity.Call([grad, indices, offsets, shape, reduce], options, shape, dtype)


def _groups(groups, count):
    groups = as_indices(groups)
    require(groups.ndim == 1, "groups must be a list")
    needed = max(int(groups.max()) + 1, 0) if groups.size else 0
    (count,) = validity._lengths(needed if count is None else integer(count))
    require(needed <= count, "a bad group")
    return groups, count


def group_reduce(x, groups, reduce="sum", *, count=None, axis=0, **options):
    x, (groups, count) = as_array(x), _groups(groups, count)
    axis = axis_of(axis, x.ndim)
    require(len(groups) == x.shape[axis], "each slice needs a group")
    options = _reduction(x.dtype, reduce, False, **options) | {"count": count, "axis": axis}
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return validity.Call([x, groups, reduce], options, shape, options["dtype"])


def group_indices(groups, count=None):
    groups, count = _groups(groups, count)
    return validity.Call([groups, count], {}, (count + 1,), np.dtype(np.intp), part=1)


def scatter(target, indices, values, axis=0, *, reduce="set", **lookup):
    dtype = validity._writable(target).dtype
    if choice(reduce, ("set", "sum", "max", "min")) == "sum":
        call = validity.scatter_add(target, indices, values, axis, **lookup)
        return call._replace(options=call.options | {"reduce": reduce})
    require(reduce == "set" or is_real(dtype), "only real numbers have an order")
    indices, options, gathered = validity._scatter_lookup(target.shape, indices, axis, **lookup)
    values = validity._scattered(values, dtype, either_sign=True)
    require(broadcasts(values.shape, gathered), "values must broadcast to the gather's shape")
    tag = target.layout.tag if is_blocked(target) else None
    options["reduce"] = reduce
    return validity.Call(
        [target, indices, values], options, target.shape, dtype, tag, terms=math.prod(gathered)
    )
