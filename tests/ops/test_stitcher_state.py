"""A stitcher stays whole through pickles, copies, interrupts, threads and forks."""

import copy
import inspect
import itertools
import os
import pickle
import sys
import threading
from pathlib import Path

import modes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo
from fastops._engine import cache

RECORDED = Path(__file__).parents[1] / "data" / "stitchers.npz"


class Named(fo.Stitcher):
    def __init__(self, name):
        super().__init__((2,))
        self.name = name


def filled(value, count=1, dtype="f4"):
    return np.full((count, 2, 40), value, dtype), np.zeros((count, 1), int)


@pytest.mark.parametrize("name", ["uniform", "gaussian", "hann", "array", "widened", "empty"])
def test_pickles_of_the_first_release_open_and_go_on(name):
    with np.load(RECORDED) as archive:
        case = {key.split(".")[1]: archive[key] for key in archive if key.startswith(name)}
    stitcher = pickle.loads(case["stitcher"].tobytes())
    assert stitcher.result().dtype == case["so_far"].dtype
    assert_array_equal(stitcher.result(), case["so_far"])
    for each in (pickle.loads(pickle.dumps(stitcher)), stitcher):
        each.add(case["patches"], case["origins"])
        tie = case["final"].dtype.kind == "u"  # An integer result may round either way.
        assert_allclose(each.result(), case["final"], rtol=1e-6, atol=tie)


def test_a_later_format_is_refused():
    state = fo.Stitcher((2,)).__getstate__()
    with pytest.raises(ValueError, match="format 3"):
        fo.Stitcher.__new__(fo.Stitcher).__setstate__(state | {"format": 3})


def test_a_subclass_keeps_its_attributes():
    assert pickle.loads(pickle.dumps(Named("left"))).name == "left"


@pytest.mark.parametrize("memory", [bytes, bytearray])
@pytest.mark.parametrize("earlier", [0, 1])
def test_unpickled_from_buffers_it_uses_its_own_memory(memory, earlier):
    original, buffers = fo.Stitcher((2, 40), weights=np.ones(40)), []
    original.add(*filled(1, earlier))
    stream = pickle.dumps(original, 5, buffer_callback=buffers.append)
    lent = [memory(buffer) for buffer in buffers]
    stitcher = pickle.loads(stream, buffers=lent)
    stitcher.add(*filled(3))
    assert_array_equal(stitcher.result(), 2 if earlier else 3)
    assert lent and lent == [memory(buffer) for buffer in buffers]


def test_loaded_from_a_read_only_memory_map(tmp_path):
    joblib = pytest.importorskip("joblib")
    original = fo.Stitcher((2, 40))
    original.add(*filled(1))
    joblib.dump(original, tmp_path / "stitcher")
    stitcher = joblib.load(tmp_path / "stitcher", mmap_mode="r")
    stitcher.add(*filled(3))
    assert_array_equal(stitcher.result(), 2)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("earlier", [0, 1])
def test_copies_are_independent(duplicate, earlier):
    one = fo.Stitcher((2, 40))
    one.add(*filled(1, earlier))
    other = duplicate(one)
    one.add(*filled(3))
    other.add(*filled(5))
    assert_array_equal(one.result(), 2 if earlier else 3)
    assert_array_equal(other.result(), 3 if earlier else 5)


def test_a_copy_goes_on_to_the_same_bits():
    patches = np.random.default_rng(0).random((1500, 2, 40), "f4")
    one, origins = fo.Stitcher((2, 40)), np.zeros(1500, int)
    one.add(patches[:900], origins[:900])
    other = pickle.loads(pickle.dumps(one))
    for each in (one, other):
        each.add(patches[900:], origins[900:])
    assert_array_equal(one.result(), other.result())


def interrupted(call, step):
    """Raise KeyboardInterrupt at a step of a call; return whether the call came that far."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if frame.f_code.co_flags & inspect.CO_GENERATOR:  # Closing one swallows exceptions.
            return None
        if next(steps) == step:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize(
    ("earlier", "count", "dtype"), [(0, 2, "f4"), (2, 2, "f4"), (2, 2, "f8"), (600, 600, "f4")]
)
def test_an_interrupt_leaves_a_batch_in_whole_or_not_at_all(earlier, count, dtype):
    outcomes = set()
    for step in itertools.count():
        stitcher = fo.Stitcher((2, 40))
        stitcher.add(*filled(8, earlier))
        batch = filled(2, count, dtype)
        cache.clear()  # So every call takes the same steps, the planner's among them.
        if not interrupted(lambda: stitcher.add(*batch), step):  # noqa: B023
            break
        before = stitcher.result()
        stitcher.add(*filled(0, count))  # shows the totals
        outcomes.add(tuple(np.unique(np.float64([before, stitcher.result()]).round(2))))
    assert outcomes == ({(4, 8), (3.33, 5)} if earlier else {(0,), (1, 2)})


def test_pickled_while_another_thread_adds():
    stitcher, stop = fo.Stitcher((300, 300)), threading.Event()
    batch = np.stack([np.zeros((300, 300)), np.full((300, 300), 2.0)]), np.zeros((2, 2), int)
    stitcher.add(*batch)

    def keep_adding():
        while not stop.is_set():
            stitcher.add(*batch)

    thread = threading.Thread(target=keep_adding)
    thread.start()
    try:
        copies = [pickle.loads(pickle.dumps(stitcher)) for _ in range(20)]
    finally:
        stop.set()
        thread.join()
    for each in copies:
        assert_array_equal(each.result(), 1)
        each.add(batch[0][:1], batch[1][:1])
        assert np.ptp(each.result()) == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_while_another_thread_adds():
    code = """
        import os, signal, threading
        import numpy as np
        import fastops as fo

        stitcher, stop = fo.Stitcher((500, 500)), threading.Event()
        batch = np.stack([np.zeros((500, 500)), np.full((500, 500), 2.0)]), np.zeros((2, 2), int)
        stitcher.add(*batch)

        def keep_adding():
            while not stop.is_set():
                stitcher.add(*batch)

        thread = threading.Thread(target=keep_adding)
        thread.start()
        statuses = set()
        for _ in range(10):
            if not (pid := os.fork()):
                signal.alarm(15)
                whole = (stitcher.result() == 1).all()
                other = threading.Thread(target=lambda: fo.Stitcher((1,)) and stitcher.add(*batch))
                other.start()
                other.join()
                os._exit(0 if whole else 1)
            statuses.add(os.waitpid(pid, 0)[1])
        stop.set()
        thread.join()
        print(statuses)
    """
    assert modes.run_python(code) == "{0}"


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="needs the least size of a stack")
def test_on_a_small_thread_stack():
    code = """
        import os, threading
        import numpy as np
        import fastops as fo

        def stitch():
            for patches in (np.ones((2, 3, 99, 99), ">i2"), np.ones((2, 3, 99, 99), "f2")):
                stitcher = fo.Stitcher((100, 99, 3), axes=(0, 1), weights="hann")
                stitcher.add(patches.transpose(0, 2, 3, 1), [[0, 0], [1, 0]])
                print(stitcher.result().min())

        threading.stack_size(max(1 << 16, os.sysconf("SC_THREAD_STACK_MIN")))
        threading.Thread(target=stitch).start()
    """
    assert modes.run_python(code).split() == ["1.0", "1.0"]
