from collections.abc import Callable, Iterable
from typing import Any, final

from fastops._engine.convert import Converter
from fastops._engine.piece import Piece
from fastops._engine.plan import Sizer

@final
class Joiner(Sizer):
    def __init__(
        self,
        piece: Piece,
        stacks: bool,
        crops: bool,
        axes: list[tuple[int, int, int]],
        promotions: list[tuple[Any, Converter | None]],
    ) -> None: ...

def take_in_each(arrays: Iterable[Any], intake: Callable[[Any, int], Any]) -> tuple[Any, ...]: ...
