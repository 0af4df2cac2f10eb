"""Copies, converts and sums whole arrays, in any layouts, into a target that is ready.

An array comes as its physical data and its arrangement, None if it is plain. The target must
not overlap a source, except that arithmetic may work in place.
"""

from collections.abc import Sequence

from fastops._core import dtypes, pieces
from fastops._core.caching import cached
from fastops._core.layout import Arrangement
from fastops._core.typing import Array, DType, Shape
from fastops._kernels.transfer import Transfer
from fastops._runtime import isa  # noqa: F401  (importing it gives the kernels their leaves)
from fastops._runtime.memory import empty

Form = tuple[Arrangement | None, Shape, DType]  # with the physical strides


@cached
def plan(
    operation: str, shape: Shape, forms: tuple[Form, ...], compute: int = 0, sources: int = 1,
    scaled: bool = False,
) -> Transfer:  # fmt: skip
    """Plan an operation on a non-empty shape. The first form is the target's."""
    placements = [form[:2] for form in forms]
    strides, items = forms[0][1], [form[2].itemsize for form in forms]
    # Lanes that are computed with their block must be close together, and come out as +0.
    fuse_lanes = not scaled and forms[0][0] is not None and _is_dense(strides, items[0])
    nests = pieces.cut(shape, placements, fuse_lanes)
    if operation == "move":
        return Transfer(operation, nests, items)
    numbers = [number for form in forms if (number := dtypes.number(form[2]))]
    if numbers[0].is_complex:
        items = [item // 2 for item in items]
        nests = [(offsets, [*loops, (2, 2, tuple(items))]) for offsets, loops in nests]
    return Transfer(operation, nests, items, [number[:2] for number in numbers], compute, sources)


def _is_dense(strides: Shape, item: int) -> bool:
    return strides[-1] == item and list(strides) == sorted(strides, reverse=True)


def write(
    target: Array,
    source: Array,
    shape: Shape,
    to: Arrangement | None = None,
    of: Arrangement | None = None,
    factors: Sequence[Array] = (),
) -> Transfer | None:
    """Copy or convert. `factors` are a scale and a shift, and broadcast.

    Returns the kernel, if one did it all.
    """
    if not target.nbytes:
        return None
    forms: tuple[Form, ...] = (
        (to, target.strides, target.dtype),
        (of, source.strides, source.dtype),
    )
    operation, compute = "move", 0
    if factors:
        for factor in factors:
            strides = (
                _spread(factor.shape, factor.strides, len(shape))
                if factor.ndim
                else (0,) * len(shape)
            )
            forms += ((None, strides, factor.dtype),)
        operation = "affine"
        compute = dtypes.F32 if factors[0].itemsize == 4 else dtypes.F64
    elif target.dtype != source.dtype:
        operation, compute = "convert", dtypes.conversion_kind(source.dtype, target.dtype)
    try:
        kernel = plan(operation, shape, forms, compute)
    except pieces.TooManyPiecesError:
        write(target, copy(source, source.dtype, shape, of), shape, to, None, factors)
        return None
    kernel.run(target, (source, *factors))
    return kernel


def copy(source: Array, dtype: DType, shape: Shape, of: Arrangement | None = None) -> Array:
    """Return a new plain array."""
    result = empty(shape, dtype)
    write(result, source, shape, None, of)
    return result


@cached
def _spread(shape: Shape, strides: Shape, ndim: int) -> Shape:
    """Return the strides of an array after broadcasting."""
    own = [stride if length > 1 else 0 for length, stride in zip(shape, strides)]
    return (0,) * (ndim - len(shape)) + tuple(own)


def dense(array: Array, dtype: DType) -> Array:
    """Return the array as C-contiguous `dtype`, copied only if it must be."""
    if array.flags.c_contiguous and array.dtype == dtype:
        return array
    return copy(array, dtype, array.shape)


@cached
def memory_order(shape: Shape, strides: Shape) -> Shape | None:
    """Return the axes from the longest stride to the shortest, or None if they are so already."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    order = tuple([next(ranked) if axis in moving else axis for axis in range(len(shape))])
    return None if order == tuple(range(len(shape))) else order


def in_order(array: Array, dtype: DType) -> Array:
    """Return the array as `dtype` with its axes in C order, copied only if it must be."""
    if array.dtype == dtype and (
        array.flags.c_contiguous or not memory_order(array.shape, array.strides)
    ):
        return array
    return dense(array, dtype)


@cached
def _plan_lanes(shape: Shape, arrangement: Arrangement, strides: Shape, item: int) -> Transfer:
    return Transfer("move", pieces.padding_lanes(shape, (arrangement, strides)), [item, item])


def clear_lanes(data: Array, shape: Shape, arrangement: Arrangement) -> None:
    if data.nbytes:
        _plan_lanes(shape, arrangement, data.strides, data.itemsize).run(data, (data,))
