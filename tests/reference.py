"""The whole API in plain, slow NumPy. It assumes valid arguments; see validity.py.

A blocked array is read through its `.data`, and a blocked result is a `Blocked` tuple.
"""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np

ORDERS = ["abcdefghijkl"[:n] for n in range(1, 13)]
ORDERS += ["x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw"]
ORDERS += ["goidhw", "tn", "tnc", "ldnc", "ldigo", "ldio", "ldgo", "hw", "chw"]


class Blocked(NamedTuple):
    data: np.ndarray
    tag: str
    shape: tuple


def physical_index(tag, shape):
    """Return the physical shape, and where each logical element lies in it."""
    letters = re.match("[a-z]+", tag.lower())[0]
    logical = next(order for order in ORDERS if sorted(order) == sorted(letters))
    index = dict(zip(logical, np.indices(shape, sparse=True)))
    lengths = dict(zip(logical, shape))
    inner, sizes = [], []
    for size, letter in reversed(re.findall(r"(\d+)([a-z])", tag.lower())):
        index[letter], lane = divmod(index[letter], int(size))
        lengths[letter] = -(-lengths[letter] // int(size))
        inner.insert(0, lane)
        sizes.insert(0, int(size))
    return (*[lengths[c] for c in letters], *sizes), (*[index[c] for c in letters], *inner)


def block(x, tag):
    physical, index = physical_index(tag, x.shape)
    data = np.zeros(physical, x.dtype)
    data[index] = x
    return Blocked(data, tag, x.shape)


def logical(x):
    if not hasattr(x, "layout"):
        return np.asarray(x)
    return x.data[physical_index(x.layout.tag, x.shape)[1]]


def native(dtype):
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_half(dtype):
    return dtype.name in ("float16", "bfloat16")


def wide(dtype):
    return np.dtype("f4") if is_half(dtype) else native(dtype)


def same_kind(source, target):
    """NumPy's rule, with bfloat16 as a float like any other."""
    return np.can_cast(wide(source), wide(target), "same_kind")


def arithmetic(*dtypes):
    double = any(
        d.name in ("float64", "complex128") or (d.kind in "iu" and d.itemsize >= 4) for d in dtypes
    )
    return np.dtype("f8" if double else "f4")


def _round_once(value, bits, least_exponent):
    """Round a Python number to `bits` significant bits, half to even, exactly."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    if isinstance(value, int):
        unit = 1 << max(abs(value).bit_length() - bits, 0)
        whole, rest = divmod(value, unit)
        return float((whole + (2 * rest > unit or (2 * rest == unit and whole % 2))) * unit)
    exponent = max(math.frexp(value)[1] - bits, least_exponent)
    return math.copysign(round(math.ldexp(value, -exponent)) * 2.0**exponent, value)


def _part_type(dtype):
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def _by_parts(dtype, compute):
    """Return complex numbers whose parts are `compute(np.real)` and `compute(np.imag)`."""
    real = compute(np.real)
    result = np.empty(real.shape, dtype)
    result.real, result.imag = real, compute(np.imag)
    return result


def convert(x, dtype):
    if native(x.dtype) == native(dtype):
        return x.astype(dtype)
    if dtype.kind == "c":
        return _by_parts(dtype, lambda part: convert(part(x), _part_type(dtype)))
    x = x.astype(wide(x.dtype))
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if x.dtype.kind == "f":
            x = np.clip(np.rint(np.where(np.isnan(x), 0, x).astype("f8")), -(2.0**65), 2.0**65)
        values = [min(max(int(value), low), high) for value in x.ravel().tolist()]
        return np.array(values, dtype).reshape(x.shape)
    formats = {"float16": (11, -24), "bfloat16": (8, -133), "float32": (24, -149)}
    if dtype.name in formats and x.dtype.itemsize >= 4 and x.dtype != "f4":
        values = [_round_once(value, *formats[dtype.name]) for value in x.ravel().tolist()]
        x = np.array(values, "f8").reshape(x.shape)
    return x.astype(wide(dtype)).astype(dtype)


def to_plain(x, *, dtype=None, scale=None, shift=None):
    x = logical(x)
    if scale is None and shift is None:
        return x.copy() if dtype is None else convert(x, np.dtype(dtype))
    if dtype is None:
        dtype = arithmetic(x.dtype) if x.dtype.kind in "biu" else x.dtype
    dtype = np.dtype(dtype)
    compute = arithmetic(x.dtype, dtype)

    def affine(part):
        value = part(x).astype(compute)
        if scale is not None:
            value = value * np.asarray(scale).astype(compute)
        if shift is not None and part is np.real:
            value = value + np.asarray(shift).astype(compute)
        return convert(np.asarray(value), _part_type(dtype))

    return _by_parts(dtype, affine) if dtype.kind == "c" else affine(np.real)


def transpose(x, axes=None, **conversion):
    return to_plain(np.transpose(logical(x), axes), **conversion)


def reorder(x, layout, **conversion):
    return block(to_plain(x, **conversion), layout)


def add_n(arrays, scales=None, *, dtype=None):
    tags = [x.layout.tag for x in arrays if hasattr(x, "layout")]
    arrays = [logical(x) for x in arrays]
    if dtype is None:
        dtype = np.result_type(*{x.dtype for x in arrays})
        if scales is not None and dtype.kind in "biu":
            dtype = arithmetic(dtype)
    dtype = np.dtype(dtype)
    dtypes = [dtype, *[x.dtype for x in arrays]]
    wraps = scales is None and all(d.kind in "biu" for d in dtypes)
    compute = native(dtype) if wraps else arithmetic(*dtypes)

    def total(parts):
        terms = [part.astype(compute) for part in parts]
        if scales is not None:
            terms = [term * compute.type(scale) for term, scale in zip(terms, scales)]
        return np.asarray(sum(terms[1:], terms[0]))

    if dtype.kind == "c":
        result = _by_parts(dtype, lambda part: total(map(part, arrays)))
    else:
        result = convert(total(arrays), dtype)
    return block(result, tags[0]) if tags else result


def _rows(indices, length, mode):
    """Map indices into [0, length), or to -1 where they are dropped."""
    rule = {
        "clip": lambda i: min(max(i, 0), length - 1),
        "drop": lambda i: i if 0 <= i < length else -1,
    }.get(mode, lambda i: i % max(length, 1))
    indices = np.asarray(indices)
    return np.array([*map(rule, indices.ravel().tolist())], np.intp).reshape(indices.shape)


def _gathered_positions(shape, indices, axis, batch_dims=0, mode="raise", elementwise=False):
    """Return the flat position in the table of each element of the gather, or -1 for none."""
    axes = [each % len(shape) for each in np.ravel(axis).tolist()]
    rows, dropped = 0, False
    for each, own in zip(axes, indices if np.ndim(axis) else [indices]):
        own = _rows(own, shape[each], mode)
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


def _add_at(start, positions, values):
    """Add in C order of `positions`, skipping those that are -1, and round once."""
    sums = start.astype(wide(start.dtype)).ravel()
    values = np.broadcast_to(values, positions.shape).astype(sums.dtype)
    np.add.at(sums, positions[positions >= 0], values[positions >= 0])
    return sums.reshape(start.shape).astype(start.dtype)


def _sum_terms(shape, positions, terms, dtype=None, scale=None):
    """The adjoint of picking `positions`: add the terms into zeros, and round once."""
    source = native(terms.dtype)
    if dtype is None:
        dtype = arithmetic(source) if scale is not None and source.kind in "biu" else source
    dtype = np.dtype(dtype)
    if scale is not None:
        kept = arithmetic(source, dtype)
    else:
        kept = np.dtype("f8") if _part_type(source) == "f8" else wide(_part_type(dtype))

    def total(part):
        if kept.kind in "iu":  # Integers wrap, as in add_n.
            values = terms.astype(kept)
        else:
            values = to_plain(part(terms), dtype=kept, scale=scale)
        return convert(_add_at(np.zeros(shape, kept), positions, values), _part_type(dtype))

    if dtype.kind == "c" and source.kind == "c":
        return _by_parts(dtype, total)
    return total(np.real).astype(dtype)


def gather(x, indices, axis=0, *, batch_dims=0, mode="raise", elementwise=False, **conversion):
    x = logical(x)
    positions = _gathered_positions(x.shape, indices, axis, batch_dims, mode, elementwise)
    return _pick_or_fill(x, positions, None, **conversion)


def scatter_add(target, indices, values, axis=0, **lookup):
    positions = _gathered_positions(target.shape, indices, axis, **lookup)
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


def gather_grad(grad, indices, shape, axis=0, *, dtype=None, **lookup):
    positions = _gathered_positions(tuple(shape), indices, axis, **lookup)
    return _sum_terms(shape, positions, logical(grad), dtype)


def batch_gather(x, indices):
    return gather(x, indices, 1)


def batch_gather_grad(grad, indices, shape):
    return gather_grad(grad, indices, shape, 1)


def _inside(coordinates, length, mode):
    """Map coordinates into [0, length), or to -1 for the fill."""
    if mode == "constant":
        return np.where((coordinates >= 0) & (coordinates < length), coordinates, -1)
    if mode in ("edge", "replicate") or length == 1:
        return np.clip(coordinates, 0, length - 1)
    forward = np.arange(length)
    back = {"reflect": forward[-2:0:-1], "symmetric": forward[::-1]}.get(mode, forward[:0])
    cycle = np.concatenate([forward, back])
    return cycle[coordinates % max(len(cycle), 1)]


def _take_positions(positions, axis, coordinates, mode):
    if mode == "constant":
        shape = (*positions.shape[:axis], 1, *positions.shape[axis + 1 :])
        index = _inside(coordinates, positions.shape[axis], mode)
        return np.take(np.concatenate([positions, np.full(shape, -1)], axis), index, axis)
    return np.take(positions, _inside(coordinates, positions.shape[axis], mode), axis)


def _pairs(pad_width, ndim):
    if isinstance(pad_width, dict):
        widths = {axis % ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(widths.get(axis, 0), 2) for axis in range(ndim)]
    return np.broadcast_to(pad_width, (ndim, 2)).tolist() if ndim else []


def _padded_positions(shape, pairs, mode):
    positions = np.arange(math.prod(shape)).reshape(shape)
    # Axes that shrink are cut first, to keep the steps small.
    for axis, (before, after) in sorted(enumerate(pairs), key=lambda item: sum(item[1])):
        if mode != "constant":
            kept = np.arange(max(-before, 0), shape[axis] + min(after, 0))
            positions, before, after = np.take(positions, kept, axis), max(before, 0), max(after, 0)
        coordinates = np.arange(positions.shape[axis] + before + after) - before
        positions = _take_positions(positions, axis, coordinates, mode)
    return positions


def _pick_or_fill(x, positions, fills, **conversion):
    """Convert what is picked from `x`; where the position is -1, store the fill as it is."""
    picked, outside = np.zeros(positions.shape, x.dtype), positions < 0
    picked[~outside] = x.ravel()[positions[~outside]]
    result = to_plain(picked, **conversion)
    filled = np.zeros_like(result)
    if fills is not None:
        filled[...] = fills
    result[outside] = filled[outside]
    return result


def _like(x, result):
    return block(result, x.layout.tag) if hasattr(x, "layout") else result


def pad(x, pad_width, mode="constant", *, constant_values=0, **conversion):
    array = logical(x)
    pairs = _pairs(pad_width, array.ndim)
    result = _pick_or_fill(array, _padded_positions(array.shape, pairs, mode), None, **conversion)
    fills = np.broadcast_to(np.array(constant_values), (array.ndim, 2))
    for axis, (before, _) in enumerate(pairs if mode == "constant" else []):
        along = np.moveaxis(result, axis, 0)
        along[: max(before, 0)] = fills[axis, 0]
        along[max(before + array.shape[axis], 0) :] = fills[axis, 1]
    return _like(x, result)


def pad_grad(grad, pad_width, mode="constant", *, dtype=None):
    grad = logical(grad)
    pairs = _pairs(pad_width, grad.ndim)
    shape = tuple(n - sum(pair) for n, pair in zip(grad.shape, pairs))
    return _sum_terms(shape, _padded_positions(shape, pairs, mode), grad, dtype)


def pad_spatial(x, widths, mode="constant", value=0, data_format=None, **conversion):
    array, letters = logical(x), (data_format or "NC").upper()
    last = array.ndim - 1 - (data_format is not None and letters.endswith("C"))
    pairs = {last - k: widths[2 * k : 2 * k + 2] for k in range(len(widths) // 2)}
    positions = _padded_positions(array.shape, _pairs(pairs, array.ndim), mode)
    fills = np.asarray(0 if value is None else value)
    if fills.ndim:
        fills = fills.reshape(-1, *[1] * (array.ndim - 1 - letters.index("C")))
    return _like(x, _pick_or_fill(array, positions, fills, **conversion))


def _window_positions(shape, kernel, padding, stride, dilation, axes, mode):
    """Return the flat position of each element of the windows, kernel axes first."""
    count = len(axes)
    kernel, stride, dilation = (np.broadcast_to(v, count) for v in (kernel, stride, dilation))
    padding = [padding] * count if isinstance(padding, int) else padding
    positions = np.arange(math.prod(shape)).reshape(shape)
    for k, axis in enumerate(axes):
        before, after = np.broadcast_to(padding[k], 2)
        steps = range(-before, shape[axis] + after - dilation[k] * (kernel[k] - 1), stride[k])
        starts = np.arange(len(steps)) * stride[k] - before
        coordinates = np.arange(kernel[k])[:, None] * dilation[k] + starts
        positions = np.moveaxis(
            _take_positions(positions, axis + k, coordinates, mode), axis + k, k
        )
    return positions


def _kernel_axes(axes, ndim, order):
    first = {"windows": ndim, "columns": axes[0], "patches": axes[-1] + 1}[order]
    return list(range(first, first + len(axes)))


def _axes(axes, count, ndim):
    return list(range(ndim - count, ndim)) if axes is None else [a % ndim for a in np.ravel(axes)]


def sliding_window(
    x, kernel_size, *, padding=0, stride=1, dilation=1, axes=None, mode="constant",
    constant_values=None, order="windows", **conversion,
):  # fmt: skip
    x = logical(x)
    axes = _axes(axes, len(kernel_size) if np.ndim(kernel_size) else min(x.ndim, 2), x.ndim)
    positions = _window_positions(x.shape, kernel_size, padding, stride, dilation, axes, mode)
    positions = np.moveaxis(positions, range(len(axes)), _kernel_axes(axes, x.ndim, order))
    return _pick_or_fill(x, positions, constant_values, **conversion)


def sliding_window_transpose(
    windows, output_size, kernel_size, *, padding=0, stride=1, dilation=1, axes=None,
    mode="constant", order="windows", dtype=None, scale=None,
):  # fmt: skip
    windows = logical(windows)
    count = np.size(output_size)
    ndim = windows.ndim - count
    axes = _axes(axes, count, ndim)
    kernel_axes = _kernel_axes(axes, ndim, order)
    if scale is not None:
        scale = np.moveaxis(np.broadcast_to(scale, windows.shape), kernel_axes, range(count))
    windows = np.moveaxis(windows, kernel_axes, range(count))
    shape = np.array(windows.shape[count:])
    shape[axes] = output_size
    positions = _window_positions(tuple(shape), kernel_size, padding, stride, dilation, axes, mode)
    return _sum_terms(shape, positions, windows, dtype, scale)


def tile_origins(shape, size, stride=None):
    shape = np.ravel(shape)
    size = np.broadcast_to(size, len(shape))
    stride = size if stride is None else np.broadcast_to(stride, len(shape))
    lines = [[*range(0, n - t, s), max(n - t, 0)] for n, t, s in zip(shape, size, stride)]
    return np.array(list(itertools.product(*lines)), np.intp)


def _patch_positions(shape, origins, size, axes, mode):
    patch_shape = np.array(shape)
    patch_shape[axes] = size
    growth = patch_shape - shape  # Axes that shrink are cut first, to keep the steps small.
    result = np.empty((len(origins), *patch_shape), np.intp)
    for patch, origin in zip(result, origins.tolist()):
        positions = np.arange(math.prod(shape)).reshape(shape)
        for axis, start in sorted(zip(axes, origin), key=lambda item: growth[item[0]]):
            coordinates = np.arange(start, start + patch_shape[axis])
            positions = _take_positions(positions, axis, coordinates, mode)
        patch[...] = positions
    return result


def extract_patches(
    x, origins, size, *, axes=None, mode="constant", constant_values=None, **conversion
):
    x, origins = logical(x), np.asarray(origins)
    if origins.ndim == 1:
        origins = origins.reshape(-1, np.size(size))
    axes = _axes(axes, origins.shape[1], x.ndim)
    positions = _patch_positions(x.shape, origins, size, axes, mode)
    return _pick_or_fill(x, positions, constant_values, **conversion)


def stitch(shape, dtype, patches, origins, *, axes=None, weights=None):
    """What a Stitcher gives after one `add`, unless weights or overlaps call for float64."""
    axes = _axes(axes, origins.shape[1], len(shape))
    size = [patches.shape[1 + axis] for axis in axes]
    if isinstance(weights, str):
        grids = np.indices(size, sparse=True)
        lines = {
            "gaussian": [
                np.exp(-0.5 * ((g - (n - 1) / 2) / (n / 8)) ** 2) for g, n in zip(grids, size)
            ],
            "hann": [np.sin(np.pi * (g + 1) / (n + 1)) ** 2 for g, n in zip(grids, size)],
        }
        weights = math.prod(lines[weights])
    compute = arithmetic(np.dtype(dtype), patches.dtype)
    weights = np.ones(size) if weights is None else weights
    weights = np.expand_dims(weights, [k for k in range(len(shape)) if k not in axes])
    weights = np.broadcast_to(weights.astype(compute), patches.shape[1:])
    means, totals = np.zeros((2, math.prod(shape)), compute)
    for patch, positions in zip(patches, _patch_positions(shape, origins, size, axes, "constant")):
        counts = (positions >= 0) & (weights > 0)
        at, value, weight = positions[counts], patch[counts].astype(compute), weights[counts]
        mean, total = means[at], totals[at]
        # The mean moves from the heavier side toward the lighter, by the lighter one's share.
        heavy, light = np.where(weight > total, [value, mean], [mean, value])
        share = np.minimum(weight, total) / (total + weight)
        mixed = np.where(share > 0, heavy * (1 - share) + light * share, heavy)
        step = (value - mean) * np.where(weight > total, -share, share)
        means[at] = np.where(np.isfinite(value - mean), heavy + step, mixed)
        totals[at] += weight
    return convert(means.reshape(shape), np.dtype(dtype))


# These have files of their own, which build on this one.
from index_reference import (  # noqa: E402, F401
    Bounds,
    gather_reduce,
    gather_reduce_grad,
    gather_sum,
    group_indices,
    group_reduce,
    scatter,
)
from join_reference import concatenate, pad_stack, stack  # noqa: E402, F401
from pool_reference import argmax, argmin, window_reduce, window_reduce_grad  # noqa: E402, F401
