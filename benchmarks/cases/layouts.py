"""Reorders, transposes and conversions."""

import itertools
from functools import partial

import numpy as np
from drawing import MB, Shapes
from peers import cv2, onednn, session, tensor

import fastops as fo
from cases.case import ALLOCATES, NEEDS_BUFFER, Case, copy, torch_copy
from cases.shapes import FEATURES, PHOTO, PHOTO_PLANES, photos

_ONEDNN_TUNED = ("float32", "uint8")
ONEDNN_TAGS = {
    "nchw": "abcd", "nhwc": "acdb", "nChw8c": "aBcd8b", "nChw16c": "aBcd16b",
    "OIhw16i16o": "ABcd16b16a", "OIhw4i16o4i": "ABcd4b16a4b",
}  # fmt: skip


def numpy_blocks(x, tag, dtype):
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


def numpy_nchw(b):
    n, c, h, w = b.shape
    if b.data.ndim == 4:
        return b.data.transpose(0, 3, 1, 2) if b.layout.tag == "nhwc" else b.data
    return b.data.transpose(0, 1, 4, 2, 3).reshape(n, -1, h, w)[:, :c]


def _reorder(draw, shapes, of, to, dtype="float32", into_dtype=None):
    values = draw.array(shapes, dtype)
    if into_dtype:
        values *= 100
    source = fo.reorder(values, of)
    x = source.data if of == "nchw" else source
    ours = partial(fo.to_plain, x) if to == "nchw" else partial(fo.reorder, x, to, dtype=into_dtype)

    def numpy():
        return numpy_blocks(numpy_nchw(source), to, into_dtype)

    def primitive(out):
        return onednn.reorder(source.shape, (source.data, ONEDNN_TAGS[of]), (out, ONEDNN_TAGS[to]))

    case = Case(ours, source.data.nbytes).against("NumPy", lambda _: numpy, ALLOCATES)
    return case.against("oneDNN", primitive, NEEDS_BUFFER) if dtype in _ONEDNN_TUNED else case


def reorder():
    pairs = [("nchw", "nChw8c"), ("nChw8c", "nchw"), ("nchw", "nChw16c"), ("nChw16c", "nchw")]
    for name, shapes in FEATURES.items():
        for of, to in [*pairs, ("nChw8c", "nChw16c"), ("nhwc", "nChw16c")]:
            yield f"{name}, {of} to {to}", partial(_reorder, shapes=shapes, of=of, to=to)
    channels = list(range(368, 657, 16))
    weights = partial(_reorder, shapes=Shapes(channels, channels, 3, 3), of="nchw")
    yield "weights to OIhw16i16o", partial(weights, to="OIhw16i16o")
    yield "weights to int8 OIhw4i16o4i", partial(weights, to="OIhw4i16o4i", into_dtype="i1")


def _transpose(draw, shapes, axes, dtype="float32"):
    x = draw.array(shapes, dtype)
    case = Case(partial(fo.transpose, x, axes), x.nbytes)
    case.against("NumPy", lambda out: partial(copy, x.transpose(axes), out))
    case.against("torch", lambda out: partial(torch_copy, tensor(x).permute(axes), tensor(out)))
    case.against("ORT", lambda out: session("Transpose", [x], out=out, perm=axes))
    if dtype in _ONEDNN_TUNED:
        of, to = "abcdef"[: x.ndim], "".join("abcdef"[axis] for axis in axes)
        case.against(
            "oneDNN", lambda out: onednn.reorder(x.shape, (x, of), (out, to)), NEEDS_BUFFER
        )
    if x.ndim == 2 and dtype != "float16":
        case.against("OpenCV", lambda out: partial(cv2.transpose, x, out))
    elif axes == (2, 0, 1):
        case.against("OpenCV", lambda out: partial(cv2.split, x, None if out is None else [*out]))
    elif axes == (1, 2, 0):
        case.against("OpenCV", lambda out: partial(cv2.merge, list(x), out))
    return case


def _to_nhwc(draw, shapes, dtype="float32"):
    return _transpose(draw, shapes, (0, 2, 3, 1), dtype)


def _from_nhwc(draw, shapes, dtype="float32"):
    n, c, h, w = shapes.lengths
    return _transpose(draw, Shapes(n, h, w, c, size=shapes.size), (0, 3, 1, 2), dtype)


def _normalise(draw, shapes, dtype="float32"):
    images = draw.array(shapes, "uint8")
    planes = images[..., ::-1].transpose(0, 3, 1, 2)
    mean, scale = np.float32([123.7, 116.3, 103.5]), np.float32(1 / 58)
    shift = (-mean * scale)[:, None, None]
    ours = partial(
        fo.transpose, images[..., ::-1], (0, 3, 1, 2), scale=scale, shift=shift, dtype=dtype
    )

    def numpy(out):
        floats = copy(planes, out if dtype == "float32" else None, "float32")
        floats *= scale
        floats += shift
        return floats if dtype == "float32" else copy(floats, out, dtype)

    case = Case(ours, images.nbytes, tolerance=2e-3)
    case.against("NumPy", lambda out: partial(numpy, out))
    if dtype == "float32":
        options = {"scalefactor": float(scale), "mean": mean.tolist(), "swapRB": True}
        case.against(
            "OpenCV", lambda _: partial(cv2.dnn.blobFromImages, list(images), **options), ALLOCATES
        )
    return case


