# Only other Cython modules use this one; see its .pxd.

from typing import final

__pyx_capi__: dict[str, object]

@final
class Nest: ...

@final
class Operand: ...
