"""Sliding windows, and the folds that sum them back."""

import math
from functools import partial

import numpy as np
from drawing import KB, MB, Shapes
from numpy.lib.stride_tricks import sliding_window_view
from peers import session, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case, copy, torch_copy


class _Windows:
    """One geometry, and how NumPy spells it."""

    def __init__(self, x, kernel, order, padding=0, stride=1, dilation=1, axes=None):
        shape, count = x.shape, len(kernel)
        self.x, self.kernel, self.order = x, kernel, order
        self.axes = axes or tuple(range(len(shape) - count, len(shape)))
        self.padding, self.stride, self.dilation = (
            np.broadcast_to(value, count).tolist() for value in (padding, stride, dilation)
        )
        self.options = {"padding": padding, "stride": stride, "dilation": dilation}
        self.options |= {"order": order, "axes": self.axes}
        self.size = [shape[axis] for axis in self.axes]
        first = {"windows": len(shape), "columns": self.axes[0], "patches": self.axes[-1] + 1}[
            order
        ]
        self.kernel_axes = tuple(range(first, first + count))
        self.last = tuple(range(-count, 0))
        self.widths = [(0, 0)] * len(shape)
        for axis, width in zip(self.axes, self.padding):
            self.widths[axis] = (width, width)
        self.padded_shape = [n + sum(pair) for n, pair in zip(shape, self.widths)]
        self.planar = count == 2 and self.axes == (2, 3)

    def matrices(self, columns):
        """Return channels-first columns with the three axes that torch and ONNX give them."""
        return columns.reshape(len(columns), self.x.shape[1] * math.prod(self.kernel), -1)

    def view(self, padded):
        spans = [gap * (size - 1) + 1 for gap, size in zip(self.dilation, self.kernel)]
        index = [slice(None)] * padded.ndim + [slice(None, None, gap) for gap in self.dilation]
        for axis, step in zip(self.axes, self.stride):
            index[axis] = slice(None, None, step)
        return sliding_window_view(padded, spans, self.axes, writeable=True)[tuple(index)]

    def numpy(self, out=None):
        padded = np.pad(self.x, self.widths) if any(self.padding) else self.x
        return copy(np.moveaxis(self.view(padded), self.last, self.kernel_axes), out)

    def torch(self, x):
        if any(self.padding):
            x = torch.nn.functional.pad(x, [width for pair in self.widths[::-1] for width in pair])
        for axis, size, step, gap in zip(self.axes, self.kernel, self.stride, self.dilation):
            x = x.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
        return x.movedim(self.last, self.kernel_axes)

    def numpy_fold(self, windows, out):
        padded = np.zeros(self.padded_shape, self.x.dtype)
        target, windows = self.view(padded), np.moveaxis(windows, self.kernel_axes, self.last)
        if self.stride == list(self.kernel):
            target[...] = windows
        elif len(self.kernel) == 1:
            for first in range(0, self.kernel[0], self.stride[0]):
                target[..., first : first + self.stride[0]] += windows[
                    ..., first : first + self.stride[0]
                ]
        else:
            for offset in np.ndindex(*self.kernel):
                target[(..., *offset)] += windows[(..., *offset)]
        inside = [slice(before, before + n) for n, (before, _) in zip(self.x.shape, self.widths)]
        sums = padded[tuple(inside)]
        return np.ascontiguousarray(sums) if out is None else copy(sums, out)


def _draw_windows(draw, shapes, kernel, order, dtype="float32", stride=1, **options):
    x = draw.array(shapes, dtype)
    if len(kernel) == 1:  # audio frames have no usual size
        kernel, stride = (draw.length(kernel[0]),), draw.length(stride)
        draw.note(f"k{kernel[0]} s{stride}")
    return _Windows(x, kernel, order, stride=stride, **options)


def _window(draw, **geometry):
    w = _draw_windows(draw, **geometry)
    case = Case(partial(fo.sliding_window, w.x, w.kernel, **w.options), w.x.nbytes)
    case.against("NumPy", lambda out: partial(w.numpy, out))

    def view(out):
        x, out = tensor(w.x), tensor(out)
        return lambda: torch_copy(w.torch(x), out)

    def unfold(out):
        arguments = tensor(w.x), w.kernel, w.dilation, w.padding, w.stride
        if out is None:
            return partial(torch.nn.functional.unfold, *arguments)
        return partial(torch.ops.aten.im2col.out, *arguments, out=tensor(w.matrices(out)))

    case.against("torch: view", view)
    if w.planar and w.order == "columns" and w.x.dtype.kind == "f":
        case.against("torch: unfold", unfold)
    return case


