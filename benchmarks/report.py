"""Turns results into text. As a script, it writes the performance page's figures.

python benchmarks/report.py ALL_THREADS.json [OTHER_RUN.json ...]

The page gets each run's summary, and the first run's losses. Every case goes to a CSV file beside
it, and the first run to the chart.
"""

import csv
import json
import re
import statistics
import sys
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
EVERY_CASE = "performance.csv"
TARGETS = {
    "pool": 2.5,
    "reorder": 2,
    "transpose": 3,
    "convert": 3,
    "strides": 3,
    "add_n": 2,
    "gather": 3.5,
    "gather_sum": 1.5,
    "scatter": 2.5,
    "pad": 3,
    "window": 8,
    "fold": 4,
    "extract": 2,
    "stitch": 3,
    "tiles": 3,
    "everyday": 1,
    "fused": 2.5,
    "join": 2.5,
    "segments": 2,
}
# This family is judged by its share of a copy: the median, and the tenth percentile.
LAYOUTS, LAYOUT_TARGETS = "layouts", (0.8, 0.55)
AT_THE_LIMIT = 0.9  # of a bare copy


def score(row: dict) -> float | None:
    return min(row["peers"].values()) / row["seconds"] if row["peers"] else None


def out_score(row: dict) -> float | None:
    return min(row["out_peers"].values()) / row["out_seconds"] if row["out_seconds"] else None


def share(row: dict) -> float:
    return row["copy"] / row["seconds"]


def _tuned(rows: list[dict]) -> list[dict]:
    return [row for row in rows if row["tuned"]]


def _text(figure: float | None, form: str = ".2f") -> str:
    return "-" if figure is None else format(figure, form)


def _mean(measure, rows: list[dict], form: str = ".1f") -> str:
    return _text(statistics.geometric_mean(map(measure, rows)) if rows else None, form)


def _families(results: dict) -> dict[str, list[dict]]:
    rows = results["cases"]
    return {row["family"]: [r for r in rows if r["family"] == row["family"]] for row in rows}


