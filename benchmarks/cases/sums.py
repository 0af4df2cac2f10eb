"""Sums of several arrays."""

import functools
import operator
from functools import partial

import numpy as np
from drawing import KB, Shapes
from peers import onednn, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, NEEDS_BUFFER, Case
from cases.layouts import ONEDNN_TAGS, numpy_blocks, numpy_nchw
from cases.shapes import FEATURES

_ONEDNN_MOST_TERMS = 64  # it refuses to run with hundreds
_MEDIUM = FEATURES["25 MB, 80 channels or so"]


def _chain(add, arrays, out):
    return functools.reduce(operator.iadd, arrays[2:], add(arrays[0], arrays[1], out=out))


def _sum(draw, shapes, count, dtype="float32", in_place=False):
    shape = draw.shape(shapes, dtype)
    arrays = [draw.array(shape, dtype) for _ in range(draw.length(count))]
    if count != len(arrays):
        draw.note(f"{len(arrays)} times")
    target = arrays[0] if in_place else None
    ours = partial(fo.add_n, arrays, out=target)
    case = Case(ours, len(arrays) * arrays[0].nbytes, target=target, tolerance=1e-2)
    case.against("NumPy", lambda out: partial(_chain, np.add, arrays, out))
    case.against(
        "torch", lambda out: partial(_chain, torch.add, [*map(tensor, arrays)], tensor(out))
    )
    if dtype == "float32" and len(arrays) <= _ONEDNN_MOST_TERMS:
        sources = [(x, "abcd") for x in arrays]
        case.against(
            "oneDNN", lambda out: onednn.add_n(shape, sources, (out, "abcd")), NEEDS_BUFFER
        )
    return case


def _sum_mixed(draw):
    shape = draw.shape(_MEDIUM)
    arrays = [fo.reorder(draw.array(shape), tag) for tag in ("nChw16c", "nchw", "nhwc")]
    sources = [(x.data, ONEDNN_TAGS[x.layout.tag]) for x in arrays]

    def numpy():
        others = [numpy_blocks(numpy_nchw(x), "nChw16c", None) for x in arrays[1:]]
        return _chain(np.add, [arrays[0].data, *others], None)

    case = Case(partial(fo.add_n, arrays), 3 * arrays[0].data.nbytes)
    case.against("NumPy", lambda _: numpy, ALLOCATES)
    return case.against(
        "oneDNN", lambda out: onednn.add_n(shape, sources, (out, sources[0][1])), NEEDS_BUFFER
    )


def add_n():
    for name, counts in [
        ("256 kB", (2, 4, 8)),
        ("1 MB", (2, 4, 8)),
        ("25 MB, aligned", (2, 8)),
        ("35 MB, odd channels", (3,)),
        ("90 MB", (2, 4)),
    ]:
        for count in counts:
            yield f"{count} of {name}", partial(_sum, shapes=FEATURES[name], count=count)
    four = partial(_sum, shapes=_MEDIUM, count=4)
    for dtype in ("float16", "float64"):
        yield f"4 of 25 MB, {dtype}", partial(four, dtype=dtype)
    yield "4 of 25 MB, in place", partial(four, in_place=True)
    yield "3 of 25 MB, mixed layouts", _sum_mixed
    small = Shapes(1, (3, 7), ..., (40, 75), size=50 * KB)
    yield "hundreds of 50 kB", partial(_sum, shapes=small, count=(600, 1200))
