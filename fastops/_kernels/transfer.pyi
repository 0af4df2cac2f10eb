from collections.abc import Sequence
from typing import final

from fastops._core.pieces import Piece
from fastops._core.typing import Array

OPERATIONS: dict[str, int]

@final
class Transfer:
    def __init__(
        self,
        operation: str,
        pieces: Sequence[Piece],
        items: Sequence[int],
        types: Sequence[tuple[int, bool]] = (),
        compute: int = ...,
        sources: int = 1,
    ) -> None: ...
    def run(
        self,
        target: Array,
        sources: Sequence[Array],
        forms: Sequence[int] | None = None,
        scales: Array | None = None,
    ) -> None: ...
