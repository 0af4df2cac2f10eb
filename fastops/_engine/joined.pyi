from collections.abc import Callable, Iterable
from typing import Any, final

from fastops._engine.convert import Converter
from fastops._engine.piece import Piece
from fastops._engine.plan import Sizer
from fastops._engine.stages import Reader

@final
class JoinReader(Reader):
    def __init__(
        self, axes: int, axis: int, mode: int, item: int, pads: bool, promotes: bool,
        fills_late: bool,
    ) -> None: ...  # fmt: skip
    def names(self) -> tuple[int, ...]: ...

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
