"""The team in unfriendly settings. Each case runs in its own interpreter, under a time limit."""

import importlib.util
import platform
import sys
import textwrap

import modes
import pytest

from fastops._runtime import machine, team

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not team.openmp_version, reason="needs /proc and OpenMP"
)
PRELUDE = """
import concurrent.futures, os, re, resource, threading, time
import numpy as np

def tasks():
    return {int(task) for task in os.listdir("/proc/self/task")}

at_start = tasks()
import fastops as fo
from fastops._runtime import team
team.set_policy(0, False)
x = np.arange(1e6).reshape(1000, 1000)
out = np.zeros_like(x)

def kernel():
    out[:] = 0
    return np.array_equal(fo.transpose(x, out=out), x.T)

def elsewhere(call):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()

def here(call):
    return call()

def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return bool(condition())

def leave_address_space(size):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + size, -1))

def forbid_threads():
    if not os.getuid():
        os.setuid(65534)  # The limit does not bind root.
    resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
"""
callers = pytest.mark.parametrize("caller", ["here", "elsewhere"])


def run(code, **environment):
    return modes.run_python(PRELUDE + textwrap.dedent(code), **environment)


@callers
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "cores"}])
def test_bound_threads_use_every_core(caller, setting):
    code = f"""
        def cores_of_the_team():
            assert kernel()
            working = tasks() - at_start | {{threading.get_native_id()}}
            return len(set().union(*map(os.sched_getaffinity, working)))
        print(fo.get_num_threads(), {caller}(cores_of_the_team) >= fo.get_num_threads())
    """
    assert run(code, **setting) == f"{machine.usable_cores()} True"


@callers
@pytest.mark.parametrize("setting", [{}, {"OMP_THREAD_LIMIT": "2"}, {"OMP_PROC_BIND": "true"}])
def test_each_part_is_done_once(caller, setting):
    code = f"""
        def add(size, times):
            a, b = np.ones(size), np.ones(size)
            for _ in range(times):
                fo.add_n([a, b], out=a)
            return int(a.min()), int(a.max())
        fo.set_num_threads(4)
        print(*{caller}(lambda: add(10**7, 1) + add(10**5, 200)))
    """
    assert run(code, **setting) == "2 2 201 201"


def test_callers_that_take_turns_leave_one_team_and_then_none():
    code = """
        fo.set_num_threads(16)
        turn, done, right = threading.Semaphore(0), threading.Event(), []
        def call():
            right.append(kernel())
            turn.release()
            done.wait()
        for _ in range(20):
            threading.Thread(target=call, daemon=True).start()
            turn.acquire()
        print(sum(right), team.statistics()[0], len(tasks() - at_start) - 20 <= 16)
        # LLVM's and Intel's OpenMP keep their workers for the next team.
        kept = 14 if re.search("libi?omp", open("/proc/self/maps").read()) else 0
        print(eventually(lambda: len(tasks() - at_start) <= 20 + kept), elsewhere(kernel))
    """
    assert run(code).split() == ["20", "20", "True", "True", "True"]


@callers
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("limit", ["leave_address_space(4 << 20)", "forbid_threads()"])
def test_a_call_is_serial_if_no_thread_can_start(caller, warm, limit):
    code = f"""
        def limited():
            fo.set_num_threads({2 if warm else 1})
            kernel()
            {limit}
            fo.set_num_threads(64)
            return kernel(), kernel()
        print(*{caller}(limited))
    """
    assert run(code) == "True True"


def test_a_call_is_serial_if_only_small_stacks_fit():
    code = """
        fo.set_num_threads(4)
        leave_address_space(200 << 20)
        print(kernel())
    """
    assert run(code, OMP_STACKSIZE="512M") == "True"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_workers_that_another_library_ended_are_not_counted_on():
    code = """
        import torch
        torch.set_num_threads(2)
        fo.set_num_threads(32)
        kernel()
        torch.ones(2000, 2000) + 1
        time.sleep(0.5)  # The workers that torch has no use for are ending.
        forbid_threads()
        print(kernel())
    """
    assert run(code) == "True"


def bits_under(change, check):
    """Change the caller's floating-point mode, with workers that started before it and after."""
    code = f"""
        import ctypes
        a = np.random.default_rng(0).integers(1, 1 << 26, (2, 1 << 20), "u4").view("f4")
        expected, tiny, one = (a[0] + a[1]).tobytes(), np.float32(1e-40), np.float32(1)
        def same_bits(threads):
            with fo.num_threads(threads):
                return fo.add_n(list(a)).tobytes() == expected
        def changed():
            same_bits(2)
            {change}
            small = fo.add_n([a[0, :99], a[1, :99]]).tobytes() == expected[: 4 * 99]
            return small, same_bits(1), same_bits(2), same_bits(5), bool({check})
        print(*elsewhere(changed), *changed())
    """
    return run(code).split()


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_flushing_to_zero_changes_no_bit_and_stays_on():
    change = "__import__('torch').set_flush_denormal(True)"
    assert bits_under(change, "not (tiny * one).view('u4')") == ["True"] * 10


def test_the_rounding_mode_changes_no_bit_and_stays_set():
    upward = {"x86_64": 0x800, "aarch64": 0x400000}.get(platform.machine())
    if not upward:
        pytest.skip("the value of FE_UPWARD is not known here")
    change = f"ctypes.CDLL(None).fesetround({upward})"
    assert bits_under(change, "one + tiny > one") == ["True"] * 10


def test_a_paused_team_leaves_large_calls_to_a_pair():
    code = """
        fo.set_num_threads(2)
        team.set_policy(0, True)
        allowed, before = os.sched_getaffinity(0), tasks()
        team.pause()
        print(kernel(), team.statistics()[0], len(tasks() - before) <= 2)
        print(all(os.sched_getaffinity(task) == allowed for task in tasks()))
        print(eventually(lambda: tasks() == before))
    """
    assert run(code).split() == ["True", "1", "True", "True", "True"]
