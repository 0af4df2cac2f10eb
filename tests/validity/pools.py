"""Reductions by window, and the positions of extremes."""

import math

import numpy as np
import reference

from validity.pads import BORDERS
from validity.results import Call
from validity.spellings import (
    array_fill,
    as_array,
    as_dtype,
    as_fill,
    as_indices,
    as_lengths,
    axis_of,
    choice,
    integer_list,
    integers,
    is_addable,
    is_complex,
    is_real,
    require,
    windowed_axes,
)
from validity.windows import windows_of


def _result_dtype(source, reduce, dtype, out):
    extreme = choice(reduce, ("sum", "mean", "max", "min")) in ("max", "min")
    require(is_real(source) or (is_complex(source) and not extreme), "there is no such reduction")
    usual = reference.usual_dtype(source, reduce)
    dtype = as_dtype(dtype) if dtype is not None else usual if out is None else out.dtype
    converts = is_addable(dtype) and is_complex(dtype) == is_complex(source)
    require(dtype == usual or converts, "there is no such conversion")
    return dtype


def _positions(shape, axes, kernel_size, mode="ignore", **geometry):
    border = "constant" if choice(mode, ("ignore", *BORDERS)) == "ignore" else mode
    kernel, options, windows = windows_of(shape, axes, kernel_size, mode=border, **geometry)
    del options["order"]
    return kernel, options | {"mode": mode}, windows[: len(shape)]


def window_reduce(
    x, kernel_size, reduce, *, axes=None, constant_values=None, dtype=None, empty=0,
    ignore_nan=False, out=None, **geometry,
):  # fmt: skip
    x, kernel = as_array(x), integers(kernel_size)
    if type(kernel) is int and axes is None:
        require(x.ndim in (1, 4), "an integer kernel_size needs axes")
        count = min(x.ndim, 2)
    else:
        count = len(integer_list(axes if type(kernel) is int else kernel))
    axes = windowed_axes(axes, count, x.ndim)
    kernel, options, shape = _positions(x.shape, axes, kernel, **geometry)
    dtype = _result_dtype(x.dtype, reduce, dtype, out)
    require(isinstance(ignore_nan, bool | np.bool_), "ignore_nan must be a bool")
    if constant_values is not None and options["mode"] == "constant":
        shared = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
        options["constant_values"] = array_fill(constant_values, x.dtype, shared)
    options |= {"dtype": dtype, "empty": as_fill(empty, dtype), "ignore_nan": ignore_nan}
    return Call([x, kernel, reduce], options, shape, dtype)


def window_reduce_grad(
    grad, output_size, kernel_size, reduce, *, indices=None, axes=None, out=None, **geometry
):
    grad, lengths = as_array(grad), as_lengths(output_size)
    require(is_addable(grad.dtype), "only numbers add")
    axes = windowed_axes(axes, len(lengths), grad.ndim)
    shape = tuple(dict(zip(axes, lengths)).get(axis, n) for axis, n in enumerate(grad.shape))
    kernel, options, positions = _positions(shape, axes, kernel_size, **geometry)
    require(grad.shape == positions, "grad must have the shape that window_reduce gives")
    options["dtype"] = dtype = _result_dtype(grad.dtype, reduce, None, out)
    require((indices is None) == (reduce in ("sum", "mean")), "only extremes have indices")
    if indices is not None:
        options["indices"] = indices = as_indices(indices)
        require(indices.shape == positions, "indices must have the shape of grad")
        if indices.size:
            require(
                -1 <= int(indices.min()) <= int(indices.max()) < math.prod(lengths), "a bad index"
            )
    return Call([grad, lengths, kernel, reduce], options, shape, dtype)


def argmax(x, axis=None, *, dtype=np.intp, out=None):
    x = as_array(x)
    axis = None if axis is None else axis_of(axis, max(x.ndim, 1))
    shape = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    length = math.prod(x.shape) if axis is None or not x.ndim else x.shape[axis]
    require(length, "an empty axis has no extreme")
    require(is_addable(x.dtype) or x.dtype.kind in "bSUMm" or x.dtype.names, "it has no order")
    if dtype is None or dtype is np.intp:
        dtype = np.intp if out is None else out.dtype
    dtype = as_dtype(dtype)
    require(dtype.kind in "iu", "positions are integers")
    require(length - 1 <= np.iinfo(reference.native(dtype)).max, "the dtype is too narrow")
    if not shape and out is None:  # A scalar has the native byte order.
        dtype = reference.native(dtype)
    return Call([x, axis], {"dtype": dtype}, shape, dtype)


argmin = argmax
