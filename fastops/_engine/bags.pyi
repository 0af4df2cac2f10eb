from typing import final

from fastops._engine.intake import Indices
from fastops._engine.stages import Reader

@final
class BagReader(Reader):
    def __init__(self, indices: Indices, scalar_type: int, weighted: bool) -> None: ...
