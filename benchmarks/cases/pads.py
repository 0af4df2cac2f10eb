"""Pads and their gradients."""

from functools import partial

import numpy as np
from drawing import MB, Shapes
from peers import cv2, session, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case, copy
from cases.shapes import FEATURES, PHOTO

TORCH_MODES = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect",
    "wrap": "circular",
}
OPENCV_MODES = {"constant": 0, "edge": 1, "symmetric": 2, "wrap": 3, "reflect": 4}
_PLANES = {
    "256 kB": FEATURES["256 kB"],
    "1 MB": FEATURES["1 MB"],
    "25 MB": FEATURES["25 MB, 80 channels or so"],
    "tiny planes": Shapes(..., [384, 512, 640], (5, 9), (5, 9), size=6 * MB),
}


def _pad(draw, shapes, widths, mode, dtype="float32"):
    x, widths = draw.array(shapes, dtype), draw.note([draw.length(width) for width in widths])
    pairs = [(width, width) for width in widths]
    case = Case(partial(fo.pad, x, pairs, mode), x.nbytes)
    case.against("NumPy", lambda _: partial(np.pad, x, pairs, mode), ALLOCATES)
    if widths[0]:
        border = *pairs[0], *pairs[1], OPENCV_MODES[mode]
        return case.against("OpenCV", lambda out: partial(cv2.copyMakeBorder, x, *border, out))
    if mode in TORCH_MODES:
        border = [width for pair in pairs[::-1] for width in pair if width], TORCH_MODES[mode]
        case.against(
            "torch", lambda _: partial(torch.nn.functional.pad, tensor(x), *border), ALLOCATES
        )
        case.against("ORT", lambda out: session("Pad", [x], [widths * 2], out, mode=mode))
    return case


def _pad_grad(draw, shapes, mode):
    shape = draw.shape(shapes)
    grad = draw.array((*shape[:2], shape[2] + 2, shape[3] + 2))
    rows = {"edge": (1, -2), "reflect": (2, -3)}[mode]

    def numpy(out):
        sums = grad.copy()
        for lines in (sums.swapaxes(0, 2), sums.swapaxes(0, 3)):
            lines[rows[0]] += lines[0]
            lines[rows[1]] += lines[-1]
        return copy(sums[..., 1:-1, 1:-1], out)

    def backward(out):
        name = {"edge": "replication_pad2d_backward", "reflect": "reflection_pad2d_backward"}[mode]
        function, arguments = getattr(torch.ops.aten, name), (tensor(grad), torch.empty(shape))
        if out is None:
            return partial(function.default, *arguments, [1] * 4)
        return partial(function.grad_input, *arguments, [1] * 4, grad_input=tensor(out))

    case = Case(partial(fo.pad_grad, grad, {2: 1, 3: 1}, mode), grad.nbytes)
    return case.against("NumPy", lambda out: partial(numpy, out)).against("torch", backward)


def pad():
    for name, shapes in _PLANES.items():
        for mode in OPENCV_MODES:
            build = partial(_pad, shapes=shapes, widths=(0, 0, (1, 3), (1, 3)), mode=mode)
            yield f"{name}, {mode}", build
    frame, side = ((5, 39), (5, 39), 0), (45, 79)
    for name, shapes, widths, dtype in [
        ("90 MB", FEATURES["90 MB"], (0, 0, 1, 1), "float32"),
        ("RGB", PHOTO, frame, "uint8"),
        ("RGB, 1 MB", Shapes(..., (500, 800), 3, size=MB), frame, "uint8"),
        ("audio", Shapes(..., 2, (110_000, 220_000), size=20 * MB), (0, 0, (150, 300)), "float32"),
        ("volumes", Shapes(2, ..., side, side, side, size=16 * MB), (0, 0, 2, 2, 2), "float32"),
    ]:
        for mode in ("constant", "reflect"):
            build = partial(_pad, shapes=shapes, widths=widths, mode=mode, dtype=dtype)
            yield f"{name}, {mode}", build
    for name in ("1 MB", "25 MB", "tiny planes"):
        for mode in ("edge", "reflect"):
            yield f"{name}, {mode}, gradient", partial(_pad_grad, shapes=_PLANES[name], mode=mode)
