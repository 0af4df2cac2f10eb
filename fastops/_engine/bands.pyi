from typing import final

from fastops._engine.bordered import BorderReader

@final
class WindowReader(BorderReader): ...
