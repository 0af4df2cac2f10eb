"""oneDNN's reorder and sum, through its C interface.

The library is `$ONEDNN_LIBRARY`, else the one that `pip install onednn-cpu-gomp` brings. It is
loaded before NumPy, because a newer build may need its own C++ runtime.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_void_p
from pathlib import Path

_PATH = Path(os.environ.get("ONEDNN_LIBRARY", Path(sys.prefix, "lib", "libdnnl.so.3")))
if not _PATH.exists():
    raise ImportError(f"oneDNN is not at {_PATH}")
_library = ctypes.CDLL(str(_PATH))
_library.dnnl_version.restype = ctypes.POINTER(c_int * 3)
__version__ = ".".join(map(str, _library.dnnl_version().contents))

_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}
_SOURCE, _TARGET, _MANY_SOURCES, _IMPLEMENTATION = 1, 17, 1024, 8


class RefusedError(Exception):
    """oneDNN has no implementation for the request."""


class _Argument(ctypes.Structure):
    _fields_ = (("name", c_int), ("memory", c_void_p))


def _create(what, *arguments):
    handle = c_void_p()
    if status := getattr(_library, f"dnnl_{what}")(byref(handle), *arguments):
        raise RefusedError(f"dnnl_{what} returned {status}")
    return handle


_engine = _create("engine_create", 1, ctypes.c_size_t(0))
_stream = _create("stream_create", _engine, 1)


def _describe(shape, data, tag):
    dims = (c_int64 * 12)(*shape)
    return _create(
        "memory_desc_create_with_string_tag",
        len(shape),
        dims,
        _TYPES[data.dtype.name],
        tag.encode(),
    )


def _ready(descriptor, arrays, descriptions, names):
    """Return a call that runs the primitive and gives the last array."""
    primitive = _create("primitive_create", descriptor)
    arguments = (_Argument * len(arrays))()
    for k, ((data, _), description, name) in enumerate(zip(arrays, descriptions, names)):
        memory = _create("memory_create", description, _engine, c_void_p(data.ctypes.data))
        arguments[k] = _Argument(name, memory)

    def run():
        _library.dnnl_primitive_execute(primitive, _stream, len(arrays), arguments)
        return arrays[-1][0]

    name = c_char_p()
    _library.dnnl_primitive_desc_query(descriptor, _IMPLEMENTATION, 0, byref(name))
    run.implementation = name.value.decode()
    return run


def reorder(shape, source, target):
    """Prepare a reorder. Each side is (physical array, tag in `abcd` letters)."""
    of, to = _describe(shape, *source), _describe(shape, *target)
    descriptor = _create("reorder_primitive_desc_create", of, _engine, to, _engine, None)
    return _ready(descriptor, [source, target], [of, to], [_SOURCE, _TARGET])


def add_n(shape, sources, target):
    count = len(sources)
    descriptions = [_describe(shape, *array) for array in (*sources, target)]
    descriptor = _create(
        "sum_primitive_desc_create", _engine, descriptions[-1], count,
        (c_float * count)(*[1] * count), (c_void_p * count)(*descriptions[:-1]), None,
    )  # fmt: skip
    names = [*range(_MANY_SOURCES, _MANY_SOURCES + count), _TARGET]
    return _ready(descriptor, [*sources, target], descriptions, names)
