"""Where each element of a blocked array lies."""

import re
from typing import NamedTuple

import numpy as np

ORDERS = ["abcdefghijkl"[:n] for n in range(1, 13)]
ORDERS += ["x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw"]
ORDERS += ["goidhw", "tn", "tnc", "ldnc", "ldigo", "ldio", "ldgo", "hw", "chw"]


class Blocked(NamedTuple):
    data: np.ndarray
    tag: str
    shape: tuple


def physical_index(tag, shape):
    """Return the physical shape, and where each logical element lies in it."""
    letters = re.match("[a-z]+", tag.lower())[0]
    logical = next(order for order in ORDERS if sorted(order) == sorted(letters))
    index = dict(zip(logical, np.indices(shape, sparse=True)))
    lengths = dict(zip(logical, shape))
    inner, sizes = [], []
    for size, letter in reversed(re.findall(r"(\d+)([a-z])", tag.lower())):
        index[letter], lane = divmod(index[letter], int(size))
        lengths[letter] = -(-lengths[letter] // int(size))
        inner.insert(0, lane)
        sizes.insert(0, int(size))
    return (*[lengths[c] for c in letters], *sizes), (*[index[c] for c in letters], *inner)


def block(x, tag):
    physical, index = physical_index(tag, x.shape)
    data = np.zeros(physical, x.dtype)
    data[index] = x
    return Blocked(data, tag, x.shape)


def logical(x):
    if not hasattr(x, "layout"):
        return np.asarray(x)
    return x.data[physical_index(x.layout.tag, x.shape)[1]]
