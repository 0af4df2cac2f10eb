import concurrent.futures
import os
import pickle
import sys
import tracemalloc

import calls
import modes
import numpy as np
import pytest

import fastops as fo
from fastops._engine import cache
from fastops._runtime import memory

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PRELUDE = """
        import re, time
        import numpy as np, fastops as fo
        def megabytes(field):
            totals = open("/proc/self/smaps_rollup").read()
            return int(re.search(field + ": +([0-9]+)", totals)[1]) >> 10
        def result(size):
            return fo.to_plain(np.broadcast_to(np.uint8(1), size))
        def leave_address_space(size):
            import resource
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + size, -1))
"""


def result(size):
    return fo.to_plain(np.broadcast_to(np.uint8(7), size))


@pytest.fixture(autouse=True)
def fresh_cache():
    fo.set_cache_limit(0)
    fo.set_cache_limit(None)
    yield
    fo.set_cache_limit(None)


@pytest.mark.parametrize("size", [4096, 100_000, 1 << 20, 9 << 20])
def test_results_are_aligned_ordinary_arrays(size):
    tracemalloc.start()
    array = result(size)
    traced = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert traced >= size and array.ctypes.data % 64 == 0
    assert array.flags.owndata and array.base is None
    assert np.array_equal(pickle.loads(pickle.dumps(array)), array)
    array.resize(2 * size, refcheck=False)
    assert (array[:size] == 7).all() and not array[size:].any()
    array.resize(3, refcheck=False)
    assert array.tolist() == [7, 7, 7]


def test_large_blocks_are_recycled_and_poisoned_in_tests():
    address = result(1 << 20).ctypes.data
    again = memory.empty((1 << 20,), np.dtype("u1"))
    assert again.ctypes.data == address and (again == 0xA5).all()


def test_numpy_keeps_its_own_allocator():
    result(1 << 20)
    np.ones(5 << 20)
    assert memory.usage()[:2] == (1, 1 << 20)


def test_the_cache_is_bounded():
    arrays = [result(1 << 20) for _ in range(20)]
    del arrays
    assert memory.usage()[0] == 8
    fo.set_cache_limit(3 << 20)
    assert memory.usage()[:2] == (3, 3 << 20)
    fo.set_cache_limit(0)
    result(1 << 20)
    assert memory.usage()[:2] == (0, 0)
    with pytest.raises(ValueError, match="nbytes"):
        fo.set_cache_limit(-1)


def test_unused_blocks_age_out():
    result(9 << 20)
    for _ in range(40):
        result(1 << 20)
    assert memory.usage()[:2] == (1, 1 << 20)


def test_freeing_from_other_threads():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        batches = [[result(200_000 + k)] for k in range(100)]
        assert list(pool.map(lambda batch: batch.pop()[-1], batches)) == [7] * 100


def test_plan_caches_are_bounded():
    for length in range(1, 20_000):
        calls.assert_same(fo.pad(np.ones(length), 0), np.ones(length))
    assert 4 << 20 < cache.usage()[1] <= 16 << 20


@linux
@pytest.mark.parametrize("calls", [1, 10])
def test_idle_blocks_are_offered_to_the_system(calls):
    code = f"""
        for _ in range({calls}):
            result(64 << 20)
        deadline = time.monotonic() + 20
        while megabytes("LazyFree") < 60 and time.monotonic() < deadline:
            time.sleep(0.05)
        print(megabytes("LazyFree") >= 60)
        kept = result(64 << 20)  # and freed at exit
    """
    assert modes.run_python(PRELUDE + code) == "True"


@linux
def test_the_cache_is_emptied_before_a_memory_error():
    code = """
        fo.set_num_threads(1)
        fo.set_cache_limit(1 << 30)
        result(300 << 20)
        leave_address_space(200 << 20)
        print(result(400 << 20).size >> 20)
    """
    assert modes.run_python(PRELUDE + code) == "400"


