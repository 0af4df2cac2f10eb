"""Names for the types that recur in signatures."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Pairs: TypeAlias = tuple[tuple[int, int], ...]
Ints: TypeAlias = int | np.integer[Any] | Sequence[int] | Array
PadWidths: TypeAlias = Ints | Sequence[int | Sequence[int]]