def _fold(draw, **geometry):
    w = _draw_windows(draw, **geometry)
    positions = w.view(np.empty(w.padded_shape, w.x.dtype))
    windows = draw.array(np.moveaxis(positions, w.last, w.kernel_axes).shape, w.x.dtype)
    ours = partial(fo.sliding_window_transpose, windows, w.size, w.kernel, **w.options)
    case = Case(ours, windows.nbytes, tolerance=1e-2)
    case.against("NumPy", lambda out: partial(w.numpy_fold, windows, out))

    def as_columns():
        """torch and ONNX Runtime fold only this order, so they are handed the data in it."""
        return w.matrices(np.ascontiguousarray(np.moveaxis(windows, w.kernel_axes, w.axes)))

    def torch_fold(out):
        arguments = tensor(as_columns()), w.size, w.kernel, w.dilation, w.padding, w.stride
        if out is None:
            return partial(torch.nn.functional.fold, *arguments)
        return partial(torch.ops.aten.col2im.out, *arguments, out=tensor(out))

    def backward(_):
        x = tensor(w.x).requires_grad_()
        return partial(torch.autograd.grad, w.torch(x), x, tensor(windows), retain_graph=True)

    def col2im(out):
        options = {"pads": w.padding * 2, "strides": w.stride, "dilations": w.dilation}
        return session("Col2Im", [as_columns()], [w.size, w.kernel], out, **options)

    if w.planar:
        case.against("torch", torch_fold, tuned=w.x.dtype == "f4")
    else:
        case.against("torch", backward, ALLOCATES, tuned=False)
    if w.axes == tuple(range(2, w.x.ndim)) and w.x.dtype == "f4":
        case.against("ORT", col2im)
    return case


def _planes(size, channels=(20, 90)):
    return Shapes(..., channels, (40, 75), (40, 75), size=size)


def _images(size):
    return Shapes(..., 3, (170, 290), (170, 290), size=size)


def _whole_patches(side):
    sides = [side * count for count in range(12, 21)]
    return Shapes(..., 3, sides, sides, size=18 * MB)


_K3 = {"kernel": (3, 3), "padding": 1}
_K7_S2 = {"kernel": (7, 7), "padding": 3, "stride": 2}
_CHANNELS_FIRST = {
    "k3, from 5 MB": (_planes(5 * MB), _K3),
    "k3, from 1 MB": (Shapes(1, ..., (40, 75), (40, 75), size=MB), _K3),
    "k3, to 1 MB": (Shapes(1, ..., (23, 45), (23, 45), size=110 * KB), _K3),
    "k3 s2": (_planes(9 * MB), _K3 | {"stride": 2}),
    "k5": (_planes(1.5 * MB, (9, 30)), {"kernel": (5, 5), "padding": 2}),
    "k7 s2": (_images(3 * MB), _K7_S2),
    "k14 s14": (_whole_patches(14), {"kernel": (14, 14), "stride": 14}),
    "k16 s16": (_whole_patches(16), {"kernel": (16, 16), "stride": 16}),
    "k(4,3) s(1,2) d(2,1)": (
        _planes(4 * MB),
        {"kernel": (4, 3), "padding": (1, 2), "stride": (1, 2), "dilation": (2, 1)},
    ),
    "k3, volumes": (
        Shapes(1, ..., (21, 39), (33, 55), (33, 55), size=1.5 * MB),
        {"kernel": (3, 3, 3), "padding": 1},
    ),
}


def _geometries(build):
    for name, (shapes, geometry) in _CHANNELS_FIRST.items():
        for order in ("windows", "columns"):
            yield f"{name}, {order}", partial(build, shapes=shapes, order=order, **geometry)
    channels_last = partial(build, axes=(1, 2))
    features = Shapes(..., (40, 75), (40, 75), [48, 64, 80, 96], size=4 * MB)
    for order in ("windows", "columns", "patches"):
        yield f"k3, NHWC, {order}", partial(channels_last, shapes=features, order=order, **_K3)
    photos = Shapes(..., (170, 290), (170, 290), 3, size=3 * MB)
    yield "k7 s2, NHWC, patches", partial(channels_last, shapes=photos, order="patches", **_K7_S2)
    build = partial(build, order="windows")
    audio = Shapes(..., 1, (110_000, 220_000), size=10 * MB)
    yield "audio frames", partial(build, shapes=audio, kernel=[(300, 520)], stride=(110, 210))
    plane = Shapes(1, 1, ..., (800, 1300), size=4 * MB)
    yield "k3, one plane, windows", partial(build, shapes=plane, **_K3)
    yield "k3, float16, windows", partial(build, shapes=_planes(2 * MB), dtype="f2", **_K3)


def window():
    yield from _geometries(_window)
    shapes = _planes(1.5 * MB)
    yield "k3, uint8, windows", partial(_window, shapes=shapes, order="windows", dtype="u1", **_K3)


def fold():
    yield from _geometries(_fold)
