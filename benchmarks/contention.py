"""Default threads against one thread, beside other work: python benchmarks/contention.py.

Means, not medians: the stalls are what this is about.
"""

import concurrent.futures
import contextlib
import multiprocessing
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np

import fastops as fo
from fastops._runtime import machine, team

SECONDS = 1
CORES = machine.usable_cores()


def _random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def windows(batch=1, channels=16):
    return partial(
        fo.sliding_window, _random(batch, channels, 56, 56), 3, padding=1, order="columns"
    )


def rows(count=2000):
    return partial(
        fo.gather, _random(50_000, 128), np.random.default_rng(0).integers(0, 50_000, count)
    )


def convolution(batch, channels):
    cut, kernel = windows(batch, channels), _random(32, channels * 9)
    return lambda: kernel @ cut().reshape(batch, channels * 9, -1)


def embedding(count):
    lookup, weights = rows(count), _random(128, 64)
    return lambda: lookup() @ weights


def with_torch():
    import torch

    cut, kernel = windows(), torch.rand(32, 16 * 9)
    return lambda: (kernel @ torch.from_numpy(cut()).reshape(16 * 9, -1)).relu_()


def mean_step(make_step, threads, seconds=SECONDS) -> float:
    step, count = make_step(), 0
    with fo.num_threads(threads):
        step()
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            step()
            count += 1
    return elapsed / count


@contextlib.contextmanager
def busy(count):
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        time.sleep(0.1)
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def beside(count, make_step, threads):
    with busy(count):
        return mean_step(make_step, threads)


def pooled(make_pool, make_step, threads):
    with make_pool(CORES) as pool:
        return statistics.harmonic_mean(pool.map(mean_step, [make_step] * CORES, [threads] * CORES))


def _processes(method):
    return partial(
        concurrent.futures.ProcessPoolExecutor, mp_context=multiprocessing.get_context(method)
    )


def recovery() -> float:
    """Return how long after contention ends most calls are parallel again."""
    step = windows()
    with busy(CORES):
        mean_step(windows, None, 3)
    start = time.perf_counter()
    while time.perf_counter() - start < 5:
        before = team.statistics()[0]
        for _ in range(100):
            step()
        if team.statistics()[0] - before > 90:
            break
    return time.perf_counter() - start


SCENARIOS = {
    "idle machine, 2 MB": partial(mean_step, windows),
    "idle machine, 58 MB": partial(mean_step, partial(windows, 8, 64)),
    "sliding_window then @, 2 MB": partial(mean_step, partial(convolution, 1, 16)),
    "sliding_window then @, 58 MB": partial(mean_step, partial(convolution, 8, 64)),
    "gather then @, 1 MB": partial(mean_step, partial(embedding, 2000)),
    "gather then @, 20 MB": partial(mean_step, partial(embedding, 40_000)),
    "beside one busy process": partial(beside, 1, windows),
    "beside two busy processes": partial(beside, 2, windows),
    "beside two busy processes, 58 MB": partial(beside, 2, partial(windows, 8, 64)),
    "thread pool": partial(pooled, concurrent.futures.ThreadPoolExecutor, windows),
    "process pool, fork": partial(pooled, _processes("fork"), windows),
    "process pool, spawn": partial(pooled, _processes("spawn"), windows),
    "interleaved with torch": partial(mean_step, with_torch),
}

if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        if all(word in name for word in sys.argv[1:]):
            runs = [(scenario(1), scenario(None)) for _ in range(3)]
            one, default = map(statistics.median, zip(*runs))
            print(
                f"{name:34} one thread {one * 1e3:7.3f} ms, default {default / one:.2f}x that",
                flush=True,
            )
    print(f"parallel again {recovery():.2f} s after the contention ends")
