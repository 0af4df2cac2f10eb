from fastops._core.typing import Array, Shape

def add(
    canvas: Array,
    kind: int,
    patches: Array,
    patch_kind: int,
    weights: Array | None,
    origins: Array,
    columns: Shape,
) -> None: ...
def lay_out(origins: Array, counts: Shape, strides: Shape, lasts: Shape) -> None: ...
def first_outside(origins: Array, lows: Shape, highs: Shape) -> int: ...
