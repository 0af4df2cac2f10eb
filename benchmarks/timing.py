"""Times contestants against each other, and against a bare copy."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

REST = 0.01  # seconds between contestants, for the last one's threads to stop spinning
BURST = 0.01  # seconds of calls in a round
HOPELESS = 3  # a peer this many times slower than the best cannot set a score
STALL = 0.03  # seconds that any threaded call can take when its threads meet on one core
SMALL_TRAFFIC = 4e6  # bytes; below this, a copy may be faster without threads
PAGE = 4096


def burst_times(call: Callable[[], object], seconds: float) -> list[float]:
    """Return the times of a burst of calls, after one that warms the caches."""
    times = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[1:]


def race(
    calls: dict,
    rounds: int = 5,
    burst: float = BURST,
    rest: float = REST,
    heats: Iterable[Collection] = (),
) -> dict:
    """Return each call's median seconds over interleaved rounds.

    A heat names calls of which only the fastest matters. Slow ones far behind it stop early.
    """
    times = {name: [] for name in calls}
    running = dict(calls)
    for _ in range(rounds):
        for name, call in running.items():
            time.sleep(rest)
            times[name].append(statistics.median(burst_times(call, burst)))
        for heat in filter(None, heats):
            best = min(statistics.median(times[name]) for name in heat)
            for name in heat:
                if min(times[name]) > max(HOPELESS * best, STALL):
                    running.pop(name, None)
    return {name: statistics.median(each) for name, each in times.items()}


def page_placed(shape: tuple[int, ...], dtype: object, offset: int = 0) -> np.ndarray:
    """Return an empty array that starts `offset` bytes into a page."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + PAGE, np.uint8)
    return memory[(offset - memory.ctypes.data) % PAGE :][:size].view(dtype).reshape(shape)


@functools.cache
def _bare_copy() -> Callable[..., None]:
    import pyximport

    pyximport.install(build_dir=str(Path(__file__).parents[1] / "build" / "bare_copy"))
    import bare_copy

    return bare_copy.copy


def copies(traffic: int, threads: int) -> dict[str, Callable[[], object]]:
    """Return the bare copies that read and write `traffic` bytes in all."""
    buffers = [page_placed((traffic // 2,), np.uint8) for _ in range(2)]
    for buffer in buffers:
        buffer.fill(1)  # untouched pages would all be read from one page of zeros
    addresses = [buffer.ctypes.data for buffer in buffers]
    copy = functools.partial(_bare_copy(), *addresses, traffic // 2)
    calls = {
        "memcpy": lambda keep=buffers: copy(threads, False),
        "streaming": lambda keep=buffers: copy(threads, True),
    }
    if threads > 1 and traffic < SMALL_TRAFFIC:
        calls["memcpy, one thread"] = lambda keep=buffers: copy(1, False)
    return calls