def _pixels_transposed(draw):
    image = draw.array(PHOTO, "uint8")
    case = Case(partial(fo.to_plain, image.swapaxes(0, 1)), image.nbytes)
    case.against("NumPy", lambda out: partial(copy, image.swapaxes(0, 1), out))
    return case.against("OpenCV", lambda out: partial(cv2.transpose, image, out))


def _convert(draw, of, to):
    x = draw.array(FEATURES["25 MB, 80 channels or so"], of)

    def cast(out):
        if out is None:
            return partial(tensor(x).to, tensor(np.empty(0, to)).dtype)
        return partial(tensor(out).copy_, tensor(x))

    case = Case(partial(fo.to_plain, x, dtype=to), x.nbytes)
    return case.against("NumPy", lambda out: partial(copy, x, out, to)).against("torch", cast)


def _to_pixels(draw):
    planes = draw.array(PHOTO_PLANES)

    def numpy(out):
        return copy(np.rint(planes * 255).clip(0, 255).transpose(1, 2, 0), out, "uint8")

    def opencv(out):
        return cv2.convertScaleAbs(cv2.merge(list(planes)), out, alpha=255)

    case = Case(partial(fo.transpose, planes, (1, 2, 0), scale=255, dtype="uint8"), planes.nbytes)
    case.against("NumPy", lambda out: partial(numpy, out))
    return case.against("OpenCV", lambda out: partial(opencv, out))


def transpose():
    for name, shapes in FEATURES.items():
        yield f"{name}, to NHWC", partial(_to_nhwc, shapes=shapes)
        yield f"{name}, from NHWC", partial(_from_nhwc, shapes=shapes)
    powers, heads, head_size = [2048, 4096], [6, 8, 12, 16], [48, 64, 80, 96]
    for name, shapes, axes, dtype in [
        ("matrix, powers of two", Shapes(4096, powers), (1, 0), "float32"),
        ("matrix, powers of two", Shapes(powers, 8192), (1, 0), "uint8"),
        ("matrix, 50 MB", Shapes(..., (2000, 4000), size=50 * MB), (1, 0), "float64"),
        ("matrix, 1 MB", Shapes(..., (350, 750), size=MB), (1, 0), "float32"),
        ("volume reversed", Shapes((150, 250), (150, 250), (150, 250)), (2, 1, 0), "int16"),
        ("pixels to planes", PHOTO, (2, 0, 1), "uint8"),
        ("planes to pixels", PHOTO_PLANES, (1, 2, 0), "uint8"),
    ]:
        yield f"{name}, {dtype}", partial(_transpose, shapes=shapes, axes=axes, dtype=dtype)
    for size, batch in [(1, 1), (5, (2, 5)), (35, (9, 23))]:
        shapes = Shapes(batch, ..., heads, head_size, size=size * MB)
        yield f"attention heads, {size} MB", partial(_transpose, shapes=shapes, axes=(0, 2, 1, 3))
    yield "BGR batch to normalised planes", partial(_normalise, shapes=photos((23, 45)))


def convert():
    photo = Shapes(1, *PHOTO.lengths)
    yield "small BGR to normalised planes", partial(_normalise, shapes=photos(1))
    yield "BGR to normalised planes", partial(_normalise, shapes=photo)
    yield "BGR to float16 planes", partial(_normalise, shapes=photo, dtype="float16")
    yield "float32 planes to uint8 pixels", _to_pixels
    yield "pixels transposed", _pixels_transposed
    for of, to in [("float32", "float16"), ("float16", "float32")]:
        yield f"{of} to {to}", partial(_convert, of=of, to=to)


def strides():
    """Round and odd row lengths should run at about the same speed."""
    for name, lengths in [
        ("a multiple of 512", range(10_752, 14_000, 1024)),
        ("a power of two", [4096, 8192, 16_384]),
    ]:
        for extra, suffix in enumerate(["", ", plus one"]):
            shapes = Shapes([768, 1024], [length + extra for length in lengths])
            yield f"rows of {name}{suffix}", partial(_transpose, shapes=shapes, axes=(1, 0))


def _large_change(draw, change, dtype):
    size = draw.rng.uniform(35, 61) * MB  # 30 to 70 MB, with the spread of a shape's size
    if change == "matrix":
        case = _transpose(draw, Shapes(..., (1000, 20_000), size=size), (1, 0), dtype)
    else:
        # Networks mostly have multiples of 16 channels, but not only.
        channels = list(range(16, 321, 16)) if draw.rng.random() < 0.5 else (3, 320)
        if "16c" in change and isinstance(channels, tuple):
            channels = (11, 320)  # with fewer, the blocks would be mostly padding
        build = {
            "to NHWC": _to_nhwc,
            "from NHWC": _from_nhwc,
            "to nChw16c": partial(_reorder, of="nchw", to="nChw16c"),
            "from nChw16c": partial(_reorder, of="nChw16c", to="nchw"),
        }[change]
        case = build(draw, Shapes(..., channels, (7, 150), (7, 150), size=size), dtype=dtype)
    # The figure is the share of a copy. One form of each of two peers checks the result.
    return case.only({"NumPy": ALLOCATES, "oneDNN": NEEDS_BUFFER})


def layouts():
    """Large layout changes of any shape."""
    changes = ["to NHWC", "from NHWC", "to nChw16c", "from nChw16c", "matrix"]
    dtypes = ["uint8", "float16", "float32"]
    for change, dtype, number in itertools.product(changes, dtypes, (1, 2, 3)):
        yield f"{change}, {dtype}, {number}", partial(_large_change, change=change, dtype=dtype)
