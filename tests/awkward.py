"""Draws awkward arrays: every dtype, sizes around the tile edges, and every kind of view."""

import ctypes
import math
import mmap
import random
import sys

import ml_dtypes
import numpy as np
import reference

import fastops as fo

DIRT = 0x5B  # what a buffer holds before anything is written to it
NO_ACCESS, READ_ONLY = 0, 1  # for mprotect
PAGE = mmap.PAGESIZE
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in ("f2", ml_dtypes.bfloat16, "f4", "f4", "f4", "f8")]
SWAPPED = [np.dtype(t).newbyteorder() for t in ("i2", "u4", "i8", "f2", "f4", "f8")]
REALS = INTEGERS + 3 * FLOATS + SWAPPED
COMPLEX = [np.dtype("c8"), np.dtype("c16"), np.dtype("c8").newbyteorder()]
ADDABLE = REALS + COMPLEX
OPAQUE = [np.dtype(t) for t in ("?", "M8[s]", "S3", "U3", "S7", "S40", "S100", "u1,u1,u1", "f4,u2")]
MOVABLE = ADDABLE + OPAQUE + [np.dtype("u1")] * 4
LENGTHS = [
    1,
    1,
    2,
    2,
    3,
    3,
    3,
    4,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    56,
    63,
    64,
    65,
    128,
    130,
    300,
]


def shape(draw, ndim=None, most=None):
    """Draw a shape of `most` elements at most; now and then an empty one."""
    ndim = draw.choice([1, 2, 2, 3, 3, 4, 4, 5, 6]) if ndim is None else ndim
    room = most or draw.choice([60, 3000, 3000, 40000])
    lengths = []
    for _ in range(ndim):
        lengths.append(draw.choice([n for n in LENGTHS if n <= room]))
        room //= lengths[-1]
    if ndim and draw.random() < 0.4:
        lengths[0] *= draw.randint(1, room)
    if ndim and draw.random() < 0.02:
        lengths[0] = 0
    draw.shuffle(lengths)
    return tuple(lengths)


def replay(draw, edition):
    """Return a copy of `draw` that draws the same geometry, and other data for each `edition`."""
    copy = random.Random()
    copy.setstate(draw.getstate())
    copy.edition = edition
    return copy


def generator(draw):
    """Return the source of all data: elements, indices, fills and scales."""
    return np.random.default_rng([draw.getrandbits(32), getattr(draw, "edition", 0)])


def values(draw, shape, dtype, style="bits"):
    """Draw distinct values: any "bits", "real" numbers, or "whole" ones that add up exactly.

    Integers have any bits, except in the style "small", whose sums floats hold exactly too.
    """
    rng, size = generator(draw), math.prod(shape)
    if dtype.kind == "b":
        return rng.integers(0, 2, shape).astype(bool)
    if dtype.kind == "U":
        return rng.integers(0, 999, shape).astype(dtype)
    if style == "bits" or (dtype.kind in "iu" and style != "small"):
        return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape).copy()
    parts = rng.normal(0, 40, (2, size)) if style == "real" else rng.integers(1, 99, (2, size))
    return (
        (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype).reshape(shape)
    )


def protect(pages, access):
    """Allow only `access` to whole pages of an mmap. Windows has no mprotect, and allows all."""
    if sys.platform != "win32":
        address, size = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.nbytes)
        assert ctypes.CDLL(None).mprotect(address, size, access) == 0


def fenced(size, at_end):
    """Return bytes that end, or begin, at a page that cannot be touched."""
    room = max(-(-size // PAGE), 1) * PAGE
    mapping = mmap.mmap(-1, room + 2 * PAGE)
    for start in (0, PAGE + room):
        protect(np.frombuffer(mapping, np.uint8, PAGE, start), NO_ACCESS)
    memory = np.frombuffer(mapping, np.uint8, room, PAGE)
    return memory[room - size :] if at_end else memory[:size]


def buffer(draw, shape, dtype):
    """Return a dirty array with odd strides and alignment, often against a fence."""
    ndim, plain = len(shape), draw.random() < 0.5
    order, steps, spare = list(range(ndim)), [1] * ndim, [0] * ndim
    if ndim and not plain:
        order = draw.choice([order, order, order[::-1], draw.sample(order, ndim)])
        for axis in draw.choices(range(ndim), k=2):
            steps[axis], spare[axis] = draw.choice([1, 1, -1, -1, 2, -3]), draw.choice([0, 0, 1, 5])
    stored = [shape[axis] * abs(steps[axis]) + spare[axis] for axis in order]
    size = math.prod(stored) * dtype.itemsize
    if draw.random() < 0.6:
        memory = fenced(size, draw.random() < 0.6)
    else:
        memory = np.empty(size + 40, np.uint8)[draw.choice([16, 17, 20]) :][:size]
    surroundings(memory)[:] = DIRT
    array = np.ndarray(stored, dtype, memory).transpose(np.argsort(order))
    array = array[(*[slice(None, None, step) for step in steps], ...)]
    return array[(*[slice(n) for n in shape], ...)]


def surroundings(array):
    """Return all the accessible bytes of the allocation that an array is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ravel("K").view(np.uint8)


def assert_untouched(array):
    """Check that a `buffer` is still dirt in every byte between and around its elements."""
    memory = surroundings(array)
    changed = memory != DIRT
    if array.size:
        start = array.ctypes.data - memory.ctypes.data
        shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
        np.ndarray(shape, bool, changed, start, strides)[...] = False
    assert not changed.any(), f"bytes {np.flatnonzero(changed)[:8]} of {memory.size} were written"


def view(draw, x):
    """Return the same values, laid out at random."""
    array = buffer(draw, x.shape, x.dtype)
    array[...] = x
    return array


def array(draw, shape, dtype, style="bits"):
    """Draw a read-only input; now and then a broadcast one."""
    own = [1 if n and draw.random() < 0.03 else n for n in shape]
    return np.broadcast_to(view(draw, values(draw, tuple(own), dtype, style)), shape)


def tag(draw, ndim):
    letters = list("abcdefghijkl"[:ndim])
    if draw.random() < 0.5:
        draw.shuffle(letters)
    count = draw.choice([0, 1, 1, 1, 2, 2, 3])
    sizes = draw.choices([2, 3, 4, 4, 8, 8, 16, 16] + [1, 6, 32, 48] * (count == 1), k=count)
    return "".join(letters) + "".join(f"{size}{draw.choice(letters)}" for size in sizes)


def blocked(draw, x, layout=None):
    """Return the same values in a layout, with dirty padding lanes."""
    layout = layout or tag(draw, x.ndim)
    physical, index = reference.physical_index(layout, x.shape)
    if math.prod(physical) > 400_000:
        return blocked(draw, x)
    data = buffer(draw, physical, x.dtype)
    data[index] = x
    return fo.BlockedArray(data, layout, x.shape)


def operand(draw, shape, dtype, style="bits", blocked_share=0.15):
    x = array(draw, shape, dtype, style)
    return blocked(draw, x) if x.ndim and draw.random() < blocked_share else x
