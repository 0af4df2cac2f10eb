"""Decides from the user documentation alone whether a call is valid, and what it gives.

`judge` raises `Invalid`, or returns the call in the one spelling that the reference reads, with
the shape and dtype of its result. Sizes are Python integers, so nothing here overflows, and
nothing of the result's size is allocated. Where the documentation is silent, NumPy's rule holds.
"""

import math
from typing import NamedTuple

import numpy as np
import reference
from index_validity import (  # noqa: F401  (for `judge`)
    gather_reduce,
    gather_reduce_grad,
    group_indices,
    group_reduce,
    scatter,
)
from join_validity import concatenate, pad_stack, stack  # noqa: F401  (for `judge`)
from pool_validity import argmax, argmin, window_reduce, window_reduce_grad  # noqa: F401
from spellings import (
    LARGEST,
    Invalid,
    array_fill,
    as_array,
    as_dtype,
    as_fill,
    as_indices,
    axis_of,
    broadcasts,
    choice,
    flag,
    integer,
    integer_list,
    integers,
    is_addable,
    is_blocked,
    is_complex,
    is_float,
    is_real,
    pad_fills,
    pad_pairs,
    per_axis,
    physical_shape,
    require,
    windowed_axes,
)

BORDERS = ("constant", "edge", "replicate", "reflect", "symmetric", "wrap", "circular")
INDEX_MODES = ("raise", "wrap", "clip", "drop")
FORMATS = ("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC", "HW", "CHW", "HWC")


class Call(NamedTuple):
    """A valid call: the reference's arguments, and what it returns."""

    args: list
    options: dict
    shape: tuple
    dtype: np.dtype
    tag: str | None = None
    part: int = 0  # of a pair of results, the one that has this shape and dtype
    terms: int = 0  # how many values a scatter writes, which may be far more than its result has

    @property
    def stored_shape(self):
        return physical_shape(self.tag, self.shape) if self.tag else self.shape


def _writable(x):
    data = x.data if is_blocked(x) else x
    require(isinstance(data, np.ndarray), "only an array can be written in place")
    require(as_array(data).flags.writeable, "it is read-only")
    return x


def _converted(source, shape, dtype=None, scale=None, shift=None, out=None):
    """Return the reference's options, shape and dtype for `convert(x * scale + shift)`."""
    factors = {"scale": scale, "shift": shift}
    factors = {name: _factor(value, shape) for name, value in factors.items() if value is not None}
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif out is not None:
        dtype = out.dtype
    else:
        dtype = reference.arithmetic(source) if factors and source.kind in "biu" else source
    same = dtype == source or (is_addable(source) and dtype == source.newbyteorder())
    if factors or not same:
        reals = is_real(source) and is_real(dtype) and dtype.kind != "b"
        require(reals or (is_complex(source) and is_complex(dtype)), "there is no such conversion")
    return factors | {"dtype": dtype}, shape, dtype


def _moved(source, shape, dtype=None, scale=None, shift=None, out=None):
    """As `_converted`, for the operators in which `out` alone asks for no conversion."""
    scaled = scale is not None or shift is not None
    return _converted(source, shape, dtype, scale, shift, out if scaled else None)


def _summed(terms, dtype, scale=None, out=None):
    """Return the reference's options and the dtype for an adjoint's sum of `terms`."""
    source, options = reference.native(terms.dtype), {}
    require(is_addable(source) or is_real(source), "only numbers add")
    if scale is not None:
        options["scale"] = _factor(scale, terms.shape)
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif options and out is not None:
        dtype = out.dtype
    else:
        dtype = reference.arithmetic(source) if options and source.kind in "biu" else source
    require(is_addable(dtype), "the sum's dtype must be one for adding")
    require(is_complex(dtype) or not is_complex(source), "imaginary parts are lost")
    require(options or dtype.kind not in "iu" or source.kind in "biu", "floats into integers")
    return options | {"dtype": dtype}, dtype


