from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

from fastops._engine.stages import Check

COUNTS: int

@final
class OverlapCheck(Check):
    def __init__(self, axes: Sequence[tuple[int, int, int, int, int]], limit: int) -> None: ...
    def room(self, counts: NDArray[Any], origins: NDArray[Any]) -> int: ...

def lay_out(
    origins: NDArray[Any],
    counts: tuple[int, ...],
    strides: tuple[int, ...],
    lasts: tuple[int, ...],
    first: int,
) -> None: ...
