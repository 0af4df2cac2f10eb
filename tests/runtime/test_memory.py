import concurrent.futures
import pickle
import sys
import tracemalloc

import calls
import modes
import numpy as np
import pytest

import fastops as fo
from fastops._core import caching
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
    for length in range(1, 600):
        calls.assert_same(fo.pad(np.ones(length), 0), np.ones(length))
    assert max(cache.cache_info().currsize for cache in caching.caches) == 256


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
        import resource
        fo.set_num_threads(1)
        fo.set_cache_limit(1 << 30)
        result(300 << 20)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), -1))
        print(result(400 << 20).size >> 20)
    """
    assert modes.run_python(PRELUDE + code) == "400"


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
