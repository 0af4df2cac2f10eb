"""Reorders, transposes and sums."""

import functools
import operator
from functools import partial

import numpy as np
from peers import cv2, onednn, session, torch
from timing import aligned

import fastops as fo
from cases import IMAGES, Case, random, tensor, text

_TAGS = {
    "nchw": "abcd", "nhwc": "acdb", "nChw8c": "aBcd8b", "nChw16c": "aBcd16b",
    "OIhw16i16o": "ABcd16b16a", "OIhw4i16o4i": "ABcd4b16a4b",
}  # fmt: skip


def _to_numpy_blocks(x, tag, dtype):
    """NumPy's best idiom for a reorder from nchw: pad, split the axes, permute, copy."""
    n, c, h, w = x.shape
    if tag == "OIhw16i16o":
        return np.ascontiguousarray(
            x.reshape(n // 16, 16, -1, 16, h, w).transpose(0, 2, 4, 5, 3, 1)
        )
    if tag == "OIhw4i16o4i":
        split = x.reshape(n // 16, 16, -1, 4, 4, h, w).transpose(0, 2, 5, 6, 3, 1, 4)
        return np.rint(split).astype(dtype, order="C")
    if tag == "nchw":
        return np.ascontiguousarray(x)
    block = int(tag[4:-1])
    if c % block:
        x = np.pad(x, [(0, 0), (0, -c % block), (0, 0), (0, 0)])
    return np.ascontiguousarray(x.reshape(n, -1, block, h, w).transpose(0, 1, 3, 4, 2))


def _from_numpy_blocks(b):
    n, c, h, w = b.shape
    if b.data.ndim == 4:
        return b.data.transpose(0, 3, 1, 2) if b.layout.tag == "nhwc" else b.data
    return b.data.transpose(0, 1, 4, 2, 3).reshape(n, -1, h, w)[:, :c]


def _reorder(shape, of, to, dtype=None):
    source = fo.reorder(random(shape) * 100, of)
    x = source.data if of == "nchw" else source
    ours = partial(fo.to_plain, x) if to == "nchw" else partial(fo.reorder, x, to, dtype=dtype)
    like = fo.reorder(x, to, dtype=dtype).data
    target = aligned(like.shape, like.dtype), _TAGS[to]
    case = Case(ours, source.data.nbytes)
    case.against("NumPy", lambda: lambda: _to_numpy_blocks(_from_numpy_blocks(source), to, dtype))
    return case.against("oneDNN", lambda: onednn.reorder(shape, (source.data, _TAGS[of]), target))


def reorder():
    pairs = [("nchw", "nChw8c"), ("nChw8c", "nchw"), ("nchw", "nChw16c"), ("nChw16c", "nchw")]
    for shape in IMAGES:
        for of, to in [*pairs, ("nChw8c", "nChw16c"), ("nhwc", "nChw16c")]:
            yield f"{text(shape)} {of} to {to}", partial(_reorder, shape, of, to)
    weights = (512, 512, 3, 3)
    yield f"{text(weights)} to OIhw16i16o", partial(_reorder, weights, "nchw", "OIhw16i16o")
    yield (
        f"{text(weights)} to int8 OIhw4i16o4i",
        partial(_reorder, weights, "nchw", "OIhw4i16o4i", "i1"),
    )


def _transpose(shape, axes, dtype="float32"):
    x = random(shape, dtype)
    t, result = tensor(x), aligned(x.transpose(axes).shape, dtype)
    case = Case(partial(fo.transpose, x, axes), x.nbytes)
    case.against("NumPy", lambda: lambda: np.ascontiguousarray(x.transpose(axes)))
    case.against("torch", lambda: lambda: t.permute(axes).contiguous())
    case.against("ORT", lambda: session("Transpose", [x], perm=axes))
    if dtype in ("float32", "uint8"):
        tags = "abcdef"[: len(shape)], "".join("abcdef"[axis] for axis in axes)
        case.against("oneDNN", lambda: onednn.reorder(shape, (x, tags[0]), (result, tags[1])))
    if len(shape) == 2:
        case.against("OpenCV", lambda: partial(cv2.transpose, x))
    elif axes == (2, 0, 1):
        case.against("OpenCV", lambda: partial(cv2.split, x))
    elif axes == (1, 2, 0):
        case.against("OpenCV", lambda: partial(cv2.merge, list(x)))
    return case


def _normalise(shape, dtype="float32"):
    images = random(shape, "uint8")
    mean, scale = np.float32([123.7, 116.3, 103.5]), np.float32(1 / 58)
    shift = (-mean * scale)[:, None, None]
    ours = partial(
        fo.transpose, images[..., ::-1], (0, 3, 1, 2), scale=scale, shift=shift, dtype=dtype
    )

    def numpy():
        planes = images[..., ::-1].transpose(0, 3, 1, 2).astype("f4", order="C")
        planes *= scale
        planes += shift
        return planes.astype(dtype, copy=False)

    case = Case(ours, images.nbytes, tolerance=2e-3).against("NumPy", lambda: numpy)
    if dtype == "float32":
        options = {"scalefactor": float(scale), "mean": mean.tolist(), "swapRB": True}
        case.against("OpenCV", lambda: partial(cv2.dnn.blobFromImages, list(images), **options))
    return case


def _view(shape, dtype, description, make):
    x = make(random(shape, dtype))
    case = Case(partial(fo.to_plain, x), x.nbytes).against("NumPy", lambda: x.copy)
    opencv = {
        "BGR to RGB": lambda: cv2.cvtColor(x.base, cv2.COLOR_BGR2RGB),
        "RGBA to RGB": lambda: cv2.cvtColor(x.base, cv2.COLOR_RGBA2RGB),
        "pixels transposed": lambda: cv2.transpose(x.base),
    }
    return case.against("OpenCV", lambda: opencv[description])


def _convert(shape, of, to):
    x = random(shape, of)
    t = tensor(x)
    case = Case(partial(fo.to_plain, x, dtype=to), x.nbytes)
    case.against("NumPy", lambda: partial(x.astype, to))
    return case.against("torch", lambda: partial(t.to, getattr(torch, to)))


def _to_pixels():
    planes = random((3, 1080, 1920))
    ours = partial(fo.transpose, planes, (1, 2, 0), scale=255, dtype="uint8")

    def numpy():
        return np.rint(planes * 255).clip(0, 255).transpose(1, 2, 0).astype("u1", order="C")

    case = Case(ours, planes.nbytes).against("NumPy", lambda: numpy)
    return case.against(
        "OpenCV", lambda: lambda: cv2.convertScaleAbs(cv2.merge(list(planes)), alpha=255)
    )


def transpose():
    for n, c, h, w in IMAGES:
        yield f"{text((n, c, h, w))} to NHWC", partial(_transpose, (n, c, h, w), (0, 2, 3, 1))
        yield f"{text((n, c, h, w))} from NHWC", partial(_transpose, (n, h, w, c), (0, 3, 1, 2))
    for shape, axes, dtype in [
        ((4096, 4096), (1, 0), "float32"),
        ((4096, 4096), (1, 0), "uint8"),
        ((3001, 2999), (1, 0), "float64"),
        ((200, 200, 200), (2, 1, 0), "int16"),
        ((1080, 1920, 3), (2, 0, 1), "uint8"),
        ((3, 1080, 1920), (1, 2, 0), "uint8"),
        ((16, 512, 16, 64), (0, 2, 1, 3), "float32"),
    ]:
        yield f"{text(shape)} {dtype} by {axes}", partial(_transpose, shape, axes, dtype)
    yield "32x224x224x3 BGR to normalised planes", partial(_normalise, (32, 224, 224, 3))


def convert():
    yield "1x224x224x3 BGR to normalised planes", partial(_normalise, (1, 224, 224, 3))
    yield "1080p BGR to normalised planes", partial(_normalise, (1, 1080, 1920, 3))
    yield "1080p BGR to float16 planes", partial(_normalise, (1, 1080, 1920, 3), "float16")
    yield "1080p float32 planes to uint8 pixels", _to_pixels
    for channels, description, make in [
        (3, "BGR to RGB", lambda x: x[..., ::-1]),
        (4, "RGBA to RGB", lambda x: x[..., :3]),
        (3, "pixels transposed", lambda x: x.transpose(1, 0, 2)),
    ]:
        yield (
            f"1080p {description}",
            partial(_view, (1080, 1920, channels), "uint8", description, make),
        )
    for of, to in [("float32", "float16"), ("float16", "float32")]:
        yield f"{text(IMAGES[1])} {of} to {to}", partial(_convert, IMAGES[1], of, to)


def strides():
    """Round and odd row lengths should run at about the same speed."""
    for length in (12_800, 12_801, 8192, 8193):
        yield f"1024x{length} transposed", partial(_transpose, (1024, length), (1, 0))


def _chain(arrays):
    return functools.reduce(operator.iadd, arrays[2:], arrays[0] + arrays[1])


def _sum(shape, count, dtype="float32"):
    arrays = [random(shape, dtype) + k for k in range(count)]
    case = Case(partial(fo.add_n, arrays), count * arrays[0].nbytes, tolerance=1e-2)
    case.against("NumPy", lambda: partial(_chain, arrays))
    case.against("torch", lambda: partial(_chain, [tensor(x) for x in arrays]))
    if dtype == "float32" and count <= 64:  # oneDNN refuses to run with hundreds
        sources, target = [(x, "abcd") for x in arrays], (aligned(shape, dtype), "abcd")
        case.against("oneDNN", lambda: onednn.add_n(shape, sources, target))
    return case


def _sum_in_place(shape):
    arrays = [random(shape) + k for k in range(4)]
    case = Case(partial(fo.add_n, arrays, out=arrays[0]), 4 * arrays[0].nbytes)
    case.reset = partial(arrays[0].fill, 1)
    case.against("NumPy", lambda: partial(functools.reduce, operator.iadd, arrays))
    case.against(
        "torch", lambda: partial(functools.reduce, operator.iadd, [tensor(x) for x in arrays])
    )
    sources = [(x, "abcd") for x in arrays]
    return case.against("oneDNN", lambda: onednn.add_n(shape, sources, sources[0]))


def _sum_mixed(shape):
    arrays = [fo.reorder(random(shape), tag) for tag in ("nChw16c", "nchw", "nhwc")]
    sources = [(x.data, _TAGS[x.layout.tag]) for x in arrays]
    target = aligned(arrays[0].data.shape, "f4"), sources[0][1]

    def numpy():
        others = [_to_numpy_blocks(_from_numpy_blocks(x), "nChw16c", None) for x in arrays[1:]]
        return _chain([arrays[0].data, *others])

    case = Case(partial(fo.add_n, arrays), 3 * target[0].nbytes).against("NumPy", lambda: numpy)
    return case.against("oneDNN", lambda: onednn.add_n(shape, sources, target))


def add_n():
    for shape in IMAGES[:3]:
        for count in (2, 4, 8):
            yield f"{count} of {text(shape)}", partial(_sum, shape, count)
    for dtype in ("float16", "float64"):
        yield f"4 of {text(IMAGES[1])} {dtype}", partial(_sum, IMAGES[1], 4, dtype)
    yield f"4 of {text(IMAGES[1])} in place", partial(_sum_in_place, IMAGES[1])
    yield f"3 of {text(IMAGES[1])} in mixed layouts", partial(_sum_mixed, IMAGES[1])
    yield "1000 of 1x4x56x56", partial(_sum, (1, 4, 56, 56), 1000)
