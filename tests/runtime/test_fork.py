"""No hang after fork. Each case runs in its own interpreter, under a time limit."""

import importlib.util
import sys
import textwrap

import modes
import pytest

from fastops._runtime import team

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not team.openmp_version, reason="needs fork and OpenMP"
)
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
PRELUDE = '''
import ctypes, multiprocessing, os, signal, threading, time
import numpy as np

def kernel(threads=None):
    import fastops as fo
    from fastops._runtime import team
    team.set_policy(0, False)
    x = np.arange(1e6).reshape(1000, 1000)
    with fo.num_threads(threads):
        assert np.array_equal(fo.transpose(x), x.T)
        return fo.get_num_threads()

def use_torch():
    import torch
    torch.set_num_threads(2)
    return int((torch.ones(2000, 2000) + 1).sum())

def tasks():
    return len(os.listdir("/proc/self/task"))

def team_size(threads):
    """Run a kernel, and count the threads that it took."""
    __import__("fastops").set_cache_limit(0)  # The cache has a thread too.
    before = tasks()
    kernel(threads)
    deadline = time.monotonic() + 20
    while tasks() - before + 1 < threads and time.monotonic() < deadline:
        kernel(threads)  # The caller may have finished before the others could start.
    return tasks() - before + 1

def in_child(call, fork=os.fork):
    pid = fork()
    if not pid:
        signal.alarm(60)
        print(call(), flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
'''


def run(code):
    return modes.run_python(PRELUDE + textwrap.dedent(code)).split()


def test_pool_after_the_parent_ran_kernels():
    code = """
        kernel(2)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(kernel, [None, 3]))
        print(kernel(2))
    """
    assert run(code) == ["1", "3", "2"]


def test_fork_while_another_thread_is_inside_a_call():
    code = """
        kernel(2)
        stop = threading.Event()
        def spin():
            while not stop.is_set():
                kernel(2)
        thread = threading.Thread(target=spin)
        thread.start()
        for _ in range(20):
            in_child(lambda: kernel(2))
        stop.set()
    """
    assert run(code) == ["2"] * 20


def test_fork_from_c_which_runs_no_python_hook():
    assert run("kernel(2); in_child(lambda: team_size(3), ctypes.PyDLL(None).fork)") == ["3"]


def test_fork_from_another_thread():
    code = """
        kernel(2)
        thread = threading.Thread(target=lambda: (kernel(2), in_child(lambda: team_size(3))))
        thread.start()
        thread.join()
    """
    assert run(code) == ["3"]


def test_fork_while_other_threads_allocate():
    code = """
        import fastops as fo
        stop = threading.Event()
        def result():
            return fo.to_plain(np.broadcast_to(np.uint8(1), 5 << 20)).min()
        def churn():
            while not stop.is_set():
                result()
        for _ in range(2):
            threading.Thread(target=churn).start()
        for _ in range(20):
            in_child(result)
        stop.set()
    """
    assert run(code) == ["1"] * 20


def test_the_child_starts_with_an_empty_cache():
    code = """
        for _ in range(9):
            kernel()
        from fastops._runtime import memory
        in_child(lambda: memory.usage()[0])
        print(memory.usage()[0])
    """
    assert run(code) == ["0", "1"]


@needs_torch
def test_torch_in_the_child_after_only_fastops_ran():
    assert run("import torch; kernel(2); in_child(use_torch)") == ["8000000"]


@needs_torch
@pytest.mark.parametrize("blank_proc", [False, True])
def test_child_that_first_imports_fastops_after_torch_ran(blank_proc):
    code = f"""
        import builtins, io
        real_open = open
        def gvisor_open(path, *rest, **options):
            if path != "/proc/self/stat":
                return real_open(path, *rest, **options)
            return io.StringIO("1 (python) R" + " 0" * 49)
        use_torch()
        builtins.open = gvisor_open if {blank_proc} else real_open
        def child():
            default, size = kernel(), team_size(3)
            in_child(lambda: team_size(4))
            return f"{{default}} {{size}}"
        in_child(child)
    """
    assert run(code) == ["4", "1", "3"]


@needs_torch
def test_child_that_imports_torch_and_then_fastops():
    assert run("in_child(lambda: __import__('torch') and team_size(3))") == ["3"]


@needs_torch
@pytest.mark.parametrize("first", ["torch", "fastops"])
def test_data_loader_with_a_count_set_in_the_parent(first):
    code = f"""
        import {first}, torch, fastops
        fastops.set_num_threads(2)
        kernel(), use_torch()
        options = {{"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}}
        print(*torch.utils.data.DataLoader([None, None], None, collate_fn=kernel, **options))
    """
    assert run(code) == ["2", "2"]


@needs_torch
def test_data_loader():
    code = """
        import torch
        kernel(2), use_torch()
        options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
        print(*torch.utils.data.DataLoader([None, 2], None, collate_fn=kernel, **options))
    """
    assert run(code) == ["1", "2"]


@needs_torch
@pytest.mark.parametrize(
    "order", ["fastops, torch, sklearn.cluster", "sklearn.cluster, torch, fastops"]
)
def test_either_import_order(order):
    pytest.importorskip("sklearn")
    code = f"""
        import {order}
        labels = sklearn.cluster.KMeans(2, n_init=1).fit_predict(np.arange(2000.0)[:, None])
        print(kernel(2), use_torch(), len(set(labels)))
    """
    assert run(code) == ["2", "8000000", "2"]
