"""The ways to spell a pad's widths and fills, and the shapes that follow from them."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastops._plan.arguments import LARGEST, flat, integers, one_axis
from fastops._plan.arrays import as_array, ndim_of
from fastops._plan.borders import (
    CONSTANT,
    Fill,
    border_mode,
    check_extendable,
    many_fills,
    one_fill,
    scalar_fill,
)
from fastops._plan.operators import remembered
from fastops._plan.tracks import EXTRA, strides_along
from fastops._plan.typing import DType, Pairs, Shape

_FORMATS = ("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC", "HW", "CHW", "HWC")


class Widths:
    """Valid widths for each axis, and what follows from them whatever the array's lengths.

    Negative widths crop first. Constant mode needs no crop, since its box may simply start inside
    the array, and so it may crop the other side's fill too.
    """

    __slots__ = ("borders", "crops", "growth", "mode", "origins", "pairs", "tracks")

    def __init__(self, pairs: Pairs, mode: int, order: Shape | None = None) -> None:
        """`order` lists the axes that may be padded, if the later one's fill is not to win."""
        self.pairs, self.mode = pairs, mode
        self.growth = tuple(map(sum, pairs))
        self.crops = min(map(min, pairs), default=0) < 0
        self.borders: list[tuple[int, int, int, int]] = []  # axis, its place in order, crops
        self.tracks: dict[int, Shape] = {}  # the borders' coordinates
        self.origins: dict[int, int] = {}
        for place, axis in enumerate(range(len(pairs)) if order is None else order):
            before, after = pairs[axis]
            if before or after:
                start, end = (0, 0) if mode == CONSTANT else (max(-before, 0), max(-after, 0))
                track = EXTRA + len(self.borders)
                self.borders.append((axis, place, start, end))
                self.tracks[track] = strides_along((1,), (axis,), len(pairs))
                self.origins[track] = -before - start

    def padded(self, shape: Shape) -> Shape:
        padded = tuple(map(operator.add, shape, self.growth))
        for axis, _, start, end in self.borders if self.crops or 0 in shape else ():
            kept = shape[axis] - start - end
            if min(padded[axis], kept) < 0:
                raise ValueError(
                    f"pad_width {self.pairs[axis]} crops more than axis {axis}'s {shape[axis]}"
                )
            if padded[axis]:
                check_extendable(axis, kept, self.mode)
        return padded

    def kept(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """Return where the part that is not cropped starts, its shape, and its padded start."""
        befores = tuple([before for before, _ in self.pairs])
        if not self.crops:
            return (0,) * len(shape), shape, befores
        starts = tuple([max(-before, 0) for before in befores])
        ends = [length + min(after, 0) for length, (_, after) in zip(shape, self.pairs)]
        kept = tuple([max(end - start, 0) for start, end in zip(starts, ends)])
        return starts, kept, tuple([max(before, 0) for before in befores])


def _pairs(widths: Any, ndim: int) -> Pairs:
    """Spell out (before, after) for each axis, broadcasting as `numpy.pad` does."""
    if widths is None:
        raise TypeError("pad_width is None, but must be of integral type")
    if widths == () and not ndim:
        return ()
    rows = widths if type(widths) is tuple and tuple in map(type, widths) else (widths,)
    rows = tuple([flat(row, "pad_width") for row in rows])
    if len(rows) not in (1, ndim) or any([not 1 <= len(row) <= 2 for row in rows]):
        raise ValueError(f"pad_width is {widths}, which does not broadcast to {ndim} pairs")
    pairs = tuple([(row[0], row[-1]) for row in rows])
    if not -LARGEST < min(map(min, pairs)) <= max(map(max, pairs)) < LARGEST:
        raise ValueError(f"pad_width is {widths}, but widths must be smaller than 2**60")
    return pairs if len(pairs) == ndim else pairs * ndim


@remembered
def numpy_widths(pad_width: Any, mode: Any, ndim: int) -> Widths:
    """Take widths as `numpy.pad` does, or as a mapping from axes."""
    if type(pad_width) in (int, tuple, list) or not isinstance(pad_width, Mapping):
        return Widths(_pairs(integers(pad_width, "pad_width"), ndim), border_mode(mode))
    axes = integers(list(pad_width), "an axis in pad_width")
    pairs = [(0, 0)] * ndim
    for axis, width in zip(axes, integers(list(pad_width.values()), "pad_width")):
        pairs[one_axis(axis, ndim, "pad_width")] = _pairs(width, 1)[0]
    return Widths(tuple(pairs), border_mode(mode))


def _format_letters(data_format: Any, ndim: int) -> str:
    if data_format is not None and not isinstance(data_format, str):
        raise TypeError(f"data_format is {data_format!r}, but must be a string")
    if data_format is None and not 3 <= ndim <= 5:
        raise ValueError(f"x has {ndim} axes, so data_format must be given; or use pad")
    letters = _FORMATS[ndim - 3] if data_format is None else data_format.upper()
    if letters not in _FORMATS:
        raise ValueError(
            f"data_format is {data_format!r}, but must be one of {', '.join(_FORMATS)}"
        )
    if len(letters) != ndim:
        raise ValueError(f"data_format is {data_format!r}, but x has {ndim} axes")
    return letters


@remembered
def spatial_widths(pad: Any, mode: Any, data_format: Any, ndim: int) -> tuple[Widths, int]:
    """Take widths as torch and Paddle do, the last spatial axis's first; find the channels too."""
    widths, letters = integers(pad, "pad"), _format_letters(data_format, ndim)
    spatial = [axis for axis in reversed(range(ndim)) if letters[axis] not in "NC"]
    numbers = flat(widths, "pad")
    if len(numbers) > 2 * len(spatial):
        raise ValueError(
            f"pad is {widths}, which reaches beyond the {len(spatial)} spatial axes of {letters}; "
            "libraries disagree on the order of such a list, so use fastops.pad"
        )
    if len(numbers) % 2 or (letters[-1] == "C" and len(numbers) != 2 * len(spatial)):
        raise ValueError(f"pad is {widths}, but {letters} needs a pair for each spatial axis")
    pairs = dict(zip(spatial, zip(numbers[::2], numbers[1::2])))
    listed = _pairs(tuple([pairs.get(axis, (0, 0)) for axis in range(ndim)]), ndim)
    return Widths(listed, border_mode(mode)), letters.find("C")


def _zero(dtype: DType) -> Fill:
    """Return 0 as `numpy.pad` casts it, or zero bytes for a dtype that has no such value."""
    if dtype.kind not in "biufc":
        try:
            return Fill(one_fill(0, dtype, "constant_values"))
        except (TypeError, ValueError):
            pass
    return Fill(np.zeros((), dtype))


@remembered
def numpy_fill(values: Any, dtype: DType, ndim: int, mode: int) -> Fill:
    """Take `constant_values` as `numpy.pad` does: one, or a pair for each axis."""
    name = "constant_values"
    if mode != CONSTANT or (type(values) is int and not values):
        return _zero(dtype)
    if type(values) in (int, float):
        return scalar_fill(values, dtype, name)
    try:
        given = np.asarray(values)
        if given.size != 1:
            pair = given.size == 2 and given.shape != (2, 1)
            given = np.broadcast_to(given.reshape(2) if pair else given, (ndim, 2)).copy()
    except ValueError:
        raise ValueError(
            f"{name} is {values!r:.80}, which does not broadcast to {ndim} pairs"
        ) from None
    if given.size == 1:
        return scalar_fill(given.flat[0] if given.ndim else values, dtype, name)
    return Fill(many_fills(dtype, name, given), by_side=True)


def channel_fill(value: Any, dtype: DType, shape: Shape, axis: int, mode: int) -> Fill:
    """Take the `value` of `pad_spatial`: one, or one for each channel; `axis` may be -1."""
    if mode != CONSTANT or value is None or (type(value) is int and not value):
        return _zero(dtype)
    if type(value) in (int, float) or not ndim_of(value, "value"):
        return scalar_fill(value, dtype, "value")
    if axis < 0 or np.shape(value) not in ((1,), (shape[axis],)):
        each = "" if axis < 0 else f", or one for each of {shape[axis]} channels"
        raise ValueError(f"value is {value!r:.80}, but must be one scalar{each}")
    fills = many_fills(dtype, "value", as_array(value, "value"))
    step = dtype.itemsize if len(fills) > 1 else 0
    return Fill(fills, tuple([step * (k == axis) for k in range(len(shape))]) if step else None)
