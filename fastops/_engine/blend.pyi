from collections.abc import Sequence
from typing import final

from fastops._engine.stages import Writer

OPERANDS: dict[str, int]

@final
class OverlapWriter(Writer):
    def __init__(
        self,
        axes: Sequence[tuple[int, int, int, int]],
        scalar_type: int,
        reads: int,
        weighted: bool,
        canvas_bytes: int,
    ) -> None: ...
