"""Border modes and fill values, as pads, windows and patches take them."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._engine.border import BORDER_MODES
from fastops._engine.boxes import BoxReader, should_follow_source
from fastops._engine.piece import Piece
from fastops._engine.signature import is_real_or_time
from fastops._plan.arguments import option
from fastops._plan.arrays import as_array, ndim_of, once_each
from fastops._plan.conversion import Conversion
from fastops._plan.operators import Prepare
from fastops._plan.tracks import EXTRA, FILL, INDICES, SOURCE, TARGET, Loops, broadcast_strides
from fastops._plan.typing import Array, DType, Shape

CONSTANT = BORDER_MODES["constant"]


class Border(NamedTuple):
    """An axis of the source that is read through the border rule."""

    length: int
    stride: int
    column: int = -1  # of the origins that shift it
    fill_before: int = 0  # offsets among the fills
    fill_after: int = 0


class Fill(NamedTuple):
    """What stands outside the source in constant mode, in the result's dtype."""

    constant: Array | None  # None if it is the call's own operand
    strides: Shape | None = None  # along the result's axes, if it varies with them
    by_side: bool = False  # the constant has a pair for each axis
    cast: Any = None  # lets the plan serve other scalars; see `Plan`

    def tracks(self) -> dict[int, Shape]:
        return {} if self.strides is None else {FILL: self.strides}


def border_mode(mode: Any) -> int:
    return option(mode, "mode", BORDER_MODES)


def check_extendable(axis: int, length: int, mode: int) -> None:
    if length <= 0 and mode != CONSTANT:
        raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant'")


def _integer_limits(dtype: DType) -> range | None:
    """Return what an integer dtype can hold; `ml_dtypes` has narrow ones of its own."""
    if dtype.kind in "iu":
        unsigned, bits = dtype.kind == "u", 8 * dtype.itemsize
    elif match := dtype.kind == "V" and re.fullmatch(r"(u?)int(\d+)", dtype.name):
        unsigned, bits = bool(match[1]), int(match[2])
    else:
        return None
    return range(1 << bits) if unsigned else range(-1 << bits - 1, 1 << bits - 1)


def one_fill(value: Any, dtype: DType, name: str) -> Array:
    """Return one fill value as a 0-d array, cast as NumPy's assignment casts."""
    item = np.zeros((), dtype)
    if type(value) not in (int, float) and dtype.names is None and ndim_of(value, name):
        raise ValueError(f"{name} is {value!r:.80}, but must be one scalar")
    try:
        if limits := _integer_limits(dtype):
            value = int(value)
            if value not in limits:
                raise OverflowError
        item[()] = value
    except (OverflowError, ValueError, RuntimeError):  # The last is for a date in a short string.
        raise ValueError(f"{name} is {value!r:.80}, which dtype {dtype} cannot hold") from None
    except TypeError:
        raise TypeError(f"{name} is {value!r:.80}, which dtype {dtype} cannot hold") from None
    return item


def cast_of(operand: int, value: Any, dtype: DType, name: str) -> Any:
    """Return the `cast` of a plan whose constant for this operand is the `one_fill` of `value`."""
    if not is_real_or_time(value):
        return None
    return operand, value, lambda other: one_fill(other, dtype, name)


def scalar_fill(value: Any, dtype: DType, name: str) -> Fill:
    return Fill(one_fill(value, dtype, name), cast=cast_of(FILL, value, dtype, name))


def many_fills(dtype: DType, name: str, values: Array) -> Array:
    """Cast each of an array's values as `one_fill` does."""
    fills = np.zeros(values.shape, dtype)
    if values.dtype.kind in "biuf" and dtype.kind in "biufc" and values.size:
        one_fill(values.min(), dtype, name)
        one_fill(values.max(), dtype, name)
        fills[...] = values
    else:
        for index in np.ndindex(values.shape):
            fills[index] = one_fill(values[index], dtype, name)
    return fills


def broadcast_fill(value: Any, dtype: DType, shape: Shape, mode: int) -> Fill:
    """Take the `constant_values` of windows and patches, whose default is all zero bytes."""
    name = "constant_values"
    if value is None or mode != CONSTANT:
        zero = np.zeros((), dtype)
        return Fill(zero, cast=(FILL, value, lambda _: zero) if is_real_or_time(value) else None)
    if type(value) is np.ndarray:
        strides = broadcast_strides(as_array(value, name), shape, name)
        if value.dtype != dtype:
            cast = functools.partial(many_fills, dtype, name)
            raise Prepare(constant_values=functools.partial(once_each, cast))
        return Fill(None, strides if any(strides) else None)
    if type(value) in (int, float) or (dtype.names and type(value) is tuple):
        return scalar_fill(value, dtype, name)
    if not isinstance(value, list | tuple):
        if not np.ndim(value):
            return scalar_fill(value, dtype, name)
        raise Prepare(constant_values=functools.partial(as_array, name=name))
    fills = (
        np.array(value, dtype) if dtype.names else many_fills(dtype, name, as_array(value, name))
    )
    return Fill(fills, broadcast_strides(fills, shape, name))


def _in_source_order(loops: Loops, borders: Sequence[Border], item: int) -> Loops | None:
    """Sort a box's loops as the source lies, if reading it in the target's order would be slow."""
    if INDICES in loops.strides:  # The number of patches is free, and tied to the first loop.
        return None
    source = list(loops.strides[SOURCE])
    for track, border in enumerate(borders, EXTRA):
        source = [own + border.stride * step for own, step in zip(source, loops.strides[track])]
    if not should_follow_source(loops.counts, source, loops.strides[TARGET], item):
        return None
    order = sorted(range(len(source)), key=lambda k: -abs(source[k]) or -math.inf)
    strides = {track: tuple([own[k] for k in order]) for track, own in loops.strides.items()}
    return Loops(tuple([loops.counts[k] for k in order]), strides, loops.offsets)


def reading(
    reader_class: Any, borders: Sequence[Border], mode: int, loops: Loops, fill: Fill,
    convert: Conversion,
) -> list[Piece]:  # fmt: skip
    """Make the pieces that read through `borders`, whose coordinates are the extra tracks."""
    reader = None
    if borders:
        varies = fill.strides is not None or fill.by_side
        fills_late = mode == CONSTANT and (varies or convert.converter is not None)
        reader = reader_class(borders, mode, convert.item, fills_late)
        if reader_class is BoxReader and (turned := _in_source_order(loops, borders, convert.item)):
            loops = turned
            reader.keep_order()
        if convert.part_steps:
            loops.strides.setdefault(FILL, (0,) * len(loops.counts))
    return convert.pieces([loops], reader, extra=max(max(loops.strides) + 1 - EXTRA, 0))
