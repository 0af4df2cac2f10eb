"""Gathers, their adjoints, and scatters."""

import math

import numpy as np

from reference.dtypes import arithmetic, convert, is_half, native, wide
from reference.layouts import logical
from reference.positions import pick_or_fill, sum_terms


def rows_of(indices, length, mode):
    """Map indices into [0, length), or to -1 where they are dropped."""
    rule = {
        "clip": lambda i: min(max(i, 0), length - 1),
        "drop": lambda i: i if 0 <= i < length else -1,
    }.get(mode, lambda i: i % max(length, 1))
    indices = np.asarray(indices)
    return np.array([*map(rule, indices.ravel().tolist())], np.intp).reshape(indices.shape)


def gathered_positions(shape, indices, axis, batch_dims=0, mode="raise", elementwise=False):
    """Return the flat position in the table of each element of the gather, or -1 for none."""
    axes = [each % len(shape) for each in np.ravel(axis).tolist()]
    rows, dropped = 0, False
    for each, own in zip(axes, indices if np.ndim(axis) else [indices]):
        own = rows_of(own, shape[each], mode)
        rows, dropped = rows * shape[each] + own, dropped | (own < 0)
    rows, axis = np.where(dropped, -1, rows), axes[0]
    before, after = shape[:axis], shape[axes[-1] + 1 :]
    positions = np.arange(math.prod(shape)).reshape(
        *before, math.prod(shape[axis : axes[-1] + 1]), *after
    )
    positions = np.concatenate([positions, np.full((*before, 1, *after), -1)], axis)
    if elementwise:
        return np.take_along_axis(positions, rows, axis)
    result = np.empty(before + rows.shape[batch_dims:] + after, np.intp)
    for batch in np.ndindex(shape[:batch_dims] if result.size else 0):
        result[batch] = np.take(positions[batch], rows[batch], axis - batch_dims)
    return result


def gather(x, indices, axis=0, *, batch_dims=0, mode="raise", elementwise=False, **conversion):
    x = logical(x)
    positions = gathered_positions(x.shape, indices, axis, batch_dims, mode, elementwise)
    return pick_or_fill(x, positions, None, **conversion)


def scatter_add(target, indices, values, axis=0, **lookup):
    positions = gathered_positions(target.shape, indices, axis, **lookup)
    result = logical(target).copy()
    dtype = kept = native(result.dtype)
    if type(values) in (bool, int, float, complex):
        values = np.array(values, wide(dtype))
    values = logical(values)
    values = values.astype(dtype if dtype.kind in "iu" else wide(values.dtype))
    if is_half(dtype):
        kept = arithmetic(values.dtype)
    sums, used = result.astype(kept).ravel(), positions[positions >= 0]
    # Where the values are wider than the sums, each addition is in their type, and then rounded.
    np.add.at(sums, used, np.broadcast_to(values, positions.shape)[positions >= 0])
    result.reshape(-1)[used] = convert(sums[used], dtype)
    return result


def scatter(target, indices, values, axis=0, *, reduce="set", **lookup):
    if reduce == "sum":
        return scatter_add(target, indices, values, axis, **lookup)
    positions = gathered_positions(target.shape, indices, axis, **lookup)
    result = logical(target).copy()
    dtype, flat = result.dtype, result.reshape(-1)
    values = logical(values)
    # Floats round once. Integers wrap when they are set, and saturate when they compete.
    is_float = dtype.kind == "f" or is_half(dtype)
    converts = values.dtype.kind in "iuf" and (is_float or (reduce != "set" and dtype.kind != "b"))
    values = convert(values, dtype) if converts else values.astype(dtype)
    used, values = positions[positions >= 0], np.broadcast_to(values, positions.shape)
    values = values[positions >= 0]
    if reduce == "set":
        places, from_end = np.unique(used[::-1], return_index=True)
        flat[places] = values[::-1][from_end]
    else:
        extremes = flat.astype(wide(dtype))
        ufunc = np.maximum if reduce == "max" else np.minimum
        ufunc.at(extremes, used, values.astype(extremes.dtype))
        flat[used] = extremes[used]
    return result


def gather_grad(grad, indices, shape, axis=0, *, dtype=None, **lookup):
    positions = gathered_positions(tuple(shape), indices, axis, **lookup)
    return sum_terms(shape, positions, logical(grad), dtype)


def batch_gather(x, indices):
    return gather(x, indices, 1)


def batch_gather_grad(grad, indices, shape):
    return gather_grad(grad, indices, shape, 1)
