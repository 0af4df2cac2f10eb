"""Draws valid calls of `concatenate`, `stack` and `pad_stack`; see calls.py."""

import math

import awkward
import calls
import numpy as np
import reference

ALIGNMENTS = ["start", "center", "end"]
# Dtypes that promote to one another. ml_dtypes' do not promote with all of NumPy's.
NUMBERS = [np.dtype(t) for t in ("?", "i1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8", ">i2")]
TEXTS = [np.dtype(t) for t in ("S3", "S7")]


def _count_and_shape(draw, least_rank):
    count = draw.choice([1, 2, 2, 3, 3, 4, 5, 9, 17, 70])
    most = max(2, draw.choice([60, 3000, 60_000]) // count)
    return count, awkward.shape(draw, max(least_rank, draw.choice([0, 1, 1, 2, 2, 3, 3, 4])), most)


def _arrays(draw, shapes, joined):
    """Return arrays of these shapes, their common dtype, and the conversion's arguments."""
    dtype, style, conversion = calls._conversion(draw, joined)
    dtypes = [dtype] * len(shapes)
    if draw.random() < 0.25 and (dtype in NUMBERS or dtype in TEXTS):
        others = draw.sample(TEXTS if dtype in TEXTS else NUMBERS, 2)
        dtypes[1:], style = draw.choices([dtype, *others], k=len(shapes) - 1), "real"
        style = "bits" if dtype in TEXTS else style
    blocked_share = draw.choice([0] * 9 + [0.5])
    arrays = [awkward.operand(draw, *own, style, blocked_share) for own in zip(shapes, dtypes)]
    if not blocked_share and draw.random() < 0.4:  # They lie alike, as most lists do.
        order = np.array(draw.sample(range(len(shapes[0])), len(shapes[0])), int)
        order = draw.choice([order, np.sort(order)])
        arrays = [x.transpose(order).copy().transpose(np.argsort(order)) for x in arrays]
    return arrays, np.concatenate([np.empty(0, each) for each in dtypes]).dtype, conversion


def concatenate(draw):
    count, shape = _count_and_shape(draw, 1)
    axis = draw.randrange(len(shape))
    lengths = [draw.choice([0, 1, 1, 2, 3, *[shape[axis]] * 4]) for _ in range(count)]
    shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in lengths]
    joined = (*shape[:axis], sum(lengths), *shape[axis + 1 :])
    axis -= draw.choice([0, len(shape)])
    if draw.random() < 0.05:
        axis, joined = None, (math.prod(joined),)
    arrays, _, conversion = _arrays(draw, shapes, joined)
    return [arrays, axis], conversion


def stack(draw):
    count, shape = _count_and_shape(draw, 0)
    axis = draw.choice([len(shape), draw.randint(0, len(shape))])
    arrays, _, conversion = _arrays(draw, [shape] * count, (*shape[:axis], count, *shape[axis:]))
    return [arrays, axis - draw.choice([0, len(shape) + 1])], conversion


def pad_stack(draw):
    count, shape = _count_and_shape(draw, 0)
    mode = draw.choice(["constant", *calls.MODES])
    least = int(mode != "constant" or draw.random() < 0.8)
    ragged = [draw.random() < 0.7 for _ in shape]
    shapes = [
        tuple(draw.randint(least, max(n, 1)) if r else max(n, least) for n, r in zip(shape, ragged))
        for _ in range(count)
    ]
    crop = draw.random() < 0.3
    wanted = [draw.choice([None, n + 1, n + 2, n // 2 if crop else None]) for n in shape]
    wanted = draw.choice([None, wanted])
    joined = (count, *reference.padded_shape([np.empty(s, "V0") for s in shapes], wanted))
    arrays, dtype, conversion = _arrays(draw, shapes, joined)
    options = {
        "align": draw.choice([*ALIGNMENTS, draw.choices(ALIGNMENTS, k=len(shape))]),
        "crop": crop,
        "mode": mode,
        "constant_values": calls._fill(draw, joined, dtype),
    }
    return [arrays, wanted], options | conversion


DRAWS = {function.__name__: function for function in (concatenate, stack, pad_stack)}
