"""Spoils the arguments of valid calls: python tests/fuzz.py CALLS [SEED].

`validity` judges each spoiled call. An invalid one must raise a clear error and change nothing.
A valid one must give the reference's result, unless that is too large to compare or to allocate.
"""

import collections
import itertools
import math
import pickle
import random
import sys
import time
import warnings

import awkward
import calls
import modes
import numpy as np
import reference
import tile_calls
import validity

import fastops as fo

# An invalid call may also ask for a huge result, and meet that limit first.
CLEAR_ERRORS = (TypeError, ValueError, IndexError, MemoryError)
SLOW_SECONDS = 5
MEMORY_CAP = 3 << 30
COMPARED_ELEMENTS = 300_000  # of a larger result, only the shape and dtype are checked
ALLOCATED_BYTES = 64 << 20  # a larger result is not asked for...
IMPOSSIBLE_BYTES = 1 << 57  # ...unless no address space holds it, so that it must be refused
FOLDS = ("pad_grad", "sliding_window_transpose")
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
        spoiled = [*value[:at], *middle, *value[at + 1 :]]
        return tuple(spoiled) if isinstance(value, tuple) and draw.random() < 0.9 else spoiled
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


def spoil_out(draw, out):
    """Return an `out` of another dtype or shape, or a read-only one, or junk."""
    data = calls.stored(out)
    other = draw.choice([data.dtype.newbyteorder(), draw.choice(awkward.MOVABLE)])
    retyped = awkward.buffer(draw, data.shape, other)
    if data is not out:
        retyped = fo.BlockedArray(retyped, out.layout, out.shape)
    plain = awkward.buffer(draw, out.shape, data.dtype)
    junk = draw.choice([each for each in JUNK if not isinstance(each, np.ndarray)])
    frozen = np.broadcast_to(plain, plain.shape)
    return draw.choice([retyped, retyped, retyped, plain, plain[None], plain.T, frozen, junk])


def _promptly(run):
    start = time.process_time()
    try:
        return run()
    finally:
        assert time.process_time() - start < SLOW_SECONDS, "too slow"


def _assert_refused(run, reason, errors=CLEAR_ERRORS):
    try:
        _promptly(run)
    except errors:
        return
    raise AssertionError(f"an invalid call was accepted: {reason}")


def _trial(judge, run, compare, written=()):
    """Hold `run()` to the verdict of `judge()`, and return what came of it.

    `compare(result, call)` checks a result's elements. `written` holds what the call may change.
    """
    before = calls.snapshot(written)
    try:
        call = judge()
    except validity.Invalid as reason:
        _assert_refused(run, reason)
        assert calls.snapshot(written) == before, "a refused call wrote something"
        return "refused"
    except validity.TooLarge:
        return "too large"
    elements = math.prod(call.stored_shape)
    # NumPy refuses a shape whose other axes are too long, even if one is empty.
    reach = math.prod(n or 1 for n in call.stored_shape) * (call.dtype.itemsize or 1)
    if elements * call.dtype.itemsize >= IMPOSSIBLE_BYTES or reach >= 2**63:
        if call.dtype.itemsize:
            _assert_refused(run, "its result cannot exist", (MemoryError, ValueError))
        return "too large"
    if max(elements, call.terms) * (call.dtype.itemsize or 1) > ALLOCATED_BYTES:
        return "too large"
    try:
        result = _promptly(run)
    except CLEAR_ERRORS as error:
        raise AssertionError(f"a valid call was refused: {error!r}") from error
    main = calls.part_of(result, call.part)
    assert (main.shape, main.dtype) == (call.shape, call.dtype)
    assert calls.stored(main).shape == call.stored_shape
    if max(elements, call.terms) > COMPARED_ELEMENTS:
        return "too large"
    if elements:
        compare(result, call)
    return "checked"


