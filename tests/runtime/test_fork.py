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
PRELUDE = """
import multiprocessing, os, signal, threading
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

def in_child(call):
    pid = os.fork()
    if not pid:
        signal.alarm(60)
        print(call(), flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
"""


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
def test_child_that_first_imports_fastops_after_torch_ran():
    code = """
        use_torch()
        in_child(lambda: (kernel(), kernel(2), in_child(lambda: kernel(2)))[1])
    """
    assert run(code) == ["1", "1"]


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
