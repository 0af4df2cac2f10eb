from collections.abc import Sequence
from typing import final

from fastops._core.typing import Array, Shape

@final
class Boxes:
    def __init__(
        self, axes: Sequence[Shape], item: int, mode: int, box_stride: int = 0
    ) -> None: ...
    def run(
        self, target: Array, source: Array, fills: Array, origins: Array | None = None
    ) -> None: ...
