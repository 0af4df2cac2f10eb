"""Gathers, their adjoints, and scatters."""

import math

import numpy as np
import reference

from validity.results import Call, moved, summed, writable
from validity.spellings import (
    Invalid,
    as_array,
    as_fill,
    as_indices,
    as_lengths,
    axis_of,
    broadcasts,
    choice,
    flag,
    integer,
    is_addable,
    is_blocked,
    is_float,
    is_real,
    require,
)

INDEX_MODES = ("raise", "wrap", "clip", "drop")


def _indexed_axes(ndim, indices, axis):
    """Return the axes that are indexed, and a tuple of indices for them, all of one shape."""
    if not isinstance(axis, list | tuple):
        return [axis_of(axis, ndim)], (as_indices(indices),)
    axes = [axis_of(each, ndim) for each in axis]
    require(axes and axes == list(range(axes[0], axes[-1] + 1)), "axes must be adjacent")
    require(isinstance(indices, tuple) and len(indices) == len(axes), "indices for each axis")
    arrays = [as_indices(each) for each in indices]
    try:
        return axes, tuple(np.broadcast_arrays(*arrays))
    except ValueError:
        raise Invalid("the indices must broadcast") from None


def lookup_of(shape, indices, axis, batch_dims=0, mode="raise", elementwise=False):
    """Return the indices, the reference's options, and the gather's shape."""
    axes, arrays = _indexed_axes(len(shape), indices, axis)
    several, own, batch_dims = isinstance(axis, list | tuple), arrays[0].shape, integer(batch_dims)
    before, after = shape[: axes[0]], shape[axes[-1] + 1 :]
    if flag(elementwise):
        require(not several and not batch_dims, "elementwise indices have one axis, and no batch")
        require(len(own) == len(shape), "elementwise indices have the table's rank")
        gathered = (*before, own[axes[0]], *after)
        require(broadcasts(own, gathered), "other axes must match, or have length 1")
    else:
        require(0 <= batch_dims <= min(axes[0], len(own)), "batch_dims is out of range")
        require(shape[:batch_dims] == own[:batch_dims], "the batch axes must be shared")
        gathered = before + own[batch_dims:] + after
    for length, each in zip(shape[axes[0] :], arrays):
        if choice(mode, INDEX_MODES) == "raise" and each.size:
            require(-length <= int(each.min()) <= int(each.max()) < length, "a bad index")
        require(length or mode == "drop" or not math.prod(gathered), "an empty axis has no rows")
    options = {"batch_dims": batch_dims, "mode": mode, "elementwise": elementwise}
    if several:
        return arrays, options | {"axis": tuple(axes)}, gathered
    return arrays[0], options | {"axis": axes[0]}, gathered


def gather(x, indices, axis=0, *, batch_dims=0, mode="raise", elementwise=False, **conversion):
    x = as_array(x)
    indices, options, gathered = lookup_of(x.shape, indices, axis, batch_dims, mode, elementwise)
    conversion, _, dtype = moved(x.dtype, gathered, **conversion)
    return Call([x, indices], options | conversion, gathered, dtype)


def batch_gather(x, indices, *, out=None):
    return gather(x, indices, 1)._replace(options={})


def gather_grad(grad, indices, shape, axis=0, *, dtype=None, out=None, **lookup):
    grad, shape = as_array(grad), as_lengths(shape)
    indices, options, gathered = lookup_of(shape, indices, axis, **lookup)
    require(grad.shape == gathered, "grad must have the gather's shape")
    summing, dtype = summed(grad, dtype)
    return Call([grad, indices, shape], options | summing, shape, dtype)


def batch_gather_grad(grad, indices, shape, *, out=None):
    return gather_grad(grad, indices, shape, 1)._replace(options={})


def _scatter_lookup(shape, indices, axis, **lookup):
    one_axis = not isinstance(axis, list | tuple)
    require(not (one_axis and isinstance(indices, tuple)), "a tuple would mean several axes")
    return lookup_of(shape, indices, axis, **lookup)


def _scattered(values, dtype, either_sign=False):
    """Return a scatter's values as an array of the target's kind."""
    if type(values) in (bool, int, float, complex):  # As in NumPy 2, only its kind counts.
        if is_real(dtype):
            require(type(values) is not float or is_float(dtype), "a float into integers")
            require(type(values) is not complex, "a complex into reals")
        values = as_fill(values, reference.wide(dtype))
    values = as_array(values)
    if 0 in values.shape:  # An empty list is float64 only by NumPy's default.
        return np.empty(values.shape, dtype)
    both_integers = either_sign and values.dtype.kind in "iu" and dtype.kind in "iu"
    require(both_integers or reference.same_kind(values.dtype, dtype), "another kind")
    return values


def scatter_add(target, indices, values, axis=0, **lookup):
    dtype = writable(target).dtype
    require(is_addable(dtype), "the target's dtype must be one for adding")
    indices, options, gathered = _scatter_lookup(target.shape, indices, axis, **lookup)
    values = _scattered(values, dtype)
    require(broadcasts(values.shape, gathered), "values must broadcast to the gather's shape")
    tag = target.layout.tag if is_blocked(target) else None
    return Call(
        [target, indices, values], options, target.shape, dtype, tag, terms=math.prod(gathered)
    )


def scatter(target, indices, values, axis=0, *, reduce="set", **lookup):
    dtype = writable(target).dtype
    if choice(reduce, ("set", "sum", "max", "min")) == "sum":
        call = scatter_add(target, indices, values, axis, **lookup)
        return call._replace(options=call.options | {"reduce": reduce})
    require(reduce == "set" or is_real(dtype), "only real numbers have an order")
    indices, options, gathered = _scatter_lookup(target.shape, indices, axis, **lookup)
    values = _scattered(values, dtype, either_sign=True)
    require(broadcasts(values.shape, gathered), "values must broadcast to the gather's shape")
    tag = target.layout.tag if is_blocked(target) else None
    options["reduce"] = reduce
    return Call(
        [target, indices, values], options, target.shape, dtype, tag, terms=math.prod(gathered)
    )
