"""What a call costs when there is next to nothing to move: python benchmarks/overhead.py."""

import itertools
import statistics
import subprocess
import sys

import numpy as np
import timing

import fastops as fo

BATCH = 200  # calls timed together


def tiny_calls() -> dict:
    x, indices = np.ones((1, 4, 4, 4), "f4"), np.array([0, 0])
    rows, blocked, out = fo.gather(x, indices), fo.reorder(x, "nChw4c"), x.copy()
    windows, origins = fo.sliding_window(x, 3, padding=1), np.zeros((1, 2), np.intp)
    patches, stitcher = fo.extract_patches(x, origins, 2), fo.Stitcher(x.shape)
    offsets = np.array([0, 2])
    return {
        "np.take": lambda: np.take(x, indices, axis=0),
        "reorder": lambda: fo.reorder(x, "nChw4c"),
        "to_plain": lambda: fo.to_plain(blocked),
        "transpose": lambda: fo.transpose(x, (0, 2, 3, 1)),
        "transpose, out=": lambda: fo.transpose(x, (0, 2, 3, 1), out=out),
        "transpose, scaled": lambda: fo.transpose(x, (0, 2, 3, 1), scale=0.5),
        "add_n": lambda: fo.add_n([x, x]),
        "gather": lambda: fo.gather(x, indices),
        "batch_gather": lambda: fo.batch_gather(x, indices),
        "gather_sum": lambda: fo.gather_sum(x, indices, offsets),
        "scatter_add": lambda: fo.scatter_add(out, indices, rows),
        "gather_grad": lambda: fo.gather_grad(rows, indices, (1, 4, 4, 4)),
        "pad": lambda: fo.pad(x, 1),
        "pad_spatial": lambda: fo.pad_spatial(x, [1, 1, 1, 1], "reflect"),
        "pad_grad": lambda: fo.pad_grad(x, {2: 1, 3: 1}, "edge"),
        "sliding_window": lambda: fo.sliding_window(x, 3, padding=1),
        "sliding_window_transpose": lambda: fo.sliding_window_transpose(
            windows, (4, 4), 3, padding=1
        ),
        "tile_origins": lambda: fo.tile_origins((8, 8), (4, 4)),
        "extract_patches": lambda: fo.extract_patches(x, origins, (2, 2)),
        "Stitcher.add": lambda: stitcher.add(patches, origins),
    }


def unseen_calls() -> dict:
    """Calls on more shapes in turn than a plan cache holds."""
    shapes = itertools.product(range(1, 4), range(1, 9), range(3, 9), range(3, 9))
    arrays = [np.ones(shape, "f4") for shape in shapes]
    x = itertools.cycle(arrays).__next__
    windows = itertools.cycle([(fo.sliding_window(a, 3), a.shape[2:]) for a in arrays]).__next__
    return {
        "np.pad": lambda: np.pad(arrays[0], 1),
        "reorder": lambda: fo.reorder(x(), "nChw4c"),
        "transpose": lambda: fo.transpose(x(), (0, 2, 3, 1)),
        "add_n": lambda: fo.add_n([x()] * 2),
        "gather": lambda: fo.gather(x(), [0]),
        "pad": lambda: fo.pad(x(), 1),
        "sliding_window": lambda: fo.sliding_window(x(), 3, padding=1),
        "sliding_window_transpose": lambda: fo.sliding_window_transpose(*windows(), 3),
    }


def _repeated(call):
    def run() -> None:
        for _ in range(BATCH):
            call()

    return run


def compare(title: str, calls: dict) -> None:
    times = timing.race({name: _repeated(call) for name, call in calls.items()}, rest=0)
    base = next(iter(times.values()))
    print(title)
    for name, seconds in times.items():
        print(f"  {name:26} {seconds / BATCH * 1e6:6.2f} us {seconds / base:5.1f}x")


def import_seconds() -> float:
    code = "import numpy, time; t = time.time(); import fastops; print(time.time() - t)"
    runs = [subprocess.check_output([sys.executable, "-I", "-c", code]) for _ in range(7)]
    return statistics.median(map(float, runs))


if __name__ == "__main__":
    compare("A tiny call", tiny_calls())
    compare("A tiny call on a shape that has no plan yet", unseen_calls())
    print(f"import fastops, after NumPy: {import_seconds() * 1e3:.0f} ms")
