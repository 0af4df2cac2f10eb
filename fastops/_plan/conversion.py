"""The rules of `dtype`, `scale` and `shift`, and the convert stage that they come to."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._engine.convert import Converter
from fastops._engine.inlayout import InLayout
from fastops._engine.piece import Piece, Pipeline
from fastops._plan import copies, dtypes
from fastops._plan.arrays import once_each
from fastops._plan.dtypes import F32, Number
from fastops._plan.operators import Prepare, remembered
from fastops._plan.tracks import (
    FILL,
    SCALE,
    SHIFT,
    SOURCE,
    TARGET,
    Axes,
    Loops,
    broadcast_axes,
    strides_along,
)  # fmt: skip
from fastops._plan.typing import Array, DType, Shape

# x * 1 + -0.0 is x, for either zero too.
_IDENTITY = {
    (track, scalar_type): np.array(value, dtype)
    for track, value in ((SCALE, 1), (SHIFT, -0.0))
    for scalar_type, dtype in dtypes.FLOATS.items()
}
# A real shift of complex numbers is a pair: the shift, and the identity for the imaginary part.
_SHIFT_PAIRS = {
    scalar_type: np.dtype([("real", dtype), ("identity", dtype)])
    for scalar_type, dtype in dtypes.FLOATS.items()
}


def dtype_of(x: Array | InLayout) -> DType:
    return x._data.dtype if isinstance(x, InLayout) else x.dtype


def _as_factor(dtype: DType, value: Any) -> Array:
    return once_each(functools.partial(_cast_factor, dtype), np.asarray(value))


def _cast_factor(dtype: DType, array: Array) -> Array:
    if dtype.names is None:
        return copies.copy(array, dtype)
    pairs = np.empty(array.shape, dtype)
    copies.copy(array, out=pairs["real"])
    pairs["identity"] = -0.0
    return pairs


class Factors:
    """A call's `scale` and `shift`, as operands of a plan."""

    __slots__ = ("axes", "constants", "single_numbers", "strides")

    def __init__(self) -> None:
        self.axes: dict[int, Axes] = {}
        self.strides: dict[int, Shape] = {}
        self.constants: dict[int, Array] = {}
        self.single_numbers: list[int] = []

    def add(
        self, track: int, value: Any, name: str, shape: Shape, compute: int, paired: bool = False
    ) -> None:
        """Take a factor that broadcasts against `shape`, for arithmetic in the type `compute`."""
        dtype = _SHIFT_PAIRS[compute] if paired else dtypes.FLOATS[compute]
        if value is None:
            self.constants[track] = _IDENTITY[track, compute]
        elif type(value) is float and not paired:
            self.single_numbers += [track] * (compute == F32)
        elif type(value) is np.ndarray:
            self.axes[track] = broadcast_axes(value, shape, name)
            self.strides[track] = strides_along(value.strides, self.axes[track], len(shape))
            if value.dtype is not dtype and (paired or value.dtype != dtype):
                dtypes.real_type(value.dtype, name)
                raise Prepare(**{name: functools.partial(_as_factor, dtype)})
        elif type(value) in (complex, int):  # Any int that fits has been taken in as a float.
            raise TypeError(
                f"{name} is {value!r:.80}, but must be a real number that NumPy can hold"
            )
        else:
            raise Prepare(**{name: functools.partial(_as_factor, dtype)})

    def operands(self, fill: Array | None = None) -> dict[str, Any]:
        constants = self.constants if fill is None else self.constants | {FILL: fill}
        return {"constants": constants, "single_numbers": self.single_numbers}


def result_dtype(source: DType, out: Any, dtype: Any, scales: bool, name: str = "x") -> DType:
    """Return `dtype`, else `out`'s, else the source's, or a float type for scaled integers."""
    if dtype is not None:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    if out is not None:
        return dtype_of(out)
    if scales and (scalar_type := dtypes.convertible(source, name).scalar_type) < dtypes.F16:
        return dtypes.FLOATS[dtypes.float_type(scalar_type)]
    return source


def check_convertible(source: Number, dtype: DType, name: str) -> Number:
    target = dtypes.convertible(dtype, "the result")
    if target.scalar_type == dtypes.BOOL:
        raise TypeError("dtype is bool, but nothing converts to bool; compare instead")
    if target.is_complex != source.is_complex:
        raise TypeError(
            f"{name} has dtype {source.native}, and the result {dtype}, but real and complex "
            "numbers do not convert to one another"
        )
    return target


def plain_converter(source: Number, target: Number) -> Converter:
    """Make the stage that casts, rounding once and saturating."""
    return Converter(source, target, dtypes.rounding_once(source.scalar_type, target.scalar_type))


