"""Copies with conversion, sums of arrays, and blocked arrays."""

import math

import numpy as np
import reference

from validity.results import Call, converted
from validity.spellings import (
    Invalid,
    as_array,
    as_dtype,
    as_lengths,
    axis_of,
    integer_list,
    is_addable,
    is_blocked,
    is_real,
    physical_shape,
    require,
)


def to_plain(x, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    return Call([x], *converted(x.dtype, x.shape, dtype, scale, shift, out))


def transpose(x, axes=None, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    axes = range(x.ndim)[::-1] if axes is None else integer_list(axes)
    axes = [axis_of(axis, x.ndim) for axis in axes]
    require(sorted(axes) == list(range(x.ndim)), "axes must name each axis once")
    shape = tuple(x.shape[axis] for axis in axes)
    return Call([x, axes], *converted(x.dtype, shape, dtype, scale, shift, out))


def reorder(x, layout, *, dtype=None, scale=None, shift=None, out=None):
    x = as_array(x)
    physical_shape(layout, x.shape)
    return Call([x, layout], *converted(x.dtype, x.shape, dtype, scale, shift, out), layout)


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


def blocked_array(data, layout, shape):
    data, shape = as_array(data), as_lengths(shape)
    physical = physical_shape(layout, shape)
    require(data.shape in (physical, (math.prod(physical),)), "data must be physical, or flat")
    return Call([], {}, shape, data.dtype, layout)
