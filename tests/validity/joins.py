"""`concatenate`, `stack` and `pad_stack`."""

import math

import numpy as np
import reference

from validity.pads import BORDERS, border_fill
from validity.results import Call, moved
from validity.spellings import Invalid, as_array, as_lengths, axis_of, choice, is_blocked, require


def _arrays(arrays):
    """Return the arrays, and their common dtype."""
    listed = isinstance(arrays, list | tuple | range) or getattr(arrays, "ndim", 0)
    require(listed and not is_blocked(arrays) and len(arrays), "a sequence of arrays is needed")
    arrays = [as_array(x) for x in arrays]
    try:
        dtype = np.concatenate([np.empty(0, x.dtype) for x in arrays]).dtype
    except TypeError:
        raise Invalid("the arrays have no common dtype") from None
    require(not dtype.hasobject, "only objects hold them all")
    for x in arrays:
        if dtype.kind == "U" and x.dtype.kind == "S":
            require(reference.logical(x).tobytes().isascii(), "bytes must be ASCII to join text")
    return arrays, dtype


def concatenate(arrays, axis=0, **conversion):
    arrays, dtype = _arrays(arrays)
    shapes = [(math.prod(x.shape),) if axis is None else x.shape for x in arrays]
    at = axis_of(0 if axis is None else axis, len(shapes[0]))
    require(len({(len(s), s[:at], s[at + 1 :]) for s in shapes}) == 1, "other lengths must match")
    shape = (*shapes[0][:at], sum(s[at] for s in shapes), *shapes[0][at + 1 :])
    args = [arrays, None if axis is None else at]
    return Call(args, *moved(dtype, shape, **conversion))


def stack(arrays, axis=0, **conversion):
    arrays, dtype = _arrays(arrays)
    require(len({x.shape for x in arrays}) == 1, "the shapes must match")
    own, axis = arrays[0].shape, axis_of(axis, arrays[0].ndim + 1)
    shape = (*own[:axis], len(arrays), *own[axis:])
    return Call([arrays, axis], *moved(dtype, shape, **conversion))


def pad_stack(
    arrays, shape=None, *, align="start", crop=False, mode="constant", constant_values=None,
    **conversion,
):  # fmt: skip
    arrays, dtype = _arrays(arrays)
    ndim = arrays[0].ndim
    require(all(x.ndim == ndim for x in arrays), "the ranks must match")
    if isinstance(shape, list | tuple):
        shape = [None if n is None else as_lengths([n])[0] for n in shape]
    elif shape is not None:
        shape = as_lengths(shape)
    require(shape is None or len(shape) == ndim, "one length for each axis")
    padded = reference.padded_shape(arrays, shape)
    listed = isinstance(align, list | tuple)
    require(not listed or len(align) == ndim, "one alignment for each axis")
    for entry in align if listed else [align]:
        choice(entry, ("start", "center", "end"))
    require(isinstance(crop, int | np.integer | np.bool_), "crop is true or false")
    fits = all(own <= n for x in arrays for own, n in zip(x.shape, padded))
    require(crop or fits, "an array is too long")
    if choice(mode, BORDERS) != "constant" and all(padded):
        require(all(all(x.shape) for x in arrays), "an empty axis cannot be extended")
    options, shape, dtype = moved(dtype, (len(arrays), *padded), **conversion)
    fill = border_fill(constant_values, dtype, shape, mode)
    options |= {"align": align, "mode": mode, "constant_values": fill}
    return Call([arrays, padded], options, shape, dtype)
