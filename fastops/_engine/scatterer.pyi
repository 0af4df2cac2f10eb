from typing import final

from fastops._engine.intake import Indices
from fastops._engine.stages import Writer

@final
class IndexedWriter(Writer):
    def __init__(
        self, indices: Indices, reduce: str, item: int, value_type: int = 0, target_type: int = 0
    ) -> None: ...
