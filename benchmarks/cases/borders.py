"""Pads, windows, folds and tiles."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from peers import cv2, session, sklearn, torch

import fastops as fo
from cases import IMAGES, Case, random, tensor, text

_TORCH_MODES = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect",
    "wrap": "circular",
}
_OPENCV_MODES = {"constant": 0, "edge": 1, "symmetric": 2, "wrap": 3, "reflect": 4}


def _pad(shape, widths, mode, dtype="float32"):
    x, pairs = random(shape, dtype), [(width, width) for width in widths]
    case = Case(partial(fo.pad, x, pairs, mode), x.nbytes)
    case.against("NumPy", lambda: partial(np.pad, x, pairs, mode))
    if widths[0]:
        return case.against(
            "OpenCV",
            lambda: partial(cv2.copyMakeBorder, x, *pairs[0], *pairs[1], _OPENCV_MODES[mode]),
        )
    if mode in _TORCH_MODES:
        flat = [width for pair in pairs[::-1] for width in pair if width]
        case.against(
            "torch", lambda: partial(torch.nn.functional.pad, tensor(x), flat, _TORCH_MODES[mode])
        )
        case.against("ORT", lambda: session("Pad", [x], [[*widths, *widths]], mode=mode))
    return case


def _pad_grad(shape, mode):
    grad = random((*shape[:2], shape[2] + 2, shape[3] + 2))
    rows = {"edge": (1, -2), "reflect": (2, -3)}[mode]

    def numpy():
        sums = grad.copy()
        for lines in (sums.swapaxes(0, 2), sums.swapaxes(0, 3)):
            lines[rows[0]] += lines[0]
            lines[rows[1]] += lines[-1]
        return sums[..., 1:-1, 1:-1].copy()

    def backward():
        name = {"edge": "replication_pad2d_backward", "reflect": "reflection_pad2d_backward"}[mode]
        return partial(getattr(torch.ops.aten, name), tensor(grad), torch.empty(shape), [1] * 4)

    case = Case(partial(fo.pad_grad, grad, {2: 1, 3: 1}, mode), grad.nbytes)
    return case.against("NumPy", lambda: numpy).against("torch", backward)


def pad():
    for shape in [*IMAGES[:3], (64, 512, 7, 7)]:
        for mode in _OPENCV_MODES:
            yield f"{text(shape)} {mode}", partial(_pad, shape, (0, 0, 1, 1), mode)
    for mode in ("constant", "reflect"):
        yield f"1080p RGB {mode}", partial(_pad, (1080, 1920, 3), (16, 16, 0), mode, "uint8")
        yield f"16x2x160000 {mode}", partial(_pad, (16, 2, 160_000), (0, 0, 200), mode)
        yield f"2x8x64x64x64 {mode}", partial(_pad, (2, 8, 64, 64, 64), (0, 0, 2, 2, 2), mode)
    for shape in (IMAGES[0], IMAGES[1], (64, 512, 7, 7)):
        for mode in ("edge", "reflect"):
            yield f"{text(shape)} {mode}, gradient", partial(_pad_grad, shape, mode)


class _Windows:
    """One geometry, and how NumPy spells it."""

    def __init__(self, shape, kernel, padding, stride, dilation, order, axes=None, dtype="float32"):
        count = len(kernel)
        self.x, self.kernel, self.order = random(shape, dtype), kernel, order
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
        self.planar = count == 2 and self.axes == (2, 3)

    def view(self, padded):
        spans = [gap * (size - 1) + 1 for gap, size in zip(self.dilation, self.kernel)]
        index = [slice(None)] * padded.ndim + [slice(None, None, gap) for gap in self.dilation]
        for axis, step in zip(self.axes, self.stride):
            index[axis] = slice(None, None, step)
        return sliding_window_view(padded, spans, self.axes, writeable=True)[tuple(index)]

    def numpy(self):
        padded = np.pad(self.x, self.widths) if any(self.padding) else self.x
        return np.moveaxis(self.view(padded), self.last, self.kernel_axes).copy()

    def torch(self, x):
        if any(self.padding):
            x = torch.nn.functional.pad(x, [width for pair in self.widths[::-1] for width in pair])
        for axis, size, step, gap in zip(self.axes, self.kernel, self.stride, self.dilation):
            x = x.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
        return x.movedim(self.last, self.kernel_axes)

    def numpy_fold(self, windows):
        padded = np.zeros(
            [n + sum(pair) for n, pair in zip(self.x.shape, self.widths)], self.x.dtype
        )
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
        return np.ascontiguousarray(padded[tuple(inside)])


def _window(*geometry):
    w = _Windows(*geometry)
    t = tensor(w.x)
    case = Case(partial(fo.sliding_window, w.x, w.kernel, **w.options), w.x.nbytes)
    case.against("NumPy", lambda: w.numpy)
    case.against("torch: view", lambda: lambda: w.torch(t).contiguous())
    if w.planar and w.order == "columns" and w.x.dtype.kind == "f":
        arguments = t, w.kernel, w.dilation, w.padding, w.stride
        case.against("torch: unfold", lambda: partial(torch.nn.functional.unfold, *arguments))
    return case


def _fold(*geometry):
    w = _Windows(*geometry)
    windows = w.numpy()
    t = tensor(windows)
    ours = partial(fo.sliding_window_transpose, windows, w.size, w.kernel, **w.options)
    case = Case(ours, windows.nbytes, tolerance=1e-2)
    case.against("NumPy", lambda: partial(w.numpy_fold, windows))
    batch = len(windows), w.x.shape[1] * int(np.prod(w.kernel)), -1

    def fold():
        columns = t.movedim(w.kernel_axes, (2, 3)).reshape(batch)
        return torch.nn.functional.fold(columns, w.size, w.kernel, w.dilation, w.padding, w.stride)

    def backward():
        x = tensor(w.x).requires_grad_()
        return partial(torch.autograd.grad, w.torch(x), x, t, retain_graph=True)

    case.against("torch", (lambda: fold) if w.planar else backward)
    if w.order == "columns" and w.axes[0] == 2 and w.x.dtype == "f4":
        options = {"pads": w.padding * 2, "strides": w.stride, "dilations": w.dilation}
        case.against(
            "ORT",
            lambda: session("Col2Im", [windows.reshape(batch)], [w.size, w.kernel], **options),
        )
    return case


def _geometries(build):
    for name, *geometry in [
        ("k3 p1", (8, 64, 56, 56), (3, 3), 1, 1, 1),
        ("k3 p1", (1, 64, 56, 56), (3, 3), 1, 1, 1),
        ("k7 s2 p3", (8, 3, 224, 224), (7, 7), 3, 2, 1),
        ("k16 s16", (32, 3, 224, 224), (16, 16), 0, 16, 1),
        ("k(4,3) p(1,2) s(1,2) d(2,1)", (8, 32, 64, 64), (4, 3), (1, 2), (1, 2), (2, 1)),
        ("k3 p1", (1, 8, 32, 48, 48), (3, 3, 3), 1, 1, 1),
    ]:
        for order in ("windows", "columns"):
            yield f"{text(geometry[0])} {name} {order}", partial(build, *geometry, order)
    yield "16x160000 k400 s160", partial(build, (16, 160_000), (400,), 0, 160, 1, "windows")
    for order in ("windows", "columns", "patches"):
        yield (
            f"8x56x56x64 NHWC k3 p1 {order}",
            partial(build, (8, 56, 56, 64), (3, 3), 1, 1, 1, order, (1, 2)),
        )
    yield (
        "8x224x224x3 NHWC k7 s2 p3 patches",
        partial(build, (8, 224, 224, 3), (7, 7), 3, 2, 1, "patches", (1, 2)),
    )
    yield (
        "1x1x1024x1024 k3 p1 windows",
        partial(build, (1, 1, 1024, 1024), (3, 3), 1, 1, 1, "windows"),
    )
    yield (
        "8x64x56x56 float16 k3 p1 windows",
        partial(build, (8, 64, 56, 56), (3, 3), 1, 1, 1, "windows", None, "f2"),
    )


def window():
    yield from _geometries(_window)
    yield (
        "8x64x56x56 uint8 k3 p1 windows",
        partial(_window, (8, 64, 56, 56), (3, 3), 1, 1, 1, "windows", None, "u1"),
    )


def fold():
    yield from _geometries(_fold)


def _tiles(shape, axes, size, stride, dtype):
    x = random(shape, dtype)
    origins = fo.tile_origins([shape[axis] for axis in axes], size, stride)
    places = [
        (*[slice(None)] * axes[0], *[slice(start, start + size) for start in origin])
        for origin in origins.tolist()
    ]
    return x, origins, places


def _extract(shape, axes, size, stride, dtype):
    x, origins, places = _tiles(shape, axes, size, stride, dtype)
    ours = partial(fo.extract_patches, x, origins, size, axes=axes)
    case = Case(ours, len(places) * x[places[0]].nbytes)
    return case.against("NumPy", lambda: lambda: np.stack([x[place] for place in places]))


def _stitched(shape, axes, weights, patches, origins):
    stitcher = fo.Stitcher(shape, axes=axes, weights=weights)
    stitcher.add(patches, origins)
    return stitcher.result()


def _stitch(shape, axes, size, stride, dtype):
    x, origins, places = _tiles(shape, axes, size, stride, dtype)
    patches, tile = np.stack([x[place] for place in places]), random((size,) * len(axes)) + 0.1
    weights = np.expand_dims(tile, [axis for axis in range(x.ndim) if axis not in axes])

    def numpy():
        sums = np.zeros(shape, "f4")
        totals = np.zeros([n if axis in axes else 1 for axis, n in enumerate(shape)], "f4")
        for patch, place in zip(patches, places):
            sums[place] += patch * weights
            totals[place] += weights
        sums /= totals
        return sums

    case = Case(partial(_stitched, shape, axes, tile, patches, origins), patches.nbytes)
    return case.against("NumPy", lambda: numpy)


def _reconstruct():
    x, origins, _ = _tiles((256, 256, 3), (0, 1), 8, 1, "float32")
    patches = fo.extract_patches(x, origins, 8, axes=(0, 1))
    case = Case(partial(_stitched, x.shape, (0, 1), None, patches, origins), patches.nbytes)
    return case.against(
        "sklearn",
        lambda: partial(
            sklearn.feature_extraction.image.reconstruct_from_patches_2d, patches, x.shape
        ),
    )


def _tilings(build):
    for shape, axes, size, stride, dtype in [
        ((3, 2000, 3000), (1, 2), 256, 192, "float32"),
        ((2000, 3000, 3), (0, 1), 256, 128, "uint8"),
        ((512, 512, 3), (0, 1), 32, 16, "float32"),
        ((2, 150, 200, 200), (1, 2, 3), 64, 48, "float32"),
    ]:
        name = f"{text(shape)} {dtype}, tile {size}, stride {stride}"
        yield name, partial(build, shape, axes, size, stride, dtype)


def extract():
    yield from _tilings(_extract)


def stitch():
    yield from _tilings(_stitch)
    yield "256x256x3, every 8x8 patch", _reconstruct
