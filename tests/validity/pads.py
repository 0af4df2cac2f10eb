"""Pads and their adjoint, and the borders that other operators share with them."""

from validity.results import Call, moved, summed
from validity.spellings import (
    array_fill,
    as_array,
    choice,
    integer_list,
    is_blocked,
    pad_fills,
    pad_pairs,
    require,
)

BORDERS = ("constant", "edge", "replicate", "reflect", "symmetric", "wrap", "circular")
FORMATS = ("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC", "HW", "CHW", "HWC")


def border_fill(value, dtype, shape, mode):
    return None if value is None or mode != "constant" else array_fill(value, dtype, shape)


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
    options, _, dtype = moved(x.dtype, shape, **conversion, out=out)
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
    options, _, dtype = moved(x.dtype, shape, **conversion, out=out)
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
    options, dtype = summed(grad, dtype)
    return Call([grad, pairs, mode], options, shape, dtype)
