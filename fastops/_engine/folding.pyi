from collections.abc import Sequence
from typing import Any

from typing_extensions import disjoint_base

from fastops._engine.convert import Converter
from fastops._engine.stages import Reader

@disjoint_base
class Folding(Reader):
    def __init__(
        self,
        axes: Sequence[tuple[Any, ...]],
        mode: int,
        term_type: int,
        window_item: int,
        converter: Converter | None,
    ) -> None: ...
