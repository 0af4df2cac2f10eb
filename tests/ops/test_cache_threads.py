"""Threads share the plan cache, and the plans in it."""

import concurrent.futures
import contextlib
import threading

import fuzz
import numpy as np
import pytest
from lookalikes import (
    ARGUMENTS,
    FILLS,
    call_of,
    square,
)

import fastops as fo
from fastops._engine import cache

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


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


@pytest.mark.parametrize("empties", [False, True])
def test_threads_share_plans_whose_lengths_keep_changing(empties):
    """Without the GIL, each call may free the piece or the entry that another is just reading."""
    x = np.arange(400.0).reshape(100, 4)

    def call_quickly(seed):
        inputs = [(np.arange(count), x[:count]) for count in range(2 + seed, 40, 3)]
        for _ in range(100 if empties else 1000):
            taken = [fo.gather(x, indices) for indices, _ in inputs * 4]
            joined = [fo.concatenate([rows, rows]) for _, rows in inputs]
            if empties:
                cache.clear()
        for (_, rows), one, two in zip(inputs, taken, joined):
            np.testing.assert_array_equal(one, rows)
            np.testing.assert_array_equal(two, np.concatenate([rows, rows]))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(call_quickly, range(4)))
