"""Which dtypes the kernels can compute with, and in which type they do it."""

from typing import NamedTuple

import numpy as np

from fastops._core.caching import cached
from fastops._core.typing import DType

# The kinds of vector.h, in its order.
_NAMES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"
_KINDS = {name: kind for kind, name in enumerate(_NAMES.split())}
BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 = _KINDS.values()
_KINDS |= {"complex64": F32, "complex128": F64}

INTP: DType = np.dtype(np.intp)
FLOATS: dict[int, DType] = {F32: np.dtype("f4"), F64: np.dtype("f8")}


class Number(NamedTuple):
    """A numeric dtype as the kernels see it; a complex one is a pair of its kind."""

    kind: int
    swapped: bool
    is_complex: bool
    native: DType


@cached
def number(dtype: DType) -> Number | None:
    if dtype.names is not None or dtype.name not in _KINDS:
        return None
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    return Number(_KINDS[dtype.name], not dtype.isnative, dtype.kind == "c", native)


def addable(dtype: DType, name: str) -> Number:
    found = number(dtype)
    if found is None or found.kind == BOOL:
        raise TypeError(
            f"{name} has dtype {dtype}, but only integers, float16, bfloat16, float32, float64, "
            "complex64 and complex128 can be added"
        )
    return found


def real_kind(dtype: DType, name: str) -> int:
    found = number(dtype)
    if found is None or found.is_complex:
        raise TypeError(
            f"{name} has dtype {dtype}, but only bool, integers, float16, bfloat16, float32 and "
            "float64 can be converted"
        )
    return found.kind


def float_kind(*kinds: int) -> int:
    """The conversion rule: float64 if any kind needs more than float32's 24 bits."""
    return F64 if any(kind == F64 or I32 <= kind <= U64 for kind in kinds) else F32


@cached
def conversion_kind(of: DType, to: DType) -> int:
    """The kind through which a conversion without arithmetic rounds only once."""
    source, target = [found.kind for dtype in (of, to) if (found := number(dtype))]
    if source == target or (I64 <= source <= U64 and target <= U64):
        return source
    if source <= U64 and I64 <= target <= U64:
        return I64
    return float_kind(source, target)
