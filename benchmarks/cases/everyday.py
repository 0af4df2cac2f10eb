"""Everyday calls for which another library has a special function, or NumPy a short cut.

Indices that form a simple pattern, small tables, an input that already lies inside `out`, a
strided `out`, and 8-bit arithmetic.
"""

from functools import partial

import numpy as np
from drawing import MB, Shapes
from peers import cv2, tensor

import fastops as fo
from cases.case import Case, copy, torch_copy
from cases.indexed import numpy_take, torch_take
from cases.shapes import HEIGHT, PHOTO, WIDTH

_GREY, _RGBA = Shapes(HEIGHT, WIDTH), Shapes(HEIGHT, WIDTH, 4)


def _recolour(code):
    return lambda image, out: partial(cv2.cvtColor, image, getattr(cv2, f"COLOR_{code}"), out)


def _mirror(image, out):
    return partial(cv2.flip, image, 1, out)


def _view(draw, shapes, make, opencv):
    image = draw.array(shapes, "uint8")
    view = make(image)
    case = Case(partial(fo.to_plain, view), image.nbytes)
    case.against("NumPy", lambda out: partial(copy, view, out))
    return case.against("OpenCV", partial(opencv, image))


def _channels(draw, shapes, order, code):
    image = draw.array(shapes, "uint8")
    case = Case(partial(fo.gather, image, order, -1), image.nbytes)
    case.against("NumPy", partial(numpy_take, image, order, -1))
    return case.against("OpenCV", partial(_recolour(code), image))


def _columns(draw, shapes, dtype, step, opencv=None):
    """Gather the columns that a slice would give."""
    x = draw.array(shapes, dtype)
    view, indices = x[:, ::step], np.arange(x.shape[1])[::step].copy()
    case = Case(partial(fo.gather, x, indices, 1), x.nbytes)
    case.against("NumPy", lambda out: partial(copy, view, out))
    if opencv:
        return case.against("OpenCV", partial(opencv, x))
    return case.against("torch", lambda out: partial(torch_copy, tensor(x)[:, ::step], tensor(out)))


