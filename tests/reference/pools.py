"""Reductions by window, and the positions of extremes."""

import math

import numpy as np

from reference.dtypes import by_parts, convert, is_half, native, usual_dtype, wide
from reference.layouts import logical
from reference.positions import axes_of
from reference.windows import window_positions


def _sum_dtype(usual, dtype):
    if usual.kind in "iu":
        return usual
    doubles = native(dtype) in ("f8", "c16")
    return np.result_type(wide(usual), "f8" if doubles else "f4")


def _picks(shape, kernel, axes, padding=0, stride=1, dilation=1, mode="ignore"):
    """Return each window's flat places in the array, or -1, along a first axis."""
    mode = "constant" if mode == "ignore" else mode
    picks = window_positions(shape, kernel, padding, stride, dilation, axes, mode)
    return picks.reshape(math.prod(picks.shape[: len(axes)]), *picks.shape[len(axes) :])


def _divide(sums, counts):
    if sums.dtype.kind == "c":
        return by_parts(sums.dtype, lambda part: _divide(part(sums), counts))
    return sums / np.maximum(counts, 1).astype(sums.dtype)


def _first_extreme(terms, counted, reduce):
    ranks = terms.astype(wide(native(terms.dtype)))
    stand_in = np.take_along_axis(ranks, counted.argmax(0)[None], 0)
    first = getattr(np, f"arg{reduce}")(np.where(counted, ranks, stand_in), 0)
    return np.maximum(first, counted.argmax(0))[None]


def window_reduce(
    x, kernel_size, reduce, *, axes=None, constant_values=None, dtype=None, empty=0,
    ignore_nan=False, return_indices=False, **geometry,
):  # fmt: skip
    x = logical(x)
    axes = axes_of(axes, np.size(kernel_size), x.ndim)
    picks, usual = _picks(x.shape, kernel_size, axes, **geometry), usual_dtype(x.dtype, reduce)
    dtype = usual if dtype is None else np.dtype(dtype)
    terms = np.zeros(picks.shape, native(x.dtype))
    terms[...] = 0 if constant_values is None else np.asarray(constant_values).astype(x.dtype)
    terms[picks >= 0] = x.reshape(-1)[picks[picks >= 0]]
    counted = (picks >= 0) | (geometry.get("mode", "ignore") != "ignore")
    if ignore_nan:
        counted &= terms == terms
    if reduce in ("sum", "mean"):
        kept = _sum_dtype(usual, dtype)
        values = np.where(counted, terms.astype(kept), kept.type(0)).sum(0, kept)
        values = _divide(values, counted.sum(0)) if reduce == "mean" else values
    else:
        first = _first_extreme(terms, counted, reduce)
        values = np.take_along_axis(terms, first, 0)[0]
    values = convert(values, dtype)
    values[~counted.any(0)] = np.asarray(empty).astype(dtype)
    if not return_indices:
        return values
    picked = np.where(counted.any(0), np.take_along_axis(picks, first, 0)[0], -1)
    positions = np.full(picked.shape, -1)
    if (picked >= 0).any():
        places = np.unravel_index(picked[picked >= 0], x.shape)
        positions[picked >= 0] = np.ravel_multi_index(
            [places[axis] for axis in axes], [x.shape[axis] for axis in axes]
        )
    return values, positions


def window_reduce_grad(
    grad, output_size, kernel_size, reduce, *, indices=None, axes=None, dtype=None, **geometry
):
    """`dtype` stands for that of `out`."""
    grad = logical(grad)
    axes, shape = axes_of(axes, len(output_size), grad.ndim), np.array(grad.shape)
    shape[axes] = output_size
    dtype = usual_dtype(grad.dtype, reduce) if dtype is None else dtype
    terms = grad.astype(
        _sum_dtype(usual_dtype(grad.dtype, "mean" if reduce == "mean" else "sum"), dtype)
    )
    sums = np.zeros(shape, terms.dtype)
    if indices is None:
        picks = _picks(tuple(shape), kernel_size, axes, **geometry)
        if reduce == "mean":
            counted = (picks >= 0) | (geometry.get("mode", "ignore") != "ignore")
            terms = _divide(terms, counted.sum(0))
        terms = np.broadcast_to(terms, picks.shape)
        np.add.at(sums.reshape(-1), picks[picks >= 0], terms[picks >= 0])
    elif (used := indices >= 0).any():
        places = list(np.nonzero(used))
        for axis, own in zip(axes, np.unravel_index(indices[used].astype(int), output_size)):
            places[axis] = own
        np.add.at(sums, tuple(places), terms[used])
    return convert(sums, dtype)


def _arg_extreme(find, x, axis, dtype):
    x = logical(x)
    x = x.astype("f4") if is_half(x.dtype) else x
    return np.array(find(x, axis), dtype)


def argmax(x, axis=None, *, dtype=np.intp):
    return _arg_extreme(np.argmax, x, axis, dtype)


def argmin(x, axis=None, *, dtype=np.intp):
    return _arg_extreme(np.argmin, x, axis, dtype)
