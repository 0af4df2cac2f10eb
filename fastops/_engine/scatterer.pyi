from typing import final

from fastops._engine.intake import Indices
from fastops._engine.stages import Writer

@final
class IndexedWriter(Writer):
    def __init__(
        self, indices: Indices, item: int, adds: int | None = None, sum_type: int = -1
    ) -> None: ...
