from typing import Any, final

from fastops._engine.banded import BandReader
from fastops._engine.convert import Converter
from fastops._engine.stages import Check, Reader

@final
class SpreadReader(BandReader):
    def __init__(
        self,
        windows: Any,
        source: Any,
        accumulator: Any,
        converter: Converter | None,
        kind: int,
        skips_padding: bool,
    ) -> None: ...

@final
class RouteReader(Reader):
    def __init__(self, scalar_type: int, terms: int, length: int, channels: int) -> None: ...

@final
class PositionsCheck(Check):
    def __init__(self, length: int) -> None: ...
