from collections.abc import Sequence
from typing import final

from fastops._engine.bordered import BorderReader

__pyx_capi__: dict[str, object]

@final
class BoxReader(BorderReader):
    def keep_order(self) -> None: ...

def should_follow_source(
    counts: Sequence[int], source_strides: Sequence[int], target_strides: Sequence[int], item: int
) -> bool: ...
