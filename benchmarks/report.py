"""Turns results into text. As a script, it writes the performance page's figures and chart.

python benchmarks/report.py ALL_THREADS.json [OTHER_RUN.json ...]
"""

import json
import re
import statistics
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
TARGETS = {
    "reorder": 2,
    "transpose": 3,
    "convert": 3,
    "strides": 3,
    "add_n": 2,
    "gather": 3,
    "gather_sum": 1.5,
    "scatter": 2.5,
    "pad": 2.5,
    "window": 6,
    "fold": 4,
    "extract": 2,
    "stitch": 3,
}
MEMORY_BOUND = 0.85  # of a bare copy; a case that reaches it counts as on target


def score(row: dict) -> float:
    return min(row["peers"].values(), default=float("nan")) / row["seconds"]


def share(row: dict) -> float:
    return row["copy"] / row["seconds"]


def _credited(row: dict) -> float:
    return max(score(row), TARGETS[row["family"]]) if share(row) >= MEMORY_BOUND else score(row)


def _mean(measure, rows: list[dict]) -> float:
    return statistics.geometric_mean(map(measure, rows))


def _families(results: dict) -> dict[str, list[dict]]:
    rows = results["cases"]
    return {row["family"]: [r for r in rows if r["family"] == row["family"]] for row in rows}


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def setting(results: dict) -> str:
    versions = [f"{name} {version or 'skipped'}" for name, version in results["versions"].items()]
    return f"{results['cpu']}, {_label(results)}. {', '.join(versions)}."


def _label(results: dict) -> str:
    return f"{results['threads']} thread{'s' * (results['threads'] > 1)}, {results['isa']}"


def _cells(row: dict) -> list[str]:
    ranked = sorted(row["peers"].items(), key=lambda peer: peer[1])
    return [
        row["name"],
        f"{row['seconds'] * 1e3:.3f}",
        f"{row['traffic'] / row['seconds'] / 1e9:.0f}",
        f"{share(row):.0%}",
        f"{score(row):.2f}",
        ", ".join(f"{peer} {seconds / row['seconds']:.1f}" for peer, seconds in ranked),
    ]


def line(row: dict) -> str:
    return "{:10} {:50} {:>7} ms {:>4} GB/s {:>4} of copy  {:>5}x  {}".format(
        row["family"], *_cells(row)
    )


def summary(results: dict) -> str:
    rows = [
        [
            family,
            str(len(cases)),
            f"{_mean(score, cases):.1f}",
            f"{min(map(score, cases)):.2f}",
            f"{_mean(share, cases):.0%}",
            f"{_mean(_credited, cases):.1f}",
            str(TARGETS[family]),
        ]
        for family, cases in _families(results).items()
    ]
    header = ["Family", "Cases", "Score", "Worst", "Of a copy", "Credited score", "Target"]
    losses = [
        f"{r['family']} {r['name']} ({score(r):.2f})" for r in results["cases"] if score(r) < 1
    ]
    return f"{_table(header, rows)}\n\nLosses: {'; '.join(losses) or 'none'}."


def _chart(results: dict, path: Path) -> None:
    import matplotlib.pyplot as plt

    families = _families(results)
    figure, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
    for row, cases in enumerate(families.values()):
        mean = _mean(score, cases)
        axes.barh(row, mean - 1, 0.62, left=1, color="#a9c8ea")
        axes.plot([score(case) for case in cases], [row] * len(cases), ".", color="#1d4f86")
        axes.text(1.01, row, f"{mean:.1f}x", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_xscale("log")
    ticks = [tick for tick in (1, 2, 3, 5, 10, 20, 50) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(families)), list(families))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        "Speed over the fastest of NumPy, torch, ONNX Runtime, oneDNN and OpenCV", size=11
    )
    axes.set_xlabel(f"dots: cases; bars: geometric mean ({results['cpu']}, {_label(results)})")
    figure.savefig(path, dpi=110)


def main(paths: list[str]) -> None:
    runs = [json.loads(Path(path).read_text()) for path in paths]
    parts = [setting(runs[0])]
    parts += [f"### {_label(run)}\n\n{summary(run)}" for run in runs]
    parts.append(f"### Every case ({_label(runs[0])})")
    header = ["ms", "GB/s", "Of a copy", "Score", "Each peer's time over ours"]
    parts += [
        _table([name, *header], list(map(_cells, rows)))
        for name, rows in _families(runs[0]).items()
    ]
    page = DOCS / "performance.md"
    figures = "\n\n".join(["<!-- figures -->", *parts, "<!-- end -->"])
    page.write_text(re.sub("<!-- figures -->.*<!-- end -->", figures, page.read_text(), flags=re.S))
    _chart(runs[0], DOCS / "images" / "speed.png")


if __name__ == "__main__":
    main(sys.argv[1:])
