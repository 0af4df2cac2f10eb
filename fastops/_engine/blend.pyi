from typing import Any

from numpy.typing import NDArray

def add(
    means: NDArray[Any],
    totals: NDArray[Any],
    scalar_type: int,
    patches: NDArray[Any],
    patch_type: int,
    weights: NDArray[Any] | None,
    origins: NDArray[Any],
    windowed: tuple[int, ...],
) -> None: ...
def count_overlaps(
    counts: NDArray[Any],
    shifts: tuple[int, ...],
    lengths: tuple[int, ...],
    origins: NDArray[Any],
    size: tuple[int, ...],
    limit: int,
) -> int: ...
def lay_out(
    origins: NDArray[Any], counts: tuple[int, ...], strides: tuple[int, ...], lasts: tuple[int, ...]
) -> None: ...
def first_outside(origins: NDArray[Any], lows: tuple[int, ...], highs: tuple[int, ...]) -> int: ...
