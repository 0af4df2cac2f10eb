from typing import Any, final

__pyx_capi__: dict[str, object]

SCALAR_TYPES: dict[str, int]

@final
class Converter:
    def __init__(
        self, source: Any, target: Any, compute_type: int, scales: bool = False, wraps: bool = False
    ) -> None: ...
    def reads_in_place(self, stride: int, items: int) -> bool: ...
