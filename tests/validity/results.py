"""What a valid call is, and the rules for the dtype of its result."""

from typing import NamedTuple

import numpy as np
import reference

from validity.spellings import (
    as_array,
    as_dtype,
    broadcasts,
    is_addable,
    is_blocked,
    is_complex,
    is_real,
    physical_shape,
    require,
)


class TooLarge(Exception):
    """The verdict depends on what a function returns for tiles that are too large to make."""


class Call(NamedTuple):
    """A valid call: the reference's arguments, and what it returns."""

    args: list
    options: dict
    shape: tuple
    dtype: np.dtype
    tag: str | None = None
    part: int = 0  # of a pair of results, the one that has this shape and dtype
    terms: int = 0  # how many values a scatter or a tiling writes, perhaps far more than its result

    @property
    def stored_shape(self):
        return physical_shape(self.tag, self.shape) if self.tag else self.shape


def writable(x):
    data = x.data if is_blocked(x) else x
    require(isinstance(data, np.ndarray), "only an array can be written in place")
    require(as_array(data).flags.writeable, "it is read-only")
    return x


def converted(source, shape, dtype=None, scale=None, shift=None, out=None):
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


def moved(source, shape, dtype=None, scale=None, shift=None, out=None):
    """As `converted`, for the operators in which `out` alone asks for no conversion."""
    scaled = scale is not None or shift is not None
    return converted(source, shape, dtype, scale, shift, out if scaled else None)


def summed(terms, dtype, scale=None, out=None):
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