def table(rows: list[dict[str, str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def label(results: dict) -> str:
    threads = f"{results['threads']} thread{'s' * (results['threads'] > 1)}"
    return f"{threads}, {results['isa']}, seed {results['seed']}"


def setting(results: dict) -> str:
    versions = [f"{name} {version or 'skipped'}" for name, version in results["versions"].items()]
    return f"{results['cpu']}, {label(results)}. {', '.join(versions)}."


def _ranking(peers: dict[str, float], ours: float | None) -> str:
    ranked = sorted(peers, key=peers.get) if ours else []
    return ", ".join(f"{peer} {peers[peer] / ours:.1f}" for peer in ranked)


def _cells(row: dict) -> dict[str, str]:
    return {
        "family": row["family"],
        "case": row["name"],
        "drawn": row["drawn"],
        "ms": f"{row['seconds'] * 1e3:.4f}",
        "GB/s": f"{row['traffic'] / row['seconds'] / 1e9:.0f}",
        "of a copy": f"{share(row):.0%}",
        "score": _text(score(row)),
        "score with out": _text(out_score(row)),
        "tuned peer": "yes" if row["tuned"] else "no",
        "peers' times over ours": _ranking(row["peers"], row["seconds"]),
        "the same with out": _ranking(row["out_peers"], row["out_seconds"]),
    }


def line(row: dict) -> str:
    return (
        "{family:10} {case:44} {drawn:26} {ms:>8} ms {of a copy:>4} of a copy {score:>6}x,"
        " out= {score with out:>5}x  {peers' times over ours}"
    ).format_map(_cells(row))


def _family_cells(family: str, rows: list[dict]) -> dict[str, str]:
    return {
        "Family": family,
        "Cases": str(len(rows)),
        "In the mean": str(len(_tuned(rows))),
        "Score": _mean(score, _tuned(rows)),
        "Target": str(TARGETS[family]),
        "With `out=`": _mean(out_score, [row for row in rows if row["out_tuned"]]),
        "Worst": _text(min(filter(None, map(score, rows)), default=None)),
        "Of a copy": _mean(share, rows, ".0%"),
        f"Cases at {AT_THE_LIMIT:.0%}": str(sum(share(row) >= AT_THE_LIMIT for row in rows)),
    }


def _layout_shares(rows: list[dict]) -> str:
    median, tenth = np.percentile([share(row) for row in rows], [50, 10])
    return (
        f"{len(rows)} large layout changes run at a median of {median:.0%} of a copy, and a tenth"
        f" are below {tenth:.0%}. The targets are {LAYOUT_TARGETS[0]:.0%} and"
        f" {LAYOUT_TARGETS[1]:.0%}."
    )


def _listed(title: str, rows: list[dict], measure=None) -> str:
    """Return a paragraph that lists cases, one family an item."""
    families: dict[str, list[str]] = {}
    for row in rows:
        figure = f" ({_text(measure(row))})" if measure else ""
        families.setdefault(row["family"], []).append(row["name"] + figure)
    items = "\n".join(f"- {family}: {'; '.join(names)}" for family, names in families.items())
    return f"{title}:\n\n{items}" if rows else f"{title}: none."


def _figures(results: dict, lists_losses: bool = True) -> list[str]:
    families = _families(results)
    layouts = families.pop(LAYOUTS, None)
    parts = [table([_family_cells(*each) for each in families.items()])] if families else []
    if layouts:
        parts.append(_layout_shares(layouts))
    for title, measure in [("Losses", score), ("Losses with `out=`", out_score)]:
        losses = [row for row in results["cases"] if (measure(row) or 1) < 1]
        count = f"{title}: {len(losses)} of {len(results['cases'])} cases."
        parts.append(_listed(title, losses, measure) if lists_losses else count)
    if results["unsupported"]:
        parts.append(_listed("Not supported by this build", results["unsupported"]))
    return parts


def _untuned(results: dict) -> str:
    rows = [row for row in results["cases"] if not row["tuned"] and row["family"] != LAYOUTS]
    return _listed("Outside the means, because no tuned peer supports them", rows, score)


def summary(results: dict) -> str:
    return "\n\n".join([*_figures(results), _untuned(results), setting(results)])


def _chart(results: dict, path: Path) -> None:
    import matplotlib.pyplot as plt

    families = {name: _tuned(rows) for name, rows in _families(results).items()}
    families = {name: rows for name, rows in families.items() if rows and name in TARGETS}
    figure, axes = plt.subplots(figsize=(8, 5.4), layout="constrained")
    for row, cases in enumerate(families.values()):
        mean = statistics.geometric_mean(map(score, cases))
        axes.barh(row, mean - 1, 0.62, left=1, color="#a9c8ea")
        axes.plot([score(case) for case in cases], [row] * len(cases), ".", color="#1d4f86")
        axes.text(1.01, row, f"{mean:.1f}x", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_xscale("log")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 50) if least < tick < most]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(families)), list(families))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("Speed over the fastest other library, case by case", size=11)
    axes.set_xlabel(f"dots: cases; bars: geometric mean ({results['cpu']}, {label(results)})")
    figure.savefig(path, dpi=110)


def _write_every_case(runs: list[dict], path: Path) -> None:
    rows = [
        {key: run[key] for key in ("threads", "isa", "seed")} | _cells(row)
        for run in runs
        for row in run["cases"]
    ]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(paths: list[str]) -> None:
    runs = [json.loads(Path(path).read_text()) for path in paths]
    parts = [f"{setting(runs[0])} [{EVERY_CASE}]({EVERY_CASE}) has every case."]
    for run in runs:
        parts += [f"### {label(run)}", *_figures(run, run is runs[0])]
        if run is runs[0]:
            parts.append(_untuned(run))
    page = DOCS / "performance.md"
    figures = "\n\n".join(["<!-- figures -->", *parts, "<!-- end -->"])
    page.write_text(re.sub("<!-- figures -->.*<!-- end -->", figures, page.read_text(), flags=re.S))
    _write_every_case(runs, DOCS / EVERY_CASE)
    _chart(runs[0], DOCS / "images" / "speed.png")


if __name__ == "__main__":
    main(sys.argv[1:])
