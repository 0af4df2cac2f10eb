"""Small calls against NumPy's own function for the job: python benchmarks/overhead.py.

Every contestant is a statement that timeit compiles into a loop, so none pays for a wrapper.
A score is NumPy's time over ours, and there are two tables: against NumPy's function for the job
(`np.copy`, `np.take`), and against its cheapest spelling, which is often a method or an operator.
Noise only adds time, so the best round counts.

A call that must be new to fastops is timed exactly once, in a batch of other new calls. No cache,
however large, can have seen it.
"""

import argparse
import itertools
import math
import re
import statistics
import subprocess
import sys
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
from drawing import KB, Draw, add_seed_option
from numpy.lib.stride_tricks import sliding_window_view

import fastops as fo

SIZES = [1, 4, 16, 64, 256]  # kB
LEAST_SCORE = 0.9
ROUND = 0.001  # seconds of repeated calls
BATCH = 40  # the most new calls that are timed together
CHANNELS = 8
PATCH = 3  # a patch's side
BAG = 4  # rows


class Job(NamedTuple):
    ours: str
    numpy: list[str]  # the function first, then any other spellings
    numpy_out: list[str] | None = None  # by default, the first spelling assigned to `out`
    item: tuple[int, ...] = ()  # the shape of what one index or origin stands for

    @property
    def in_place(self) -> bool:
        return "target" in self.numpy[0]

    @property
    def blocked(self) -> bool:
        return "nChw4c" in self.ours

    def statements(self, into: bool) -> list[str]:
        """Return ours, then NumPy's."""
        if not into:
            return [self.ours, *self.numpy]
        ours = f"{self.ours[:-1]}, out={'blocked_out' if self.blocked else 'out'})"
        return [ours, *(self.numpy_out or [f"out[...] = {self.numpy[0]}"])]


class Times(NamedTuple):
    """The seconds that one call takes."""

    ours: float
    function: float
    cheapest: float


def _copying(ours: str, view: str) -> Job:
    return Job(
        ours,
        [f"np.copy({view}, 'C')", f"{view}.copy()"],
        [f"np.copyto(out, {view})", f"out[...] = {view}"],
    )


def _taking(ours: str, table: str, axis: int, item: tuple[int, ...]) -> Job:
    takes = [f"np.take({table}, indices, {axis}", f"{table}.take(indices, {axis}"]
    indexed = f"{table}[{':, ' * axis}indices]"
    allocating = [f"{take})" for take in takes] + [indexed]
    return Job(
        ours, allocating, [f"{take}, out)" for take in takes] + [f"out[...] = {indexed}"], item
    )


BY_SHAPE = {
    "copy": _copying("fo.to_plain(x)", "x"),
    "copy of a view": _copying("fo.to_plain(flipped)", "flipped"),
    "convert": Job(
        "fo.to_plain(pixels, dtype=f4)",
        ["np.array(pixels, f4)", "pixels.astype(f4)"],
        ["np.copyto(out, pixels)", "out[...] = pixels"],
    ),
    "scale": Job(
        "fo.to_plain(x, scale=0.5)",
        ["np.multiply(x, 0.5)", "x * 0.5"],
        ["np.multiply(x, 0.5, out)"],
    ),
    "transpose": _copying("fo.transpose(x, (0, 2, 3, 1))", "x.transpose(0, 2, 3, 1)"),
    "reorder": _copying("fo.reorder(x, 'nChw4c')", "x.reshape(split).transpose(0, 1, 3, 4, 2)"),
    "add_n of 2": Job("fo.add_n([x, y])", ["np.add(x, y)", "x + y"], ["np.add(x, y, out)"]),
    "add_n of 3": Job(
        "fo.add_n([x, y, z])",
        ["np.add(np.add(x, y), z)", "x + y + z"],
        ["np.add(np.add(x, y, out), z, out)"],
    ),
    "pad": Job("fo.pad(x, frame)", ["np.pad(x, frame)"]),
    "pad_spatial": Job("fo.pad_spatial(x, (1, 1, 1, 1), 'edge')", ["np.pad(x, frame, 'edge')"]),
    "pad_grad": _copying("fo.pad_grad(x, frame)", "x[..., 1:-1, 1:-1]"),
    "sliding_window": _copying(
        "fo.sliding_window(plane, 3)", "sliding_window_view(plane, (3, 3), (2, 3))"
    ),
    "fold": Job("fo.sliding_window_transpose(windows, sides, 3)", ["fold(windows, plane)"]),
}
_TAKEN = ["np.take(table, indices, 0)", "table.take(indices, 0)"]
# Each has rows of its own width, so that none can profit from another's plans.
BY_INDEX = {
    "gather rows": _taking("fo.gather(table, indices)", "table", 0, (13,)),
    "gather scalars": _taking("fo.gather(table, indices)", "table", 0, ()),
    "batch_gather": _taking("fo.batch_gather(tables, indices)", "tables", 1, (11,)),
    "gather_sum": Job(
        "fo.gather_sum(table, indices, offsets)",
        [f"np.add.reduceat({rows}, starts)" for rows in _TAKEN],
        [f"np.add.reduceat({rows}, starts, out=out)" for rows in _TAKEN],
        (14,),
    ),
    "scatter_add rows": Job(
        "fo.scatter_add(target, indices, rows)", ["np.add.at(target, indices, rows)"], item=(12,)
    ),
    "scatter_add scalars": Job(
        "fo.scatter_add(target, indices, rows)", ["np.add.at(target, indices, rows)"]
    ),
    "gather_grad": Job(
        "fo.gather_grad(rows, indices, shape)",
        ["np.add.at(sums := np.zeros(shape, f4), indices, rows) or sums"],
        ["out.fill(0); np.add.at(out, indices, rows)"],
        (9,),
    ),
}
BY_ORIGIN = {
    "extract_patches": Job(
        "fo.extract_patches(image, origins, patch)",
        ["sliding_window_view(image, patch)[tops, lefts]"],
        item=(PATCH, PATCH),
    ),
    "Stitcher.add": Job(
        "stitcher.add(patches, origins)",
        ["add_patches(target, totals, patches, origins)"],
        item=(PATCH, PATCH),
    ),
}