def _doubled_columns(draw):
    image = draw.array(PHOTO, "uint8")
    height, width, _ = image.shape
    case = Case(partial(fo.gather, image, np.arange(2 * width) // 2, 1), image.nbytes)
    case.against("NumPy", partial(numpy_take, image, np.arange(2 * width) // 2, 1))
    return case.against(
        "OpenCV",
        lambda out: partial(
            cv2.resize, image, (2 * width, height), out, interpolation=cv2.INTER_NEAREST
        ),
    )


def _look_up(draw, shapes, entry, dtype):
    image, table = draw.array(shapes, "uint8"), draw.array((256, *entry), dtype)

    def opencv(out):
        if entry:
            return partial(cv2.applyColorMap, image, table[:, None], out)
        return partial(cv2.LUT, image, table, out)

    case = Case(partial(fo.gather, table, image), image.nbytes)
    return case.against("NumPy", partial(numpy_take, table, image, 0)).against("OpenCV", opencv)


def _halo(draw, shapes, width, mode):
    """Refresh the border of a grid whose inside is in place already."""
    grid = draw.array(shapes)
    inside = grid[(slice(width, -width),) * grid.ndim]
    first, last = {
        "wrap": (slice(-2 * width, -width), slice(width, 2 * width)),
        "edge": (slice(width, width + 1), slice(-width - 1, -width)),
    }[mode]
    axis_first = [grid.swapaxes(0, axis) for axis in range(grid.ndim)]

    def assignments():
        for lines in axis_first:
            lines[:width] = lines[first]
            lines[-width:] = lines[last]

    border = grid.nbytes - inside.nbytes
    case = Case(partial(fo.pad, inside, width, mode, out=grid), border, border, grid)
    return case.against("NumPy", lambda _: assignments)


def _bytes_case(ours, images, scales, shift=0):
    def numpy(out):
        floats = sum((np.float32(scale) * image for scale, image in zip(scales, images)), shift)
        return copy(np.rint(floats, out=floats).clip(0, 255, out=floats), out, "uint8")

    # OpenCV fuses its multiplications and additions, so it may round to the next integer.
    case = Case(ours, sum(image.nbytes for image in images), tolerance=1)
    return case.against("NumPy", lambda out: partial(numpy, out))


def _blend(draw, weighted):
    shape = draw.shape(PHOTO)
    a, b = images = [draw.array(shape, "uint8") for _ in range(2)]
    share = draw.rng.uniform(0.2, 0.8)
    scales = [share, 1 - share] if weighted else [1.0, 1.0]
    case = _bytes_case(partial(fo.add_n, images, scales, dtype="uint8"), images, scales)
    if weighted:
        return case.against(
            "OpenCV", lambda out: partial(cv2.addWeighted, a, scales[0], b, scales[1], 0, out)
        )
    return case.against("OpenCV", lambda out: partial(cv2.add, a, b, out))


def _contrast(draw):
    image = draw.array(PHOTO, "uint8")
    scale, shift = draw.rng.uniform(0.7, 1.4), draw.rng.uniform(1, 30)
    ours = partial(fo.to_plain, image, scale=scale, shift=shift, dtype="uint8")
    case = _bytes_case(ours, [image], [scale], shift)
    return case.against(
        "OpenCV", lambda out: partial(cv2.convertScaleAbs, image, out, scale, shift)
    )


def _histograms(draw, targets, bins):
    target = draw.array(targets)
    bins, count = min(draw.length(bins), target.shape[1]), draw.length((200_000, 400_000))
    draw.note(f"by {count} in {bins} bins")
    indices = draw.rng.integers(0, bins, (len(target), count))
    values = draw.array(indices.shape)

    def numpy():
        for row, where, terms in zip(target, indices, values):
            np.add.at(row, where, terms)

    ours = partial(fo.scatter_add, target, indices, values, 1, batch_dims=1)
    case = Case(ours, 2 * values.nbytes + indices.nbytes, values.nbytes, target)
    case.against("NumPy", lambda _: numpy)
    return case.against(
        "torch", lambda _: partial(tensor(target).scatter_add_, 1, tensor(indices), tensor(values))
    )


def _into_columns(draw, tables, count):
    """Gather rows into some of the columns of a wider array."""
    x = draw.array(tables)
    indices, width = draw.indices(len(x), count), x.shape[1]
    out = draw.array((len(indices), 2 * width + 3))[:, 3 : 3 + width]

    def loop():
        for row, index in zip(out, indices.tolist()):
            row[...] = x[index]

    case = Case(partial(fo.gather, x, indices, out=out), out.nbytes + indices.nbytes, target=out)
    case.against("NumPy: take", lambda _: lambda: copy(x.take(indices, 0), out))
    case.against("NumPy: loop", lambda _: loop)
    return case.against("torch", partial(torch_take, x, indices, 0))


def everyday():
    for name, shapes, make, opencv in [
        ("BGR to RGB", PHOTO, lambda x: x[..., ::-1], _recolour("BGR2RGB")),
        ("RGBA to RGB", _RGBA, lambda x: x[..., :3], _recolour("RGBA2RGB")),
        ("BGRA to RGB", _RGBA, lambda x: x[..., 2::-1], _recolour("BGRA2RGB")),
        (
            "grey to RGB",
            _GREY,
            lambda x: np.broadcast_to(x[..., None], (*x.shape, 3)),
            _recolour("GRAY2RGB"),
        ),
        ("RGB mirrored", PHOTO, lambda x: x[:, ::-1], _mirror),
    ]:
        yield f"view: {name}", partial(_view, shapes=shapes, make=make, opencv=opencv)
    for name, shapes, order, code in [
        ("BGR to RGB", PHOTO, [2, 1, 0], "BGR2RGB"),
        ("RGBA to RGB", _RGBA, [0, 1, 2], "RGBA2RGB"),
        ("BGRA to RGBA", _RGBA, [2, 1, 0, 3], "BGRA2RGBA"),
    ]:
        yield f"pattern: {name}", partial(_channels, shapes=shapes, order=order, code=code)
    mirrored = partial(_columns, dtype="uint8", step=-1, opencv=_mirror)
    yield "pattern: RGB mirrored", partial(mirrored, shapes=PHOTO)
    yield "pattern: grey mirrored", partial(mirrored, shapes=_GREY)
    yield "pattern: every second column", partial(_columns, shapes=_GREY, dtype="float32", step=2)
    yield "pattern: columns doubled", _doubled_columns
    for name, shapes, entry, dtype in [
        ("uint8", PHOTO, (), "uint8"),
        ("float32", _GREY, (), "float32"),
        ("colours", _GREY, (3,), "uint8"),
    ]:
        yield f"table: {name}", partial(_look_up, shapes=shapes, entry=entry, dtype=dtype)
    volume = Shapes((110, 190), (110, 190), (110, 190))
    yield "halo: wrap", partial(_halo, shapes=_GREY, width=1, mode="wrap")
    yield "halo: edge, volume", partial(_halo, shapes=volume, width=2, mode="edge")
    yield "8 bits: weighted sum", partial(_blend, weighted=True)
    yield "8 bits: saturating sum", partial(_blend, weighted=False)
    yield "8 bits: contrast", _contrast
    for name, length in [("long", (300_000, 900_000)), ("short", (2000, 5000))]:
        build = partial(_histograms, targets=Shapes((3, 9), length), bins=(2000, 5000))
        yield f"crowded scatter: {name} rows", build
    for name, width, count in [
        ("wide", (3000, 9000), (900, 1700)),
        ("narrow", (25, 70), (40_000, 70_000)),
    ]:
        build = partial(_into_columns, tables=Shapes(..., width, size=40 * MB), count=count)
        yield f"strided out: {name} rows", build
