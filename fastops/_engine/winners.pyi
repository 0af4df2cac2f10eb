from typing import Any, final

from fastops._engine.stages import Reader

@final
class RowSearcher(Reader):
    def __init__(self, scalar_type: int, least: bool, length: int) -> None: ...

@final
class ContestReader(Reader):
    def __init__(
        self, source: Any, scalar_type: int, least: bool, length: int, stride: int
    ) -> None: ...
