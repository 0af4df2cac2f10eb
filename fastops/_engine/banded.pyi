from typing import Any

from typing_extensions import disjoint_base

from fastops._engine.convert import Converter
from fastops._engine.stages import Reader

@disjoint_base
class BandReader(Reader):
    def __init__(
        self, windows: Any, source: Any, accumulator: Any, kind: int, converter: Converter | None
    ) -> None: ...
