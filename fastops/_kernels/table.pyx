"""The leaves in use, and the cache sizes that steer them."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from fastops._kernels.vector cimport COMPILER, has_avx2, has_avx512


def compiler():
    return COMPILER.decode().strip()


def supported():
    """Name the instruction sets that this processor runs, slowest first."""
    return ["baseline"] + ["avx2"] * has_avx2() + ["avx512"] * has_avx512()


def use(capsule):
    """Adopt the leaves of one instruction set's module."""
    global leaves
    leaves = (<Leaves*>PyCapsule_GetPointer(capsule, "fastops.leaves"))[0]


def set_thresholds(idx stream, idx far):
    global stream_bytes, far_bytes
    stream_bytes = stream
    far_bytes = far
