from typing import final

from fastops._engine.stages import Reader

MOST_PICKED_BYTES: int

@final
class PickReader(Reader): ...

def pick_reader(
    places: tuple[int, ...], item: int, rows: int, stride: int
) -> PickReader | None: ...
