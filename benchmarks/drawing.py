"""Draws a case's shape and data at random, within a class of inputs.

Code that is tuned on fixed shapes gets fast on those shapes. So a case states only a range for
each length, and a seed picks from it.
"""

import argparse
import math
import random

import numpy as np
from timing import page_placed

KB, MB = 1e3, 1e6
SIZE_SPREAD = 0.15  # how far an array's bytes may lie from those that its class names
PATTERN_LENGTH = 65_537  # data repeats after this; a prime, so that no two near rows are equal
NUMPY_OFFSET = 16  # bytes into a page at which NumPy's own large arrays start

# An int is fixed, a list offers a choice, and (least, most) is a range without round numbers.
Length = int | list[int] | tuple[int, int]


class Shapes:
    """A class of shapes. One length may be `...`, which brings the array to about `size` bytes."""

    def __init__(self, *lengths, size: float = 0) -> None:
        self.lengths, self.size = lengths, size


def _is_round(length: int) -> bool:
    return length % 8 == 0 or length % 10 == 0


def repeated(pattern: np.ndarray, shape) -> np.ndarray:
    """Fill a new array with a pattern. Its alignment is the same in every process."""
    x = page_placed(shape, pattern.dtype, NUMPY_OFFSET)
    flat, whole = x.reshape(-1), x.size - x.size % len(pattern)
    flat[:whole].reshape(-1, len(pattern))[:] = pattern
    flat[whole:] = pattern[: x.size - whole]
    return x


def add_seed_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="by default a new one"
    )


class Draw:
    """The random choices of one case, and notes that describe them."""

    def __init__(self, seed: int, family: str, name: str) -> None:
        # Each case has its own stream, so that leaving out others does not change it.
        self.rng = np.random.default_rng([seed, *f"{family} {name}".encode()])
        self.notes: list[object] = []

    def note(self, value):
        self.notes.append(value)
        return value

    def length(self, choices: Length) -> int:
        if isinstance(choices, int):
            return choices
        if isinstance(choices, list):
            return choices[self.rng.integers(len(choices))]
        while _is_round(length := round(math.exp(self.rng.uniform(*np.log(choices))))):
            pass
        return length

    def shape(self, shapes: Shapes, dtype="float32") -> tuple[int, ...]:
        shape = [1 if each is ... else self.length(each) for each in shapes.lengths]
        if ... in shapes.lengths:
            size = shapes.size * self.rng.uniform(1 - SIZE_SPREAD, 1 + SIZE_SPREAD)
            length = max(1, round(size / np.dtype(dtype).itemsize / math.prod(shape)))
            shape[shapes.lengths.index(...)] = length + _is_round(length)
        self.note("x".join(map(str, shape)))
        return tuple(shape)

    def array(self, shape: Shapes | tuple[int, ...], dtype="float32") -> np.ndarray:
        """Return floats from 0 to 1, or integers of the dtype's whole range."""
        if isinstance(shape, Shapes):
            shape = self.shape(shape, dtype)
        length = min(math.prod(shape), PATTERN_LENGTH)
        if np.dtype(dtype).kind == "f":
            return repeated(self.rng.random(length).astype(dtype), shape)
        limits = np.iinfo(dtype)
        return repeated(self.rng.integers(limits.min, limits.max, length, dtype, True), shape)

    def indices(self, length: int, count: Length, spread: str = "uniform") -> np.ndarray:
        count = self.length(count)
        self.note(f"by {count}")
        if spread == "Zipf":
            return self.rng.permutation(length)[(self.rng.zipf(1.2, count) - 1) % length]
        indices = self.rng.integers(0, length, count)
        return np.sort(indices) if spread == "sorted" else indices
