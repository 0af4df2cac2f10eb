"""Reads each kind of argument as the user documentation spells it."""

import math
import re
from collections.abc import Mapping

import numpy as np
import reference

LARGEST = 2**60  # widths, strides and origins must be below it
FLOATS = ("float16", "bfloat16", "float32", "float64")


class Invalid(Exception):
    """The documentation does not allow the call."""


def require(condition, reason):
    if not condition:
        raise Invalid(reason)


def choice(value, names):
    require(isinstance(value, str) and value in names, f"not one of {names}")
    return value


def flag(value):
    require(isinstance(value, bool | np.bool_), "not True or False")
    return bool(value)


def is_float(dtype):
    return dtype.name in FLOATS


def is_real(dtype):
    return dtype.kind in "biu" or is_float(dtype)


def is_complex(dtype):
    return dtype.name in ("complex64", "complex128")


def is_addable(dtype):
    return dtype.kind in "iu" or is_float(dtype) or is_complex(dtype)


def is_blocked(x):
    return hasattr(x, "layout")


def broadcasts(own, shape):
    return len(own) <= len(shape) and all(a in (1, b) for a, b in zip(own[::-1], shape[::-1]))


def as_dtype(dtype):
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError, KeyError):
        raise Invalid("not a dtype") from None


def as_array(x):
    if is_blocked(x):
        return x
    rows = [row for row in x if getattr(row, "ndim", 0)] if isinstance(x, list | tuple) else [x]
    require(not any(isinstance(row, np.ma.MaskedArray) for row in rows), "a masked array")
    try:
        x = np.asarray(x)
    except ValueError:
        raise Invalid("a ragged list") from None
    require(not x.dtype.hasobject, "an array of objects")
    return x


def as_indices(indices):
    array = as_array(indices)
    if isinstance(indices, list | tuple | range) and not array.size:
        return array.astype(np.intp)
    require(array.dtype.kind in "iu", "indices must be integers")
    return array


def integers(value):
    """Return an int, or lists of them to any depth. A bool or a whole float is no integer."""
    if isinstance(value, np.ndarray):
        require(value.dtype.kind in "iu" or (value.ndim and not value.size), "not integers")
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [integers(entry) for entry in value]
    require(isinstance(value, int | np.integer) and not isinstance(value, bool), "not an integer")
    return int(value)


def integer(value):
    value = integers(value)
    require(type(value) is int, "not one integer")
    return value


def integer_list(value):
    value = integers(value)
    return [value] if type(value) is int else [integer(entry) for entry in value]


def as_lengths(shape):
    shape = tuple(integer_list(shape))
    require(all(0 <= n < LARGEST for n in shape), "a length is out of range")
    return shape


def axis_of(axis, ndim):
    require(-ndim <= integer(axis) < ndim, "no such axis")
    return integer(axis) % ndim


def per_axis(value, count, least=1):
    value = integers(value)
    numbers = [value] * count if type(value) is int else integer_list(value)
    require(len(numbers) == count, "one number is needed for each axis")
    require(all(least <= n < LARGEST for n in numbers), "a number is out of range")
    return numbers


def windowed_axes(axes, count, ndim):
    require(1 <= count <= ndim, "too few or too many windowed axes")
    axes = range(ndim - count, ndim) if axes is None else integer_list(axes)
    axes = [axis_of(axis, ndim) for axis in axes]
    require(len(axes) == count and axes == sorted(set(axes)), "axes must be ascending, one each")
    return axes


def pad_pairs(pad_width, ndim):
    """Broadcast to (before, after) for each axis. An axis's entry may be one width or two."""
    if isinstance(pad_width, Mapping):
        given = {axis_of(axis, ndim): pad_pairs(width, 1)[0] for axis, width in pad_width.items()}
        return [given.get(axis, [0, 0]) for axis in range(ndim)]
    widths = integers(pad_width)
    if widths == [] and not ndim:
        return []
    nested = type(widths) is list and list in map(type, widths)
    rows = [integer_list(row) for row in (widths if nested else [widths])]
    require(len(rows) in (1, ndim), "pad_width must broadcast to a pair for each axis")
    require(all(len(row) in (1, 2) for row in rows), "an axis has two ends")
    require(all(abs(width) < LARGEST for row in rows for width in row), "a width is too large")
    return [[row[0], row[-1]] for row in rows * (ndim if len(rows) == 1 else 1)]


def as_fill(value, dtype):
    """Cast one value as NumPy's assignment does; but an integer dtype must hold it."""
    item = np.zeros((), dtype)
    try:
        require(dtype.names or not np.ndim(value), "a fill must be one scalar")
        if dtype.kind in "iu":
            value = int(value)
            require(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max, "the fill does not fit")
        item[()] = value
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise Invalid("the dtype cannot hold the fill") from None
    return item


def array_fill(values, dtype, shape):
    """Return one fill, or an array of them that broadcasts to `shape`."""
    if not isinstance(values, list | tuple | range | np.ndarray):
        return as_fill(values, dtype)
    if dtype.names and isinstance(values, tuple):  # one record
        return as_fill(values, dtype)
    given = as_array(values)
    require(broadcasts(given.shape, shape), "fills must broadcast to the result")
    for value in np.unique(given):
        as_fill(value, dtype)
    try:
        return given.astype(dtype)
    except RuntimeError:  # NumPy cuts one date short to fit a string, but not an array of them.
        return np.array([as_fill(value, dtype) for value in given.flat], dtype).reshape(given.shape)
    except (TypeError, ValueError):
        raise Invalid("the dtype cannot hold the fills") from None


def pad_fills(values, dtype, ndim):
    """Return one fill, or as in np.pad a pair for each axis."""
    if type(values) is int and values == 0 and not dtype.itemsize:
        return np.zeros((), dtype)  # The default must serve a dtype that holds no number.
    try:
        given = np.asarray(values)
    except ValueError:
        raise Invalid("a ragged list") from None
    if not given.ndim:
        return as_fill(values, dtype)
    if given.size == 1:
        return as_fill(given.flat[0], dtype)
    require(broadcasts(given.shape, (ndim or 1, 2)), "fills must broadcast as the widths do")
    fills = [as_fill(value, dtype) for value in np.broadcast_to(given, (ndim, 2)).flat]
    return np.array(fills, dtype).reshape(ndim, 2)


def physical_shape(tag, shape):
    """Return the shape of the data that holds a logical shape in a layout."""
    require(isinstance(tag, str) and tag.isascii(), "a tag is text")
    match = re.fullmatch(r"([a-z]+)((?:[1-9][0-9]*[a-z])*)", tag.lower())
    require(match, "a tag is letters, then blocks")
    letters, blocks = match[1], re.findall(r"([0-9]+)([a-z])", match[2])
    logical = [order for order in reference.ORDERS if sorted(order) == sorted(letters)]
    require(logical and len(letters) == len(shape), "the letters must name the array's axes")
    require(len(blocks) <= 12 and all(c in letters for _, c in blocks), "a bad block")
    lengths = dict(zip(logical[0], shape))
    outer = [-(-lengths[c] // math.prod(int(n) for n, of in blocks if of == c)) for c in letters]
    return (*outer, *[int(n) for n, _ in blocks])
