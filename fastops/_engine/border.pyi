__pyx_capi__: dict[str, object]

BORDER_MODES: dict[str, int]

def period(length: int, mode: int) -> int: ...
