from typing import Any, final

from fastops._engine.intake import Indices
from fastops._engine.stages import Reader

@final
class BagReader(Reader):
    def __init__(
        self, indices: Indices, rule: Any, has_indices: bool, weighted: bool, empty: bytes
    ) -> None: ...
