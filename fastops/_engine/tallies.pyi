from typing import Any, final

from fastops._engine.intake import Indices
from fastops._engine.stages import Reader

@final
class TallyReader(Reader):
    def __init__(
        self, indices: Indices, rule: Any, scalar_type: int, empty: bytes, weighted: bool
    ) -> None: ...
