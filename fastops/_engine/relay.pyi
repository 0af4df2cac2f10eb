from typing import final

from fastops._engine.stages import Reader

__pyx_capi__: dict[str, object]

@final
class Relay(Reader): ...
