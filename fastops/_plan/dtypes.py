"""Which dtypes the kernels can compute with, and in which scalar type they do it."""

from typing import NamedTuple

import numpy as np

from fastops._engine.convert import SCALAR_TYPES
from fastops._plan.typing import DType

# Bool, the integers from narrow to wide, and then the floats have ascending numbers.
BOOL, I32, I64, U64 = (SCALAR_TYPES[name] for name in ("bool", "int32", "int64", "uint64"))
F16, BF16, F32, F64 = (SCALAR_TYPES[name] for name in ("float16", "bfloat16", "float32", "float64"))
_BY_NAME = SCALAR_TYPES | {"complex64": F32, "complex128": F64}

INTP: DType = np.dtype(np.intp)
FLOATS: dict[int, DType] = {F32: np.dtype("f4"), F64: np.dtype("f8")}
COMPLEXES: dict[int, DType] = {F32: np.dtype("c8"), F64: np.dtype("c16")}


class Number(NamedTuple):
    """A numeric dtype as the kernels see it; a complex one is a pair of its scalar type."""

    scalar_type: int
    swapped: bool
    is_complex: bool
    native: DType
    size: int  # of one scalar

    @property
    def is_half(self) -> bool:
        return self.scalar_type in (F16, BF16)

    def as_float(self, scalar_type: int) -> "Number":
        """Return float32 or float64, or if this is complex, a pair of them."""
        return _NUMBERS[(COMPLEXES if self.is_complex else FLOATS)[scalar_type]]


_NUMBERS: dict[DType, Number] = {}  # Asking a dtype for its name takes microseconds.


def number(dtype: DType) -> Number | None:
    if dtype.names is not None:
        return None
    found = _NUMBERS.get(dtype)
    if found is None and dtype.kind not in "SUMm" and dtype.name in _BY_NAME:
        is_complex, native = dtype.kind == "c", np.dtype(dtype.type)
        size = dtype.itemsize // (2 if is_complex else 1)
        found = Number(_BY_NAME[dtype.name], not dtype.isnative, is_complex, native, size)
        _NUMBERS[dtype] = found
    return found


def convertible(dtype: DType, name: str, done: str = "converted") -> Number:
    found = number(dtype)
    if found is None:
        raise TypeError(
            f"{name} has dtype {dtype}, but only bool, integers, float16, bfloat16, float32, "
            f"float64, complex64 and complex128 can be {done}"
        )
    return found


def addable(dtype: DType, name: str) -> Number:
    found = number(dtype)
    if found is None or found.scalar_type == BOOL:
        raise TypeError(
            f"{name} has dtype {dtype}, but only integers, float16, bfloat16, float32, float64, "
            "complex64 and complex128 can be added"
        )
    return found


def real_type(dtype: DType, name: str) -> int:
    found = number(dtype)
    if found is None or found.is_complex:
        raise TypeError(
            f"{name} has dtype {dtype}, but must be bool, an integer, float16, bfloat16, float32 "
            "or float64"
        )
    return found.scalar_type


def float_type(*scalar_types: int) -> int:
    """The conversion rule: float64 if any type needs more than float32's 24 bits."""
    for each in scalar_types:
        if each == F64 or I32 <= each <= U64:
            return F64
    return F32


def sum_type(terms: int, result: int) -> int:
    """Unscaled sums into floats are float32, unless the terms or the result are float64."""
    return F64 if F64 in (terms, result) else F32


def rounding_once(source: int, target: int) -> int:
    """The scalar type through which a conversion without arithmetic rounds only once."""
    if source == target or (I64 <= source <= U64 and target <= U64):
        return source
    if source <= U64 and I64 <= target <= U64:
        return I64
    return float_type(source, target)


for _dtype in (*FLOATS.values(), *COMPLEXES.values()):
    number(_dtype)
