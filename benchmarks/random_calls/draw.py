"""The random shapes, dtypes and views of a case."""

import random

import numpy as np
from drawing import repeated

MOVED = ["u1", "i2", "f4", "f4", "f8", "c16", "S3", "S12"]
ADDED = ["i1", "i4", "f2", "f4", "f4", "f8", "c16"]
ORDERED = ["i1", "i4", "f2", "f4", "f4", "f8"]
UFUNCS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
VIEWS = ["C", "C", "C", "Fortran", "reversed", "stepped", "broadcast"]
SIZES = (3e4, 1e8)  # bytes of the least and the largest arrays


class Draw(random.Random):
    """The random choices of one case, and notes that describe them.

    Floats are small whole numbers, whose sums are the same in any order. With `fractions` they
    are not, so that another order of additions shows in the bits.
    """

    def __init__(self, seed: int, case: int, sizes=SIZES, fractions: bool = False) -> None:
        super().__init__(f"{seed} {case}")
        least, most = sizes
        self.fractions = fractions
        self.size = least * (most / least) ** self.random()
        self.rng = np.random.default_rng(self.getrandbits(32))
        self.notes: list[object] = []

    def __new__(cls, *_, **__):
        return super().__new__(cls)

    def shape(self, dtype, shrink=1, least_rank=1) -> tuple[int, ...]:
        left = max(self.size / np.dtype(dtype).itemsize / shrink, 1)
        lengths = []
        for remaining in range(self.randint(least_rank, 6), 1, -1):
            lengths.append(max(1, round(min(left ** min(1, self.uniform(0, 2 / remaining)), 5000))))
            left /= lengths[-1]
        lengths.append(max(1, round(left)))
        self.shuffle(lengths)
        return tuple(lengths)

    def array(self, shape, dtype, views=VIEWS) -> np.ndarray:
        return self.recipe(shape, dtype, views)()

    def recipe(self, shape, dtype, views):
        """Return a function that makes the same array, with the same strides, on every call."""
        view, axis = self.choice(views), self.randrange(len(shape))
        stored = list(shape)
        stored[axis] = {"stepped": 2 * shape[axis], "broadcast": 1}.get(view, shape[axis])
        pattern = self.rng.integers(1, 9, 1009).astype(dtype)
        if self.fractions and pattern.dtype.kind in "fc":
            pattern /= 7
        step = {"reversed": -1, "stepped": 2}.get(view, 1)
        self.notes.append(
            f"{dtype}{list(shape)} {view}" + (f" {axis}" if view[0].islower() else "")
        )

        def make():
            x = (
                repeated(pattern, stored[::-1]).T
                if view == "Fortran"
                else repeated(pattern, stored)
            )
            x = x[(*[slice(None)] * axis, slice(None, None, step))]
            return np.broadcast_to(x, shape) if view == "broadcast" else x

        return make

    def note(self, value):
        self.notes.append(value)
        return value
