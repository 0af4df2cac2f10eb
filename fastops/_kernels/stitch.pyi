from fastops._core.typing import Array, Shape

def add(
    means: Array,
    totals: Array,
    kind: int,
    patches: Array,
    patch_kind: int,
    weights: Array | None,
    origins: Array,
    windowed: Shape,
) -> None: ...
def count_overlaps(
    counts: Array, shifts: Shape, lengths: Shape, origins: Array, size: Shape, limit: int
) -> int: ...
def lay_out(origins: Array, counts: Shape, strides: Shape, lasts: Shape) -> None: ...
def first_outside(origins: Array, lows: Shape, highs: Shape) -> int: ...
