"""Operators with little stack, memory or time.

A failure here could end the process, so each test runs a function of this file in a new one.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import gc
import itertools
import platform
import random
import re
import sys
import threading
from pathlib import Path

import calls
import modes
import numpy as np
import pytest

import fastops as fo

MB = 1 << 20
glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs /proc and its malloc")
# One heap that keeps nothing in reserve, so that a cap on the address space is felt at once.
TIGHT_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TOP_PAD_": "0"}


def run_alone(function, *args):
    code = f"from ops.test_resources import *; print({function.__name__}(*{args!r}))"
    return modes.run_python(code, **TIGHT_MALLOC)


def status_bytes(field):
    return int(re.search(field + r":\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@contextlib.contextmanager
def memory_left(nbytes):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + nbytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def call_everything_on_a_small_stack():
    threading.stack_size(64 << 10)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        def on_small_stack(function, *args, **options):
            return pool.submit(function, *args, **options).result()

        for name in calls.DRAWS:
            setattr(fo, name, functools.partial(on_small_stack, getattr(fo, name)))
        for channels, dtype in [(3, "u1"), (3, "u2"), (5, "u1")]:
            image = np.random.default_rng(0).integers(0, 256, (203, 331, channels), dtype)
            calls.assert_same(fo.transpose(image, (1, 0, 2)), image.swapaxes(0, 1))
        for name, seed in itertools.product(calls.DRAWS, range(25)):
            calls.check(name, random.Random(seed))

        stitcher, origins = fo.Stitcher(image.shape, "u1", axes=(0, 1)), [[0, 0], [0, 0]]
        on_small_stack(stitcher.add, np.stack([image, image]), origins)
        calls.assert_same(on_small_stack(stitcher.result), image)


@pytest.mark.skipif(
    sys.platform == "linux" and platform.machine() != "x86_64", reason="allows no stack that small"
)
def test_a_64_kb_stack_is_enough():
    run_alone(call_everything_on_a_small_stack)


def megabytes_of_plans():
    """Return how far the process grows over 256 large plans, and what is left when freed."""
    data = np.ones((20, 17, 100, 100), "u1")

    def reorder(rows, columns):
        source = fo.BlockedArray(data[:17], "AB100a100b", (rows, columns))
        assert fo.reorder(source, "AB64a64b").data.sum() == rows * columns

    def resident():
        gc.collect()  # empties Python's free lists, which pin memory of their own
        ctypes.CDLL(None).malloc_trim(0)
        return status_bytes("VmRSS")

    reorder(1700, 1700)
    fo.set_cache_limit(0)
    start = resident()
    fo.set_cache_limit(None)
    for rows, columns in itertools.product(range(1680, 1696), repeat=2):
        reorder(rows, columns)
    held = resident() - start
    fo.set_cache_limit(0)
    return held // MB, (resident() - start) // MB


@glibc
def test_plans_are_bounded_in_bytes_and_can_be_freed():
    held, left = map(int, run_alone(megabytes_of_plans).strip("()").split(","))
    assert held < 200 and left < 8


SIDE = 512
ROWS = np.arange(SIDE) // 2
WRITERS = {
    "to_plain": lambda x, **out: fo.to_plain(x.T, scale=ROWS, **out),
    "transpose": lambda x, **out: fo.transpose(x, **out),
    "reorder": lambda x, out: fo.reorder(x, "ba", out=fo.BlockedArray(out, "ba", x.shape)),
    "add_n": lambda x, **out: fo.add_n([x, x.T], [1, 2], **out),
    "gather": lambda x, **out: fo.gather(x.T, ROWS, **out),
    "gather_grad": lambda x, **out: fo.gather_grad(x, ROWS, x.shape, **out),
    "gather_grad of columns": lambda x, **out: fo.gather_grad(x.T, ROWS, x.shape, 1, **out),
    "scatter_add": lambda x, out: fo.scatter_add(out, ROWS, x.T),
    "gather_sum": lambda x, **out: fo.gather_sum(x.T, ROWS, np.arange(SIDE + 1), **out),
    "gather_reduce": lambda x, **out: fo.gather_reduce(x.T, ROWS[:, None], None, "max", **out),
    "gather_reduce_grad": lambda x, **out: fo.gather_reduce_grad(
        x.T, ROWS[:, None], None, x.shape, "mean", add=True, **out
    ),
    "group_reduce": lambda x, **out: fo.group_reduce(x, ROWS, "mean", count=SIDE, axis=1, **out),
    "scatter": lambda x, out: fo.scatter(out, ROWS, x.T),
    "pad": lambda x, **out: fo.pad(x, (3, -3), "reflect", shift=1, **out),
    "pad_spatial": lambda x, **out: fo.pad_spatial(x, [3, -3], data_format="HW", **out),
    "pad_grad": lambda x, **out: fo.pad_grad(x.T, (3, -3), "reflect", **out),
    "sliding_window": lambda x, **out: fo.sliding_window(x[0], SIDE, padding=[(511, 0)], **out),
    "sliding_window_transpose": lambda x, **out: fo.sliding_window_transpose(
        np.broadcast_to(x[..., None], (SIDE, SIDE, 3)), (SIDE,), 3, padding=1, mode="edge", **out
    ),
    "extract_patches": lambda x, **out: fo.extract_patches(x[0], ROWS - 9, SIDE, **out),
}


def run_short_of_memory(name):
    """Give a call more and more memory until it works; return how often it did not."""
    fo.set_num_threads(1)
    fo.set_cache_limit(0)
    failures = 0
    for dtype, kind in itertools.product(
        ["f2", "f4"], ["plain", "strided", "swapped", "the input"]
    ):
        x = np.random.default_rng(0).integers(1, 9, (SIDE, SIDE)).astype(dtype)
        out = {
            "plain": x + 1,
            "strided": np.repeat(x + 1, 2, 1)[:, ::2],
            "swapped": (x + 1).astype(x.dtype.newbyteorder()),
            "the input": x,
        }[kind]
        before, expected = out.copy(), out.copy()
        WRITERS[name](x, out=expected)
        for room in [0, *[int(2 ** (k / 2)) for k in range(28, 54)]]:
            fo.set_cache_limit(0)  # Planning may run out of memory too.
            try:
                with memory_left(room):
                    WRITERS[name](x, out=out)
                break
            except MemoryError:
                failures += 1
                calls.assert_same(out, before)
        calls.assert_same(out, expected)
    return failures


@glibc
@pytest.mark.parametrize("name", WRITERS)
def test_a_memory_error_leaves_out_untouched(name):
    assert int(run_alone(run_short_of_memory, name)) > 0


def fold_windows_that_span_the_result():
    """Return how many megabytes the fold needs beside its 64 MB result."""
    windows = np.random.default_rng(0).integers(1, 9, (50, 50, 4, 4)).astype("f4")
    out = np.ones((4000, 4000), "f4")
    with modes.always_parallel(4):
        fo.add_n([out, out], out=out)  # starts the threads
        start = status_bytes("VmRSS")
        with memory_left(48 * MB):
            fo.sliding_window_transpose(windows, out.shape, 4, stride=20, dilation=1000, out=out)
        growth = status_bytes("VmHWM") - start
    expected = np.zeros_like(out)
    expected[::20, ::20] = windows.transpose(2, 0, 3, 1).reshape(200, 200)
    assert np.array_equal(out, expected)
    return growth // MB


@glibc
def test_the_scratch_of_a_fold_is_cache_sized():
    assert int(run_alone(fold_windows_that_span_the_result)) < 16


def fold_onto_five_elements(k):
    stride, dilation = 10**6, 10**6 + 3
    windows = np.random.default_rng(0).integers(0, 9, (k, k), "i4")
    padding = [(0, (k - 1) * (stride + dilation) + 1 - 5)]
    options = {"padding": padding, "stride": stride, "dilation": dilation, "mode": "wrap"}
    result = fo.sliding_window_transpose(windows, (5,), k, **options)
    # The stride is a multiple of 5, so only the place in the window says where a term goes.
    assert result.tolist() == np.bincount(np.arange(k) * dilation % 5, windows.sum(0)).tolist()


def test_a_fold_visits_each_term_once():
    """A fold that takes k**3 steps would need ten minutes, and count as a hang."""
    run_alone(fold_onto_five_elements, 6000)


def reduce_by_index_in_little_memory(threads, count, width):
    """A row for each index would take 512 MB, and a result for each thread 256 MB or more."""
    n, rng = (128 << 20) // max(width, 32), np.random.default_rng(0)
    indices, offsets = rng.integers(0, count, n), np.linspace(0, n, count + 1).astype(int)
    indices[::2] = 0
    table, out = np.ones((2, count, width), "f4")
    terms, weights = np.broadcast_to(table[0], (n, width)), np.ones(n, "f4")
    sizes, uses = np.diff(offsets), np.bincount(indices, minlength=count)
    bags = {"indices": indices, "offsets": offsets, "out": out}
    grad = functools.partial(fo.gather_reduce_grad, table, shape=table.shape, **bags)
    with modes.always_parallel(threads):
        fo.add_n([weights, weights])  # starts the threads
        for call, expected in [
            (lambda: fo.gather_reduce(table, weights=weights, **bags), sizes),
            (lambda: fo.gather_reduce(table, reduce="max", **bags), 1),
            (lambda: grad(weights=weights), uses),
            (lambda: grad(add=True), 2 * uses),
            (lambda: fo.group_reduce(terms, indices, count=count, out=out), uses),
            (lambda: fo.group_reduce(terms, indices, "mean", count=count, out=out), uses > 0),
            (lambda: fo.scatter(out, indices, terms, reduce="max"), uses > 0),
        ]:
            with memory_left(32 * MB + 24 * n):
                call()
            np.testing.assert_array_equal(out[:, -1], expected)
        with memory_left(48 * MB + 16 * n):
            np.testing.assert_array_equal(np.diff(fo.group_indices(indices, count)[1]), uses)


@glibc
@pytest.mark.parametrize("case", [(2, 10_000, 128), (64, 10_000, 128), (64, 1_000_000, 1)])
def test_reductions_by_index_need_no_row_for_each_index_or_result_for_each_thread(case):
    run_alone(reduce_by_index_in_little_memory, *case)
