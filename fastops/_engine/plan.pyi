from collections.abc import Callable, Sequence
from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastops._engine.intake import Indices
from fastops._engine.piece import Piece
from fastops._engine.stages import Check

@disjoint_base
class Sizer: ...

@final
class Plan:
    @property
    def nbytes(self) -> int: ...
    def __init__(
        self,
        launches: Sequence[list[Piece]],
        result: tuple[Any, ...] | None = None,
        wrapping: tuple[Any, ...] | None = None,
        finish: Callable[[Any, Any], Any] | None = None,
        *,
        checks: Sequence[Check] = (),
        constants: dict[int, NDArray[Any]] | None = None,
        single_numbers: Sequence[int] = (),
        indices: Indices | None = None,
        refuse: Callable[..., Any] | None = None,
        axes: dict[int, tuple[int | None, ...]] | None = None,
        fixed: dict[int, int] | None = None,
        positions: bool = False,
        sizer: Sizer | None = None,
        cast: tuple[int, Any, Callable[[Any], NDArray[Any]]] | None = None,
    ) -> None: ...

def strides_of_new(shape: tuple[int, ...], item: int, fortran: bool) -> tuple[int, ...]: ...
