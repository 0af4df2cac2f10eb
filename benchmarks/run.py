"""Time fastops against its peers: python benchmarks/run.py [FAMILY ...]."""

import argparse
import json
import platform
import re
from pathlib import Path

import peers  # isort: skip  (first, so that oneDNN loads before NumPy)
import numpy as np
import report
import timing
from cases import borders, indexed, layouts

import fastops as fo
from fastops._runtime import isa

FAMILIES = {
    family.__name__: family
    for family in (
        layouts.reorder,
        layouts.transpose,
        layouts.convert,
        layouts.strides,
        layouts.add_n,
        indexed.gather,
        indexed.gather_sum,
        indexed.scatter,
        borders.pad,
        borders.window,
        borders.fold,
        borders.extract,
        borders.stitch,
    )
}


def _flat(result) -> np.ndarray:
    if isinstance(result, fo.BlockedArray):
        result = result.data
    if isinstance(result, tuple):
        return np.concatenate([_flat(part) for part in result])
    return np.asarray(result).ravel()


def measure(case, threads: int, rounds: int) -> dict:
    case.reset()
    expected = _flat(case.ours()).copy()
    for name, call in case.rivals.items():
        case.reset()
        theirs = _flat(call())
        if not np.array_equal(theirs, expected):
            np.testing.assert_allclose(
                theirs, expected, case.tolerance, case.tolerance, err_msg=name
            )
    traffic = case.read + (case.written or expected.nbytes)
    times = timing.race(
        {"ours": case.ours, **case.rivals, **timing.copies(traffic, threads)}, rounds
    )
    best: dict[str, float] = {}
    for name in case.rivals:
        peer = name.partition(":")[0]
        best[peer] = min(times[name], best.get(peer, times[name]))
    copy = min(times["memcpy"], times["streaming"])
    return {"seconds": times["ours"], "traffic": traffic, "copy": copy, "peers": best}


def _setting(threads: int) -> dict:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = {name: module and module.__version__ for name, module in peers.MODULES.items()}
    return {
        "cpu": model[1] if model else platform.processor(),
        "threads": threads,
        "isa": isa.current,
        "versions": {"fastops": fo.__version__, "Python": platform.python_version(), **versions},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(FAMILIES)}; by default all")
    parser.add_argument("--threads", type=int, default=fo.get_num_threads())
    parser.add_argument("--match", default="", help="a regular expression that picks cases")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--save", type=Path, help="write the results as JSON, for report.py")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"unknown families: {', '.join(unknown)}")
    fo.set_num_threads(options.threads)
    peers.set_threads(options.threads)
    results = _setting(options.threads) | {"cases": []}
    print(report.setting(results))
    for family in options.families or FAMILIES:
        for name, build in FAMILIES[family]():
            if re.search(options.match, name):
                row = {"family": family, "name": name} | measure(
                    build(), options.threads, options.rounds
                )
                results["cases"].append(row)
                print(report.line(row), flush=True)
    print(report.summary(results))
    if options.save:
        options.save.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
