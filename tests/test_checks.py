"""The checks themselves: each must fail when a bug is planted in a public function."""

import contextlib
import itertools
import random

import awkward
import calls
import fuzz
import numpy as np
import plans
import pytest

import fastops as fo


@pytest.fixture
def plant(monkeypatch):
    """Replace an operator by `bug(real_operator, *args, **options)`."""

    def replace(name, bug):
        real = getattr(fo, name)
        monkeypatch.setattr(fo, name, lambda *args, **options: bug(real, *args, **options))

    return replace


def check_some(name):
    for seed in range(20):
        calls.check(name, random.Random(seed))


def gaps(buffer):
    """Return where the bytes that belong to no element of a new buffer lie in its surroundings."""
    buffer.view(f"V{buffer.itemsize}")[...] = bytes(buffer.itemsize)
    return np.flatnonzero(awkward.surroundings(buffer))


def test_a_stray_byte_is_seen_anywhere_in_every_kind_of_buffer():
    for seed in range(200):
        draw = random.Random(seed)
        buffer = awkward.buffer(draw, awkward.shape(draw, most=60), draw.choice(awkward.MOVABLE))
        memory, free = awkward.surroundings(buffer), gaps(buffer)
        assert len(free) == memory.size - buffer.nbytes
        awkward.assert_untouched(buffer)
        beside_elements = free[np.diff(free, prepend=-1) > 1]
        for at in [*free[:1], *free[-1:], *beside_elements[:3], *beside_elements[-1:]]:
            memory[at] ^= 1
            with pytest.raises(AssertionError, match="were written"):
                awkward.assert_untouched(buffer)
            memory[at] ^= 1


@pytest.mark.parametrize("seed", range(10))
def test_a_write_beside_out_is_seen(plant, seed):
    def overrun(real, *args, out=None, **options):
        if out is not None:
            awkward.surroundings(out)[gaps(out)[-1]] = 0
        return real(*args, **options, out=out)

    plant("gather", overrun)
    with pytest.raises(AssertionError, match="were written"):
        calls.check("gather", random.Random(seed))


def test_a_write_to_an_input_is_seen(plant):
    def scribble(real, x, indices, *args, **options):
        result = real(x, indices, *args, **options)
        if options.get("out") is not None:
            calls.part_of(indices)[...] = 0
        return result

    plant("gather", scribble)
    with pytest.raises(AssertionError, match="input was modified"):
        check_some("gather")


def geometry(value):
    """Return all that a plan may depend on. Python's numbers may be fills or scales."""
    value = calls.stored(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.strides, value.dtype
    if isinstance(value, dict):
        return tuple(value), geometry(list(value.values()))
    return tuple(map(geometry, value)) if isinstance(value, list | tuple) else type(value)


@pytest.mark.parametrize("into_out", [False, True])
@pytest.mark.parametrize("name", sorted(set(calls.DRAWS) - set(calls.WITHOUT_OUT)))
def test_a_cached_plan_that_keeps_its_first_data_is_seen(plant, name, into_out):
    remembered = {}

    def stale(real, *args, out=None, **options):
        if (out is not None) == into_out:
            key = geometry([args, options, out])
            args, options = remembered.setdefault(key, (args, options))
        return real(*args, **options, out=out)

    plant(name, stale)
    with pytest.raises(AssertionError, match="differ"):
        for seed in range(20):
            remembered.clear()
            calls.check(name, random.Random(seed))


def test_a_cached_plan_that_reuses_its_result_is_seen(plant):
    results = {}

    def reuse(real, *args, out=None, **options):
        result = real(*args, **options, out=out)
        if out is None:
            result = results.setdefault(geometry(result), result)
            real(*args, **options, out=result)
        return result

    plant("gather", reuse)
    with pytest.raises(AssertionError, match="earlier result"):
        check_some("gather")


@pytest.mark.parametrize("name", calls.DRAWS)
def test_the_fuzzer_sees_valid_input_refused(plant, name):
    count = itertools.count()

    def refuse(real, *args, **options):
        result = real(*args, **options)
        if next(count) == 3:
            raise ValueError("planted")
        return result

    plant(name, refuse)
    with pytest.raises(AssertionError, match=r"valid call was refused.*planted"):
        fuzz.run(2000, names=[name])


@pytest.mark.parametrize("name", calls.DRAWS)
def test_the_fuzzer_sees_invalid_input_accepted(plant, name):
    def accept(real, *args, **options):
        with contextlib.suppress(TypeError):
            return real(*args, **options)

    plant(name, accept)
    with pytest.raises(AssertionError, match="invalid call was accepted"):
        fuzz.run(2000, names=[name])


def test_the_fuzzer_sees_a_bad_index_wrapped(plant):
    def wrap(real, *args, mode, **options):
        return real(*args, **options, mode="wrap" if str(mode) == "raise" else mode)

    plant("gather", wrap)
    with pytest.raises(AssertionError, match="accepted: a bad index"):
        fuzz.run(2000, names=["gather"])


def test_the_fuzzer_sees_a_wrong_result(plant):
    plant("tile_origins", lambda real, *args: real(*args)[::-1])
    with pytest.raises(AssertionError, match="differ"):
        fuzz.run(2000, names=["tile_origins"])


def test_the_fuzzer_sees_out_changed_by_a_refused_call(plant):
    def clear_first(real, *args, out=None, **options):
        if isinstance(out, np.ndarray) and out.flags.writeable:
            out[...] = np.zeros((), out.dtype)
        return real(*args, **options, out=out)

    plant("gather_grad", clear_first)
    with pytest.raises(AssertionError, match="refused call wrote"):
        fuzz.run(2000, names=["gather_grad"])


def test_a_plan_names_no_path_that_it_did_not_take():
    x = np.ones((3, 307, 401), "f4")
    for options in ({}, {"dtype": "u1", "scale": 2}):
        plan = plans.run_and_describe(fo.to_plain, x, **options)[1]
        assert plan and "planes" not in plan and "follows the source" not in plan