def _factor(value, shape):
    # As in NumPy's arithmetic, a Python integer need not fit in 64 bits to multiply floats.
    factor = as_array(float(value) if type(value) is int else value)
    require(is_real(factor.dtype), "a scale or shift must be real")
    require(broadcasts(factor.shape, shape), "a scale or shift must broadcast to the result")
    return factor


def to_plain(x, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    return Call([x], *_converted(x.dtype, x.shape, dtype, scale, shift, out))


def transpose(x, axes=None, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    axes = range(x.ndim)[::-1] if axes is None else integer_list(axes)
    axes = [axis_of(axis, x.ndim) for axis in axes]
    require(sorted(axes) == list(range(x.ndim)), "axes must name each axis once")
    shape = tuple(x.shape[axis] for axis in axes)
    return Call([x, axes], *_converted(x.dtype, shape, dtype, scale, shift, out))


def reorder(x, layout, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    physical_shape(layout, x.shape)
    return Call([x, layout], *_converted(x.dtype, x.shape, dtype, scale, shift, out), layout)


def add_n(arrays, scales=None, *, dtype=None, out=None):
    require(np.iterable(arrays), "arrays must be a sequence")
    arrays = [as_array(x) for x in arrays]
    require(len({x.shape for x in arrays}) == 1, "a sum needs arrays, all of one shape")
    dtypes = {x.dtype for x in arrays}
    require(all(is_addable(d) or is_real(d) for d in dtypes), "only numbers add")
    if scales is not None:
        scales = as_array(scales)
        require(is_real(scales.dtype) and scales.shape == (len(arrays),), "one real scale each")
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif out is not None:
        dtype = out.dtype
    else:
        try:
            dtype = np.result_type(*dtypes)
        except TypeError:
            raise Invalid("the arrays have no common dtype") from None
        if scales is not None and dtype.kind in "biu":
            dtype = reference.arithmetic(dtype)
    require(is_addable(dtype), "the sum's dtype must be one for adding")
    require(dtype.kind == "c" or all(d.kind != "c" for d in dtypes), "imaginary parts are lost")
    blocked = [x for x in (arrays if out is None else [out]) if is_blocked(x)]
    tag = blocked[0].layout.tag if blocked else None
    return Call([arrays, scales], {"dtype": dtype}, arrays[0].shape, dtype, tag)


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


def _lookup(shape, indices, axis, batch_dims=0, mode="raise", elementwise=False):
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
    indices, options, gathered = _lookup(x.shape, indices, axis, batch_dims, mode, elementwise)
    conversion, _, dtype = _moved(x.dtype, gathered, **conversion)
    return Call([x, indices], options | conversion, gathered, dtype)


def batch_gather(x, indices, *, out=None):
    return gather(x, indices, 1)._replace(options={})


def _lengths(shape):
    shape = tuple(integer_list(shape))
    require(all(0 <= n < LARGEST for n in shape), "a length is out of range")
    return shape


def gather_grad(grad, indices, shape, axis=0, *, dtype=None, out=None, **lookup):
    grad, shape = as_array(grad), _lengths(shape)
    indices, options, gathered = _lookup(shape, indices, axis, **lookup)
    require(grad.shape == gathered, "grad must have the gather's shape")
    summing, dtype = _summed(grad, dtype)
    return Call([grad, indices, shape], options | summing, shape, dtype)


def batch_gather_grad(grad, indices, shape, *, out=None):
    return gather_grad(grad, indices, shape, 1)._replace(options={})


def _scatter_lookup(shape, indices, axis, **lookup):
    one_axis = not isinstance(axis, list | tuple)
    require(not (one_axis and isinstance(indices, tuple)), "a tuple would mean several axes")
    return _lookup(shape, indices, axis, **lookup)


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
    dtype = _writable(target).dtype
    require(is_addable(dtype), "the target's dtype must be one for adding")
    indices, options, gathered = _scatter_lookup(target.shape, indices, axis, **lookup)
    values = _scattered(values, dtype)
    require(broadcasts(values.shape, gathered), "values must broadcast to the gather's shape")
    tag = target.layout.tag if is_blocked(target) else None
    return Call(
        [target, indices, values], options, target.shape, dtype, tag, terms=math.prod(gathered)
    )


def gather_sum(x, indices, offsets, *, weights=None, out=None):
    call = gather_reduce(x, indices, offsets, weights=weights, out=out)
    options = {key: call.options[key] for key in ("weights", "dtype")}
    return call._replace(args=call.args[:3], options=options)


def _padded(shape, pairs, mode):
    padded = tuple(n + sum(pair) for n, pair in zip(shape, pairs))
    require(min(padded, default=0) >= 0, "more is cropped than there is")
    if choice(mode, BORDERS) != "constant":
        for length, pair, grown in zip(shape, pairs, padded):
            kept = length + sum(min(width, 0) for width in pair)
            require(kept > 0 or kept == grown == 0, "nothing is left to extend")
    return padded


def _tag_of_padded(x, out):
    return x.layout.tag if is_blocked(x) and (out is None or is_blocked(out)) else None


def pad(x, pad_width, mode="constant", *, constant_values=0, out=None, **conversion):
    x = as_array(x)
    pairs = pad_pairs(pad_width, x.ndim)
    shape = _padded(x.shape, pairs, mode)
    options, _, dtype = _moved(x.dtype, shape, **conversion, out=out)
    if mode == "constant":
        options["constant_values"] = pad_fills(constant_values, dtype, x.ndim)
    return Call([x, pairs, mode], options, shape, dtype, _tag_of_padded(x, out))


def pad_spatial(x, pad, mode="constant", value=0, data_format=None, *, out=None, **conversion):
    x, widths = as_array(x), integer_list(pad)
    if data_format is None:
        require(3 <= x.ndim <= 5, "there is no default format")
        data_format = FORMATS[x.ndim - 3]
    require(isinstance(data_format, str), "data_format must be a string")
    letters = choice(data_format.upper(), FORMATS)
    require(len(letters) == x.ndim, "data_format must have a letter for each axis")
    spatial = [axis for axis in range(x.ndim)[::-1] if letters[axis] not in "NC"]
    fewest = len(spatial) if letters.endswith("C") else 0
    require(len(widths) in range(2 * fewest, 2 * len(spatial) + 1, 2), "a pair for each axis")
    pairs = pad_pairs(dict(zip(spatial, zip(widths[::2], widths[1::2]))), x.ndim)
    shape = _padded(x.shape, pairs, mode)
    options, _, dtype = _moved(x.dtype, shape, **conversion, out=out)
    if value is None or mode != "constant" or (type(value) is int and value == 0):
        value = pad_fills(0, dtype, 0)
    else:
        value = array_fill(value, dtype, [n for n, c in zip(shape, letters) if c == "C"])
    return Call([x, widths, mode, value, letters], options, shape, dtype, _tag_of_padded(x, out))


def pad_grad(grad, pad_width, mode="constant", *, dtype=None, out=None):
    grad = as_array(grad)
    pairs = pad_pairs(pad_width, grad.ndim)
    shape = tuple(n - sum(pair) for n, pair in zip(grad.shape, pairs))
    require(min(shape, default=0) >= 0, "grad is smaller than the padding")
    _padded(shape, pairs, mode)
    options, dtype = _summed(grad, dtype)
    return Call([grad, pairs, mode], options, shape, dtype)


def _windows(
    shape, axes, kernel_size, *, padding=0, stride=1, dilation=1, mode="constant", order="windows"
):
    """Return the kernel, the reference's options, and the windows' shape."""
    kernel, stride, dilation = (per_axis(v, len(axes)) for v in (kernel_size, stride, dilation))
    padding = integers(padding)
    padding = [padding] * len(axes) if type(padding) is int else padding
    require(len(padding) == len(axes), "padding must have an entry for each windowed axis")
    padding, positions = [per_axis(entry, 2, 0) for entry in padding], list(shape)
    choice(mode, BORDERS)
    for axis, size, pair, step, gap in zip(axes, kernel, padding, stride, dilation):
        positions[axis] = (shape[axis] + sum(pair) - gap * (size - 1) - 1) // step + 1
        require(positions[axis] > 0, "no window fits")
        require(shape[axis] or mode == "constant", "an empty axis cannot be extended")
    at = _first_kernel_axis(axes, len(shape), order)
    options = {"padding": padding, "stride": stride, "dilation": dilation, "axes": axes}
    options |= {"mode": mode, "order": order}
    return kernel, options, (*positions[:at], *kernel, *positions[at:])


def _first_kernel_axis(axes, ndim, order):
    places = {"windows": ndim, "columns": axes[0], "patches": axes[-1] + 1}
    return places[choice(order, places)]


def _window_fill(value, dtype, shape, mode):
    return None if value is None or mode != "constant" else array_fill(value, dtype, shape)


def sliding_window(
    x, kernel_size, *, axes=None, constant_values=None, dtype=None, scale=None, shift=None,
    out=None, **geometry,
):  # fmt: skip
    x, kernel = as_array(x), integers(kernel_size)
    if type(kernel) is int and axes is None:
        require(x.ndim in (1, 4), "an integer kernel_size needs axes")
        count = min(x.ndim, 2)
    else:
        count = len(integer_list(axes if type(kernel) is int else kernel))
    axes = windowed_axes(axes, count, x.ndim)
    kernel, options, shape = _windows(x.shape, axes, kernel, **geometry)
    conversion, _, dtype = _moved(x.dtype, shape, dtype, scale, shift, out)
    options["constant_values"] = _window_fill(constant_values, dtype, shape, options["mode"])
    return Call([x, kernel], options | conversion, shape, dtype)


def sliding_window_transpose(
    windows, output_size, kernel_size, *, axes=None, dtype=None, scale=None, out=None, **geometry
):
    windows, lengths = as_array(windows), _lengths(output_size)
    ndim = windows.ndim - len(lengths)
    axes = windowed_axes(axes, len(lengths), ndim)
    at = _first_kernel_axis(axes, ndim, geometry.get("order", "windows"))
    others = windows.shape[:at] + windows.shape[at + len(axes) :]
    shape = tuple(dict(zip(axes, lengths)).get(axis, n) for axis, n in enumerate(others))
    kernel, options, expected = _windows(shape, axes, kernel_size, **geometry)
    require(windows.shape == expected, "windows must have the shape that sliding_window gives")
    summing, dtype = _summed(windows, dtype, scale, out)
    return Call([windows, lengths, kernel], options | summing, shape, dtype)


def tile_origins(shape, size, stride=None):
    shape = _lengths(shape)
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
    options, _, dtype = _moved(x.dtype, shape, **conversion)
    fill = _window_fill(constant_values, dtype, shape, mode)
    options |= {"axes": axes, "mode": mode, "constant_values": fill}
    return Call([x, origins, [shape[1 + axis] for axis in axes]], options, shape, dtype)


def blocked_array(data, layout, shape):
    data, shape = as_array(data), _lengths(shape)
    physical = physical_shape(layout, shape)
    require(data.shape in (physical, (math.prod(physical),)), "data must be physical, or flat")
    return Call([], {}, shape, data.dtype, layout)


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
    shape, dtype, patches = _lengths(shape), as_dtype(dtype), as_array(patches)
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


def judge(name, args, options):
    """Raise `Invalid`, or return the `Call`; with `out`, that has its dtype and layout."""
    out = options.get("out")
    if out is not None:
        _writable(out)
    call = globals()[name](*args, **options)
    if out is None:
        return call
    require(out.shape == call.shape, "out must have the result's shape")
    swapped = is_addable(call.dtype) and out.dtype == call.dtype.newbyteorder()
    require(out.dtype == call.dtype or swapped, "out must have the result's dtype")
    tag = out.layout.tag if is_blocked(out) else None
    require(tag == call.tag, "out must have the result's layout")
    return call._replace(dtype=out.dtype)
