"""Time five whole steps with and without fastops: python benchmarks/whole_steps.py.

Each step is drawn from the seed. Every form's results are checked against ours, and then all take
turns. A step's model, matmul or FFT runs, but its time is left out.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import peers  # isort: skip  (first, so that oneDNN loads before NumPy)
import numpy as np
import report
from drawing import Draw, add_seed_option
from run import setting_of
from steps import STEPS
from steps.stopwatch import seconds_of

import fastops as fo

OURS = "fastops"
TOLERANCE = 1e-4  # relative and absolute; integers must be equal
REST = 0.12  # seconds between forms, for the last one's threads (OpenBLAS's too) to stop spinning
SETTLE = 1  # seconds before a step, for fastops to forget the contention of the one before
CALLS = 3  # timed in each turn, after one that warms the caches
HOPELESS = 3  # a rival this many times slower than the best rival gets only one turn


def check(forms: dict) -> None:
    (first, expected), *others = ((name, form()) for name, form in forms.items())
    for name, results in others:
        for theirs, ours in zip(map(np.asarray, results), expected, strict=True):
            tolerance = TOLERANCE if ours.dtype.kind == "f" else 0
            if theirs.shape != ours.shape or not np.allclose(theirs, ours, tolerance, tolerance):
                raise AssertionError(f"{name} does not give the result of {first}")


def measure(forms: dict, rounds: int) -> dict[str, dict[str, float]]:
    """Return each form's median seconds, and those of the model that it left out."""
    times, running = {name: [] for name in forms}, dict(forms)
    time.sleep(SETTLE)
    for _ in range(rounds):
        for name, form in running.items():
            time.sleep(REST)
            form()
            times[name] += [seconds_of(form) for _ in range(CALLS)]
        rivals = {name: min(times[name])[0] for name in running if not name.startswith(OURS)}
        for name, seconds in rivals.items():
            if seconds > HOPELESS * min(rivals.values()):
                del running[name]
    return {
        name: dict(zip(("seconds", "model"), map(statistics.median, zip(*each))))
        for name, each in times.items()
    }


def by_library(step: dict) -> dict[str, float]:
    """Return each library's best milliseconds: ours, then the rivals from the fastest."""
    best: dict[str, float] = {}
    for name, times in sorted(step["forms"].items(), key=lambda item: item[1]["seconds"]):
        best.setdefault(name.split(",")[0], times["seconds"] * 1e3)
    return {OURS: best.pop(OURS), **best}


def score(step: dict) -> float:
    ours, *rivals = by_library(step).values()
    return min(rivals, default=np.nan) / ours


def table(results: dict) -> str:
    rows = []
    for step in results["steps"]:
        (_, ours), *rivals = by_library(step).items()
        rows.append(
            {
                "Step": step["name"],
                "Drawn": step["drawn"],
                "fastops, ms": f"{ours:.1f}",
                "Rivals, ms": ", ".join(f"{name} {ms:.1f}" for name, ms in rivals),
                "Over the best": f"{score(step):.1f}x",
            }
        )
    mean = np.exp(np.log([score(step) for step in results["steps"]]).mean())
    return f"{report.table(rows)}\n\nGeometric mean: {mean:.1f}x. {report.setting(results)}"


def chart(results: dict, path: Path) -> None:
    """Draw a panel for each step: our time, and that of the three fastest rivals."""
    import matplotlib.pyplot as plt

    steps = results["steps"]
    plt.rcParams["svg.hashsalt"] = OURS  # the same figures give the same file
    height = 0.7 + 0.75 * len(steps)  # inches
    figure, panels = plt.subplots(len(steps), figsize=(8, height), squeeze=False)
    figure.subplots_adjust(0.45, 0.3 / height, 0.99, 1 - 0.42 / height, hspace=0.15)
    for axes, step in zip(panels.flat, steps):
        names, times = zip(*list(by_library(step).items())[:4])
        colours = ["#1d4f86" if name == OURS else "#b9c4d0" for name in names]
        bars = axes.barh(names, times, 0.8, color=colours)
        axes.bar_label(bars, fmt="%.1f ms", padding=3, size=8.5)
        axes.set(xticks=[], xlim=(0, 1.15 * max(times)), ylim=(3.7, -0.7))
        axes.tick_params(length=0, labelsize=8.5)
        axes.spines[:].set_visible(False)
        place = {"transform": axes.transAxes, "x": -0.8}
        axes.text(y=0.72, s=step["name"], size=10.5, **place)
        axes.text(y=0.32, s=f"{score(step):.1f}x", size=15, weight="bold", color="#1d4f86", **place)
    figure.suptitle(
        "Time of a whole step without its model, and speed over the best rival", size=12
    )
    figure.supxlabel(f"{results['cpu']}, {report.label(results)}", size=8.5, color="0.35")
    figure.savefig(path, metadata={"Date": None})


def run(options: argparse.Namespace) -> dict:
    fo.set_num_threads(options.threads)
    peers.set_threads(options.threads)
    steps = []
    for name, build in STEPS.items():
        if options.match.lower() in name.lower():
            draw = Draw(options.seed, "steps", name)
            forms = build(draw, options.scale)
            check(forms)
            times = measure(forms, options.rounds)
            steps.append({"name": name, "drawn": draw.notes[-1], "forms": times})
    return setting_of(options) | {"steps": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=fo.get_num_threads())
    parser.add_argument("--match", default="", help="a part of a step's name")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--load", type=Path, help="show saved results, and time nothing")
    parser.add_argument("--chart", type=Path, help="draw the results, as SVG or PNG")
    add_seed_option(parser)
    options = parser.parse_args()
    if not any(options.match.lower() in name.lower() for name in STEPS):
        parser.error(f"--match picks none of: {'; '.join(STEPS)}")
    results = json.loads(options.load.read_text()) if options.load else run(options)
    print(table(results))
    if options.save:
        options.save.write_text(json.dumps(results))
    if options.chart:
        chart(results, options.chart)


if __name__ == "__main__":
    main()
