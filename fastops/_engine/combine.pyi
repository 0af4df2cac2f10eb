from typing import Any, final

@final
class Summer:
    def __init__(
        self, tracks: list[int], numbers: list[Any], target: Any, compute_type: int, scales: bool
    ) -> None: ...
