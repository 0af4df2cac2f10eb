"""Adding to rows by index: the adjoint of the gathers."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastops._engine.intake import last_duplicates
from fastops._engine.piece import Piece, Pipeline
from fastops._engine.plan import Plan
from fastops._engine.scatterer import IndexedWriter
from fastops._engine.strided import Zeros
from fastops._ops.gather import gather
from fastops._plan import dtypes, tracks
from fastops._plan.arguments import bounded, integers
from fastops._plan.arrays import as_operand, check_writable, overlaps, unpack
from fastops._plan.blocked import BlockedArray
from fastops._plan.borders import one_fill
from fastops._plan.conversion import Accumulation, accumulation, plain_converter, terms_of
from fastops._plan.copies import as_plain, copy, plain, rearrange, zeros
from fastops._plan.indices import INDICES, Lookup, as_indices, refuse
from fastops._plan.operators import OUT, SOURCE, Prepare, Role, planned
from fastops._plan.results import Result, deliver
from fastops._plan.tracks import TARGET, Loops, broadcast_axes, memory_order, strides_along

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._engine.convert import Converter
    from fastops._plan.dtypes import Number
    from fastops._plan.typing import Array, DType, Ints, Shape

_Target = TypeVar("_Target")
_PYTHON_SCALARS = {bool: 0, int: 0, float: 1, complex: 2}  # by how general they are
# Finding the rows that are used costs as much as widening this many items of the whole target.
_ITEMS_AN_INDEX = 8


def _as_values(values: Any, name: str) -> Any:
    return values if type(values) in _PYTHON_SCALARS else as_operand(values, name)


def _as_row_indices(indices: Any, name: str) -> Array:
    if isinstance(indices, tuple):
        raise TypeError(
            "indices is a tuple, which np.add.at would read as an index for each axis: pass a list "
            "or array to choose rows along one axis, or axis=(0, 1) for an index on each of two"
        )
    return as_indices(indices, name)


def _scatter_piece(
    lookup: Lookup, target_strides: Shape, value_strides: Shape, indices: Array,
    numbers: tuple[Number, Number], converter: Converter | None, writer: IndexedWriter,
) -> Piece:  # fmt: skip
    """`numbers` are the target's and the values'."""
    target, values = numbers
    strides = lookup.strides(TARGET, target_strides, indices) | {tracks.SOURCE: value_strides}
    loops = Loops(lookup.shape, strides)
    if target.is_complex:
        loops = loops.with_parts({TARGET: target.size, tracks.SOURCE: values.size})
    return Piece(Pipeline(target.size, values.size, converter=converter, writer=writer), *loops)


def _is_sparse(lookup: Lookup, target: Shape) -> bool:
    """Tell whether the indexed rows are so few that it pays to work on those alone."""
    length = target[lookup.axis]
    count = math.prod(lookup.shape) * length // max(math.prod(target), 1)
    row = math.prod(target[lookup.axis + 1 :])
    return length * row > count * (row + _ITEMS_AN_INDEX)


def _through_wide_rows(lookup: Lookup, wide: DType, *arguments: Any) -> None:
    """Add in a `wide` copy of the indexed rows, at the last of each row's duplicates."""
    target, values, indices, _, _, mode, _ = arguments
    axis, batch = lookup.axis, lookup.batch_dims
    length, batches = target.shape[axis], math.prod(target.shape[:batch])
    last = last_duplicates(indices, lookup.stage(TARGET), length, batches)
    if last is None:
        refuse(indices, axis, length)
    listed = indices.reshape(*indices.shape[:batch], -1)
    sums = gather(target, listed, axis, batch_dims=batch, mode=mode, dtype=wide)
    _scatter(sums, values, last, axis, batch, "raise", True)
    _scatter(target, sums, listed, axis, batch, mode, False)


def _through_wide_copy(wide: DType, target: Any, *arguments: Any) -> None:
    """Add in a plain, `wide` copy of the target, and write back only what has changed."""
    before = copy(target, wide)
    sums = _scatter(copy(before), *arguments)
    changed = _as_bytes(sums) != _as_bytes(before)
    if changed.ndim > sums.ndim:
        changed = changed.any(-1)
    data, arrangement, _ = unpack(target, "target")
    if arrangement is not None:
        into_layout = (False, None, target._tag, BlockedArray, None, None, None)
        sums = rearrange(None, sums, *into_layout).data
        changed = rearrange(None, changed, *into_layout).data
    if changed.all():
        copy(sums, out=data)
    else:
        np.copyto(data, copy(sums, data.dtype), where=changed)


def _as_bytes(array: Array) -> Array:
    """View an array as integers, to compare bits; a complex128 becomes two along a new axis."""
    return array[..., None].view("u8") if array.itemsize > 8 else array.view(f"u{array.itemsize}")


