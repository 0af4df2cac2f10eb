"""Small calls of the operators, which the tests of the plan cache vary and make in turn."""

import copy

import fuzz
import numpy as np

import fastops as fo

ROWS = [3, 0, 1, 1]
WINDOW = {"padding": [[0, 1]], "stride": 1, "dilation": [1], "axes": [1]}
# The arguments of each operator for a (4, 4) array.
ARGUMENTS = {
    "to_plain": lambda x: ([x], {}),
    "transpose": lambda x: ([x, [1, 0]], {}),
    "reorder": lambda x: ([x, "aB2b"], {}),
    "add_n": lambda x: ([[x, x]], {}),
    "gather": lambda x: ([x, np.array(ROWS), 1], {"batch_dims": 0}),
    "batch_gather": lambda x: ([x, np.array(ROWS)], {}),
    "gather_grad": lambda x: ([x, np.array(ROWS), [4, 4], 1], {"batch_dims": 0}),
    "batch_gather_grad": lambda x: ([x, np.array(ROWS), [4, 4]], {}),
    "scatter_add": lambda x: ([np.zeros((4, 4), x.dtype), np.array(ROWS), x, 1], {"batch_dims": 0}),
    "gather_sum": lambda x: ([x, np.array(ROWS), np.array([0, 1, 1, 3, 4])], {}),
    "pad": lambda x: ([x, [[1, -1], [0, 0]]], {}),
    "pad_spatial": lambda x: ([x, [1, -1]], {"data_format": "HW"}),
    "pad_grad": lambda x: ([x, [[1, -1], [0, 0]], "edge"], {}),
    "sliding_window": lambda x: ([x, [2]], copy.deepcopy(WINDOW)),
    "sliding_window_transpose": lambda x: ([x, [6], [4]], copy.deepcopy(WINDOW) | {"axes": [0]}),
    "extract_patches": lambda x: ([x, np.array([[1]]), [4]], {"axes": [1]}),
    "tile_origins": lambda x: ([[4, 9], [1, 4], [1, 2]], {}),
}
WITH_ARRAYS = [name for name in ARGUMENTS if name != "tile_origins"]
WITH_OUT = [name for name in WITH_ARRAYS if name != "scatter_add"]
INDEXED = [name for name in ARGUMENTS if "gather" in name] + ["scatter_add", "extract_patches"]
FILLS = dict.fromkeys(["pad", "sliding_window", "extract_patches"], "constant_values")
FILLS["pad_spatial"] = "value"
CONVERTING = ["to_plain", "transpose", "reorder", "gather", *FILLS]
FACTORS = [(name, key) for name in CONVERTING for key in ("scale", "shift")]
FACTORS.append(("sliding_window_transpose", "scale"))


def square(dtype="f4"):
    return np.arange(1, 17).reshape(4, 4).astype(dtype)


def call_of(name, x, **extra):
    args, options = ARGUMENTS[name](x)
    return args, options | extra


def twice(name, args, options):
    """Try a call that may be new, and again now that it is not; return the verdict."""
    fuzz.try_call(name, args, options)
    return fuzz.try_call(name, args, options)


def in_both_orders(name, variants):
    """Try each call after all the others, from an empty cache; return the verdicts."""
    for order in (variants[::-1], variants):
        fo.set_cache_limit(0)
        fo.set_cache_limit(None)
        verdicts = [twice(name, *variant) for variant in order]
    return verdicts


def at_offset(x, offset):
    """Copy an array to so many bytes after the start of a cache line."""
    memory = np.zeros(x.nbytes + 128, "u1")
    moved = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64 + offset)
    moved[...] = x
    return moved
