"""Cutting tiles, and stitching them."""

import math

import numpy as np

from validity.pads import BORDERS, border_fill
from validity.results import Call, moved
from validity.spellings import (
    LARGEST,
    as_array,
    as_dtype,
    as_indices,
    as_lengths,
    choice,
    integer_list,
    integers,
    is_real,
    per_axis,
    require,
    windowed_axes,
)


def tile_origins(shape, size, stride=None):
    shape = as_lengths(shape)
    require(shape, "there must be an axis")
    size = per_axis(size, len(shape))
    stride = size if stride is None else per_axis(stride, len(shape))
    count = math.prod(len(range(0, n - t, s)) + 1 for n, t, s in zip(shape, size, stride))
    return Call([shape, size, stride], {}, (count, len(shape)), np.dtype(np.intp))


def placed(shape, origins, size, axes):
    """Return the origins as rows, the windowed axes, and the shape of the patches."""
    origins, size = as_indices(origins), integers(size)
    if type(size) is not int:
        count = len(size)
    elif origins.ndim == 2:
        count = origins.shape[1]
    else:
        count = 1 if axes is None else len(integer_list(axes))
    windowed, size = windowed_axes(axes, count, len(shape)), per_axis(size, count)
    if origins.ndim == 1 and (count == 1 or not origins.size):
        origins = origins.reshape(-1, count)
    require(origins.shape[1:] == (count,), "origins must have a column for each windowed axis")
    for origin in origins.tolist():
        for start, tile, axis in zip(origin, size, windowed):
            require(abs(start) < LARGEST, "an origin is too large")
            inside = -tile < start < max(shape[axis], 1)
            require(inside or axes is not None, "a patch is wholly outside the default axes")
    patch = [dict(zip(windowed, size)).get(axis, n) for axis, n in enumerate(shape)]
    return origins, windowed, (len(origins), *patch)


def extract_patches(
    x, origins, size, *, axes=None, mode="constant", constant_values=None, **conversion
):
    x = as_array(x)
    origins, axes, shape = placed(x.shape, origins, size, axes)
    if choice(mode, BORDERS) != "constant" and math.prod(shape):
        require(all(x.shape), "an empty axis cannot be extended")
    options, _, dtype = moved(x.dtype, shape, **conversion)
    fill = border_fill(constant_values, dtype, shape, mode)
    options |= {"axes": axes, "mode": mode, "constant_values": fill}
    return Call([x, origins, [shape[1 + axis] for axis in axes]], options, shape, dtype)


def _without_noise(weights):
    """Up to four units in the last place of the largest, a negative float counts as 0."""
    bits = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 23}.get(weights.dtype.name)
    weights = weights.astype("f8")
    least, largest = weights.min(initial=0), weights.max(initial=0)
    require(np.isfinite(weights).all(), "a weight is not finite")
    require(-least <= (largest * 2.0 ** (2 - bits) if bits else 0), "a weight is negative")
    # So does the product of two such, as in the corner of an outer product.
    return np.where(weights > (least and 2 * least * (least / largest)), weights, 0)


def stitching(shape, dtype, axes, weights, patches, origins):
    """Judge a new Stitcher and one `add` to it; the call is that of `reference.stitch`."""
    shape, dtype, patches = as_lengths(shape), as_dtype(dtype), as_array(patches)
    require(is_real(dtype) and dtype.kind != "b", "a mean is of integers or floats")
    count = None if axes is None else len(integer_list(axes))
    if isinstance(weights, str):
        choice(weights, ("gaussian", "hann"))
    elif weights is not None:
        weights = as_array(weights)
        require(is_real(weights.dtype), "weights must be real")
        weights = _without_noise(weights)
        count = weights.ndim
    windowed_axes(axes, 1 if count is None else count, len(shape))
    origins = as_indices(origins)
    if origins.shape == patches.shape[:1] == (0,):  # No patches: nothing to fit.
        return Call([], {}, shape, dtype)
    require(is_real(patches.dtype) and patches.ndim == 1 + len(shape), "patches do not fit")
    columns = origins.shape[1] if origins.ndim == 2 else count or 1
    require(count in (None, columns), "origins must have a column for each windowed axis")
    size = [patches.shape[1 + axis] for axis in windowed_axes(axes, columns, len(shape))]
    origins, windowed, expected = placed(shape, origins, size, axes)
    require(patches.shape == expected, "patches do not fit")
    require(not isinstance(weights, np.ndarray) or list(weights.shape) == size, "a wrong size")
    options = {"axes": windowed, "weights": weights}
    return Call([shape, dtype, patches, origins], options, shape, dtype)
