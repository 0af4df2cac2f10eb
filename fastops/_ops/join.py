"""Joining a list of arrays into one, in one pass."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops._plan.arguments import bounded, integers, one_axis, option
from fastops._plan.borders import CONSTANT, border_mode
from fastops._plan.joins import ROLES, Padding, each, plan_join, require_alike, shapes_of
from fastops._plan.operators import FILL, Prepare, planned

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from fastops._plan.typing import Array, Shape

_HALVES_BEFORE = {"start": 0, "center": 1, "end": 2}


def _plan_concatenate(
    out: Any, arrays: Any, axis: Any, dtype: Any, scale: Any, shift: Any
) -> Any:  # fmt: skip
    shapes = shapes_of(arrays)
    if axis is None:
        raise Prepare(arrays=each(operator.methodcaller("reshape", -1)), axis=lambda _: 0)
    if not shapes[0]:
        raise ValueError("arrays[0] has shape (), but zero-dimensional arrays have no axis to join")
    axis = one_axis(integers(axis, "axis"), len(shapes[0]))
    require_alike(shapes, len, "all must have the same number of dimensions")
    require_alike(
        shapes, lambda own: own[:axis] + own[axis + 1 :],
        f"all lengths must match, except along axis {axis}",
    )  # fmt: skip
    shape = (*shapes[0][:axis], sum([own[axis] for own in shapes]), *shapes[0][axis + 1 :])
    return plan_join(
        _concatenate, _plan_concatenate, out, arrays, shape, axis, (dtype, scale, shift)
    )


_concatenate = planned(**ROLES)(_plan_concatenate)


def concatenate(
    arrays: Sequence[ArrayLike] | Array,
    axis: int | None = 0,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Join arrays along one of their axes, like `numpy.concatenate`.

    Parameters
    ----------
    arrays : sequence of array_like
        One or more, whose lengths match on the other axes. Their dtypes promote as in NumPy.
    axis : int or None
        None flattens the arrays first.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.concatenate([[1, 2], [3]], scale=0.5)
    array([0.5, 1. , 1.5])
    """
    return _concatenate(out, arrays, axis, dtype, scale, shift)


def _plan_stack(out: Any, arrays: Any, axis: Any, dtype: Any, scale: Any, shift: Any) -> Any:
    shapes = shapes_of(arrays)
    require_alike(shapes, tuple, "all must have the same shape; pad_stack pads them to one")
    axis = one_axis(integers(axis, "axis"), len(shapes[0]) + 1)
    shape = (*shapes[0][:axis], len(shapes), *shapes[0][axis:])
    return plan_join(_stack, _plan_stack, out, arrays, shape, axis, (dtype, scale, shift))


_stack = planned(**ROLES)(_plan_stack)


def stack(
    arrays: Sequence[ArrayLike] | Array,
    axis: int = 0,
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Join arrays along a new axis, like `numpy.stack`.

    Parameters
    ----------
    arrays : sequence of array_like
        One or more, of one shape. Their dtypes promote as in NumPy.
    axis : int
        Where the new axis is in the result.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.stack([[1, 2], [3, 4]], axis=-1)
    array([[1, 3],
           [2, 4]])
    """
    return _stack(out, arrays, axis, dtype, scale, shift)


def _wanted_lengths(shape: Any, ndim: int) -> Shape:
    """Return a length for each axis, or -1 for the largest."""
    if shape is None:
        return (-1,) * ndim
    entries = shape if isinstance(shape, list | tuple) else ()
    if any([entry is None for entry in entries]):
        shape = [0 if entry is None else entry for entry in entries]
    lengths = bounded(integers(shape, "shape"), "shape", 0)
    if len(lengths) != ndim:
        raise ValueError(f"shape has {len(lengths)} lengths, but the arrays have {ndim} axes")
    return tuple([-1 if entries and entries[k] is None else n for k, n in enumerate(lengths)])


def _alignments(align: Any, ndim: int) -> Shape:
    if not isinstance(align, list | tuple):
        return (option(align, "align", _HALVES_BEFORE),) * ndim
    if len(align) != ndim:
        raise ValueError(f"align is {align!r:.200}, but the arrays have {ndim} axes")
    return tuple([option(entry, "align", _HALVES_BEFORE) for entry in align])


def _plan_pad_stack(
    out: Any, arrays: Any, shape: Any, align: Any, crop: Any, mode: Any, constant_values: Any,
    dtype: Any, scale: Any, shift: Any,
) -> Any:  # fmt: skip
    shapes = shapes_of(arrays)
    require_alike(shapes, len, "all must have the same number of dimensions")
    wanted, mode = _wanted_lengths(shape, len(shapes[0])), border_mode(mode)
    if not isinstance(crop, int | np.integer | np.bool_):
        raise TypeError(f"crop is {crop!r:.80}, but must be True or False")
    padded = tuple([max(own) if n < 0 else n for n, own in zip(wanted, zip(*shapes))])
    for k, own in enumerate(shapes):
        if not crop and any(map(operator.gt, own, padded)):
            raise ValueError(
                f"arrays[{k}] has shape {own}, but must fit in {padded} unless crop=True"
            )
        if mode != CONSTANT and 0 in own and 0 not in padded:
            raise ValueError(
                f"arrays[{k}] has shape {own}, but only mode 'constant' can pad an empty array"
            )
    halves_before = _alignments(align, len(padded))
    padding = Padding((-1, *wanted), (0, *halves_before), bool(crop), mode, constant_values)
    return plan_join(
        _pad_stack, _plan_pad_stack, out, arrays, (len(shapes), *padded), 0, (dtype, scale, shift),
        padding,
    )  # fmt: skip


_pad_stack = planned(constant_values=FILL, **ROLES)(_plan_pad_stack)


def pad_stack(
    arrays: Sequence[ArrayLike] | Array,
    shape: int | Sequence[int | None] | None = None,
    *,
    align: str | Sequence[str] = "start",
    crop: bool = False,
    mode: str = "constant",
    constant_values: Any = None,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Pad arrays of any sizes to one shape, and stack them along a new first axis.

    Parameters
    ----------
    arrays : sequence of array_like
        One or more, of one rank. Their dtypes promote as in NumPy.
    shape : sequence of int or None, optional
        Of each padded array. None, for all axes or for one, means the largest.
    align : {"start", "center", "end"}, or one for each axis
        Where each array lies. With "center", an odd element of padding goes after it.
    crop : bool
        Of an array that is longer than `shape`, keep the part that `align` says. By default
        such an array is a ValueError.
    mode : str
        As in `pad`.
    constant_values : scalar or array_like, optional
        The fill in constant mode, by default zero. It broadcasts against the result.
    dtype, scale, shift : optional
        Convert in the same pass, as `to_plain` would convert the result. Fills are stored
        as given.
    out : ndarray, optional

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fo.pad_stack([[1, 2, 3], [4]], align="end", constant_values=-1)
    array([[ 1,  2,  3],
           [-1, -1,  4]])
    """
    return _pad_stack(out, arrays, shape, align, crop, mode, constant_values, dtype, scale, shift)
