"""The benchmark's cases, one family a file.

A family yields `(name, build)`. `build()` makes the data and returns a `Case`, so that only
one case's arrays exist at a time.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import peers

IMAGES = [(1, 64, 56, 56), (32, 64, 56, 56), (32, 256, 56, 56), (64, 33, 65, 67)]


@dataclasses.dataclass
class Case:
    ours: Callable[[], object]
    read: int  # bytes; the result's are added to them
    rivals: dict[str, Callable[[], object]] = dataclasses.field(default_factory=dict)
    reset: Callable[[], object] = lambda: None  # before a result is checked
    written: int | None = None  # if not the whole result
    tolerance: float = 1e-4

    def against(self, name: str, prepare: Callable[[], Callable[[], object]]) -> "Case":
        """Add a peer if it is installed. After a colon, the name may say which idiom it is."""
        if peers.MODULES[name.partition(":")[0]]:
            self.rivals[name] = prepare()
        return self


def random(shape, dtype="float32") -> np.ndarray:
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape, np.float32).astype(dtype, copy=False)
    return rng.integers(0, 127, shape, dtype)


def tensor(array: np.ndarray):
    return peers.torch.from_numpy(array) if peers.torch else None


def text(shape) -> str:
    return "x".join(map(str, shape))
