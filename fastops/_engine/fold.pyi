from typing import final

from fastops._engine.folding import Folding

@final
class FoldReader(Folding): ...
