"""The types in which operators compute, and conversion between types."""

import math

import numpy as np


def native(dtype):
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_half(dtype):
    return dtype.name in ("float16", "bfloat16")


def wide(dtype):
    return np.dtype("f4") if is_half(dtype) else native(dtype)


def same_kind(source, target):
    """NumPy's rule, with bfloat16 as a float like any other."""
    return np.can_cast(wide(source), wide(target), "same_kind")


def arithmetic(*dtypes):
    double = any(
        d.name in ("float64", "complex128") or (d.kind in "iu" and d.itemsize >= 4) for d in dtypes
    )
    return np.dtype("f8" if double else "f4")


def usual_dtype(source, reduce, weighted=False):
    if reduce in ("max", "min") or source.kind not in "biu":
        return native(source)
    if reduce == "mean" or weighted:
        return arithmetic(source)
    return np.dtype("u8" if source.kind == "u" else "i8")


def _round_once(value, bits, least_exponent):
    """Round a Python number to `bits` significant bits, half to even, exactly."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    if isinstance(value, int):
        unit = 1 << max(abs(value).bit_length() - bits, 0)
        whole, rest = divmod(value, unit)
        return float((whole + (2 * rest > unit or (2 * rest == unit and whole % 2))) * unit)
    exponent = max(math.frexp(value)[1] - bits, least_exponent)
    return math.copysign(round(math.ldexp(value, -exponent)) * 2.0**exponent, value)


def part_type(dtype):
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def by_parts(dtype, compute):
    """Return complex numbers whose parts are `compute(np.real)` and `compute(np.imag)`."""
    real = compute(np.real)
    result = np.empty(real.shape, dtype)
    result.real, result.imag = real, compute(np.imag)
    return result


def convert(x, dtype):
    if native(x.dtype) == native(dtype):
        return x.astype(dtype)
    if dtype.kind == "c":
        return by_parts(dtype, lambda part: convert(part(x), part_type(dtype)))
    x = x.astype(wide(x.dtype))
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if x.dtype.kind == "f":
            x = np.clip(np.rint(np.where(np.isnan(x), 0, x).astype("f8")), -(2.0**65), 2.0**65)
        values = [min(max(int(value), low), high) for value in x.ravel().tolist()]
        return np.array(values, dtype).reshape(x.shape)
    formats = {"float16": (11, -24), "bfloat16": (8, -133), "float32": (24, -149)}
    if dtype.name in formats and x.dtype.itemsize >= 4 and x.dtype != "f4":
        values = [_round_once(value, *formats[dtype.name]) for value in x.ravel().tolist()]
        x = np.array(values, "f8").reshape(x.shape)
    return x.astype(wide(dtype)).astype(dtype)