def _in_order_of_memory(order: Shape, lookup: Lookup, *arguments: Any) -> None:
    """Scatter into a transposed target as it lies."""
    target, values, indices, _, _, mode, adds = arguments
    axis, length = lookup.axis, target.shape[lookup.axis]
    listed = (*target.shape[:axis], indices.size, *target.shape[axis + 1 :])
    if type(values) is np.ndarray:
        values = np.broadcast_to(values, lookup.shape).reshape(listed).transpose(order)
    try:
        _scatter(target.transpose(order), values, indices.ravel(), order.index(axis), 0, mode, adds)
    except IndexError:
        refuse(indices, axis, length)


def _number_of_values(values: Any, target: Number) -> Number | None:
    """Check the values by NumPy's same_kind rule. A Python scalar has no type of its own."""
    if type(values) in _PYTHON_SCALARS:
        if _PYTHON_SCALARS[type(values)] > (target.scalar_type >= dtypes.F16) + target.is_complex:
            raise TypeError(f"values is {values}, which cannot be added to dtype {target.native}")
        return None
    dtype = plain(values, "values").dtype
    if (
        dtype != target.native
        and values.size
        and not np.can_cast(dtype, target.native, "same_kind")
    ):
        raise TypeError(f"values has dtype {dtype}, which is not the same kind as {target.native}")
    number = dtypes.number(dtype)
    if number is not None and number.is_complex == target.is_complex and values.size:
        return number
    nearest = target.native
    if values.size and target.scalar_type >= dtypes.F16:
        own = number.scalar_type if number else dtypes.F64 if dtype.itemsize > 4 else dtypes.F32
        nearest = target.as_float(dtypes.float_type(own)).native
    if dtype != nearest:
        raise Prepare(
            values=functools.partial(np.asarray if values.size else np.empty_like, dtype=nearest)
        )
    return target


@planned(
    target=OUT._replace(optional=False, free=True),
    values=Role(tracks.SOURCE, _as_values, number=True, free=True),
    indices=INDICES._replace(intake=_as_row_indices),
)
def _scatter(
    target: Any, values: Any, indices: Array, axis: Any, batch_dims: Any, mode: Any, adds: bool
) -> Any:
    """Add the values to the indexed rows, or else convert them and overwrite the rows."""
    data, arrangement, shape = unpack(target, "target")
    check_writable(data, "target")
    if arrangement and not arrangement.blocks:
        raise Prepare(target=as_plain)
    number = dtypes.addable(data.dtype, "target")
    lookup = Lookup(shape, indices, axis, batch_dims, mode)
    given = (
        _number_of_values(values, number) if adds else dtypes.convertible(values.dtype, "values")
    )
    value_axes = () if given is None else broadcast_axes(values, lookup.shape, "values")
    if overlaps(data, indices):
        raise Prepare(indices=copy)
    if given is not None and overlaps(data, values):
        raise Prepare(values=copy)

    # Floats are added in the wider of the two types. A 16-bit target's are rounded only once.
    terms = dtypes.addable(number.native, "target")
    if number.scalar_type >= dtypes.F16:
        terms = number.as_float(
            dtypes.float_type(number.scalar_type, (given or number).scalar_type)
        )
    if adds and (arrangement or number.swapped or number.is_half):
        wide = terms.native if number.is_half else number.native
        if not arrangement and 0 not in lookup.shape and _is_sparse(lookup, shape):
            return functools.partial(_through_wide_rows, lookup, wide)
        return functools.partial(_through_wide_copy, wide)
    if not lookup.batch_dims and (order := memory_order(data)):
        return functools.partial(_in_order_of_memory, order, lookup)

    stage, axis = lookup.stage(TARGET), lookup.axis
    options: dict[str, Any] = {
        "checks": [lookup.check(stage)],
        "indices": stage,
        "refuse": lambda target, _, indices, *others: refuse(indices, axis, target.shape[axis]),
    }
    if type(values) is float and not number.is_complex:
        options["single_numbers"] = [tracks.SOURCE] * (number.scalar_type == dtypes.F32)
    elif type(values) is float:
        raise Prepare(values=complex)
    elif given is None:
        options["constants"] = {tracks.SOURCE: one_fill(values, number.native, "values")}
    if 0 in lookup.shape or not shape[axis]:
        return Plan([], **options)
    if given is None or values.flags.c_contiguous:
        options["axes"] = {
            TARGET: lookup.table_axes,
            tracks.SOURCE: value_axes,
            tracks.INDICES: lookup.index_axes,
        }
    strides = strides_along(values.strides if given else (), value_axes, len(lookup.shape))
    given = given or number
    if adds:
        term_type, converter = terms_of(given, terms)
        item = given.size if converter is None else terms.size
        writer = IndexedWriter(stage, item, term_type, number.scalar_type)
    else:
        converter = None if given == number else plain_converter(given, number)
        writer = IndexedWriter(stage, number.size)
    piece = _scatter_piece(
        lookup, data.strides, strides, indices, (number, given), converter, writer
    )
    return Plan([[piece]], **options)


