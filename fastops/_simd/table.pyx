"""The leaves in use, and the cache sizes that steer them."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from fastops._simd.vector cimport COMPILER, has_avx2, has_avx512


def compiler():
    return COMPILER.decode().strip()


def supported():
    """Name the instruction sets that this processor runs, slowest first."""
    return ["baseline"] + ["avx2"] * has_avx2() + ["avx512"] * has_avx512()


def use(capsule):
    """Adopt the leaves of one instruction set's module."""
    global leaves
    leaves = (<Leaves*>PyCapsule_GetPointer(capsule, "fastops.leaves"))[0]


def set_caches(idx l2, idx l3):
    """A copy gains from streaming once it exceeds the L3, and from prefetching sooner."""
    global stream_bytes, prefetch_bytes, l2_bytes
    stream_bytes, prefetch_bytes, l2_bytes = l3, l3 * 3 // 4, l2
