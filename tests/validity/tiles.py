"""Cutting tiles, and stitching them."""

import math

import numpy as np
import reference

from validity.pads import BORDERS, border_fill
from validity.results import Call, TooLarge, moved
from validity.spellings import (
    LARGEST,
    Invalid,
    as_array,
    as_dtype,
    as_indices,
    as_lengths,
    axis_of,
    choice,
    integer,
    integer_list,
    integers,
    is_real,
    per_axis,
    require,
    windowed_axes,
)

LARGEST_BATCH = 1 << 20  # elements of the tiles on which a function is tried
# Each tile counts as this many terms at least. So the fuzzer compares no call of over 1,000 tiles,
# whose means may be kept in float64.
LEAST_TILE_COST = 300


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


def _weights(weights):
    if weights is None or isinstance(weights, str):
        return weights if weights is None else choice(weights, ("gaussian", "hann"))
    weights = as_array(weights)
    require(is_real(weights.dtype), "weights must be real")
    return _without_noise(weights)


def _finished(shape, dtype, windowed, argmax, out):
    """Return the reference's options, and the shape and dtype of a stitcher's result."""
    require(is_real(dtype) and dtype.kind != "b", "a mean is of integers or floats")
    if argmax is None:
        return {"argmax": None}, shape, dtype
    argmax = axis_of(argmax, len(shape))
    require(argmax not in windowed and shape[argmax], "argmax needs an unwindowed axis of classes")
    labels = np.min_scalar_type(shape[argmax] - 1) if out is None else out.dtype
    require(labels.kind in "iu", "labels are integers")
    require(shape[argmax] - 1 <= np.iinfo(reference.native(labels)).max, "out is too narrow")
    return {"argmax": argmax, "labels": labels}, shape[:argmax] + shape[argmax + 1 :], labels


def stitching(shape, dtype, axes, weights, patches, origins, argmax=None, *, out=None):
    """Judge a new Stitcher and one `add` to it; the call is that of `reference.stitch`."""
    shape, dtype, patches = as_lengths(shape), as_dtype(dtype), as_array(patches)
    weights = _weights(weights)
    count = getattr(weights, "ndim", None if axes is None else len(integer_list(axes)))
    windowed = windowed_axes(axes, 1 if count is None else count, len(shape))
    _, *result = _finished(shape, dtype, windowed, argmax, out)
    origins = as_indices(origins)
    if origins.shape == patches.shape[:1] == (0,):  # No patches: nothing to fit.
        return Call([], {}, *result)
    require(is_real(patches.dtype) and patches.ndim == 1 + len(shape), "patches do not fit")
    columns = origins.shape[1] if origins.ndim == 2 else count or 1
    require(count in (None, columns), "origins must have a column for each windowed axis")
    size = [patches.shape[1 + axis] for axis in windowed_axes(axes, columns, len(shape))]
    origins, windowed, expected = placed(shape, origins, size, axes)
    require(patches.shape == expected, "patches do not fit")
    require(not isinstance(weights, np.ndarray) or list(weights.shape) == size, "a wrong size")
    firsts = origins[:, 0].tolist()
    require(out is None or firsts == sorted(firsts), "with out, origins must not decrease")
    options, *result = _finished(shape, dtype, windowed, argmax, out)
    options |= {"axes": windowed, "weights": weights}
    return Call([shape, dtype, patches, origins], options, *result)


def _returned(function, count, tile, dtype):
    """Return what a function makes of a first batch."""
    if count * math.prod(n or 1 for n in tile) > LARGEST_BATCH:
        raise TooLarge
    try:
        batch = as_array(function(np.zeros((count, *tile), dtype)))
    except (TypeError, ValueError):
        raise Invalid("the function fails on the tiles") from None
    require(is_real(batch.dtype), "the function must return real numbers")
    require(batch.ndim == 1 + len(tile) and len(batch) == count, "it must keep the rank and count")
    return batch


def map_tiles(
    function, x, size, *, stride=None, margin=0, axes=None, batch_size=8, mode="reflect",
    weights="gaussian", dtype=None, argmax=None, out=None, progress=None,
):  # fmt: skip
    x, weights = as_array(x), _weights(weights)
    require(callable(function), "function must be callable")
    require(progress in (None, iter) if callable(progress) else progress is None, "a bad progress")
    _, axes, (_, *tile) = placed(x.shape, [], size, axes)
    size, lengths = [tile[axis] for axis in axes], [x.shape[axis] for axis in axes]
    margin = per_axis(margin, len(axes), 0)
    kept = [n - 2 * each for n, each in zip(size, margin)]
    require(min(kept) > 0, "the margins leave nothing")
    stride = per_axis(
        reference.default_stride(size, margin) if stride is None else stride, len(axes)
    )
    require(all(step <= n for step, n in zip(stride, kept)), "the stride leaves gaps")
    require(integer(batch_size) > 0, "a batch needs a tile")
    count = tile_origins(lengths, kept, stride).shape[0]
    options = {"stride": stride, "margin": margin, "axes": axes, "mode": choice(mode, BORDERS)}

    batch = _returned(function, min(count, integer(batch_size)), tile, x.dtype)
    shape, own = list(batch.shape[1:]), [batch.shape[1 + axis] for axis in axes]
    require(all(n and n % given == 0 for n, given in zip(own, size)), "not a whole factor")
    factors = [n // given for n, given in zip(own, size)]
    for axis, factor in zip(axes, factors):
        shape[axis] = factor * x.shape[axis]
    if isinstance(weights, np.ndarray):
        inner = [n * factor for n, factor in zip(kept, factors)]
        require(list(weights.shape) in (own, inner), "weights has a wrong size")
    if dtype is None:
        usual = np.dtype("f4") if batch.dtype == bool else batch.dtype
        dtype = out.dtype if out is not None and argmax is None else usual
    finishing, *result = _finished(tuple(shape), as_dtype(dtype), axes, argmax, out)
    options |= finishing | {"weights": weights, "dtype": as_dtype(dtype)}
    terms = count * max(batch[0].size, LEAST_TILE_COST)
    return Call([function, x, size], options, *result, terms=terms)