def scatter_add(
    target: _Target,
    indices: ArrayLike,
    values: ArrayLike,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
) -> _Target:
    """Add `values` to the elements of `target` that `gather` would read, in place.

    Duplicates are added in index order, so the result equals `numpy.add.at`'s bit for bit.
    float16 and bfloat16 round once.

    Parameters
    ----------
    target : ndarray
    indices : array_like of int
        Not a tuple, which `numpy.add.at` would read in another way.
    values : array_like
        Of the target's kind, by NumPy's "same_kind" rule, and broadcast to the gather's shape.
        Floats are never narrowed before they are added.
    axis, batch_dims, mode
        As in `gather`.

    Returns
    -------
    ndarray
        `target`.

    Examples
    --------
    >>> fo.scatter_add(np.zeros(3), [2, 0, 2], [1.0, 2.0, 4.0])
    array([2., 0., 5.])
    """
    return _scatter(target, values, indices, axis, batch_dims, mode, True)


def _grad_through_sums(sums: Accumulation, sparse: bool, *arguments: Any) -> Any:
    """Add up a gradient whose dtype is not that of the sums."""
    out, grad, indices, shape, axis, batch_dims, mode, _ = arguments
    if sparse:
        result = zeros(bounded(integers(shape, "shape"), "shape", 0), sums.dtype)
        return deliver(_scatter(result, grad, indices, axis, batch_dims, mode, True), out)
    wide = _gather_grad(None, grad, indices, shape, axis, batch_dims, mode, sums.sum.native)
    return copy(wide, None if out is not None else sums.dtype, out)


@planned(grad=SOURCE.freed(), indices=INDICES)
def _gather_grad(
    out: Any, grad: Any, indices: Array, shape: Any, axis: Any, batch_dims: Any, mode: Any,
    dtype: Any,
) -> Any:  # fmt: skip
    grad = plain(grad, "grad")
    sums = accumulation(grad.dtype, "grad", dtype, None, False)
    shape = bounded(integers(shape, "shape"), "shape", 0)
    lookup = Lookup(shape, indices, axis, batch_dims, mode)
    if grad.shape != lookup.shape:
        raise ValueError(f"grad has shape {grad.shape}, but the gather has shape {lookup.shape}")
    result = Result(out, shape, sums.dtype, (grad, indices), contiguous=True)
    if sums.sum != sums.result:
        sparse = sums.source.is_half and sums.result.is_half and _is_sparse(lookup, shape)
        return functools.partial(_grad_through_sums, sums, sparse)

    stage, axis, length = lookup.stage(TARGET), lookup.axis, shape[lookup.axis]
    options: dict[str, Any] = {
        "checks": [lookup.check(stage)],
        "indices": stage,
        "refuse": lambda _, grad, indices, *others: refuse(indices, axis, length),
    }
    if result.is_empty:
        return result.plan(**options)
    item = sums.dtype.itemsize
    clear = Piece(Pipeline(item, item, reader=Zeros()), (math.prod(shape),), {TARGET: (item,)})
    if not grad.size:
        return result.plan([clear], **options)
    if grad.flags.c_contiguous and (out is None or result.is_out):
        options["fixed"] = dict(zip(lookup.table_axes, shape))
        options["axes"] = {
            TARGET: lookup.table_axes,
            tracks.SOURCE: tuple(range(grad.ndim)),
            tracks.INDICES: lookup.index_axes,
        }
    item = sums.source.size if sums.converter is None else sums.sum.size
    writer = IndexedWriter(stage, item, sums.term_type, sums.sum.scalar_type)
    numbers = sums.sum, sums.source
    add = _scatter_piece(
        lookup, result.strides, grad.strides, indices, numbers, sums.converter, writer
    )
    return result.plan([clear], [add], **options)


def gather_grad(
    grad: ArrayLike,
    indices: ArrayLike,
    shape: Ints,
    axis: int = 0,
    *,
    batch_dims: int = 0,
    mode: str = "raise",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The adjoint of `gather`: `scatter_add` into zeros.

    Parameters
    ----------
    grad : array_like
        Of the gather's shape.
    indices : array_like of int
    shape : tuple of int
        Of the array that was gathered from.
    axis, batch_dims, mode
        As in `gather`.
    dtype : dtype, optional
        Of the result. The terms are widened to it before they are added.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.gather_grad([1.0, 2.0, 4.0], [2, 0, 2], (3,))
    array([2., 0., 5.])
    """
    return _gather_grad(out, grad, indices, shape, axis, batch_dims, mode, dtype)


def batch_gather_grad(
    grad: ArrayLike, indices: ArrayLike, shape: Ints, *, out: Array | None = None
) -> Array:
    """The adjoint of `batch_gather`.

    Parameters
    ----------
    grad : array_like
    indices : array_like of int
    shape : tuple of int
        Of the array that was gathered from.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.batch_gather_grad([[1.0, 2.0]], [2, 2], (1, 3))
    array([[0., 0., 3.]])
    """
    return _gather_grad(out, grad, indices, shape, 1, 0, "raise", None)