def _copied(value):
    """Copy the arrays in a value. A deep copy of byte-swapped bfloat16 would corrupt that dtype."""
    if isinstance(value, fo.BlockedArray):
        return fo.BlockedArray(value.data.copy(), value.layout, value.shape)
    if isinstance(value, dict):
        return {key: _copied(entry) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def try_call(name, args, options):
    """Put any call of an operator on trial."""
    target = args[0] if name in calls.IN_PLACE else options.get("out")

    def judge():
        call = validity.judge(name, args, options)
        if target is None:
            return call
        # The call may overwrite its own inputs, which the reference reads later.
        return call._replace(args=_copied(call.args), options=_copied(call.options))

    def compare(result, call):
        assert target is None or calls.part_of(result) is target
        expected = getattr(reference, name)(*call.args, **call.options)
        if type(expected) is tuple:
            calls.assert_same(result[1], expected[1])
            result, expected = result[0], expected[0]
        if isinstance(expected, reference.Blocked):  # `out` may have another layout, or none.
            expected = expected.data[reference.physical_index(expected.tag, expected.shape)[1]]
        expected = expected.astype(call.dtype, casting="equiv")
        if name in calls.IN_PLACE:  # Its target's padding lanes may stay as they were.
            result = reference.logical(result)
        elif call.tag:
            expected = reference.block(expected, call.tag)
        if name in FOLDS and _adds_inexactly_at_borders(call):
            slack = call.dtype.kind in "iu"
            np.testing.assert_allclose(result.astype("c16"), expected.astype("c16"), 2**-7, slack)
        else:
            calls.assert_same(result, expected, calls.only_moves(name, options))

    return _trial(judge, lambda: getattr(fo, name)(*args, **options), compare, [target])


def _adds_inexactly_at_borders(call):
    """The order of those additions is not fixed, so after a spoil the last bit may not be."""
    mode, scale = call.options.get("mode", call.args[-1]), call.options.get("scale")
    if mode == "constant" or (scale is None and call.dtype.kind in "iu"):
        return False
    terms = reference.logical(call.args[0])
    has_large_integer = terms.dtype.kind in "iu" and np.abs(terms.astype("f8")).max(initial=0) > 99
    return has_large_integer or not (scale is None or np.isin(scale, [0.5, 1]).all())


def _spoiled_call(draw, name, args, options):
    args, options = list(args), dict(options)
    spoils = draw.choice([1, 1, 2])
    if name not in calls.WITHOUT_OUT and draw.random() < 0.25:
        call = validity.judge(name, args, options)
        out = awkward.buffer(draw, call.stored_shape, call.dtype)
        out = fo.BlockedArray(out, call.tag, call.shape) if call.tag else out
        spoils = draw.choice([0, 1])
        if draw.random() < 0.3:
            options.pop("dtype", None)
        options["out"] = out if spoils else spoil_out(draw, out)
    for _ in range(spoils):
        key = draw.choice([*range(len(args)), *[key for key in options if key != "out"]])
        holder = args if type(key) is int else options
        if key == "dtype" and draw.random() < 0.5:
            options[key] = draw.choice(awkward.MOVABLE)
        else:
            holder[key] = spoil(draw, holder[key])
    if name in calls.IN_PLACE:
        args[0] = _copied(args[0])
        args[1] = tuple(args[1]) if np.iterable(args[1]) and draw.random() < 0.03 else args[1]
    return try_call(name, args, options)


def _spoiled_array(draw, blocked):
    parts = [blocked.data, blocked.layout.tag, blocked.shape]
    at = draw.randrange(4)
    if at == 3:
        return try_call("reorder", [blocked, spoil_tag(draw, parts[1])], {})
    parts[at] = spoil_tag(draw, parts[1]) if at == 1 else spoil(draw, parts[at])
    stored = type("Stored", (), {"__reduce__": lambda _: (fo.BlockedArray, tuple(parts))})()
    pickled = draw.random() < 0.5

    def compare(result, call):
        data = np.asarray(parts[0]).reshape(call.stored_shape)
        index = reference.physical_index(call.tag, call.shape)[1]
        calls.assert_same(np.asarray(result), data[index])

    return _trial(
        lambda: validity.blocked_array(*parts),
        lambda: pickle.loads(pickle.dumps(stored)) if pickled else fo.BlockedArray(*parts),
        compare,
    )


def _spoiled_stitcher(draw, shape, axes, origins, batch):
    patches = awkward.values(draw, batch, np.dtype("f4"), "real")
    parts = [shape, "f4", axes, draw.choice([None, "hann"]), patches, origins]
    parts.append(tile_calls.class_axis(draw, shape, axes))
    out, spoils = None, 1
    if draw.random() < 0.4:
        call, spoils = validity.stitching(*parts), draw.choice([0, 1])
        out = awkward.buffer(draw, call.shape, call.dtype)
        out = out if spoils else spoil_out(draw, out)
        if draw.random() < 0.9:
            parts[5] = origins[origins[:, 0].argsort()]
    for at in draw.sample(range(len(parts)), spoils):
        parts[at] = spoil(draw, parts[at])
    return try_stitcher(*parts, out=out)


def try_stitcher(shape, dtype, axes, weights, patches, origins, argmax=None, *, out=None):
    """Try a new Stitcher and one `add`."""
    parts = [shape, dtype, axes, weights, patches, origins, argmax]

    def run():
        stitcher = fo.Stitcher(shape, dtype, axes=axes, weights=weights, argmax=argmax, out=out)
        stitcher.add(patches, origins)
        return stitcher.result()

    def compare(result, call):
        assert out is None or result is out
        expected = (
            reference.stitch(*call.args, **call.options) if call.args else np.zeros(call.shape)
        )
        calls.assert_same(result, expected.astype(call.dtype))

    return _trial(lambda: validity.judge("stitching", parts, {"out": out}), run, compare, [out])


def _draw_case(draw, name):
    """Return the function that spoils and tries a call, and the valid call's parts."""
    if name == "BlockedArray":
        x = awkward.values(draw, awkward.shape(draw, most=200), np.dtype("i2"))
        return _spoiled_array, [awkward.blocked(draw, x)]
    if name == "Stitcher":
        return _spoiled_stitcher, calls.tiles(draw)
    args, options = calls.DRAWS[name](draw)
    if name in FOLDS:  # Any mode and dtype may come.
        args[0] = awkward.operand(draw, args[0].shape, args[0].dtype, "small", 0.03)
    return _spoiled_call, [name, args, options]


def run(count, seed=0, names=(*calls.DRAWS, "BlockedArray", "BlockedArray", "Stitcher")):
    """Return how many calls were rightly refused, were checked, and were too large to check."""
    tally = collections.Counter()
    for case in itertools.count():
        draw = random.Random(f"{seed} {case}")
        name = draw.choice(names)
        attempt, parts = _draw_case(draw, name)
        for turn in range(40):
            try:
                with warnings.catch_warnings(), modes.thin_bands(case % 2):
                    warnings.simplefilter("ignore")
                    tally[attempt(draw, *parts)] += 1
            except Exception as error:
                place = f"{name}: seed {seed}, case {case}, turn {turn}"
                raise AssertionError(f"{place}: {error}") from error
        if tally.total() >= count:
            return dict(tally)


if __name__ == "__main__":
    if sys.platform == "linux":  # Windows has no such limit, and macOS refuses to set it.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    print(run(*map(int, sys.argv[1:])))
