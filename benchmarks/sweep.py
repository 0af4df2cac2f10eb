"""Time fresh random calls of every operator against NumPy's best idiom."""

import argparse
import itertools
import math
import statistics

import timing
from drawing import add_seed_option
from random_calls import OPERATORS, calls, check
from random_calls.draw import SIZES, Draw

import fastops as fo

BURST = 0.002  # seconds of calls in a round


def measure(build, draw: Draw) -> float:
    """Return the fastest NumPy idiom's time over ours."""
    ours, *idioms = calls(build, draw)
    check(build, draw, ours, *idioms)
    times = timing.race(dict(enumerate([ours, *idioms])), rounds=2, burst=BURST, rest=0)
    return min(list(times.values())[1:]) / times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by default all")
    parser.add_argument("--cases", type=int, default=1000)
    add_seed_option(parser)
    parser.add_argument("--bytes", type=float, nargs=2, default=SIZES, metavar=("LEAST", "MOST"))
    parser.add_argument("--worst", type=int, default=15)
    options = parser.parse_args()
    chosen = [each for each in OPERATORS if each.__name__ in (options.operators or [each.__name__])]
    rows = []
    for case, build in zip(range(options.cases), itertools.cycle(chosen)):
        draw = Draw(options.seed, case, options.bytes)
        rows.append(
            (measure(build, draw), build.__name__, draw.size, " ".join(map(str, draw.notes)))
        )
    rows.sort()
    for score, name, size, notes in rows[: options.worst]:
        print(f"{score:5.2f}x {name} {math.ceil(size / 1000)} kB: {notes}")
    groups = {each.__name__: [row for row in rows if row[1] == each.__name__] for each in chosen}
    groups["below 300 kB"] = [row for row in rows if row[2] < 3e5]
    groups["300 kB and more"] = [row for row in rows if row[2] >= 3e5]
    for name, group in (groups | {"all": rows}).items():
        if scores := [row[0] for row in group]:
            slow = sum(score < 0.9 for score in scores) / len(scores)
            print(f"{name:26} median {statistics.median(scores):5.1f}x, {slow:.1%} below 0.9x")
    print(f"seed {options.seed}, {fo.get_num_threads()} threads")


if __name__ == "__main__":
    main()
