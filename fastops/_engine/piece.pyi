from collections.abc import Sequence
from typing import final

from fastops._engine.combine import Summer
from fastops._engine.convert import Converter
from fastops._engine.stages import Reader, Writer

TRACKS: dict[str, int]

@final
class Pipeline:
    def __init__(
        self,
        target_item: int,
        source_item: int,
        *,
        reader: Reader | None = None,
        converter: Converter | None = None,
        combiner: Summer | None = None,
        writer: Writer | None = None,
        extra_items: Sequence[int] = (),
    ) -> None: ...

@final
class Piece:
    def __init__(
        self,
        pipeline: Pipeline,
        counts: Sequence[int],
        strides: dict[int, tuple[int, ...]],
        offsets: dict[int, int] | None = None,
        valid: Sequence[int] | None = None,
    ) -> None: ...
