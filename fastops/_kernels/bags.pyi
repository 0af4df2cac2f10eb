from fastops._core.typing import Array

def first_bad_offset(offsets: Array, count: int) -> int: ...
def gather_sum(
    result: Array,
    x: Array,
    kind: int,
    indices: Array,
    index_kind: int,
    offsets: Array,
    weights: Array | None,
) -> bool: ...
def scatter_rounded(
    target: Array,
    values: Array,
    kind: int,
    one_row: bool,
    indices: Array,
    index_kind: int,
    axis: int,
    batch_dims: int,
    mode: int,
) -> None: ...
