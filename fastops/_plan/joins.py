"""Plans the joining of a list of arrays.

The list and `out` are `unsized`: one plan serves all lists with the same dtypes and rank. So a
planner decides nothing by lengths. It checks those of its first call; the plan's `Joiner` checks
those of the others, and if they are wrong, has the planner raise the error.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._engine.inlayout import InLayout
from fastops._engine.joined import JoinReader
from fastops._engine.joiner import Joiner, take_in_each
from fastops._engine.plan import Plan
from fastops._plan import copies, dtypes
from fastops._plan.arrays import as_operand
from fastops._plan.borders import CONSTANT, Fill, broadcast_fill
from fastops._plan.conversion import Conversion, plain_converter
from fastops._plan.operators import OUT, Operator, Prepare, Role
from fastops._plan.results import Result, deliver
from fastops._plan.tracks import EXTRA, FILL, SOURCE, TARGET, Loops
from fastops._plan.typing import Array, DType, Shape


def _take_in_one(x: Any, position: int) -> Any:
    return as_operand(x, f"arrays[{position}]")


def _take_in(arrays: Any, name: str) -> tuple[Any, ...]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, Mapping) or np.isscalar(arrays):
        raise TypeError(f"{name} is {arrays!r:.80}, but arrays to stack must be in a sequence")
    return take_in_each(arrays, _take_in_one)


ROLES = {
    "out": OUT._replace(unsized=True),
    "arrays": Role(EXTRA, _take_in, many=True, unsized=True),
}


class Padding(NamedTuple):
    """How `pad_stack` brings its arrays to one shape. Each tuple covers the result's axes."""

    wanted: Shape  # -1 for the largest
    halves_before: Shape  # of the padding that go before an array
    crop: bool
    mode: int
    values: Any


def each(function: Callable[[Any], Any]) -> Callable[[Sequence[Any]], list[Any]]:
    """Return a step for `Prepare` that passes every array through a function."""
    return lambda arrays: list(map(function, arrays))


def shapes_of(arrays: Sequence[Any]) -> list[Shape]:
    """Return the shapes of one or more plain arrays."""
    if not arrays:
        raise ValueError("arrays is empty, but joins need at least one array")
    if any([isinstance(x, InLayout) for x in arrays]):
        raise Prepare(arrays=each(copies.as_plain))
    return [x.shape for x in arrays]


def require_alike(shapes: list[Shape], key: Callable[[Shape], Any], rule: str) -> None:
    first = key(shapes[0])
    for k, shape in enumerate(shapes):
        if key(shape) != first:
            raise ValueError(
                f"arrays[{k}] has shape {shape}, and arrays[0] {shapes[0]}, but {rule}"
            )


def _promoted(given: list[DType]) -> DType | None:
    try:
        common: DType = np.concatenate([np.empty(0, dtype) for dtype in given]).dtype
    except (TypeError, OverflowError):
        return None
    return None if common.hasobject else common


def _common_dtype(arrays: Sequence[Array], given: list[DType]) -> DType:
    if (common := _promoted(given)) is not None:
        return common
    culprit = next(dtype for k, dtype in enumerate(given) if _promoted(given[: k + 1]) is None)
    k = [x.dtype for x in arrays].index(culprit)
    raise TypeError(
        f"arrays[{k}] has shape {arrays[k].shape} and dtype {arrays[k].dtype}, which has no "
        "common dtype with the arrays before it"
    )


def _without_rounding(common: DType, wanted: DType) -> DType:
    """Go straight to an integer type: float64, which NumPy gives to `[]`, has only 53 bits."""
    return wanted.newbyteorder("=") if common == np.float64 and wanted.kind in "iu" else common


def _promotions(given: list[DType], common: DType) -> list[tuple[DType, Any]]:
    """Pair each dtype with its stage to the common one. Only NumPy can promote all but reals."""
    target = dtypes.number(common)
    promotions: list[tuple[DType, Any]] = []
    for dtype in given:
        source = dtypes.number(dtype)
        if dtype == common:
            promotions.append((dtype, None))
        elif source and target and not target.is_complex:
            promotions.append((dtype, plain_converter(source, target)))
        else:
            raise Prepare(arrays=each(functools.partial(np.asarray, dtype=common)))
    return promotions


def _turned_down(operator: Operator, planner: Callable[..., Any], dtype: DType, *call: Any) -> Any:
    """Raise the error of a call that is bad. Any other has an `out` that lies among its inputs."""
    out, arrays, *options, _, scale, shift = call
    planner(out, tuple(arrays), *call[2:])
    return deliver(operator(None, arrays, *options, dtype, scale, shift), out)


def plan_join(
    operator: Operator, planner: Callable[..., Any], out: Any, arrays: Sequence[Array],
    shape: Shape, axis: int, conversion: tuple[Any, Any, Any], padding: Padding | None = None,
) -> Plan:  # fmt: skip
    """Plan a result of `shape`, in which the arrays follow one another along `axis`."""
    given = list(dict.fromkeys([x.dtype for x in arrays]))
    common, ndim = _common_dtype(arrays, given), len(shape)
    dtype, scale, shift = conversion
    if dtype is not None and scale is None and shift is None:
        common = _without_rounding(common, np.dtype(dtype))
    promotions = _promotions(given, common)
    promotes = any([promoter for _, promoter in promotions])
    convert = Conversion(common, shape, out, dtype, scale, shift, name="arrays")
    Result(out, shape, convert.dtype)  # for its checks
    if out is not None and out.dtype != convert.dtype:  # It has the other byte order.
        convert = Conversion(common, shape, out, out.dtype, scale, shift, name="arrays")

    wanted, halves_before, crop, mode, values = padding or Padding(
        (-1,) * ndim, (0,) * ndim, False, CONSTANT, None
    )
    fill = broadcast_fill(values, convert.dtype, shape, mode) if padding else Fill(None)
    required = [-1] * ndim
    for operand in (scale, shift, values if fill.constant is None else fill.constant):
        lengths = getattr(operand, "shape", ())
        for at, length in enumerate(lengths, ndim - len(lengths)):
            required[at] = required[at] if length == 1 else length

    waits = promotes or convert.converter is not None or fill.strides is not None
    reader = JoinReader(
        ndim + bool(convert.part_steps), axis, mode, convert.item, padding is not None, promotes,
        padding is not None and mode == CONSTANT and waits,
    )  # fmt: skip
    names = reader.names()
    strides = dict.fromkeys((TARGET, SOURCE, FILL), (0,) * ndim) | {EXTRA: names[:ndim]}
    if convert.part_steps:
        convert.part_steps[EXTRA] = names[ndim]
    loops = Loops(shape, strides | fill.tracks() | convert.factors.strides)
    (piece,) = convert.pieces([loops], reader, extra=1)
    axes = list(zip(wanted, required, halves_before))
    return Plan(
        [], (shape, convert.dtype, False) if out is None else None,
        sizer=Joiner(piece, ndim > arrays[0].ndim, crop, axes, promotions),
        refuse=functools.partial(_turned_down, operator, planner, convert.dtype),
        **convert.operands(fill.constant, fill.cast),
    )  # fmt: skip
