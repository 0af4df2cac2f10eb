"""Time fastops against its peers: python benchmarks/run.py [FAMILY ...].

Each case is drawn from the seed. Every contestant's result is checked against ours, and then all
take turns: calls that allocate, calls that write into one ready buffer, and bare copies.
"""

import argparse
import contextlib
import io
import json
import platform
import re
from functools import partial
from pathlib import Path

import peers  # isort: skip  (first, so that oneDNN loads before NumPy)
import numpy as np
import report
import timing
from cases import FAMILIES
from cases.case import ALLOCATES, NEEDS_BUFFER, Case, stored
from drawing import Draw, add_seed_option

import fastops as fo

(NEW,), (READY,) = ALLOCATES, NEEDS_BUFFER


class UnsupportedError(Exception):
    """This build of fastops lacks a function or an argument that the case needs."""


def _agree(theirs: np.ndarray, ours: np.ndarray, tolerance: float) -> bool:
    theirs, ours = theirs.reshape(-1), ours.reshape(-1)
    if theirs.size != ours.size:
        return False
    relative = tolerance if ours.dtype.kind == "f" else 0
    return np.array_equal(theirs, ours) or np.allclose(theirs, ours, relative, tolerance)


def _checked_calls(case: Case) -> tuple[dict, int]:
    """Return each contestant's call by (name, form), and the result's size."""
    in_place = case.target is not None
    before = case.target.copy() if in_place else 1
    try:
        result = case.ours()
    except (AttributeError, TypeError) as error:
        raise UnsupportedError(error) from error
    buffer = stored(result)
    expected = buffer.copy()
    calls = {("ours", READY if in_place else NEW): case.ours}
    if case.takes_out and not in_place:
        calls["ours", READY] = partial(case.ours, out=result)
    for peer in case.rivals:
        for form in peer.forms:
            calls[peer.name, form] = peer.prepare(buffer if form == READY else None)
    for (name, form), call in calls.items():
        if form == READY:
            buffer[...] = before
        returned = call()
        if not _agree(buffer if form == READY else stored(returned), expected, case.tolerance):
            raise AssertionError(f"{name} ({form}) does not give fastops' result")
    return calls, expected.nbytes


def _by_library(times: dict, chosen: list) -> dict[str, float]:
    """Return the time of each library's best idiom."""
    best: dict[str, float] = {}
    for peer, form in chosen:
        best[peer.library] = min(times[peer.name, form], best.get(peer.library, np.inf))
    return best


def measure(case: Case, threads: int, rounds: int) -> dict:
    calls, size = _checked_calls(case)
    traffic = case.read + (case.written or size)
    # A peer that cannot allocate meets our plain call with its ready buffer.
    plain = [(peer, peer.forms[0]) for peer in case.rivals]
    every = [(peer, form) for peer in case.rivals for form in peer.forms]
    heats = [
        [(peer.name, form) for peer, form in plain],
        [(peer.name, form) for peer, form in every if (peer, form) not in plain],
    ]
    copies = timing.copies(traffic, threads)
    times = timing.race(calls | copies, rounds, heats=heats)
    ready = [peer for peer in case.rivals if READY in peer.forms]
    return {
        "seconds": times.get(("ours", NEW)) or times["ours", READY],
        "peers": _by_library(times, plain),
        "tuned": any(peer.tuned for peer in case.rivals),
        "out_seconds": times.get(("ours", READY)) if ready else None,
        # Allocating is open to a caller who has a buffer too, and is some peers' fastest form.
        "out_peers": _by_library(times, every),
        "out_tuned": any(peer.tuned for peer in ready),
        "traffic": traffic,
        "copy": min(times[name] for name in copies),
    }


def setting_of(options: argparse.Namespace) -> dict:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = {name: module and module.__version__ for name, module in peers.MODULES.items()}
    with contextlib.redirect_stdout(io.StringIO()) as config:
        fo.show_config()
    return {
        "cpu": model[1] if model else platform.processor(),
        "threads": options.threads,
        "seed": options.seed,
        "isa": re.search(r"instruction set: (\S+)", config.getvalue())[1],
        "versions": {"fastops": fo.__version__, "Python": platform.python_version(), **versions},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(FAMILIES)}; by default all")
    parser.add_argument("--threads", type=int, default=fo.get_num_threads())
    parser.add_argument("--match", default="", help="a regular expression that picks cases")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="write the results as JSON, for report.py")
    add_seed_option(parser)
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"unknown families: {', '.join(unknown)}")
    fo.set_num_threads(options.threads)
    peers.set_threads(options.threads)
    results = setting_of(options) | {"cases": [], "unsupported": []}
    print(report.setting(results))
    for family in options.families or FAMILIES:
        for name, build in FAMILIES[family]():
            if not re.search(options.match, name):
                continue
            draw, row = Draw(options.seed, family, name), {"family": family, "name": name}
            try:
                row |= measure(build(draw), options.threads, options.rounds)
            except UnsupportedError as error:
                results["unsupported"].append(row)
                print(f"{family:10} {name}: unsupported: {error}", flush=True)
            else:
                results["cases"].append(row | {"drawn": " ".join(map(str, draw.notes))})
                print(report.line(results["cases"][-1]), flush=True)
    print(f"\n{report.summary(results)}")
    if options.save:
        options.save.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
