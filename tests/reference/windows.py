"""Sliding windows, and their adjoint."""

import math

import numpy as np

from reference.layouts import logical
from reference.positions import axes_of, pick_or_fill, sum_terms, take_positions


def window_positions(shape, kernel, padding, stride, dilation, axes, mode):
    """Return the flat position of each element of the windows, kernel axes first."""
    count = len(axes)
    kernel, stride, dilation = (np.broadcast_to(v, count) for v in (kernel, stride, dilation))
    padding = [padding] * count if isinstance(padding, int) else padding
    positions = np.arange(math.prod(shape)).reshape(shape)
    for k, axis in enumerate(axes):
        before, after = np.broadcast_to(padding[k], 2)
        steps = range(-before, shape[axis] + after - dilation[k] * (kernel[k] - 1), stride[k])
        starts = np.arange(len(steps)) * stride[k] - before
        coordinates = np.arange(kernel[k])[:, None] * dilation[k] + starts
        positions = np.moveaxis(take_positions(positions, axis + k, coordinates, mode), axis + k, k)
    return positions


def kernel_axes_of(axes, ndim, order):
    first = {"windows": ndim, "columns": axes[0], "patches": axes[-1] + 1}[order]
    return list(range(first, first + len(axes)))


def sliding_window(
    x, kernel_size, *, padding=0, stride=1, dilation=1, axes=None, mode="constant",
    constant_values=None, order="windows", **conversion,
):  # fmt: skip
    x = logical(x)
    axes = axes_of(axes, len(kernel_size) if np.ndim(kernel_size) else min(x.ndim, 2), x.ndim)
    positions = window_positions(x.shape, kernel_size, padding, stride, dilation, axes, mode)
    positions = np.moveaxis(positions, range(len(axes)), kernel_axes_of(axes, x.ndim, order))
    return pick_or_fill(x, positions, constant_values, **conversion)


def sliding_window_transpose(
    windows, output_size, kernel_size, *, padding=0, stride=1, dilation=1, axes=None,
    mode="constant", order="windows", dtype=None, scale=None,
):  # fmt: skip
    windows = logical(windows)
    count = np.size(output_size)
    ndim = windows.ndim - count
    axes = axes_of(axes, count, ndim)
    kernel_axes = kernel_axes_of(axes, ndim, order)
    if scale is not None:
        scale = np.moveaxis(np.broadcast_to(scale, windows.shape), kernel_axes, range(count))
    windows = np.moveaxis(windows, kernel_axes, range(count))
    shape = np.array(windows.shape[count:])
    shape[axes] = output_size
    positions = window_positions(tuple(shape), kernel_size, padding, stride, dilation, axes, mode)
    return sum_terms(shape, positions, windows, dtype, scale)
