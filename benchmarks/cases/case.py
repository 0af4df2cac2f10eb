"""What a case consists of: our call, and the peers' ways to do the same."""

import dataclasses
from collections.abc import Callable

import numpy as np
import peers

import fastops as fo

# The forms that a peer's call has.
ALLOCATES = ("new",)
NEEDS_BUFFER = ("ready",)
EITHER = ALLOCATES + NEEDS_BUFFER


@dataclasses.dataclass
class Peer:
    name: str  # the library, and after a colon which of its idioms
    # Returns the call to time, given the buffer for its result, or None for a call that allocates.
    prepare: Callable[[np.ndarray | None], Callable[[], object]]
    forms: tuple[str, ...]
    tuned: bool

    @property
    def library(self) -> str:
        return self.name.partition(":")[0]


@dataclasses.dataclass
class Case:
    ours: Callable[..., object]
    read: int  # bytes; the result's are added to them
    written: int | None = None  # if not the whole result
    target: np.ndarray | None = None  # if every contestant changes this array in place
    takes_out: bool = True
    tolerance: float = 1e-4  # absolute, and for floats relative too
    rivals: list[Peer] = dataclasses.field(default_factory=list)

    def against(self, name: str, prepare, forms=EITHER, tuned: bool = True) -> "Case":
        """Add a peer if it is installed.

        A Python loop, or a library's fallback for a dtype, is not `tuned`. Nor is NumPy ever.
        """
        forms = forms if self.target is None else NEEDS_BUFFER
        peer = Peer(name, prepare, forms, tuned and not name.startswith("NumPy"))
        if peers.MODULES[peer.library]:
            self.rivals.append(peer)
        return self

    def only(self, forms: dict[str, tuple[str, ...]]) -> "Case":
        """Keep only these peers, in these forms."""
        kept = [peer for peer in self.rivals if peer.name in forms]
        self.rivals = [dataclasses.replace(peer, forms=forms[peer.name]) for peer in kept]
        return self


def stored(result) -> np.ndarray:
    """Return the array in which any contestant's result lies."""
    return result.data if isinstance(result, fo.BlockedArray) else np.asarray(result)


def copy(view: np.ndarray, out: np.ndarray | None, dtype=None) -> np.ndarray:
    """Copy with NumPy, into `out` or else a new C-contiguous array."""
    if out is None:
        return view.astype(dtype or view.dtype, order="C")
    out[...] = view
    return out


def torch_copy(view, out):
    return view.contiguous() if out is None else out.copy_(view)
