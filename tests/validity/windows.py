"""Sliding windows, and their adjoint."""

from validity.pads import BORDERS, border_fill
from validity.results import Call, moved, summed
from validity.spellings import (
    as_array,
    as_lengths,
    choice,
    integer_list,
    integers,
    per_axis,
    require,
    windowed_axes,
)


def windows_of(
    shape, axes, kernel_size, *, padding=0, stride=1, dilation=1, mode="constant", order="windows"
):
    """Return the kernel, the reference's options, and the windows' shape."""
    kernel, stride, dilation = (per_axis(v, len(axes)) for v in (kernel_size, stride, dilation))
    padding = integers(padding)
    padding = [padding] * len(axes) if type(padding) is int else padding
    require(len(padding) == len(axes), "padding must have an entry for each windowed axis")
    padding, positions = [per_axis(entry, 2, 0) for entry in padding], list(shape)
    choice(mode, BORDERS)
    for axis, size, pair, step, gap in zip(axes, kernel, padding, stride, dilation):
        positions[axis] = (shape[axis] + sum(pair) - gap * (size - 1) - 1) // step + 1
        require(positions[axis] > 0, "no window fits")
        require(shape[axis] or mode == "constant", "an empty axis cannot be extended")
    at = _first_kernel_axis(axes, len(shape), order)
    options = {"padding": padding, "stride": stride, "dilation": dilation, "axes": axes}
    options |= {"mode": mode, "order": order}
    return kernel, options, (*positions[:at], *kernel, *positions[at:])


def _first_kernel_axis(axes, ndim, order):
    places = {"windows": ndim, "columns": axes[0], "patches": axes[-1] + 1}
    return places[choice(order, places)]


def sliding_window(
    x, kernel_size, *, axes=None, constant_values=None, dtype=None, scale=None, shift=None,
    out=None, **geometry,
):  # fmt: skip
    x, kernel = as_array(x), integers(kernel_size)
    if type(kernel) is int and axes is None:
        require(x.ndim in (1, 4), "an integer kernel_size needs axes")
        count = min(x.ndim, 2)
    else:
        count = len(integer_list(axes if type(kernel) is int else kernel))
    axes = windowed_axes(axes, count, x.ndim)
    kernel, options, shape = windows_of(x.shape, axes, kernel, **geometry)
    conversion, _, dtype = moved(x.dtype, shape, dtype, scale, shift, out)
    options["constant_values"] = border_fill(constant_values, dtype, shape, options["mode"])
    return Call([x, kernel], options | conversion, shape, dtype)


def sliding_window_transpose(
    windows, output_size, kernel_size, *, axes=None, dtype=None, scale=None, out=None, **geometry
):
    windows, lengths = as_array(windows), as_lengths(output_size)
    ndim = windows.ndim - len(lengths)
    axes = windowed_axes(axes, len(lengths), ndim)
    at = _first_kernel_axis(axes, ndim, geometry.get("order", "windows"))
    others = windows.shape[:at] + windows.shape[at + len(axes) :]
    shape = tuple(dict(zip(axes, lengths)).get(axis, n) for axis, n in enumerate(others))
    kernel, options, expected = windows_of(shape, axes, kernel_size, **geometry)
    require(windows.shape == expected, "windows must have the shape that sliding_window gives")
    summing, dtype = summed(windows, dtype, scale, out)
    return Call([windows, lengths, kernel], options | summing, shape, dtype)
