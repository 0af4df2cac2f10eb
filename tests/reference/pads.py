"""Pads, and their adjoint."""

import math

import numpy as np

from reference.layouts import block, logical
from reference.positions import pick_or_fill, sum_terms, take_positions


def _pairs(pad_width, ndim):
    if isinstance(pad_width, dict):
        widths = {axis % ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(widths.get(axis, 0), 2) for axis in range(ndim)]
    return np.broadcast_to(pad_width, (ndim, 2)).tolist() if ndim else []


def padded_positions(shape, pairs, mode):
    positions = np.arange(math.prod(shape)).reshape(shape)
    # Axes that shrink are cut first, to keep the steps small.
    for axis, (before, after) in sorted(enumerate(pairs), key=lambda item: sum(item[1])):
        if mode != "constant":
            kept = np.arange(max(-before, 0), shape[axis] + min(after, 0))
            positions, before, after = np.take(positions, kept, axis), max(before, 0), max(after, 0)
        coordinates = np.arange(positions.shape[axis] + before + after) - before
        positions = take_positions(positions, axis, coordinates, mode)
    return positions


def _like(x, result):
    return block(result, x.layout.tag) if hasattr(x, "layout") else result


def pad(x, pad_width, mode="constant", *, constant_values=0, **conversion):
    array = logical(x)
    pairs = _pairs(pad_width, array.ndim)
    result = pick_or_fill(array, padded_positions(array.shape, pairs, mode), None, **conversion)
    fills = np.broadcast_to(np.array(constant_values), (array.ndim, 2))
    for axis, (before, _) in enumerate(pairs if mode == "constant" else []):
        along = np.moveaxis(result, axis, 0)
        along[: max(before, 0)] = fills[axis, 0]
        along[max(before + array.shape[axis], 0) :] = fills[axis, 1]
    return _like(x, result)


def pad_grad(grad, pad_width, mode="constant", *, dtype=None):
    grad = logical(grad)
    pairs = _pairs(pad_width, grad.ndim)
    shape = tuple(n - sum(pair) for n, pair in zip(grad.shape, pairs))
    return sum_terms(shape, padded_positions(shape, pairs, mode), grad, dtype)


def pad_spatial(x, widths, mode="constant", value=0, data_format=None, **conversion):
    array, letters = logical(x), (data_format or "NC").upper()
    last = array.ndim - 1 - (data_format is not None and letters.endswith("C"))
    pairs = {last - k: widths[2 * k : 2 * k + 2] for k in range(len(widths) // 2)}
    positions = padded_positions(array.shape, _pairs(pairs, array.ndim), mode)
    fills = np.asarray(0 if value is None else value)
    if fills.ndim:
        fills = fills.reshape(-1, *[1] * (array.ndim - 1 - letters.index("C")))
    return _like(x, pick_or_fill(array, positions, fills, **conversion))
