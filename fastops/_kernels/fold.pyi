from collections.abc import Sequence
from typing import final

from fastops._core.typing import Array, Shape

@final
class Fold:
    def __init__(self, axes: Sequence[Shape], kind: int, mode: int) -> None: ...
    def run(self, target: Array, sources: tuple[Array, ...]) -> None: ...