class Conversion:
    """How the items that a plan reads become those of its result.

    Complex numbers are converted as pairs of reals, so then `item` is the size of one of those.
    """

    __slots__ = ("converter", "dtype", "factors", "item", "part_steps", "result_item")

    def __init__(
        self, source: DType, shape: Shape, out: Any, dtype: Any, scale: Any, shift: Any,
        takes_any_out: bool = False, name: str = "x",
    ) -> None:  # fmt: skip
        """With `takes_any_out`, `out` sets the dtype even if nothing else asks for a conversion."""
        scales = scale is not None or shift is not None
        out = out if scales or takes_any_out else None
        self.dtype = result_dtype(source, out, dtype, scales, name)
        self.converter, self.part_steps, self.factors = None, None, Factors()
        if not scales and self.dtype == source:
            self.item = self.result_item = source.itemsize
            return
        number = dtypes.convertible(source, name)
        target = check_convertible(number, self.dtype, name)
        self.item, self.result_item = number.size, target.size
        if number.is_complex:
            self.part_steps = {TARGET: target.size, SOURCE: number.size, FILL: target.size}
        if not scales:
            self.converter = plain_converter(number, target)
            return
        compute = dtypes.float_type(number.scalar_type, target.scalar_type)
        self.converter = Converter(number, target, compute, scales=True)
        self.factors.add(SCALE, scale, "scale", shape, compute)
        self.factors.add(
            SHIFT, shift, "shift", shape, compute, number.is_complex and shift is not None
        )
        if self.part_steps and shift is not None:
            self.part_steps[SHIFT] = dtypes.FLOATS[compute].itemsize

    def operands(self, fill: Array | None = None, cast: Any = None) -> dict[str, Any]:
        """Return the options of a `Plan` that say where its factors, and a constant fill, are."""
        return self.factors.operands(fill) | {"cast": cast}

    def pieces(self, nests: Sequence[Loops], reader: Any = None, extra: int = 0) -> list[Piece]:
        """Make pieces that read, convert, and write by strides. The reader has `extra` tracks."""
        pipeline = Pipeline(
            self.result_item, self.item, reader=reader, converter=self.converter,
            extra_items=(0,) * extra,
        )  # fmt: skip
        if self.part_steps:
            nests = [loops.with_parts(self.part_steps) for loops in nests]
        return [Piece(pipeline, *loops) for loops in nests]


class Accumulation:
    """How the terms of an adjoint are added up: their number, the sum's and the result's dtype."""

    __slots__ = ("converter", "dtype", "result", "source", "sum", "term_type")

    def __init__(self, source: DType, name: str, dtype: Any, scales: bool) -> None:
        converts = dtype is not None or scales
        self.source = (dtypes.convertible if converts else dtypes.addable)(source, name)
        self.dtype = result_dtype(self.source.native, None, dtype, scales)
        sum_type = dtypes.float_type if scales else dtypes.sum_type
        if self.dtype.kind == "c" and not self.source.is_complex:
            wanted = dtypes.convertible(self.dtype, "the result").scalar_type
            widest = sum_type(self.source.scalar_type, wanted)
            raise Prepare(**{name: functools.partial(np.asarray, dtype=dtypes.COMPLEXES[widest])})
        self.result = check_convertible(self.source, self.dtype, name)
        given, wanted = self.source.scalar_type, self.result.scalar_type
        if scales or wanted >= dtypes.F16:
            self.sum = self.source.as_float(sum_type(given, wanted))
        elif given >= dtypes.F16:
            raise TypeError(f"{name} has dtype {source}, which cannot be added up as {self.dtype}")
        else:
            self.sum = dtypes.addable(self.result.native, "the result")
        self.term_type, self.converter = terms_of(self.source, self.sum, scales)

    def copying(self, loops: Loops) -> list[Piece]:
        """Make the piece for unscaled sums of one term each."""
        source, result, converter = self.source, self.result, None
        if result.scalar_type <= dtypes.U64 and source != result:
            converter = Converter(source, result, result.scalar_type, wraps=True)
        elif source != result:
            converter = plain_converter(source, result)
        if source.is_complex:
            loops = loops.with_parts({TARGET: result.size, SOURCE: source.size})
        return [Piece(Pipeline(result.size, source.size, converter=converter), *loops)]


@remembered
def accumulation(
    source: DType, name: str, dtype: Any, of_out: DType | None, scales: bool
) -> Accumulation:
    return Accumulation(source, name, of_out if dtype is None else dtype, scales)


def terms_of(source: Number, sums: Number, scales: bool = False) -> tuple[int, Converter | None]:
    """Return the type in which the adding leaves take terms, and the stage that makes them so."""
    if scales:
        return sums.scalar_type, Converter(source, sums, sums.scalar_type, scales=True)
    if not source.swapped and (
        source.scalar_type == sums.scalar_type or (source.is_half and sums.scalar_type == F32)
    ):
        return source.scalar_type, None
    if sums.scalar_type <= dtypes.U64:
        return sums.scalar_type, Converter(source, sums, sums.scalar_type, wraps=True)
    return sums.scalar_type, plain_converter(source, sums)
