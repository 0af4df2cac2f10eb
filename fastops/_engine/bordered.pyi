from collections.abc import Sequence

from typing_extensions import disjoint_base

from fastops._engine.stages import Reader

@disjoint_base
class BorderReader(Reader):
    def __init__(
        self, borders: Sequence[tuple[int, ...]], mode: int, item: int, fills_late: bool
    ) -> None: ...
