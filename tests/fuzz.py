"""Spoils the arguments of valid calls: python tests/fuzz.py CALLS [SEED].

Each call must raise a clear error or give the reference's result, and do so at once.
"""

import contextlib
import itertools
import pickle
import random
import resource
import sys
import time
import warnings

import awkward
import calls
import numpy as np
import reference

import fastops as fo

CLEAR_ERRORS = (TypeError, ValueError, IndexError, MemoryError)
SLOW_SECONDS = 5
MEMORY_CAP = 3 << 30
NUMBERS = [0, 1, 2, 3, -1, -2, 7, 64, 65, 2**31, 2**32 + 1, -(2**31), 2**40, 2**59, 2**62]
NUMBERS += [2**63 - 1, 2**63, -(2**63), 2**64, 10**30, np.uint64(2**64 - 1), np.int8(-128)]
JUNK = [
    None,
    True,
    1.5,
    2.0,
    float("nan"),
    float("inf"),
    1j,
    "",
    "a",
    "wrap",
    "f4",
    b"1",
    (),
    [],
    {},
]
JUNK += [[[]], [[1], [1, 2]], [[[1]]], [None], {0: 1}, {9: 1}, {1, 2}, object(), range(2), slice(1)]
JUNK += [np.ones((2, 2)), np.ones(0), np.ones((), int), np.ones((1,) * 9, int), np.array(["1"])]
JUNK += [np.ma.ones(2, int), np.ones(2, object), np.zeros(2, "V0"), np.zeros(1, "M8[s]"), int]


def spoil(draw, value):
    if isinstance(value, list | tuple) and value and draw.random() < 0.7:
        at = draw.randrange(len(value))
        middle = draw.choice([[], [value[at]] * 2] + [[spoil(draw, value[at])]] * 5)
        return [*value[:at], *middle, *value[at + 1 :]]
    if isinstance(value, np.ndarray) and value.size and value.ndim and draw.random() < 0.6:
        if value.dtype.kind in "iu" and draw.random() < 0.5:
            value = value.astype("i8")
            value.flat[draw.randrange(value.size)] = draw.choice(NUMBERS[:16])
            return value
        return draw.choice([value[None], value[0, ...], value[1:], value[..., :0], value.T])
    return draw.choice(NUMBERS if draw.random() < (0.7 if type(value) is int else 0.2) else JUNK)


def spoil_tag(draw, tag):
    at = draw.randrange(len(tag) + 1)
    extra = draw.choice(
        ["", "0", "1", "16", "9" * 12, "9" * 30, "a", "C", "z", " ", "\n", "-", "\u0663"]
    )
    return tag[:at] + extra + tag[at + draw.randint(0, 1) :]


def _spoiled_call(draw, name, args, options):
    args, options, mode = list(args), dict(options), options.get("mode")
    if name == "scatter_add":
        args[0] = args[0].copy()
    for _ in range(draw.choice([1, 1, 2])):
        key = draw.choice([*range(len(args)), *options])
        holder = args if type(key) is int else options
        holder[key] = spoil(draw, holder[key])
    before = args[0].copy() if name == "scatter_add" and isinstance(args[0], np.ndarray) else None
    try:
        result = getattr(fo, name)(*args, **options)
    except CLEAR_ERRORS:
        assert before is None or before.tobytes() == args[0].tobytes()
        raise
    if before is not None:
        args[0] = before
    try:
        if np.prod(result.shape, dtype=float) > 300_000:
            return False
        expected = getattr(reference, name)(*args, **options)
    except (*CLEAR_ERRORS, OverflowError, AttributeError, RuntimeError):
        return False  # The reference knows fewer spellings, and spells huge paddings out.
    if name == "sliding_window_transpose" and options["mode"] != mode:
        return False  # The values were drawn for constant mode; borders add in another order.
    calls.assert_same(result, expected)
    return True


def _spoiled_array(draw, blocked):
    data, tag, shape = blocked.data, blocked.layout.tag, blocked.shape
    choice = draw.randrange(4)
    if choice == 0:
        tag = spoil_tag(draw, tag)
        blocked = fo.reorder(np.ones((1,) * fo.Layout(tag).ndim, "u1"), tag)
    else:
        parts = [data, tag, shape]
        parts[choice - 1] = spoil_tag(draw, tag) if choice == 2 else spoil(draw, parts[choice - 1])
        stored = type("Stored", (), {"__reduce__": lambda _: (fo.BlockedArray, tuple(parts))})()
        blocked = (
            pickle.loads(pickle.dumps(stored)) if draw.random() < 0.5 else fo.BlockedArray(*parts)
        )
    if blocked.data.itemsize:
        calls.assert_same(np.asarray(blocked), reference.logical(blocked))
    return True


def _spoiled_stitcher(draw, shape, axes, origins, batch):
    parts = [shape, "f4", axes, draw.choice([None, "hann"]), np.ones(batch, "f4"), origins]
    at = draw.randrange(len(parts))
    parts[at] = spoil(draw, parts[at])
    stitcher = fo.Stitcher(*parts[:2], axes=parts[2], weights=parts[3])
    stitcher.add(*parts[4:])
    result = stitcher.result()
    if at == 4 or result.size > 300_000:
        return False
    np.testing.assert_allclose(result[result != 0], 1, rtol=1e-2)
    return True


def run(count, seed=0):
    """Return how many calls were refused, checked against the reference, and only survived."""
    tally = {"refused": 0, "checked": 0, "survived": 0}
    for case in itertools.count():
        draw = random.Random(f"{seed} {case}")
        name = draw.choice([*calls.DRAWS, "BlockedArray", "BlockedArray", "Stitcher"])
        if name == "BlockedArray":
            x = awkward.values(draw, awkward.shape(draw, most=200), np.dtype("i2"))
            attempt, parts = _spoiled_array, [awkward.blocked(draw, x)]
        elif name == "Stitcher":
            attempt, parts = _spoiled_stitcher, calls.tiles(draw)
        else:
            attempt, parts = _spoiled_call, [name, *calls.DRAWS[name](draw)]
        for turn in range(40):
            start, outcome = time.process_time(), "refused"
            try:
                with contextlib.suppress(*CLEAR_ERRORS), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    outcome = "checked" if attempt(draw, *parts) else "survived"
                assert time.process_time() - start < SLOW_SECONDS, "too slow"
            except Exception as error:
                raise AssertionError(f"{name}: seed {seed}, case {case}, turn {turn}") from error
            tally[outcome] += 1
        if sum(tally.values()) >= count:
            return tally


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    print(run(*map(int, sys.argv[1:])))
