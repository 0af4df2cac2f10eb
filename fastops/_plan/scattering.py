"""How the values of a scatter reach the rows of its target."""

import functools
from typing import Any

import numpy as np

from fastops._engine.convert import Converter
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.scatterer import IndexedWriter
from fastops._plan import dtypes
from fastops._plan.borders import cast_of, one_fill
from fastops._plan.conversion import plain_converter, terms_of
from fastops._plan.copies import plain
from fastops._plan.dtypes import F16, F32, F64, U64, Number
from fastops._plan.operators import Prepare
from fastops._plan.tracks import SOURCE, TARGET, Loops
from fastops._plan.typing import Array, DType

PYTHON_SCALARS = {bool: 0, int: 0, float: 1, complex: 2}  # by how general they are
_BYTE = dtypes.convertible(np.dtype(np.uint8), "a byte")
_DOUBLE = dtypes.convertible(np.dtype(np.float64), "a float")


def scatter_piece(
    loops: Loops, target: Number, values: Number, converter: Converter | None, writer: IndexedWriter
) -> Piece:
    if target.is_complex:
        loops = loops.with_parts({TARGET: target.size, SOURCE: values.size})
    return Piece(Pipeline(target.size, values.size, converter=converter, writer=writer), *loops)


def _cast_first(values: Any, dtype: DType) -> Prepare:
    if not dtype.itemsize:  # A cast would choose a size of its own.
        return Prepare(values=lambda given: np.ndarray(given.shape, dtype))
    cast = np.empty_like if type(values) is np.ndarray and not values.size else np.asarray
    return Prepare(values=functools.partial(cast, dtype=dtype))


def _is_real_float(dtype: DType) -> bool:
    """NumPy's rule does not know, with every ml_dtypes, that bfloat16 is of float16's kind."""
    number = dtypes.number(dtype)
    return number is not None and number.scalar_type >= F16 and not number.is_complex


def _check_kind(values: Any, target: DType, reduce: str) -> None:
    """NumPy's same_kind rule, except that a sum alone minds the sign of integers."""
    number = dtypes.number(target)
    if type(values) in PYTHON_SCALARS:
        if (
            number
            and PYTHON_SCALARS[type(values)] > (number.scalar_type >= F16) + number.is_complex
        ):
            raise TypeError(f"values is {values}, which is not the same kind as {target}")
    elif not (
        values.dtype == target
        or not values.size
        or np.can_cast(values.dtype, target, "same_kind")
        or (_is_real_float(values.dtype) and _is_real_float(target))
        or (reduce != "sum" and values.dtype.kind in "iu" and target.kind in "iu")
    ):
        raise TypeError(f"values has dtype {values.dtype}, which is not the same kind as {target}")


def _number_of_target(dtype: DType, reduce: str) -> Number | None:
    if reduce == "set":
        return dtypes.number(dtype)
    if reduce == "sum":
        return dtypes.addable(dtype, "target")
    number = dtypes.convertible(dtype, "target", "reduced")
    if number.is_complex:
        raise TypeError(f"target has dtype {dtype}, but complex numbers have no {reduce}")
    return number


def _number_of_array(values: Any, target: Number) -> Number:
    """Have values that no converter takes cast first, to a type that loses nothing."""
    number = dtypes.number(values.dtype)
    if number is not None and number.is_complex == target.is_complex and values.size:
        return number
    nearest = target.native
    if values.size and target.scalar_type >= F16:
        own = number.scalar_type if number else F64 if values.itemsize > 4 else F32
        nearest = target.as_float(dtypes.float_type(own)).native
    if values.dtype != nearest:
        raise _cast_first(values, nearest)
    return target


class Values:
    """The valid values of a scatter into a target of one dtype.

    `target` and `given` are None where the items are only moved. If the writer cannot work in the
    target's own dtype, `wide` is the one to work in.
    """

    __slots__ = ("dtype", "given", "options", "reduce", "target", "wide")

    def __init__(self, values: Any, dtype: DType, reduce: str) -> None:
        self.dtype, self.reduce = dtype, reduce
        self.options: dict[str, Any] = {}
        self.target = self.given = _number_of_target(dtype, reduce)
        if type(values) not in PYTHON_SCALARS:
            self._take_array(plain(values, "values"))
        elif type(values) is float:
            self._take_float(values)
        else:
            self._take_constant(values)
        self.wide = self._wide_dtype()

    def _take_array(self, values: Array) -> None:
        _check_kind(values, self.dtype, self.reduce)
        target, sets = self.target, self.reduce == "set"
        if sets and values.dtype == self.dtype:
            self.target = self.given = None
        elif target is None or (sets and (target.swapped or self.dtype.kind == "b")):
            raise _cast_first(values, self.dtype)
        else:
            self.given = _number_of_array(values, target)

    def _take_float(self, value: float) -> None:
        """A Python float has no type of its own: it takes the target's, or for sums the terms'."""
        _check_kind(value, self.dtype, self.reduce)
        target = self.target
        if self.dtype.kind == "c":
            raise Prepare(values=complex)
        sums_halves = target is not None and target.is_half and self.reduce == "sum"
        if target is None or target.swapped:
            dtype = dtypes.FLOATS[F32] if sums_halves else self.dtype
            raise Prepare(values=functools.partial(one_fill, dtype=dtype, name="values"))
        is_single = sums_halves or target.scalar_type == F32
        self.options["single_numbers"] = [SOURCE] * is_single
        self.given = target.as_float(F32) if is_single else _DOUBLE

    def _take_constant(self, value: complex) -> None:
        """Any other Python number is cast to the target's type, and kept in the plan."""
        _check_kind(value, self.dtype, self.reduce)
        if self.reduce == "set":
            self.target = self.given = None
        elif self.target and self.target.is_half:
            return  # It is cast when the call is made again, on the `wide` dtype.
        fill = one_fill(value, self.target.native if self.target else self.dtype, "values")
        self.options["constants"] = {SOURCE: fill}
        self.options["cast"] = cast_of(SOURCE, value, fill.dtype, "values")

    def _wide_dtype(self) -> DType | None:
        target = self.target
        if self.reduce == "set" or target is None:
            return None
        if target.is_half:
            return self._terms().native
        return target.native if target.swapped else None

    def _terms(self) -> Number:
        """Floats are added in float32 at least. As in np.add.at, int32 values make it float64."""
        assert self.target and self.given
        if self.target.scalar_type < F16:
            return dtypes.convertible(self.target.native, "target")
        types = self.target.scalar_type, self.given.scalar_type
        return self.target.as_float(dtypes.float_type(*types))

    def piece(self, loops: Loops, indices: Any) -> Piece:
        target, given = self.target, self.given
        if target is None or given is None:
            item = self.dtype.itemsize
            return Piece(Pipeline(item, item, writer=IndexedWriter(indices, "set", item)), *loops)
        if self.reduce == "sum":
            terms = self._terms()
            term_type, converter = terms_of(given, terms)
            item = given.size if converter is None else terms.size
        else:
            if self.dtype.kind == "b":
                target = given = _BYTE
            term_type, item, converter = target.scalar_type, target.size, None
            if given != target and self.reduce == "set" and target.scalar_type <= U64:
                converter = Converter(given, target, term_type, wraps=True)
            elif given != target:
                converter = plain_converter(given, target)
        writer = IndexedWriter(indices, self.reduce, item, term_type, target.scalar_type)
        return scatter_piece(loops, target, given, converter, writer)
