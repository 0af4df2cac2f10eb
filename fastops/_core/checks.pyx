"""The two checks that every call makes, and that cost too much in Python for a tiny one."""

from collections.abc import Sequence

cimport numpy as cnp
from cpython.number cimport PyIndex_Check, PyNumber_Index

cnp.import_array()


cdef object _integers(object value, str name, object whole, int depth):
    if type(value) is int:
        return value
    if depth and (
        isinstance(value, (tuple, list))
        or isinstance(value, Sequence) and not isinstance(value, (str, bytes))
    ):
        if len(value) > 128:
            raise ValueError(f"{name} has {len(value)} entries, more than an array has axes")
        return tuple([_integers(entry, name, whole, depth - 1) for entry in value])
    if isinstance(value, cnp.ndarray):
        if value.size > 256:
            raise ValueError(f"{name} has {value.size} entries, more than an array has axes")
        if value.dtype.kind in "iu" or not value.size:
            return _integers(value.tolist(), name, whole, depth)
    elif not isinstance(value, (bool, cnp.generic)) or isinstance(value, cnp.integer):
        if hasattr(value, "__array__") and getattr(value, "ndim", 0):
            return _integers(value.__array__(), name, whole, depth)
        if PyIndex_Check(value):
            return int(PyNumber_Index(value))
    raise TypeError(f"{name} is {whole!r:.200}, but must be of integral type")


def integers(value, str name):
    """Return an integer, or sequences of them two deep, as exact `int`s in tuples; keep None.

    Only such values may key a cache, to which 1, 1.0 and True are the same.
    """
    return None if value is None else _integers(value, name, value, 2)


cdef (char*, char*) _bounds(cnp.ndarray array) noexcept:
    cdef char* low = cnp.PyArray_BYTES(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def near(cnp.ndarray a, cnp.ndarray b):
    """Tell whether two arrays' address ranges meet."""
    cdef (char*, char*) first = _bounds(a), second = _bounds(b)
    return first[0] < second[1] and second[0] < first[1]


def same_place(cnp.ndarray a, cnp.ndarray b):
    """Tell whether two arrays have each element at the same address."""
    return (
        cnp.PyArray_BYTES(a) == cnp.PyArray_BYTES(b)
        and cnp.PyArray_ITEMSIZE(a) == cnp.PyArray_ITEMSIZE(b)
        and cnp.PyArray_SAMESHAPE(a, b)
        and (<object>a).strides == (<object>b).strides
    )


def nested(cnp.ndarray array):
    """Tell whether each axis steps over all the shorter ones, so that no elements overlap."""
    cdef Py_ssize_t span, stride
    cdef int axis, other
    for axis in range(cnp.PyArray_NDIM(array)):
        span = cnp.PyArray_ITEMSIZE(array)
        for other in range(cnp.PyArray_NDIM(array)):
            stride = abs(cnp.PyArray_STRIDE(array, other))
            if other != axis and stride <= abs(cnp.PyArray_STRIDE(array, axis)):
                span += (cnp.PyArray_DIM(array, other) - 1) * stride
        if cnp.PyArray_DIM(array, axis) > 1 and abs(cnp.PyArray_STRIDE(array, axis)) < span:
            return False
    return True
