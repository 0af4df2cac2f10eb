"""Most operators list the flat position that each element of the result comes from, or -1.

Picking those positions gives the operator, and adding into them gives its adjoint.
"""

import numpy as np

from reference.copies import to_plain
from reference.dtypes import arithmetic, by_parts, convert, native, part_type, wide


def axes_of(axes, count, ndim):
    return list(range(ndim - count, ndim)) if axes is None else [a % ndim for a in np.ravel(axes)]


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


def take_positions(positions, axis, coordinates, mode):
    if mode == "constant":
        shape = (*positions.shape[:axis], 1, *positions.shape[axis + 1 :])
        index = _inside(coordinates, positions.shape[axis], mode)
        return np.take(np.concatenate([positions, np.full(shape, -1)], axis), index, axis)
    return np.take(positions, _inside(coordinates, positions.shape[axis], mode), axis)


def pick_or_fill(x, positions, fills, **conversion):
    """Convert what is picked from `x`; where the position is -1, store the fill as it is."""
    picked, outside = np.zeros(positions.shape, x.dtype), positions < 0
    picked[~outside] = x.ravel()[positions[~outside]]
    result = to_plain(picked, **conversion)
    filled = np.zeros_like(result)
    if fills is not None:
        filled[...] = fills
    result[outside] = filled[outside]
    return result


def _add_at(start, positions, values):
    """Add in C order of `positions`, skipping those that are -1, and round once."""
    sums = start.astype(wide(start.dtype)).ravel()
    values = np.broadcast_to(values, positions.shape).astype(sums.dtype)
    np.add.at(sums, positions[positions >= 0], values[positions >= 0])
    return sums.reshape(start.shape).astype(start.dtype)


def sum_terms(shape, positions, terms, dtype=None, scale=None):
    """The adjoint of picking `positions`: add the terms into zeros, and round once."""
    source = native(terms.dtype)
    if dtype is None:
        dtype = arithmetic(source) if scale is not None and source.kind in "biu" else source
    dtype = np.dtype(dtype)
    if scale is not None:
        kept = arithmetic(source, dtype)
    else:
        kept = np.dtype("f8") if part_type(source) == "f8" else wide(part_type(dtype))

    def total(part):
        if kept.kind in "iu":  # Integers wrap, as in add_n.
            values = terms.astype(kept)
        else:
            values = to_plain(part(terms), dtype=kept, scale=scale)
        return convert(_add_at(np.zeros(shape, kept), positions, values), part_type(dtype))

    if dtype.kind == "c" and source.kind == "c":
        return by_parts(dtype, total)
    return total(np.real).astype(dtype)
