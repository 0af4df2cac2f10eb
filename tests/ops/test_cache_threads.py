"""Threads share the plan cache, and the plans in it."""

import concurrent.futures
import contextlib
import sys
import threading
from functools import partial

import fuzz
import modes
import numpy as np
import pytest
from lookalikes import ARGUMENTS, FILLS, call_of, square

import fastops as fo
from fastops._engine import cache

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

LINE = np.arange(10.0)
ROUNDS_WITHOUT_GIL = 100_000  # of 20 calls; the moment that matters lasts a few nanoseconds


def test_many_threads_call_while_another_empties_the_cache():
    stop = threading.Event()

    def empty_the_cache():
        while not stop.wait(1e-4):
            fo.set_cache_limit(0)
            fo.set_cache_limit(None)

    def call_everything(seed):
        x = square() + 100 * seed
        large = np.full((300, 700), seed, "f4")  # runs long enough for its plan to be dropped
        for turn in range(30):
            for name in ARGUMENTS:
                extra = {FILLS[name]: seed} if name in FILLS else {}
                assert fuzz.try_call(name, *call_of(name, x, **extra)) == "checked"
            assert (fo.transpose(large[turn % 3 :]) == seed).all()
            assert (fo.pad(large, 1, constant_values=seed) == seed).all()

    with concurrent.futures.ThreadPoolExecutor(9) as pool, contextlib.ExitStack() as cleanup:
        emptier = pool.submit(empty_the_cache)
        cleanup.callback(stop.set)
        list(pool.map(call_everything, range(8)))
    emptier.result()


# Each gives a call, and NumPy's result. A new `n` replaces one thing that threads share.
RIVALS = {
    "fitted piece": lambda n: (partial(fo.gather, LINE, np.arange(n)), LINE[:n]),
    "fitted join": lambda n: (partial(fo.concatenate, [LINE[:n]] * 2), np.tile(LINE[:n], 2)),
    "cast fill": lambda n: (partial(fo.pad, LINE[:1], 1, constant_values=n), [n, 0, n]),
    "entry": lambda n: (partial(fo.to_plain, LINE[:2]), LINE[:2]),
}


def race(shared):
    """Make rival calls on two threads, with as little as possible between them."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()

    def call_quickly(first):
        calls, expected = zip(*map(RIVALS[shared], [first, first + 1] * 10))
        for _ in range(1000 if has_gil else ROUNDS_WITHOUT_GIL):
            results = [call() for call in calls]
            if shared == "entry":
                cache.clear()
        for result, wanted in zip(results, expected):
            np.testing.assert_array_equal(result, wanted)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(call_quickly, [2, 4]))


@pytest.mark.parametrize("shared", RIVALS)
def test_no_thread_frees_what_another_is_about_to_use(shared):
    """Python's debug allocator spoils freed objects, so that a late use crashes the process."""
    code = f"from ops import test_cache_threads; test_cache_threads.race({shared!r})"
    modes.run_python(code, PYTHONMALLOC="debug")
