from typing import final

from fastops._engine.intake import Indices
from fastops._engine.stages import Reader

__pyx_capi__: dict[str, object]

LEAST_LENT_ITEMS: int

@final
class IndexedReader(Reader):
    def __init__(self, indices: Indices, item: int) -> None: ...
