"""Chooses the instruction set, and tells the kernels the cache sizes."""

import importlib
import os

from fastops._runtime import machine
from fastops._simd import table

NAMES = ("baseline", "avx2", "avx512")
# Server processors report hundreds of megabytes of L3, of which a process gets a slice.
_MOST_USABLE_L3 = 32 << 20

current = "baseline"


def select(cap: str) -> None:
    """Use the best instruction set that the processor has, up to `cap`."""
    global current
    if cap not in NAMES:
        raise ValueError(f"FASTOPS_ISA is {cap!r}, but must be one of {', '.join(NAMES)}")
    current = [name for name in table.supported() if NAMES.index(name) <= NAMES.index(cap)][-1]
    table.use(importlib.import_module(f"fastops._simd.{current}").leaves)


def caches() -> tuple[int, int]:
    return machine.cache_bytes(2), min(machine.cache_bytes(3), _MOST_USABLE_L3)


select(os.environ.get("FASTOPS_ISA", "").strip().lower() or NAMES[-1])
table.set_caches(*caches())
