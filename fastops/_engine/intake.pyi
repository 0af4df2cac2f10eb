from typing import final

from fastops._engine.stages import Check

INDEX_MODES: dict[str, int]
GROUPS_MODE: int

@final
class Indices:
    def __init__(self, scalar_type: int, mode: int, table: int, axis: int) -> None: ...

@final
class IndexCheck(Check):
    def __init__(self, indices: Indices, needs_rows: bool) -> None: ...

@final
class OffsetCheck(Check): ...

@final
class OriginCheck(Check):
    def __init__(self, lows: tuple[int, ...], highs: tuple[int, ...]) -> None: ...
