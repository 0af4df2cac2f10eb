"""Time two builds of fastops side by side: python benchmarks/compare.py OLD NEW [FAMILY ...].

OLD and NEW are folders that hold a compiled `fastops`. Each build lives in its own process. Both
draw the same case, hash their result, and then take turns at short bursts of calls, so that the
machine's noise meets both alike. Noise only adds time, so each build's fastest call counts. Cases
on which the builds seem to differ are measured again later, when a disturbance has passed.

Figures on several threads need an idle machine, since each build drops to one thread by itself
when it meets contention. On a busy one, use `--threads 1`. A build against itself shows the noise.

A ratio is NEW's time over OLD's: above 1, NEW is slower. The exit status is 1 if any result's bits
differ, or if NEW fails on a case that OLD runs.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import itertools
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timing
from drawing import Draw, add_seed_option

SWEEP = "sweep"
BURST = 0.004  # seconds of calls in a turn
SETTLE = 0.001  # seconds for the parent process to fall asleep
DOUBTFUL = 1.1  # a ratio beyond this, either way, is measured again in the next pass
LONGEST_PAUSE = 1  # seconds for which fastops may stay on one thread after contention

# A worker's state. fastops, and what imports it, is imported only once its folder is on the path.
_builders = {}
_call = _result = None


def _benchmark_call(build, seed, family, name, into):
    draw = Draw(seed, family, name)
    case = build(draw)
    if into and case.takes_out and case.target is None:
        return functools.partial(case.ours, out=case.ours()), draw.notes
    return case.ours, draw.notes


def _sweep_call(build, seed, number):
    import random_calls

    draw = random_calls.Draw(seed, number, fractions=True)
    return random_calls.calls(build, draw)[0], draw.notes


def _load(folder: Path, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Import a build, and return the family and name of every case."""
    os.environ["BENCHMARK_WITHOUT_PEERS"] = "1"
    sys.path.insert(0, str(folder))
    import cases
    import random_calls

    import fastops as fo

    fo.set_num_threads(options.threads)
    for family, generate in cases.FAMILIES.items():
        for name, build in generate():
            _builders[family, name] = functools.partial(
                _benchmark_call, build, options.seed, family, name, options.out
            )
    for number, build in zip(range(options.cases), itertools.cycle(random_calls.OPERATORS)):
        _builders[SWEEP, f"{build.__name__} {number}"] = functools.partial(
            _sweep_call, build, options.seed, number
        )
    return list(_builders)


def _prepare(family: str, name: str) -> str:
    """Draw a case, and return its description."""
    import fastops as fo

    global _call
    _call = None  # frees the last case's arrays
    with fo.num_threads(1):  # the other build is drawing too
        _call, notes = _builders[family, name]()
    return " ".join(map(str, notes))


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """Keep this build's threads and the other processes out of each other's way.

    fastops takes a thread that is pushed off its core, even an idle one that still spins, as a sign
    of contention, and then stays on one thread for up to a second.
    """
    import fastops as fo

    threaded = fo.get_num_threads() > 1
    time.sleep(SETTLE * threaded)
    yield
    time.sleep(timing.REST * threaded)


def _first_call() -> None:
    global _result
    with _alone():
        _result = _call()


def _fingerprint() -> str:
    from cases.case import stored

    global _result
    result, _result = np.ascontiguousarray(stored(_result)), None
    bits = hashlib.sha1(result.reshape(-1).view(np.uint8)).hexdigest()
    return f"{result.dtype} {result.shape} {bits}"


def _burst() -> float:
    with _alone():
        return min(timing.burst_times(_call, BURST))


