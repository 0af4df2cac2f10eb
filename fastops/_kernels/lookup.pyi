from fastops._core.typing import Array

def gather(
    result: Array, x: Array, indices: Array, index_kind: int, axis: int, batch_dims: int, mode: int
) -> bool: ...
def scatter(
    target: Array,
    values: Array,
    kind: int,
    one_row: bool,
    indices: Array,
    index_kind: int,
    findings: int,
    axis: int,
    batch_dims: int,
    mode: int,
) -> None: ...
