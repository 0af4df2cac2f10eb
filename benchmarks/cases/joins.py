"""Batches: concatenating, stacking, and padding to one shape."""

import itertools
from functools import partial

import numpy as np
from drawing import MB, Shapes
from peers import compiled, cv2, jax, tensor, torch

import fastops as fo
from cases.case import ALLOCATES, Case
from cases.shapes import FEATURES, HEIGHT, WIDTH

_SCALE, _GREY = np.float32(1 / 255), 114
_BATCHES = 7  # that a ragged case takes turns with, so that each call has new lengths


def _letterbox(draw, counts, sides):
    """Centre BGR images, whose longer side fits already, in a batch of float32 RGB planes."""
    count, side = draw.note(draw.length(counts)), draw.note(draw.length(sides))
    images = []
    for k in range(count):
        short = draw.length((side // 2, side - 1))
        images.append(draw.array((short, side, 3) if k % 3 else (side, short, 3), "uint8"))
    shape, grey = (count, 3, side, side), float(_GREY * _SCALE)
    margins = [[((side - n) // 2, (side - n + 1) // 2) for n in x.shape[:2]] for x in images]
    places = [(..., *[slice(before, side - after) for before, after in own]) for own in margins]

    def ours(**out):
        planes = [x[..., ::-1].transpose(2, 0, 1) for x in images]
        return fo.pad_stack(
            planes, shape[1:], align="center", constant_values=grey, scale=float(_SCALE), **out
        )

    def numpy(out):
        batch = np.empty(shape, "f4") if out is None else out
        batch[...] = grey
        for x, slot, place in zip(images, batch, places):
            np.multiply(x[..., ::-1].transpose(2, 0, 1), _SCALE, slot[place])
        return batch

    def torch_loop(out):
        batch = (torch.empty(shape, dtype=torch.uint8)).fill_(_GREY)
        for x, slot, place in zip(images, batch, places):
            for channel in range(3):
                slot[channel][place] = tensor(x)[..., 2 - channel]
        return torch.mul(batch, float(_SCALE), out=tensor(out))

    def opencv():
        boxed = [
            cv2.copyMakeBorder(x, *rows, *columns, cv2.BORDER_CONSTANT, value=(_GREY,) * 3)
            for x, (rows, columns) in zip(images, margins)
        ]
        return cv2.dnn.blobFromImages(boxed, float(_SCALE), swapRB=True)

    def xla(*images):
        boxed = [
            jax.numpy.pad(x, [*own, (0, 0)], constant_values=_GREY)
            for x, own in zip(images, margins)
        ]
        return jax.numpy.stack(boxed)[..., ::-1].transpose(0, 3, 1, 2) * _SCALE

    case = Case(ours, sum(x.nbytes for x in images))
    case.against("NumPy", lambda out: partial(numpy, out))
    case.against("torch", lambda out: partial(torch_loop, out))
    case.against("OpenCV", lambda _: opencv, ALLOCATES)
    return case.against("XLA", lambda _: compiled(xla, *images), ALLOCATES)


def _ragged(draw, counts, longest, row, dtype):
    """Pad sequences to the longest. XLA would compile again for each batch, so it is left out."""
    count, longest = draw.note(draw.length(counts)), draw.note(draw.length(longest))
    row = tuple(draw.note(draw.length(each)) for each in row)
    first = [draw.array((draw.length((longest // 8, longest)), *row), dtype) for _ in range(count)]
    batches = [[x[: len(x) - k] for x in first] for k in range(_BATCHES)]

    def in_turns(function, batches):
        """Return a call that does all batches, each with other lengths than the one before."""

        def call():
            for batch in batches:
                result = function(batch)
            return result

        return call

    def numpy(batch):
        result = np.zeros((len(batch), max(map(len, batch)), *row), dtype)
        for slot, x in zip(result, batch):
            slot[: len(x)] = x
        return result

    def pad_sequence(_):
        tensors = [[tensor(x) for x in batch] for batch in batches]
        return in_turns(partial(torch.nn.utils.rnn.pad_sequence, batch_first=True), tensors)

    read = sum(x.nbytes for x in itertools.chain(*batches))
    written = sum(numpy(batch).nbytes for batch in batches)
    case = Case(in_turns(fo.pad_stack, batches), read, written, takes_out=False)
    case.against("NumPy", lambda _: in_turns(numpy, batches), ALLOCATES)
    return case.against("torch", pad_sequence, ALLOCATES)


def _against_all(name, arrays, axis):
    def with_torch(out):
        join = torch.cat if name == "concatenate" else torch.stack
        return partial(join, [tensor(x) for x in arrays], axis, out=tensor(out))

    def xla(*arrays):
        return getattr(jax.numpy, name)(arrays, axis)

    case = Case(partial(getattr(fo, name), arrays, axis), sum(x.nbytes for x in arrays))
    case.against("NumPy", lambda out: partial(getattr(np, name), arrays, axis, out=out))
    case.against("torch", with_torch)
    if axis == -1 and len(arrays) <= 4 and arrays[0].ndim == 2 + (name == "concatenate"):
        case.against("OpenCV", partial(_opencv, arrays))
    if len(arrays) < 100:  # XLA takes minutes to compile for thousands.
        case.against("XLA", lambda _: compiled(xla, *arrays), ALLOCATES)
    return case


def _opencv(arrays, out):
    return partial(cv2.merge, arrays, out)


def _stack_last(draw, counts, shapes, dtype):
    count, shape = draw.note(draw.length(counts)), draw.shape(shapes, dtype)
    return _against_all("stack", [draw.array(shape, dtype) for _ in range(count)], -1)


def _concatenate(draw, shapes, axis, lengths, dtype="float32"):
    shape, arrays = list(draw.shape(shapes, dtype)), []
    for length in lengths:
        shape[axis] = draw.length(length)
        arrays.append(draw.array(tuple(shape), dtype))
    draw.note(f"{len(arrays)} arrays")
    return _against_all("concatenate", arrays, axis)


def join():
    yield "letterbox, a batch", partial(_letterbox, counts=(7, 15), sides=(520, 700))
    yield "letterbox, a few small", partial(_letterbox, counts=(3, 6), sides=(190, 330))
    for name, counts, longest, row, dtype in [
        ("token rows", (45, 140), (190, 520), [], "int64"),
        ("short token rows", (450, 1100), (59, 90), [], "int32"),
        ("spectrograms", (19, 45), (700, 1500), [(65, 127)], "float32"),
    ]:
        build = partial(_ragged, counts=counts, longest=longest, row=row, dtype=dtype)
        yield f"ragged {name}", build
    for name, counts, shapes, dtype in [
        ("a few columns", (3, 6), Shapes(..., size=MB), "float32"),
        ("many columns", (19, 60), Shapes(..., size=MB), "float64"),
        ("uint8 planes", 3, Shapes(HEIGHT, WIDTH), "uint8"),
        ("float32 planes", 3, Shapes((350, 650), (450, 850)), "float32"),
    ]:
        yield f"stack last, {name}", partial(_stack_last, counts=counts, shapes=shapes, dtype=dtype)
    pixels = Shapes(..., (40, 75), (40, 75), 48, size=8 * MB)
    for name, *arguments in [
        ("channels, NCHW", FEATURES["25 MB, aligned"], 1, [(19, 70)] * 3),
        ("channels, NCHW, 1 MB", FEATURES["1 MB"], 1, [(19, 70)] * 2),
        ("channels, NHWC", pixels, -1, [(19, 70)] * 3),
        ("RGB and alpha", Shapes(HEIGHT, WIDTH, 3), -1, [3, 1], "uint8"),
        ("thousands of tiny arrays", Shapes(1), 0, [(3, 60)] * 3000),
    ]:
        yield f"concatenate {name}", lambda draw, own=arguments: _concatenate(draw, *own)