class Build:
    """A worker process that has imported one build."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.start()

    def start(self) -> None:
        self.pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.cases = self.pool.submit(_load, self.folder, self.options).result()


class BuildError(Exception):
    """Some of the builds raised or crashed. The argument maps each of those to its exception."""


def _ask(builds: list[Build], function, *arguments) -> list:
    """Run a function in these builds at once."""
    futures = {build: build.pool.submit(function, *arguments) for build in builds}
    errors = {build: error for build, future in futures.items() if (error := future.exception())}
    for build, error in errors.items():
        if isinstance(error, concurrent.futures.BrokenExecutor):
            build.start()
    if errors:
        raise BuildError(errors)
    return [future.result() for future in futures.values()]


@dataclasses.dataclass
class Comparison:
    family: str
    name: str
    drawn: str = ""
    old: float = math.inf  # seconds, of the fastest call so far
    new: float = math.inf
    same_bits: bool = True

    @property
    def ratio(self) -> float:
        return self.new / self.old

    def __str__(self) -> str:
        times = f"{self.ratio:5.2f} {self.old * 1e6:9.1f} to {self.new * 1e6:9.1f} us"
        verdict = "" if self.same_bits else "  BITS DIFFER"
        return f"{times}  {self.family}: {self.name}: {self.drawn}{verdict}"

    def measure(self, old: Build, new: Build, rounds: int) -> None:
        self.drawn, _ = _ask([old, new], _prepare, self.family, self.name)
        for build in (old, new):
            _ask([build], _first_call)
        self.same_bits &= len(set(_ask([old, new], _fingerprint))) == 1
        times = {old: [self.old], new: [self.new]}
        for build in [old, new] * rounds:  # never twice in a row, which would find warmer caches
            times[build] += _ask([build], _burst)
        self.old, self.new = min(times[old]), min(times[new])


def _summarise(cases: list[Comparison], worst: int) -> None:
    groups = {}
    for case in cases:
        groups.setdefault(case.family, []).append(case.ratio)
        if case.family == SWEEP:
            groups.setdefault(f"  {case.name.split()[0]}", []).append(case.ratio)
    print(f"\n{'New time over old':28} cases   mean   best  worst")
    for group, ratios in groups.items():
        figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
        print(f"{group:28} {len(ratios):5}", *(f"{figure:6.2f}" for figure in figures))
    _section("The worst cases", sorted(cases, key=lambda case: -case.ratio)[:worst])


def _section(title: str, lines: list) -> None:
    print(f"\n{title}:{'' if lines else ' none'}", *lines, sep="\n")


def _build_folder(text: str) -> Path:
    if not Path(text, "fastops", "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} holds no fastops package")
    return Path(text).resolve()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old", type=_build_folder)
    parser.add_argument("new", type=_build_folder)
    parser.add_argument("families", nargs="*", help=f"run.py's, and {SWEEP}; by default all")
    parser.add_argument("--match", default="", help="a regular expression that picks cases")
    parser.add_argument("--threads", type=int, help="by default fastops' own count")
    parser.add_argument("--rounds", type=int, default=2, help="turns in the first pass; then more")
    parser.add_argument("--passes", type=int, default=3, help="the most that a case gets")
    parser.add_argument("--cases", type=int, default=420, help="how many of the sweep")
    parser.add_argument("--out", action="store_true", help="give the benchmark's calls an out=")
    parser.add_argument("--worst", type=int, default=15, help="how many cases to list")
    add_seed_option(parser)
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    old, new = Build(options.old, options), Build(options.new, options)
    families = dict.fromkeys(family for family, _ in old.cases)
    if unknown := set(options.families) - set(families):
        parser.error(f"unknown families: {', '.join(unknown)}; choose from {', '.join(families)}")
    setting = f"{new.folder} over {old.folder}, seed {options.seed}"
    setting += f", threads: {options.threads or 'default'}"
    print(setting)
    cases = pending = [
        Comparison(family, name)
        for family, name in old.cases
        if family in (options.families or families) and re.search(options.match, name)
    ]
    broken, skipped = [], []
    for number in range(options.passes):
        if number and pending:
            print(f"\nAgain, the {len(pending)} that differ:")
            time.sleep(LONGEST_PAUSE)
        for case in list(pending):
            try:
                case.measure(old, new, options.rounds * (number + 1))
                print(case, flush=True)
            except BuildError as failure:
                (errors,) = failure.args
                line = f"{case.family}: {case.name}: {errors.get(old, errors.get(new))!r}"
                (skipped if old in errors else broken).append(line)
                cases.remove(case)
        pending = [case for case in cases if max(case.ratio, 1 / case.ratio) > DOUBTFUL]
    different = [case for case in cases if not case.same_bits]
    _summarise(cases, options.worst)
    _section("Skipped, because the old build does not run them", skipped)
    _section("Skipped, because only the new build fails on them", broken)
    _section("Results whose bits differ", different)
    print(f"\n{setting}")
    return bool(different or broken)


if __name__ == "__main__":
    sys.exit(main())
