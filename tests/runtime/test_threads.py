import asyncio
import concurrent.futures
import json
import os
import sys

import modes
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastops as fo
from fastops._runtime import machine, team

pytestmark = pytest.mark.skipif(not team.openmp_version, reason="serial build")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
COUNT = "import fastops; print(fastops.get_num_threads())"


@pytest.fixture(autouse=True)
def five_threads():
    fo.set_num_threads(5)
    yield
    fo.set_num_threads(None)


def elsewhere(call):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_order_of_the_limits():
    assert elsewhere(fo.get_num_threads) == 5
    with fo.num_threads(9):
        assert (fo.get_num_threads(), elsewhere(fo.get_num_threads)) == (9, 5)
        with threadpool_limits(3):
            assert (fo.get_num_threads(), elsewhere(fo.get_num_threads)) == (3, 3)
        with threadpool_limits(2, "openmp"):
            assert (fo.get_num_threads(), elsewhere(fo.get_num_threads)) == (2, 5)
        with threadpool_limits(12), threadpool_limits(1, "blas"):
            assert fo.get_num_threads() == 9
    assert fo.get_num_threads() == 5


def test_tasks_have_their_own_count():
    async def count(n):
        with fo.num_threads(n):
            await asyncio.sleep(0)
            return fo.get_num_threads()

    async def both():
        return await asyncio.gather(count(2), count(3))

    assert asyncio.run(both()) == [2, 3]


@pytest.mark.parametrize("api", [None, "openmp"])
def test_overlapping_limits_leave_no_trace(api):
    with threadpool_limits():  # The other libraries do keep a trace, which this removes.
        first, second = threadpool_limits(1, api), threadpool_limits(2, api)
        first.restore_original_limits()
        assert fo.get_num_threads() == 2
        second.restore_original_limits()
        fo.set_num_threads(8)
        assert fo.get_num_threads() == 8


def test_limits_that_are_never_ended_do_not_pile_up():
    code = """
        import fastops, threadpoolctl
        from fastops._runtime import threads
        fastops.set_num_threads(9)
        for n in [1, 4] * 20:
            threadpoolctl.threadpool_limits(n)
        print(fastops.get_num_threads(), len(threads._process_limits.active))
    """
    assert modes.run_python(code) == "4 2"


def test_restoring_a_saved_state_ends_later_limits():
    saved = threadpool_info()
    threadpool_limits(1)
    threadpool_limits(limits=saved)
    assert fo.get_num_threads() == 5


def test_threadpool_info_lists_fastops():
    entries = json.loads(json.dumps(threadpool_info()))
    ours = [entry for entry in entries if entry["user_api"] == "fastops"]
    assert [(entry["num_threads"], entry["version"]) for entry in ours] == [(5, fo.__version__)]


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_absurd_counts(n, error):
    for function in (fo.set_num_threads, fo.num_threads):
        with pytest.raises(error, match="thread count"):
            function(n)
    assert fo.get_num_threads() == 5


@linux
def test_default_count():
    assert modes.run_python(COUNT, OMP_NUM_THREADS="7,2") == "7"
    assert int(modes.run_python(COUNT, OMP_NUM_THREADS="0")) == machine.usable_cores()
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); "
    assert modes.run_python(pin + COUNT) == "1"


V2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
V1 = """31 20 0:27 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpuacct,cpu
32 20 0:28 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"""
V1_LIMITS = {
    "cpu,cpuacct/a/cpu.cfs_quota_us": "50000",
    "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
    "memory/a/memory.limit_in_bytes": "4096",
}


@linux
@pytest.mark.parametrize(
    ("groups", "mounts", "limits"),
    [
        (
            "0::/a/b",
            V2,
            {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "4096"},
        ),
        (
            "0::/a b",
            V2,
            {"cpu.max": "100000 100000", "a b/memory.max": "max", "a b/memory.high": "4096"},
        ),
        ("3:cpu,cpuacct:/a\n2:memory:/a", V1.format("/"), V1_LIMITS),
        ("3:cpuacct,cpu:/a/b\n2:memory:/a/b", V1.format("/"), V1_LIMITS),
        ("3:cpuacct,cpu:/box/a\n2:memory:/box/a\n0::/", V1.format("/box"), V1_LIMITS),
    ],
)
def test_container_limits(groups, mounts, limits, tmp_path, monkeypatch):
    monkeypatch.setattr(team, "processors", 64)
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.usable_cores(str(tmp_path)), machine.usable_memory(str(tmp_path))) == (1, 4096)


def test_small_calls_are_serial():
    previous = team.set_policy(512 << 10, False)
    before = team.statistics()[0]
    fo.transpose(np.ones((100, 100)))
    assert team.statistics()[0] == before
    fo.transpose(np.ones((1000, 1000)))
    assert team.statistics()[0] == before + 1
    team.set_policy(*previous)


@linux
def test_many_callers_are_right_and_share_one_team():
    code = """
        import concurrent.futures, os, threading
        import numpy as np, fastops as fo
        fo.set_num_threads(4)
        before, done = len(os.listdir("/proc/self/task")), threading.Barrier(8)

        def work(k):
            x = np.arange(k, k + 250_000.0).reshape(500, 500)
            assert all(np.array_equal(fo.transpose(x), x.T) for _ in range(40))
            done.wait(60)
            threads = len(os.listdir("/proc/self/task")) - before
            done.wait(60)
            return threads

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            print(max(pool.map(work, range(8))))
    """
    assert int(modes.run_python(code)) <= 8 + 3


@pytest.mark.parametrize("setting", [{}, {"KMP_DUPLICATE_LIB_OK": "False"}])
def test_the_environment_is_left_alone(setting):
    code = """
        import os, subprocess, sys, numpy as np
        def environment():  # as a child sees it, so that a change made from C shows too
            show = "import os; print(sorted(os.environ.items()))"
            return dict(os.environ), subprocess.check_output([sys.executable, "-c", show])
        before = environment()
        import fastops as fo
        fo.transpose(np.ones((3000, 3000)))
        print(environment() == before, os.environ.get("KMP_DUPLICATE_LIB_OK"))
    """
    assert modes.run_python(code, **setting) == f"True {setting.get('KMP_DUPLICATE_LIB_OK')}"


def test_other_libraries_are_left_alone():
    code = """
        import numpy as np, threadpoolctl
        def counts(name):
            info = threadpoolctl.threadpool_info()
            return {each["num_threads"] for each in info if name in each["prefix"]}
        before = counts("blas")
        import fastops as fo
        fo.set_num_threads(3)
        fo.transpose(np.ones((3000, 3000)))
        print(counts("blas") == before, counts("omp"))
    """
    assert modes.run_python(code, OMP_NUM_THREADS="2") == "True {2}"
