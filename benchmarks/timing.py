"""Times contestants against each other, and against a bare copy."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

REST = 0.02  # seconds between contestants, for the last one's threads to stop spinning
BURST = 0.02  # seconds of calls in a round


def _burst(call: Callable[[], object], seconds: float) -> float:
    """Return the median time of a call, after one that warms the caches."""
    times = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def race(
    calls: dict[str, Callable[[], object]],
    rounds: int = 5,
    burst: float = BURST,
    rest: float = REST,
) -> dict[str, float]:
    """Return each call's median seconds over interleaved rounds."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(rest)
            times[name].append(_burst(call, burst))
    return {name: statistics.median(each) for name, each in times.items()}


def aligned(shape: tuple[int, ...], dtype: object) -> np.ndarray:
    """Return a page-aligned array whose memory is touched already."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.ones(size + 4096, np.uint8)
    return memory[-memory.ctypes.data % 4096 :][:size].view(dtype).reshape(shape)


@functools.cache
def _bare_copy() -> Callable[..., None]:
    import pyximport

    pyximport.install(build_dir=str(Path(__file__).parents[1] / "build" / "bare_copy"))
    import bare_copy

    return bare_copy.copy


def copies(traffic: int, threads: int) -> dict[str, Callable[[], object]]:
    """Return both bare copies that read and write `traffic` bytes in all."""
    buffers = [aligned((traffic // 2,), np.uint8) for _ in range(2)]
    addresses = [buffer.ctypes.data for buffer in buffers]
    copy = functools.partial(_bare_copy(), *addresses, traffic // 2, threads)
    return {
        "memcpy": lambda keep=buffers: copy(False),
        "streaming": lambda keep=buffers: copy(True),
    }
