from typing import final

from fastops._engine.stages import Reader

@final
class JoinReader(Reader):
    def __init__(
        self, axes: int, axis: int, mode: int, item: int, pads: bool, promotes: bool,
        fills_late: bool,
    ) -> None: ...  # fmt: skip
    def names(self) -> tuple[int, ...]: ...
