from typing import final

__pyx_capi__: dict[str, object]

BORDER_MODES: dict[str, int]

def period(length: int, mode: int) -> int: ...

@final
class RowTable: ...
