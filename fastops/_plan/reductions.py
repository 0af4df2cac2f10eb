"""The rule that all reductions share: what they take, what they give, and what they compute in.

A reader takes terms of `source`, combines them as `accumulator`, and yields finished values of
that type. The convert stage then narrows them to `dtype`.
"""

from typing import Any

import numpy as np

from fastops._engine.convert import Converter
from fastops._plan import dtypes
from fastops._plan.arguments import flag, option
from fastops._plan.borders import one_fill
from fastops._plan.conversion import check_convertible, dtype_of, plain_converter
from fastops._plan.dtypes import BOOL, F16, F32, U64, Number
from fastops._plan.typing import Array, DType

REDUCTIONS = {"sum": 0, "mean": 1, "max": 2, "min": 3}
SUM, MEAN, MAX, MIN = REDUCTIONS.values()
POSITION: DType = np.dtype(np.int64)


def _number(dtype: Any) -> Number:
    return dtypes.convertible(np.dtype(dtype), "the result")


class Reduction:
    """A valid `reduce` of terms of one dtype, with the options that go with it."""

    __slots__ = (
        "accumulator", "converter", "dtype", "empty", "ignore_nan", "kind", "result",
        "return_indices", "source",
    )  # fmt: skip

    def __init__(
        self, reduce: Any, source: DType, out: Any = None, dtype: Any = None, empty: Any = 0,
        ignore_nan: Any = False, return_indices: Any = False, *, weighted: bool = False,
        name: str = "x",
    ) -> None:  # fmt: skip
        """`ignore_nan` ends up false for terms that have no NaN. `empty` has the result's dtype."""
        self.kind = option(reduce, "reduce", REDUCTIONS)
        self.source = terms = dtypes.convertible(source, name, "reduced")
        self.ignore_nan = flag(ignore_nan, "ignore_nan") and terms.scalar_type >= F16
        self.return_indices = flag(return_indices, "return_indices")
        if self.is_extreme and terms.is_complex:
            raise TypeError(f"{name} has dtype {source}, but complex numbers have no {reduce}")
        if self.is_extreme and weighted:
            raise ValueError(f"weights were given, but reduce is {reduce!r}, not sum or mean")
        if self.return_indices and not self.is_extreme:
            raise ValueError(f"return_indices is set, but reduce is {reduce!r}, not max or min")
        usual = self._usual_dtype(weighted)
        if dtype is not None:
            self.dtype: DType = np.dtype(dtype)
        else:
            self.dtype = usual if out is None else dtype_of(out)
        keeps_bool = self.dtype == usual and usual.kind == "b"
        self.result = terms if keeps_bool else check_convertible(terms, self.dtype, name)
        self.accumulator = self._accumulator(_number(usual))
        self.converter: Converter | None = None
        if self.result != self.accumulator and not keeps_bool:
            self.converter = plain_converter(self.accumulator, self.result)
        self.empty: Array = one_fill(empty, self.dtype, "empty")

    @property
    def is_extreme(self) -> bool:
        return self.kind >= MAX

    def _usual_dtype(self, weighted: bool) -> DType:
        terms = self.source
        if self.is_extreme or terms.scalar_type >= F16:
            return terms.native
        if self.kind == MEAN or weighted:
            return dtypes.FLOATS[dtypes.float_type(terms.scalar_type)]
        return np.dtype(np.uint64 if terms.native.kind == "u" else np.int64)

    def _accumulator(self, usual: Number) -> Number:
        """Bools compete as uint8, and 16-bit floats as float32. Integer sums wrap at 64 bits."""
        if usual.scalar_type == BOOL:
            return _number(np.uint8)
        if usual.scalar_type <= U64:
            return usual
        if self.is_extreme:
            return usual.as_float(max(usual.scalar_type, F32))
        return usual.as_float(dtypes.sum_type(usual.scalar_type, self.result.scalar_type))