def fold(windows, plane):
    sums, (height, width) = np.zeros(plane.shape, plane.dtype), windows.shape[2:4]
    for top in range(3):
        for left in range(3):
            sums[..., top : top + height, left : left + width] += windows[..., top, left]
    return sums


def add_patches(sums, totals, patches, origins):
    for patch, (top, left) in zip(patches, origins.tolist()):
        sums[top : top + PATCH, left : left + PATCH] += patch
        totals[top : top + PATCH, left : left + PATCH] += 1


_SHARED = {
    "fo": fo, "np": np, "sliding_window_view": sliding_window_view, "fold": fold,
    "add_patches": add_patches, "f4": np.dtype("f4"), "patch": (PATCH, PATCH),
    "frame": ((0, 0), (0, 0), (1, 1), (1, 1)),
}  # fmt: skip
_rng = np.random.default_rng(0)
_used_shapes = set()


def _unused_shape(length: int, *rest: int) -> tuple[int, ...]:
    """Return this shape, lengthened until no table or image has had it."""
    while (length, *rest) in _used_shapes:
        length += 1
    _used_shapes.add((length, *rest))
    return length, *rest


def _floats(*shape):
    return _rng.random(shape, np.float32)


def _shape_inputs(n, c, h, w) -> dict:
    x = _floats(n, c, h, w)
    return {
        "x": x, "y": x + 1, "z": x + 2, "flipped": x[:, :, ::-1], "pixels": x.astype("u1"),
        "split": (n, c // 4, 4, h, w), "sides": (h, w),
        # Each window has nine elements, so an eighth of the channels gives about as many bytes.
        "plane": x[:, : c // 8].copy(), "windows": _floats(n, c // 8, h - 2, w - 2, 3, 3),
    }  # fmt: skip


def _index_inputs(counts: list[int], row: tuple[int, ...]) -> tuple[dict, list[dict]]:
    """Return what the calls share, and for each count of indices the rest."""
    table = _floats(*_unused_shape(min(counts), *row))
    shared = {"table": table, "tables": table[None], "target": table.copy(), "shape": table.shape}

    def each(count):
        starts = np.arange(0, count, BAG)
        return {
            "indices": _rng.integers(0, len(table), count), "rows": _floats(count, *row),
            "starts": starts, "offsets": np.append(starts, count),
        }  # fmt: skip

    return shared, list(map(each, counts))


def _origin_inputs(counts: list[int]) -> tuple[dict, list[dict]]:
    image = _floats(*_unused_shape(50, int(_rng.integers(50, 90))))
    shared = {"image": image, "stitcher": fo.Stitcher(image.shape)}
    shared |= {"target": np.zeros_like(image), "totals": np.zeros_like(image)}

    def each(count):
        origins = _rng.integers(0, 50 - PATCH, (count, 2))
        return {
            "origins": origins, "tops": origins[:, 0], "lefts": origins[:, 1],
            "patches": _floats(count, PATCH, PATCH),
        }  # fmt: skip

    return shared, list(map(each, counts))


def _counted_inputs(job: Job, counts: list[int]) -> tuple[dict, list[dict]]:
    return _origin_inputs(counts) if job in BY_ORIGIN.values() else _index_inputs(counts, job.item)


def _with_out(job: Job, shared: dict, own: dict) -> dict:
    """Add an `out` of NumPy's making, which shows fastops nothing of the call."""
    out = eval(job.numpy[0], _SHARED | shared | own)
    if job.blocked:
        own = own | {"blocked_out": fo.BlockedArray(out, "nChw4c", own["x"].shape)}
    return own | {"out": out}


def _check(job: Job, into: bool, inputs: dict) -> None:
    """Make sure that all the statements compute the same."""
    results = []
    for statement in job.statements(into):
        names = _SHARED | inputs
        if into or job.in_place:
            result = names["out" if into else "target"]
            result.fill(0)
            exec(statement, names)
            if statement.startswith("stitcher"):
                result = names["stitcher"].result()
            elif "totals" in statement:
                result = result / np.maximum(names["totals"], 1)
        else:
            result = eval(statement, names)
        results.append(np.array(result.data if isinstance(result, fo.BlockedArray) else result))
        np.testing.assert_allclose(results[-1], results[0], 1e-5, err_msg=statement)


def _best(rounds: list[list[float]]) -> Times:
    """Sum up each round's times of ours and of NumPy's spellings."""
    ours, *numpy = map(min, zip(*rounds))
    return Times(ours, numpy[0], min(numpy))


def _time_repeated(statements: list[str], inputs: dict, rounds: int) -> Times:
    timers = [timeit.Timer(statement, globals=_SHARED | inputs) for statement in statements]
    counts = [math.ceil(ROUND / min(timer.repeat(3, 1))) for timer in timers]
    return _best([[t.timeit(n) / n for t, n in zip(timers, counts)] for _ in range(rounds)])


def _time_once(statements: list[str], shared: dict, calls: list[dict]) -> list[float]:
    """Return each statement's mean time over the calls, after the first as a warm-up."""
    names = [name for name in calls[0] if re.search(rf"\b{name}\b", " ".join(statements))]
    first, *rest = ([call[name] for name in names] for call in calls)
    inputs = _SHARED | shared | {"first": [first], "rest": rest}
    for x in itertools.chain(*rest):
        np.any(x)  # so that whoever goes first does not fetch the inputs for the others
    loop = f"for [{', '.join(names)}] in {{}}: {{}}".format
    return [
        timeit.timeit(loop("rest", each), loop("first", each), number=1, globals=inputs) / len(rest)
        for each in statements
    ]


def _repeated(job: Job, into: bool, inputs: dict, rounds: int) -> Times:
    inputs = _with_out(job, {}, inputs) if into else inputs
    _check(job, into, inputs)
    return _time_repeated(job.statements(into), inputs, rounds)


def _new_counts(job: Job, into: bool, count: int, rounds: int) -> Times:
    """Time calls on one table, each with a number of items that this table has never met."""
    reach = min(count // 2, BATCH // 2)
    times = []
    for _ in range(rounds):
        counts = _rng.permutation(range(count - reach, count + reach + 1)).tolist()
        shared, calls = _counted_inputs(job, counts)
        calls = [_with_out(job, shared, own) for own in calls] if into else calls
        times.append(_time_once(job.statements(into), shared, calls))
    return _best(times)


def _forms(job: Job) -> list[bool]:
    return [False] if job.in_place else [False, True]


def small_calls(seed: int, size: int, pattern: str, rounds: int):
    """Yield a job's name, whether it had `out=`, and its times."""
    draw = Draw(seed, "overhead", f"{size} kB")
    elements = size * KB / 4 / CHANNELS
    width = draw.length((round(elements**0.5 * 0.8), round(elements**0.5 * 1.3)))
    inputs = _shape_inputs(1, CHANNELS, math.ceil(elements / width), width)
    for name, job in _picked(BY_SHAPE, pattern):
        for into in _forms(job):
            yield name, into, _repeated(job, into, inputs, rounds)
    for name, job in _picked(BY_INDEX | BY_ORIGIN, pattern):
        count = math.ceil(size * KB / 4 / math.prod(job.item) * draw.rng.uniform(1, 1.15))
        shared, (own,) = _counted_inputs(job, [count])
        for into in _forms(job):
            yield name, into, _repeated(job, into, shared | own, rounds)
            yield f"{name}, new counts", into, _new_counts(job, into, count, rounds)


def _picked(jobs: dict[str, Job], pattern: str) -> list[tuple[str, Job]]:
    return [(name, job) for name, job in jobs.items() if re.search(pattern, name)]


def print_small_calls(seed: int, pattern: str, rounds: int) -> None:
    table: dict[str, dict] = {}
    for size in SIZES:
        for name, into, times in small_calls(seed, size, pattern, rounds):
            table.setdefault(name, {})[into, size] = times
    print("Against NumPy's function for the job")
    _print_scores(table, "function")
    print("\nAgainst NumPy's cheapest spelling")
    _print_scores(table, "cheapest")


def _print_scores(table: dict[str, dict], rival: str) -> None:
    columns = list(itertools.product([False, True], SIZES))
    print(f"{'Score, by kB':32}{'allocating':>30}{'with out=':>30}   1 kB: us, ours and NumPy's")
    print(" " * 32 + "".join(f"{size:6}" for _, size in columns))
    scores, slow = [], []
    for name, times in table.items():
        row = {column: getattr(each, rival) / each.ours for column, each in times.items()}
        smallest = times[columns[0]].ours, getattr(times[columns[0]], rival)
        cells = "".join(f"{row[column]:6.2f}" if column in row else " " * 6 for column in columns)
        print(f"{name:32}{cells}  ", *(f"{each * 1e6:6.2f}" for each in smallest))
        scores += row.values()
        lost = [
            f"{size}{' out=' * into}"
            for into, size in columns
            if row.get((into, size), 1) < LEAST_SCORE
        ]
        if lost:
            slow.append(f"  {name}: {'all' if len(lost) == len(row) else ', '.join(lost)}")
    if scores:
        print(f"\nGeometric mean {statistics.geometric_mean(scores):.2f}, worst {min(scores):.2f}.")
        count = sum(score < LEAST_SCORE for score in scores)
        print(f"{count} of {len(scores)} are below {LEAST_SCORE}x, by kB:", *slow, sep="\n")


def _unseen_inputs(job: Job, shape: list[int]) -> dict:
    if job in BY_SHAPE.values():
        return _shape_inputs(*shape)
    row = (shape[0], shape[1] // 4, *shape[2:])  # as distinct as the shapes, and smaller
    shared, (own,) = _origin_inputs([2]) if job in BY_ORIGIN.values() else _index_inputs([2], row)
    return shared | own


def print_unseen_shapes(pattern: str, rounds: int) -> None:
    """This must run first, while no shape has been seen. No two calls share one."""
    jobs = {
        name: job
        for name, job in (BY_SHAPE | BY_INDEX | BY_ORIGIN).items()
        if "scalars" not in name
    }
    # The smallest shapes that suffice, in a random order.
    needed = len(jobs) * rounds * BATCH
    sides = range(3, 9 + math.isqrt(needed) // 6)
    grid = itertools.product(range(1, 9), range(8, 41, 4), sides, sides)
    shapes = iter(_rng.permutation(sorted(grid, key=math.prod)[:needed]).tolist())
    print("A shape never seen before: us, ours, NumPy's function and its cheapest spelling")
    for name, job in _picked(jobs, pattern):
        times = []
        for _ in range(rounds):
            calls = [_unseen_inputs(job, next(shapes)) for _ in range(BATCH)]
            times.append(_time_once(job.statements(False), {}, calls))
        print(f"  {name:30}", *(f"{each * 1e6:6.2f}" for each in _best(times)))


def print_tiny_calls(rounds: int) -> None:
    inputs = {"x": _floats(1, 4, 4, 4), "indices": np.array([0, 0])}
    print("A tiny call: us, and its time over np.take's")
    for statement in [
        "fo.pad(x, 1)",
        "fo.pad_spatial(x, (1, 1, 1, 1), 'reflect')",
        "fo.sliding_window(x, 3, padding=1)",
    ]:
        ours, take, _ = _time_repeated([statement, "np.take(x, indices, axis=0)"], inputs, rounds)
        print(f"  {statement:44} {ours * 1e6:6.2f} {ours / take:5.2f}x")


def import_seconds() -> float:
    code = "import numpy, time; t = time.time(); import fastops; print(time.time() - t)"
    folder = Path(fo.__file__).parents[1]  # so that it finds the same build
    runs = [subprocess.check_output([sys.executable, "-c", code], cwd=folder) for _ in range(7)]
    return statistics.median(map(float, runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--match", default="", help="a regular expression that picks jobs")
    parser.add_argument("--rounds", type=int, default=7)
    add_seed_option(parser)
    options = parser.parse_args()
    print(f"seed {options.seed}, {fo.get_num_threads()} threads\n")
    print_unseen_shapes(options.match, options.rounds)
    print()
    print_small_calls(options.seed, options.match, options.rounds)
    print()
    print_tiny_calls(options.rounds)
    print(f"\nimport fastops, after NumPy: {import_seconds() * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