# Calls `team.launch` as a kernel does, with a demand for scratch that the test chooses.
LAUNCH = """
        import ctypes as c
        from fastops._runtime import memory, team
        class Demand(c.Structure):
            _fields_ = [(name, c.c_ssize_t) for name in ("traffic", "scratch", "units")]
            _fields_ += [("costly_parts", c.c_int)]
        Work = c.CFUNCTYPE(None, c.c_void_p, c.c_ssize_t, c.c_ssize_t, c.c_void_p)
        name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
        address = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
            ("PyCapsule_GetPointer", c.pythonapi)
        )
        capsule = team.__pyx_capi__["launch_or"]
        Launch = c.PYFUNCTYPE(c.c_int, Work, c.c_void_p, Demand, c.c_void_p)
        launch = Launch(address(capsule, name(capsule)))
        def scratches(size, units=1):
            seen = []
            def work(call, part, parts, scratch):
                c.memset(scratch, 1, size)
                seen.append(scratch)
            launch(Work(work), None, Demand(2 << 20, size, units, False), None)
            return seen
"""


@linux
def test_the_cache_is_emptied_before_scratch_fails():
    code = """
        fo.set_num_threads(1)
        fo.set_cache_limit(1 << 30)
        result(300 << 20)
        leave_address_space(20 << 20)
        print(len(scratches(100 << 20)), memory.usage()[0])
        fo.set_num_threads(8)
        print(len(scratches(200 << 20, 8)))  # There is room for one thread's.
        try:
            scratches(1 << 30)
        except MemoryError as error:
            print(error)
    """
    printed = modes.run_python(PRELUDE + LAUNCH + code)
    assert printed == f"1 0\n1\nno memory for {1 << 30} bytes of scratch"


@linux
def test_scratch_is_aligned_and_kept_until_the_cache_is_turned_off():
    code = """
        import resource
        fo.set_cache_limit(1 << 30)
        print({scratches(size)[0] % 64 for size in (1, 4096, 4097, 40 << 20)})
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        scratches(40 << 20)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 15)
        before = megabytes("Rss")
        fo.set_cache_limit(0)
        print(before - megabytes("Rss") >= 38)
    """
    assert modes.run_python(PRELUDE + LAUNCH + code).split() == ["{0}", "True", "True"]


@linux
@pytest.mark.parametrize("size", [3 * 600 * 600 * 4, (4 << 20) + 1, (2 << 20) + 1, 300_000])
def test_kept_results_take_little_more_than_their_size(size):
    code = f"""
        result(1 << 20)
        before = megabytes("Rss")
        kept = [result({size}) for _ in range((400 << 20) // {size})]
        print(megabytes("Rss") - before)
    """
    assert int(modes.run_python(PRELUDE + code)) < 400 * 1.05


@pytest.mark.skipif(
    not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="needs huge pages"
)
@pytest.mark.parametrize(("setting", "body"), [("1", "hg"), ("0", "")])
def test_huge_pages_are_asked_for_as_numpy_does_and_never_under_the_tail(setting, body):
    code = """
        def advice(address):
            pattern = r"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$"
            mappings = re.findall(pattern, open("/proc/self/smaps").read(), re.M | re.S)
            for low, high, flags in mappings:
                if int(low, 16) <= address < int(high, 16):
                    return "".join({"hg", "nh"} & set(flags.split()))
        array = result(9 << 20)
        print([advice(array.ctypes.data + at) for at in (-1, 0, (8 << 20) - 1, 8 << 20)])
    """
    printed = modes.run_python(PRELUDE + code, NUMPY_MADVISE_HUGEPAGE=setting)
    assert printed == str(["nh", body, body, "nh"])


@linux
def test_memory_is_flat_over_10000_calls_of_random_sizes():
    code = """
        import sys
        rng, line, sizes = np.random.default_rng(0), np.ones(1 << 20, "f4"), []
        operators = [
            fo.transpose, lambda x: fo.pad(x, 1), lambda x: fo.add_n([x, x]),
            lambda x: fo.reorder(x, "nC8c"),
            lambda x: fo.gather(x, [0, 1], 1), lambda x: fo.sliding_window(x, (1, 2), padding=1),
            lambda x: fo.pad_grad(x, (1, 0), "edge"), lambda x: fo.gather(x, [len(x)]),
        ]
        references = sys.getrefcount(line)
        for call in range(10_000):
            rows, columns = (2 ** rng.uniform(1, 10, 2)).astype(int)
            try:
                operators[call % 8](line[: rows * columns].reshape(rows, columns))
            except IndexError:
                pass
            if call % 2500 == 2499:
                sizes.append(megabytes("Rss") - (fo._runtime.memory.usage()[1] >> 20))
        print(max(sizes) - sizes[0] < 12, sys.getrefcount(line) - references)
    """
    assert modes.run_python(PRELUDE + code) == "True 0"
