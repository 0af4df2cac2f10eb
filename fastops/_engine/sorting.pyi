from typing import Any

from numpy.typing import NDArray

from fastops._engine.intake import Indices

def sort_by_row(
    indices: NDArray[Any], intake: Indices, length: int
) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
def offsets_of_sorted(
    indices: NDArray[Any], intake: Indices, length: int, order: NDArray[Any] | None = None
) -> NDArray[Any] | None: ...
def flatten(
    flat: NDArray[Any],
    indices: NDArray[Any],
    intake: Indices,
    length: int,
    step: int,
    is_first: bool,
) -> NDArray[Any] | None: ...
def last_duplicates(rows: NDArray[Any], batches: int) -> NDArray[Any]: ...
def bags_of_positions(offsets: NDArray[Any], total: int) -> NDArray[Any]: ...
