from typing import Any, final

from fastops._engine.banded import BandReader
from fastops._engine.convert import Converter

@final
class PoolReader(BandReader):
    def __init__(
        self,
        windows: Any,
        source: Any,
        accumulator: Any,
        converter: Converter | None,
        rule: Any,
        mode: int,
        skips_padding: bool,
        has_empty_windows: bool,
    ) -> None: ...
